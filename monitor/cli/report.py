"""`report`: what started on time, how full the processors were and what went wrong, for a period."""

import time
from typing import Annotated

import typer

from monitor.analysis.criteria import read_criteria
from monitor.analysis.report import Report, ReportPeriod, any_period, month_period
from monitor.cli import options
from monitor.cli.output import ExitStatus, say
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.store.report import DEFAULT_LENGTH, make_report
from monitor.util.clock import Timestamp
from monitor.util.locale import Locale, current, using
from monitor.util.problems import InputError
from monitor.web import report_files, report_wording


def report(
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="A calendar month, in the configured time zone.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A time, or a duration before now. Default: 30d earlier."),
    ] = None,
    until: options.Until = None,
    instance: options.Instances = None,
    event: options.Events = None,
    exclude_event: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave out these events.")
    ] = None,
    hours: Annotated[
        str,
        typer.Option(
            metavar="SPAN", help='Only these hours, such as "mon-fri 08:00-18:00".', show_default=False
        ),
    ] = "",
    target: Annotated[
        str,
        typer.Option(
            metavar="PERCENT", help="The share that should start on time, such as 99%.", show_default=False
        ),
    ] = "",
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    output: options.OutputFile = None,
    config: options.Config = None,
) -> None:
    """Report what share of events started on time, how much room is left, and the incidents.

    It reads the monitor's database, never the instance. Exits with 3 when there is no database.

    Example: sysevent-monitor report --month 2026-11 --exclude-event 'import.*' --target 99%
    """
    settings, now = load_settings(config, need_instances=False), time.time() // 1
    options.require_instances(settings)
    names = options.chosen_instances(settings, instance)
    with using(Locale(zone=settings.timezone)):
        period = _period(month, since, until, now)
        criteria = read_criteria(event or (), exclude_event or (), hours, target)
        html_name = report_files.name_of(period, names[0] if instance else "", "html")
        written = options.choose_output(output, html_name=html_name, as_json=as_json, as_csv=as_csv)
        if not has_database(settings):
            raise typer.Exit(ExitStatus.UNKNOWN)
        with database_of(settings) as database, database.reading() as connection:
            made = make_report(connection, settings, names, period, criteria, now)
        with using(settings.locale):
            written.write(report_files.WRITERS[written.format](made))
        if written.path:
            _summarise(made)
            say(f"Wrote {written.path}")


def _period(month: str | None, since: str | None, until: str | None, now: Timestamp) -> ReportPeriod:
    if month is not None:
        if since or until:
            raise InputError.of("Give --month, or --since and --until, not both.")
        return month_period(month, "--month", current().zone)
    period = options.period_of(since, until, now, DEFAULT_LENGTH)
    return any_period(period.since, period.until)


def _summarise(made: Report) -> None:
    for instance in made.instances:
        observed = report_wording.percent(instance.observed, 1)
        say(f"{instance.name}, {report_wording.title(made.period)} ({observed} observed)", "bold")
        for sentence in report_wording.headlines(made, instance):
            say(f"  {sentence}")
