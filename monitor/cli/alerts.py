"""`alerts`: the records."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeAlias

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.alerts.alert import Alert
from monitor.alerts.export import alert_as_json
from monitor.cli.common import (
    SEVERITY_STYLES,
    ConfigOption,
    ExitStatus,
    JsonOption,
    console,
    labels_text,
    plain,
    print_json,
    short_time,
    table,
)
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.model.measures import format_value, title_of
from monitor.store import alerts, checks, outbox
from monitor.store.database import Database
from monitor.store.outbox import Attempt
from monitor.util.clock import Timestamp, rfc3339
from monitor.util.problems import InputError, Problem

app = typer.Typer(help="Look at the alert records, and reset an alert.", no_args_is_help=True)

AlertId: TypeAlias = Annotated[
    int, typer.Argument(metavar="ID", help="From `alerts list`.", show_default=False)
]


@app.command("list")
def list_alerts(
    config: ConfigOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Include the resolved ones.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the alerts that are pending or firing, the newest first.

    Example: sysevent-monitor alerts list --all
    """

    settings, found = load_settings(config, need_instances=False), []
    if has_database(settings):
        with database_of(settings) as database, database.reading() as connection:
            found = alerts.find(connection) if everything else alerts.open_alerts(connection)
            latest = checks.latest(connection, settings.instances.keys())
        for name in settings.instances:
            if name not in latest or not (
                latest[name].complete and latest[name].is_fresh(time.time(), settings.interval)
            ):
                console(stderr=True).print(
                    f"Instance {name} has no fresh, complete check, so this may be out of date."
                )
        if not found and not as_json:
            console().print("No alerts are on record." if everything else "No alert is pending or firing.")
    if as_json:
        print_json([alert_as_json(alert) for alert in found])
    elif found:
        console().print(_listing(found))


@app.command()
def show(alert_id: AlertId, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show one alert: its figures, its cause, every attempt to deliver it and every suppression.

    Example: sysevent-monitor alerts show 12
    """

    with _found(config, alert_id) as (database, alert), database.reading() as connection:
        attempts = outbox.attempts_of(connection, alert_id)
        suppressions = alerts.suppressions_of(connection, alert_id)
    if not as_json:
        _show(console(), alert, attempts, suppressions)
        return
    deliveries = [
        {**vars(each), "recipient": each.recipient or None, "at": rfc3339(each.at)} for each in attempts
    ]
    held = [{"at": rfc3339(at), "reason": reason} for at, reason in suppressions]
    print_json({**alert_as_json(alert), "attempts": deliveries, "suppressions": held})


@app.command()
def reset(alert_id: AlertId, config: ConfigOption = None) -> None:
    """Stop an alert's reminders. It still resolves by itself, and a new cause is still announced.

    Example: sysevent-monitor alerts reset 12
    """

    with _found(config, alert_id) as (database, alert), database.writing() as connection:
        alerts.reset(connection, alert_id, time.time())
    if alert.state == "resolved":
        console().print(f"Alert {alert_id} has already resolved.")
    else:
        console().print(
            f"Alert {alert_id} is reset: no more reminders. You will still hear when it resolves."
        )


@contextmanager
def _found(config: Path | None, alert_id: int) -> Iterator[tuple[Database, "Alert"]]:

    settings = load_settings(config, need_instances=False)
    if not has_database(settings):
        raise typer.Exit(ExitStatus.BAD_INPUT)
    with database_of(settings) as database:
        with database.reading() as connection:
            alert = alerts.get(connection, alert_id)
        if alert is None:
            raise InputError(
                Problem(f"There is no alert {alert_id}.", "`alerts list --all` shows those on record.")
            )
        yield database, alert


def _state(alert: Alert) -> Text:
    notes = [note for note, applies in (("reset", alert.reset_at), ("held", alert.held)) if applies]
    text = f"{alert.state} ({', '.join(notes)})" if notes and alert.state != "resolved" else alert.state
    return Text(text, {"firing": "bold", "resolved": "green", "pending": "dim"}[alert.state])


def _listing(alerts: Sequence[Alert]) -> Table:
    ended = ("Resolved",) if any(alert.resolved_at for alert in alerts) else ()
    listing = table(
        "ID", "State", "Severity", "Instance", "Rule", "Labels", "Since (UTC)", *ended, right=("ID",)
    )
    for alert in alerts:
        listing.add_row(
            str(alert.id),
            _state(alert),
            Text(alert.severity, SEVERITY_STYLES[alert.severity]),
            alert.instance,
            alert.rule,
            labels_text(alert.labels),
            short_time(alert.fired_at or alert.active_at),
            *(short_time(alert.resolved_at) for _ in ended),
        )
    return listing


def _show(
    out: Console, alert: Alert, attempts: Sequence[Attempt], suppressions: Sequence[tuple[Timestamp, str]]
) -> None:
    severity = (alert.severity, SEVERITY_STYLES[alert.severity])
    out.print(
        Text.assemble(
            (f"Alert {alert.id}: {alert.rule}", "bold"),
            f" on {alert.instance}, ",
            severity,
            ", ",
            _state(alert),
        )
    )
    cause = alert.diagnosis.cause
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim")
    facts.add_column(overflow="fold")
    for heading, text in {
        "Summary": alert.summary,
        "Labels": labels_text(alert.labels).plain,
        "When": alert.condition,
        "Cause": f"{cause.kind}: {cause.text}" if cause else "",
        "Mend": cause.mend if cause else "",
        "Outlook": alert.diagnosis.outlook if alert.state != "resolved" else "",
        "Top events": ", ".join(event.name for event in alert.diagnosis.top_events),
        "Matched (UTC)": short_time(alert.active_at),
        "Fired": short_time(alert.fired_at),
        "Reset": short_time(alert.reset_at),
        "Resolved": " ".join(filter(None, [short_time(alert.resolved_at), alert.resolution])),
        "Runbook": alert.runbook_url,
    }.items():
        if text:
            facts.add_row(heading, plain(text))
    out.print(facts)
    if alert.link:
        out.print(plain(f"\n{alert.link}"), soft_wrap=True)  # unfolded, so that it can be clicked
    if alert.values:
        out.print()
        out.print(_figures(alert))
    if attempts or suppressions:
        out.print()
        out.print(_history(attempts, suppressions))


def _figures(alert: Alert) -> Table:
    moments = {
        "At firing": alert.at_firing,
        "Peak": alert.at_peak,
        "At the end" if alert.resolved_at else "Now": alert.values,
    }
    moments = {heading: values for heading, values in moments.items() if values}
    figures = table("Measure", *moments, right=tuple(moments))
    for name in dict.fromkeys([*alert.watches, *alert.values]):
        cells = (format_value(name, values.get(name)) for values in moments.values())
        figures.add_row(plain(title_of(name)), *cells, style="bold" if name in alert.watches else "")
    return figures


def _history(attempts: Sequence[Attempt], suppressions: Sequence[tuple[Timestamp, str]]) -> Table:
    rows = [
        (each.at, each.reason, f"{each.channel} {each.recipient}".strip(), str(each.outcome), each.detail)
        for each in attempts
    ]
    history = table("Time (UTC)", "Notice", "To", "Outcome", "Detail")
    for at, *cells in sorted(
        [*rows, *((at, "", "", "held", reason) for at, reason in suppressions)], key=lambda row: row[0]
    ):
        history.add_row(short_time(at), *map(plain, cells))
    return history
