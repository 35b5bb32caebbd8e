"""`incidents`: list, show and acknowledge them."""

import getpass
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, TypeAlias

import typer
from rich.text import Text
from sqlalchemy import Connection

from monitor.alerts.explanation import handlers_of
from monitor.alerts.export import harm_as_json
from monitor.causes.cause import causes_as_json
from monitor.cli import options
from monitor.cli.alerts import alert_listing, show_evidence, show_log
from monitor.cli.output import SEVERITY_STYLES, console, plain, print_json, say, table
from monitor.cli.stored import database_of, has_database, warn_if_stale
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.incidents.incident import Acknowledgement, Incident
from monitor.notify.view import title_for
from monitor.service.details import IncidentDetails, read_incident
from monitor.store import incidents
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.util.locale import Locale, format_time, using
from monitor.util.problems import InputError

app = typer.Typer(help="Look at the incidents, and acknowledge one.", no_args_is_help=True)

IncidentId: TypeAlias = Annotated[
    int, typer.Argument(metavar="ID", help="From `incidents list` or a notice.", show_default=False)
]
_LONGEST_TEXT = 500


@app.command("list")
def list_incidents(
    config: options.Config = None,
    everything: Annotated[bool, typer.Option("--all", help="Include the closed ones.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the incidents that are open or recovering, the newest first.

    Example: sysevent-monitor incidents list --all
    """
    settings, found = load_settings(config, need_instances=False), []
    if has_database(settings):
        with database_of(settings) as database, database.reading() as connection:
            found = incidents.find(connection, *([] if everything else [incidents.IS_NOT_CLOSED]))
            warn_if_stale(connection, settings)
        if not found and not as_json:
            say("No incidents are on record." if everything else "No incident is open.")
    if as_json:
        print_json(list(map(_as_json, found)))
    elif found:
        listing = table("ID", "State", "Severity", "Instance", "Incident", "Cause", "Since", right=("ID",))
        with using(Locale(zone=settings.timezone)):
            for each in found:
                listing.add_row(
                    str(each.id),
                    plain(each.state + (f" ({each.acknowledged.by})" if each.acknowledged else "")),
                    Text(each.severity, SEVERITY_STYLES[each.severity]),
                    each.instance,
                    plain(title_for(each.rule, each.labels)),
                    plain(", ".join(cause.key for cause in each.causes)),
                    format_time(each.start),
                )
        console().print(listing)


@app.command()
def show(incident_id: IncidentId, config: options.Config = None, as_json: options.Json = False) -> None:
    """Show one incident: the harm, its causes, its alerts, and who was told what.

    Example: sysevent-monitor incidents show 7
    """
    settings = load_settings(config, need_instances=False)
    locale = Locale() if as_json else Locale(zone=settings.timezone)
    with using(locale), _opened(settings, incident_id) as (connection, incident):
        details = read_incident(connection, incident, settings, time.time())
        if not as_json:
            _show(details)
            return
    log = [each._asdict() | {"at": rfc3339(each.at), "detail": each.detail or None} for each in details.log]
    affected = harm_as_json(details.harm) if details.harm else None
    print_json(_as_json(incident) | {"summary": details.view.harm, "affected": affected, "history": log})


@app.command()
def ack(
    incident_id: IncidentId,
    by: Annotated[str, typer.Option(metavar="NAME", help="Who takes it. Default: your login name.")] = "",
    note: Annotated[str, typer.Option(metavar="TEXT", help="For the others, in later notices.")] = "",
    config: options.Config = None,
) -> None:
    """Take an incident, or hand it over. That stops its reminders until it gets worse.

    Example: sysevent-monitor incidents ack 7 --by Kim --note "The vendor is on it"
    """
    with suppress(OSError, KeyError):  # a container's user may have no name
        by = by.strip() or getpass.getuser()
    if not by.strip():
        raise InputError.of("Your login name is not known.", "Give a name with --by.")
    if max(len(by), len(note)) > _LONGEST_TEXT:
        raise InputError.of(f"--by and --note take at most {_LONGEST_TEXT} characters each.")
    settings = load_settings(config, need_instances=False)
    with _opened(settings, incident_id, writing=True) as (connection, incident):
        incidents.acknowledge(connection, incident, Acknowledgement(by=by, at=time.time(), note=note.strip()))
    if incident.state == "closed":
        say(f"Incident {incident.id} is already closed. The note is in its history.")
    else:
        say(f"Incident {incident.id} is acknowledged by {by}: no more reminders unless it gets worse.")


@contextmanager
def _opened(
    settings: Settings, incident_id: int, *, writing: bool = False
) -> Iterator[tuple[Connection, Incident]]:
    if has_database(settings):
        with (
            database_of(settings) as database,
            (database.writing if writing else database.reading)() as connection,
        ):
            if (found := incidents.get(connection, incident_id)) and found.alerts:
                yield connection, found
                return
    raise InputError.of(
        f"There is no incident {incident_id}.", "`incidents list --all` shows those on record."
    )


def _as_json(incident: Incident) -> dict[str, Any]:
    acknowledged = incident.acknowledged
    return {
        **{name: getattr(incident, name) for name in ("id", "instance", "queue", "state", "severity")},
        "title": title_for(incident.rule, incident.labels),
        "start": rfc3339(incident.start),
        "end": rfc3339_or_none(incident.end),
        **causes_as_json(incident.causes),
        "alerts": list(incident.alerts),
        "acknowledged": acknowledged
        and {"by": acknowledged.by, "at": rfc3339(acknowledged.at), "note": acknowledged.note or None},
    }


def _show(details: IncidentDetails) -> None:
    view, severity = details.view, details.incident.severity
    title = plain(f"Incident {view.id}: {view.title} on {view.instance}, ", "bold")
    console().print(Text.assemble(title, (severity, SEVERITY_STYLES[severity]), f", {view.state}\n"))
    for line in filter(None, (view.harm, *view.details, view.acknowledged)):
        say(line)
    for heading, cause in zip(view.headings, view.causes, strict=True):
        say(f"\n{heading}: {cause.text}")
        if cause.fix:
            say(f"Lasting fix: {cause.fix}")
    for step in view.steps:
        say(f"\nFirst step: {step}")
    show_evidence(handlers_of(details.lead), details.harm)
    console().print("", alert_listing(details.alerts))
    show_log(details.log)
