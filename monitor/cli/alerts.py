"""`alerts`: the records, as tables in the current locale's zone or as JSON."""

import time
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import typer
from rich.table import Table
from rich.text import Text

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import Handlers, handlers_of
from monitor.alerts.export import alert_as_json, harm_as_json
from monitor.alerts.story import Harm, at_worst
from monitor.alerts.wording import worded
from monitor.causes.cause import Cause, share_of
from monitor.cli import options
from monitor.cli.output import SEVERITY_STYLES, console, labels_text, plain, print_json, say, table
from monitor.cli.stored import alert_by_id, database_of, has_database, warn_if_stale
from monitor.config.load import load_settings
from monitor.model.measures import format_value, title_of
from monitor.service.details import AlertDetails, LogEntry, read_details, with_current_holds
from monitor.store import alerts, outbox
from monitor.util.clock import Timestamp, rfc3339
from monitor.util.locale import Locale, format_time, using

app = typer.Typer(help="Look at the alert records, and reset an alert.", no_args_is_help=True)

AlertId: TypeAlias = Annotated[
    int, typer.Argument(metavar="ID", help="From `alerts list`.", show_default=False)
]
_MOST_EVENTS = 10


@app.command("list")
def list_alerts(
    config: options.Config = None,
    everything: Annotated[bool, typer.Option("--all", help="Include the resolved ones.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the alerts that are pending or firing, the newest first.

    Example: sysevent-monitor alerts list --all
    """
    settings, found = load_settings(config, need_instances=False), []
    if has_database(settings):
        with database_of(settings) as database, database.reading() as connection:
            found = alerts.find(connection) if everything else alerts.open_alerts(connection)
            found = with_current_holds(connection, found, settings, time.time())
            warn_if_stale(connection, settings)
        if not found and not as_json:
            say("No alerts are on record." if everything else "No alert is pending or firing.")
    if as_json:
        print_json([alert_as_json(alert) for alert in found])
    elif found:
        with using(Locale(zone=settings.timezone)):
            console().print(alert_listing(found))


@app.command()
def show(alert_id: AlertId, config: options.Config = None, as_json: options.Json = False) -> None:
    """Show one alert: its worst moment, its cause, who was hurt, and every delivery and suppression.

    Example: sysevent-monitor alerts show 12
    """
    settings = load_settings(config, need_instances=False)
    alert = alert_by_id(settings, alert_id)
    locale = Locale(zone=settings.timezone)
    with using(locale), database_of(settings) as database, database.reading() as connection:
        details = read_details(connection, alert, settings, time.time())
        if not as_json:
            show_alert(details)
            return
        attempts, held = (
            outbox.attempts_of(connection, [alert.id]),
            alerts.suppressions_of(connection, alert.id),
        )
    print_json(
        {
            **alert_as_json(details.alert),
            "incident": details.incident and details.incident.id,
            "affected": harm_as_json(details.harm) if details.harm else None,
            "attempts": [
                each._asdict()
                | {"recipient": each.recipient or None, "why": each.why or None, "at": rfc3339(each.at)}
                for each in attempts
            ],
            "suppressions": [{"at": rfc3339(at), "reason": reason} for at, reason in held],
        }
    )


@app.command()
def reset(alert_id: AlertId, config: options.Config = None) -> None:
    """Stop an alert's reminders. It still resolves by itself, and a new cause is still announced.

    Example: sysevent-monitor alerts reset 12
    """
    settings = load_settings(config, need_instances=False)
    alert = alert_by_id(settings, alert_id)
    with database_of(settings) as database, database.writing() as connection:
        alerts.reset(connection, alert_id, time.time())
    if alert.state == "resolved":
        say(f"Alert {alert_id} has already resolved.")
    else:
        say(f"Alert {alert_id} is reset: no more reminders. You will still hear when it resolves.")


def alert_listing(alerts: Sequence[Alert]) -> Table:
    ended = ("Resolved",) if any(alert.resolved_at for alert in alerts) else ()
    listing = table("ID", "State", "Severity", "Instance", "Rule", "Labels", "Since", *ended, right=("ID",))
    for alert in alerts:
        listing.add_row(
            str(alert.id),
            _state(alert),
            Text(alert.severity, SEVERITY_STYLES[alert.severity]),
            alert.instance,
            alert.rule,
            labels_text(alert.labels),
            _time(alert.fired_at or alert.active_at),
            *(_time(alert.resolved_at) for _ in ended),
        )
    return listing


def show_alert(details: AlertDetails) -> None:
    out, alert = console(), worded(details.alert)
    title = (f"Alert {alert.id}: {alert.rule}", "bold")
    severity = (alert.severity, SEVERITY_STYLES[alert.severity])
    out.print(Text.assemble(title, f" on {alert.instance}, ", severity, ", ", _state(alert)))
    out.print(_facts(alert, details))
    if alert.link:
        say(f"\n{alert.link}")
    show_evidence(handlers_of(alert), details.harm)
    if alert.values:
        out.print("", _figures(alert))
    show_log(details.log)


def show_evidence(handlers: Handlers | None, harm: Harm | None) -> None:
    if handlers:
        _show_handlers(handlers)
    if harm:
        _show_harm(harm)


def show_log(entries: Sequence[LogEntry]) -> None:
    history = table("Time", "Outcome", "What", "Detail")
    for at, *cells in entries:
        history.add_row(format_time(at, seconds=True), *map(plain, cells))
    if entries:
        console().print("", history)


def _state(alert: Alert) -> Text:
    notes = [note for note, applies in (("reset", alert.reset_at), ("held", alert.held)) if applies]
    text = f"{alert.state} ({', '.join(notes)})" if notes and alert.state != "resolved" else alert.state
    return Text(text, {"firing": "bold", "resolved": "green", "pending": "dim"}[alert.state])


def _facts(alert: Alert, details: AlertDetails) -> Table:
    is_open, worst = alert.state != "resolved", at_worst(alert)
    worst_at, latest_at = (each.at if each else None for each in (alert.worst, alert.latest))
    top_events = ", ".join(event.name for event in worst.diagnosis.top_events)
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim")
    facts.add_column(overflow="fold")
    for heading, text in [
        ("At its worst" if alert.worst else "Summary", _dated(worst.summary, worst_at or latest_at)),
        ("Last matched", is_open and worst_at and worst_at != latest_at and _dated(alert.summary, latest_at)),
        ("Labels", labels_text(alert.labels).plain),
        ("Condition", alert.condition),
        *(row for cause in worst.diagnosis.causes for row in _cause_rows(cause)),
        ("Cause", worst.diagnosis.remark),
        ("Outlook", is_open and not alert.clearing_since and _dated(alert.diagnosis.outlook, latest_at)),
        ("Top events", _dated(top_events, worst_at)),
        ("Incident", details.incident and details.incident.id),
        ("Related", ", ".join(f"{each.rule} (alert {each.id})" for each in details.related)),
        ("Held", alert.held),
        ("Last 7 days", alert.usual and f"{alert.usual.text} {alert.usual.departure}".strip()),
        ("Matched", _time(alert.active_at)),
        ("Fired", _time(alert.fired_at)),
        ("Reset", _time(alert.reset_at)),
        ("Resolved", f"{_time(alert.resolved_at)} {alert.resolution}".strip()),
        ("Runbook", alert.runbook_url),
    ]:
        if text:
            facts.add_row(heading, plain(str(text)))
    return facts


def _cause_rows(cause: Cause) -> list[tuple[str, str]]:
    evidence = _dated(f"{cause.kind}: {cause.text}", cause.at)
    return [(f"Cause {share_of(cause)}", evidence), ("First step", cause.mend), ("Lasting fix", cause.fix)]


def _show_handlers(handlers: Handlers) -> None:
    say(f"\nWhat handles {handlers.event}:")
    if handlers.change:
        say(f"  {handlers.change}", "yellow")
    for each in (*handlers.records, *handlers.lists):
        say("  " + ": ".join(filter(None, (each.title, each.details))))
        say(f"    {each.url}", "dim")


def _show_harm(harm: Harm) -> None:
    count = f"{'about' if harm.complete else 'at least'} {harm.late + harm.waiting:,}"
    waiting = f", and about {harm.waiting:,} of them are still waiting" if harm.waiting else ""
    say(f"\nWho was hurt: from {_time(harm.since)} to {_time(harm.until)}, {count} were late{waiting}.")
    headings = ("Started late", "Still waiting") if harm.waiting else ("Started late",)
    events = table("Event", *headings, right=headings)
    for each in harm.events[:_MOST_EVENTS]:
        events.add_row(plain(each.name), *(f"{n:,}" for n in (each.late, each.waiting)[: len(headings)]))
    if harm.events:
        console().print(events)
    if rest := harm.events[_MOST_EVENTS:]:
        say(f"and {len(rest):,} more, which --json lists")


def _figures(alert: Alert) -> Table:
    last = "At the end" if alert.resolved_at else "Latest"
    columns = {
        f"At firing\n{_time(alert.fired_at)}": alert.at_firing,
        "Peak": alert.at_peak,
        f"{last}\n{_time(alert.measured_at)}".strip(): alert.values,
    }
    columns = {heading: values for heading, values in columns.items() if values}
    figures = table("Measure", *columns, "Time of the peak", right=tuple(columns))
    for name in dict.fromkeys([*alert.watches, *alert.values]):
        cells = (format_value(name, values.get(name)) for values in columns.values())
        style = "bold" if name in alert.watches else ""
        figures.add_row(plain(title_of(name)), *cells, _time(alert.peaked_at.get(name)), style=style)
    return figures


def _time(time: Timestamp | None) -> str:
    return "" if time is None else format_time(time)


def _dated(text: str, at: Timestamp | None) -> str:
    return f"{format_time(at)}: {text}" if text and at else text
