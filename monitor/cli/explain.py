"""`explain`: what registers and handles an event, and who changed it last."""

import time
from contextlib import closing
from typing import Annotated

import typer

from monitor.alerts.explanation import describe, explanation_as_json, heading
from monitor.cli.options import ConfigOption, InstanceOption, JsonOption, chosen_instance
from monitor.cli.output import ExitStatus, console, plain, print_json
from monitor.config.load import load_settings
from monitor.model.explanation import TABLES, Explanation
from monitor.servicenow.api.client import Client
from monitor.servicenow.explanation import REFUSALS, read_explanation
from monitor.util.locale import Locale, using
from monitor.util.problems import InputError, Problem

_LONGEST_NAME = 255


def explain(
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's whole name.")],
    instance: InstanceOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show an event's registration, script actions and notifications, and who changed each last.

    Fetches no script. For a table that the account may not read, it gives a link. Exits with 3 when the
    instance cannot be read.

    Example: sysevent-monitor explain vendor.ticket.sync
    """
    if not 0 < len(name := event.strip()) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(Problem("That is not an event's name.", "Write it like incident.inserted."))
    settings = load_settings(config)
    target = settings.instances[chosen_instance(settings, instance)]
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
    out = console()

    def say(text: str, indent: int, style: str = "") -> None:
        out.print(plain(" " * indent + text, style), soft_wrap=True)

    for kind in TABLES:
        say(heading(kind), 0, "bold")
        for definition in explanation.of_kind(kind):
            say(describe(definition), 2)
            say(definition.link, 4, "dim")
        if kind in explanation.unread:
            say(str(explanation.unread[kind]), 2, "yellow")
            say(f"See them as yourself: {explanation.lists[kind]}", 2)
        elif not explanation.of_kind(kind):
            say("None.", 2)
    if rules := explanation.lists.get("business_rules"):
        say(heading("business_rules"), 0, "bold")
        say(rules, 2)
    if not explanation.definitions and not explanation.unread:
        say("\nNothing has this name. An event need not be registered, and workflows handle events too.", 0)
