"""`timeline`: which processor ran which event, as a file or on standard output."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.analysis.timeline import TimelineReport
from monitor.cli import options
from monitor.cli.output import ExitStatus, console, plain, progress_bar, say, table
from monitor.cli.stored import database_of
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.service.timeline import PeriodAt, fetch_timeline, or_kept
from monitor.servicenow.api.client import Client, ReadError
from monitor.store.errors import StoreError
from monitor.store.opening import missing_file
from monitor.util import times
from monitor.util.clock import Timestamp
from monitor.util.locale import Locale, format_duration, using
from monitor.util.problems import InputError
from monitor.util.times import Period
from monitor.web import timeline_files


def timeline(
    queue: Annotated[str, typer.Option(metavar="NAME", help="The queue.")] = "default",
    since: Annotated[str, typer.Option(metavar="TIME", help="A time, or a duration before now.")] = "1h",
    until: Annotated[str, typer.Option(metavar="TIME", help="A time, or a duration before now.")] = "now",
    instance: options.Instance = None,
    event: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the events of this whole name.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Past it, the longest-running are kept. Default: timeline_limit."
        ),
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    output: options.OutputFile = None,
    config: options.Config = None,
) -> None:
    """Show which processor ran which event: one self-contained HTML file, or CSV or JSON.

    Exits with 3 when the instance cannot be read.

    Example: sysevent-monitor timeline --queue default --since 2h --output incident.html
    """

    def period_at(now: Timestamp) -> Period:
        with using(Locale(zone=settings.timezone)):
            return Period(times.moment(since, "--since", now), times.moment(until, "--until", now))

    settings, now = load_settings(config), time.time()
    if period_at(now).length <= 0:
        mend = f"Times are in {settings.timezone} unless they name an offset."
        raise InputError.of("--since must be before --until.", mend)
    name = options.chosen_instance(settings, instance)
    asked = TimelineReport(
        instance=name,
        url=settings.instances[name].url,
        queue=queue.strip() or DEFAULT_QUEUE,
        event=(event or "").strip(),
        period=period_at(now),
        read_at=now,
    )
    out = options.choose_output(
        output, html_name=timeline_files.name_of(asked, "html"), as_json=as_json, as_csv=as_csv
    )
    report = _read(settings, asked, period_at, limit or settings.timeline_limit)
    if missing := _what_is_missing(report):
        say(missing, "yellow", stderr=True)
    with using(settings.locale):
        contents = timeline_files.WRITERS[out.format](report)
    out.write(contents)
    if out.path:
        _summarise(report, out.path)


def _read(settings: Settings, asked: TimelineReport, period_at: PeriodAt, limit: int) -> TimelineReport:
    client = Client(settings.instances[asked.instance], time.time)
    try:
        with closing(client), progress_bar("Reading events") as progress:
            report = fetch_timeline(client, time.time, asked, period_at, limit, progress)
    except ReadError as error:
        say(f"{asked.instance}: {error}", "red", stderr=True)
        if error.failure.kind == "unproven" and (report := _or_kept(settings, asked, limit)).kept:
            return report  # an instance that has forgotten everything looks like one that hides it
        raise typer.Exit(ExitStatus.UNKNOWN) from None
    return report if report.events else _or_kept(settings, report, limit)


def _or_kept(settings: Settings, report: TimelineReport, limit: int) -> TimelineReport:
    try:
        if missing_file(settings.database.get_secret_value()):
            return report
        with database_of(settings) as database, database.reading() as connection:
            return or_kept(connection, report, limit)
    except (StoreError, InputError) as error:
        say(f"The events that alerts kept could not be looked at: {error}", stderr=True)
        return report


def _what_is_missing(report: TimelineReport) -> str:
    shown, total, unknown = len(report.events), report.timeline.total, report.unknown
    if report.kept:
        return f"The instance no longer has this period. These are the {shown:,} events that its alerts kept."
    if report.timeline.hidden:
        return f"The instance counts {total:,} events but shows the account only {shown:,}."
    if report.truncated:
        most = "".join(f" Of the rest, {count:,} are {name}." for name, count in report.unplotted[:1])
        which = "include the longest-running" if report.timeline.by_duration else "are the first"
        return f"{total:,} events ran. These {shown:,} {which}; --limit takes more.{most}"
    if shown:
        return ""
    named = f" named {report.event}" if report.event else ""
    said = [f"No event{named} ran in queue {report.queue} in that period."]
    if unknown:
        said.append(f"No {unknown.kind} of that name is known: --{unknown.kind} takes a whole name.")
        said += [f"Did you mean {unknown.nearest}?"] if unknown.nearest else []
    return " ".join([*said, "The instance keeps about six days."])


def _summarise(report: TimelineReport, path: Path) -> None:
    figures = ("Events", "Processor time", "Share", "Longest")
    ranking = table("Event", *figures, right=figures)
    for usage in report.ranking[:5]:
        timed = (
            format_duration(usage.busy_time or 0),
            f"{report.share(usage):.0%}",
            format_duration(usage.longest),
        )
        ranking.add_row(
            plain(usage.name), f"{usage.events:,}", *(timed if report.has_durations else ["unknown"])
        )
    if report.events:
        console().print(
            ranking, "These figures are estimated from samples.\n" if report.timeline.estimated else ""
        )
    say(f"Wrote {len(report.events):,} events to {path}.")
