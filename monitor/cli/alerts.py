"""`alerts`: the records."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, TypeAlias

import typer

from monitor.alerts.alert import Alert
from monitor.alerts.export import alert_as_json, harm_as_json
from monitor.cli.alert_tables import alert_listing, show_alert
from monitor.cli.common import (
    ConfigOption,
    ExitStatus,
    JsonOption,
    console,
    print_json,
)
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.service.alert_details import read_details, with_current_holds
from monitor.store import alerts, checks
from monitor.store.database import Database
from monitor.util.clock import rfc3339
from monitor.util.locale import Locale, using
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
            found = with_current_holds(connection, found, settings, time.time())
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
        with using(Locale(zone=settings.timezone)):
            console().print(alert_listing(found))


@app.command()
def show(alert_id: AlertId, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show one alert: its worst moment, its cause, who was hurt, and every delivery and suppression.

    Example: sysevent-monitor alerts show 12
    """

    settings = load_settings(config, need_instances=False)
    with _found(settings, alert_id) as (database, alert), database.reading() as connection:
        details = read_details(connection, alert, settings, time.time())
    if not as_json:
        with using(Locale(zone=settings.timezone)):
            show_alert(console(), details)
        return
    attempts = [
        {**vars(each), "recipient": each.recipient or None, "at": rfc3339(each.at)}
        for each in details.attempts
    ]
    print_json(
        {
            **alert_as_json(details.alert),
            "affected": harm_as_json(details.harm) if details.harm else None,
            "attempts": attempts,
            "suppressions": [{"at": rfc3339(at), "reason": reason} for at, reason in details.suppressions],
        }
    )


@app.command()
def reset(alert_id: AlertId, config: ConfigOption = None) -> None:
    """Stop an alert's reminders. It still resolves by itself, and a new cause is still announced.

    Example: sysevent-monitor alerts reset 12
    """

    settings = load_settings(config, need_instances=False)
    with _found(settings, alert_id) as (database, alert), database.writing() as connection:
        alerts.reset(connection, alert_id, time.time())
    if alert.state == "resolved":
        console().print(f"Alert {alert_id} has already resolved.")
    else:
        console().print(
            f"Alert {alert_id} is reset: no more reminders. You will still hear when it resolves."
        )


@contextmanager
def _found(settings: Settings, alert_id: int) -> Iterator[tuple[Database, Alert]]:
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
