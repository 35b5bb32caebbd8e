"""`trace`: why one record's event or mail was late."""

import time
from contextlib import closing
from typing import Annotated

import typer

from monitor.analysis.trace import Trace
from monitor.cli import options
from monitor.cli.output import fail, print_json, progress_bar, say, warn
from monitor.cli.stored import database_of
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.incidents.incident import Incident
from monitor.model.events import EventRow, MailRow
from monitor.model.message import translated
from monitor.service.trace import instance_at, read_trace
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.period import RETENTION
from monitor.servicenow.trace import parse_record
from monitor.servicenow.verify.proofs import proven_time
from monitor.store import incidents
from monitor.store.errors import StoreError
from monitor.store.opening import missing_file
from monitor.util.clock import Timestamp
from monitor.util.locale import Locale, format_duration, format_time, using


def trace(
    record: Annotated[
        str, typer.Argument(metavar="RECORD", help="A task's number, a sys_id or a record's address.")
    ],
    instance: options.Instance = None,
    since: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="A time, or a duration before now. Default: all that the instance holds.",
            show_default=False,
        ),
    ] = "",
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Say how long a record's events and mails waited, and behind what.

    Fetches no subject, body, recipient, parameter or user, and stores nothing. A number needs the table task,
    and mails need sys_email. Exits with 3 when the events cannot be read.

    Example: sysevent-monitor trace INC0012345
    """
    asked, settings = parse_record(record), load_settings(config)
    name = options.chosen_instance(settings, instance or instance_at(asked, settings.instances))
    with (
        using(Locale(zone=settings.timezone)),
        closing(Client(settings.instances[name], time.time)) as client,
    ):
        try:
            with progress_bar("Reading the queue") as progress:
                now, stored = proven_time(client, time.time), _incidents(settings, name)
                found = read_trace(
                    client,
                    asked,
                    since,
                    now,
                    late_after=settings.late_after,
                    incidents=stored,
                    progress=progress,
                )
        except ReadError as error:
            fail(f"{name} could not be read. {error.failure}")
        if as_json:
            print_json(found.as_json())
            return
        with using(settings.locale):
            say(translated(found.answer), "bold")
        _list(found)
        warn(found.problems)


def _incidents(settings: Settings, instance: str) -> list[Incident]:
    """Returns what a daemon recorded, if there is one. That spares reading a queue's rows."""
    if missing_file(settings.database.get_secret_value()):
        return []
    try:
        with database_of(settings) as database, database.reading() as connection:
            return incidents.of_instance(connection, instance, time.time() - RETENTION)
    except StoreError:
        return []


def _list(found: Trace) -> None:
    if found.link:
        say(found.link, "dim")
    for event in found.events:
        _line(found, event, event.due or 0, f"Event {event.name} in {event.queue}, {event.state}")
    for mail in found.mails or ():
        _line(found, mail, mail.created, f"{'SMS' if mail.is_sms else 'Mail'}, {mail.type}")


def _line(found: Trace, row: EventRow | MailRow, at: Timestamp, text: str) -> None:
    delay = found.delay_of(row)
    waited = "" if delay is None else f", waited {format_duration(delay)}"
    say(f"\n{format_time(at, seconds=True)}  {text}{waited}", "yellow" if found.is_late(row) else "")
    say(f"  {found.link_to(row)}", "dim")
