"""`explain`: what registers and handles an event, and who changed it last."""

import time
from contextlib import closing
from typing import Annotated

import typer

from monitor.alerts.explanation import describe, explanation_as_json, heading, note_on, other_lists
from monitor.cli import options
from monitor.cli.output import ExitStatus, print_json, say
from monitor.config.load import load_settings
from monitor.model.explanation import TABLES, Explanation
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.replies import REFUSALS
from monitor.servicenow.explanation import read_explanation
from monitor.util.locale import Locale, using
from monitor.util.problems import InputError

_LONGEST_NAME = 255


def explain(
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's whole name.")],
    instance: options.Instance = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show an event's registration, script actions and notifications, and who changed each last.

    Fetches no script. For a table that the account may not read, it gives a link. Exits with 3 when the
    instance cannot be read.

    Example: sysevent-monitor explain vendor.ticket.sync
    """
    if not 0 < len(name := event.strip()) <= _LONGEST_NAME or not name.isprintable():
        raise InputError.of("That is not an event's name.", "Write it like incident.inserted.")
    settings = load_settings(config)
    target = settings.instances[options.chosen_instance(settings, instance)]
    with closing(Client(target, time.time)) as client:
        explanation = read_explanation(client, name, time.time())
    if as_json:
        print_json(explanation_as_json(explanation))
    else:
        with using(Locale(zone=settings.timezone)):
            _show(explanation)
    if any(failure.kind not in REFUSALS for failure in explanation.unread.values()):
        raise typer.Exit(ExitStatus.UNKNOWN)


def _show(explanation: Explanation) -> None:
    if note := note_on(explanation.event):
        say(f"{note}\n")
    for kind in TABLES:
        say(heading(kind), "bold")
        for definition in explanation.of_kind(kind):
            say(f"  {describe(definition)}")
            say(f"    {definition.link}", "dim")
        if kind in explanation.unread:
            say(f"  {explanation.unread[kind]}", "yellow")
            say(f"  See them as yourself: {explanation.lists[kind]}")
        elif not explanation.of_kind(kind):
            say("  No record names this event." if note else "  None.")
    for other in other_lists(explanation):
        say(heading(other), "bold")
        say(f"  {explanation.lists[other]}")
    if not (note or explanation.definitions or explanation.unread):
        say("\nNothing has this name. An event need not be registered, and workflows handle events too.")
