"""`timeline`: which processor ran which event, as a file or on standard output."""

import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from monitor.analysis.timeline import Report
from monitor.cli.common import STANDARD_OUTPUT, ConfigOption, ExitStatus, JsonOption, console, plain, table
from monitor.cli.instances import InstanceOption, chosen_instance
from monitor.cli.stored import database_of
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.config.yaml import kind_of
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.memory import ProcessMemory
from monitor.servicenow.rows import proven_time, read_timeline
from monitor.store import history
from monitor.store.errors import StoreError
from monitor.store.opening import missing_file
from monitor.util import times
from monitor.util.clock import Timestamp, rfc3339
from monitor.util.problems import InputError, Problem
from monitor.util.times import Period
from monitor.util.units import format_duration
from monitor.web import timeline_files

_FORMATS = {".html": "html", ".htm": "html", ".csv": "csv", ".json": "json"}


def timeline(
    queue: Annotated[str, typer.Option(metavar="NAME", help="The queue.")] = "default",
    since: Annotated[str, typer.Option(metavar="TIME", help="A time, or a duration before now.")] = "1h",
    until: Annotated[str, typer.Option(metavar="TIME", help="A time, or a duration before now.")] = "now",
    instance: InstanceOption = None,
    event: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the events of this whole name.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Past it, the longest-running are kept. Default: timeline_limit."
        ),
    ] = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Ends in .html, .csv or .json; - prints. Default: a new HTML file.",
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Show which processor ran which event: one self-contained HTML file, or CSV or JSON.

    Exits with 3 when the instance cannot be read.

    Example: sysevent-monitor timeline --queue default --since 2h --output incident.html
    """

    def period_at(now: Timestamp) -> Period:
        return Period(times.moment(since, "--since", now), times.moment(until, "--until", now))

    kind, now = _format(as_json, as_csv, output), time.time()
    period = period_at(now)
    if period.length <= 0:
        raise InputError(
            Problem("--since must be before --until.", "Times are UTC unless they name an offset.")
        )
    settings = load_settings(config)
    name = chosen_instance(settings, instance)
    asked = Report(
        instance=name,
        url=settings.instances[name].url,
        queue=queue.strip() or "default",
        event=(event or "").strip(),
        period=period,
        read_at=now,
    )
    if output is None and kind == "html":
        stem = f"timeline-{name}-{asked.queue[:60]}-{rfc3339(now).replace(':', '')}"
        output = Path(re.sub(r"[^\w.-]", "_", stem) + ".html")
    output = None if output == STANDARD_OUTPUT else output
    if output and not _can_write(output):
        raise InputError(Problem(f"Cannot write {output}.", "Name a file in a folder that you can write to."))

    report = _read(settings, asked, period_at, limit or settings.timeline_limit)
    writers = {"html": timeline_files.as_html, "csv": timeline_files.as_csv, "json": timeline_files.as_json}
    _say_what_is_missing(report)
    if output:
        _write(output, writers[kind](report))
        _summarise(report, output)
    else:
        typer.echo(writers[kind](report), nl=False)


def _format(as_json: bool, as_csv: bool, output: Path | None) -> str:
    if as_json and as_csv:
        raise InputError(Problem("Give --json or --csv, not both."))
    if as_json or as_csv:
        return "json" if as_json else "csv"
    if output is None or output == STANDARD_OUTPUT:
        return "html"
    if output.suffix.lower() not in _FORMATS:
        mend = "End it in .html, .csv or .json, or add --csv or --json."
        raise InputError(Problem(f"The name {output} does not say which format to write.", mend))
    return _FORMATS[output.suffix.lower()]


def _can_write(path: Path) -> bool:

    kind = kind_of(path)
    return kind != "folder" and os.access(path if kind else path.parent, os.W_OK)


def _read(settings: Settings, asked: Report, period_at: Callable[[Timestamp], Period], limit: int) -> Report:

    columns = ("Reading events", BarColumn(), MofNCompleteColumn())
    bar = Progress(*columns, console=console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("", total=None)
    try:
        with bar, closing(Client(settings.instances[asked.instance], time.time, ProcessMemory())) as client:
            now = proven_time(client, time.time)
            asked = replace(asked, period=period_at(now), read_at=now)
            found = read_timeline(
                client,
                asked.queue,
                asked.period.since,
                asked.period.until,
                limit,
                lambda read, wanted: bar.update(task, completed=read, total=wanted),
                asked.event or None,
            )
    except ReadError as error:
        console(stderr=True).print(plain(f"{asked.instance}: {error}", "red"))
        if error.failure.kind == "unproven" and (report := _kept(settings, asked, limit)).kept:
            return report  # an instance that has forgotten everything looks like one that hides it
        raise typer.Exit(ExitStatus.UNKNOWN) from None
    return replace(asked, timeline=found) if found.events else _kept(settings, asked, limit)


def _kept(settings: Settings, asked: Report, limit: int) -> Report:
    """What alerts kept of a period that the instance has forgotten."""

    try:
        if missing_file(settings.database.get_secret_value()):
            return asked
        with database_of(settings) as database, database.reading() as connection:
            where = (asked.instance, asked.queue, asked.period.since, asked.period.until)
            return asked.or_kept(history.kept_events(connection, *where, limit))
    except (StoreError, InputError) as error:
        console(stderr=True).print(plain(f"The events that alerts kept could not be looked at: {error}"))
        return asked


def _say_what_is_missing(report: Report) -> None:
    shown, total = len(report.events), report.timeline.total
    if report.kept:
        text = f"The instance no longer has this period. These are the {shown:,} events that its alerts kept."
    elif report.timeline.truncated:
        text = f"{total:,} events ran. These {shown:,} include the longest-running; --limit takes more."
    elif shown < total:
        text = f"The instance counts {total:,} events but shows the account only {shown:,}."
    elif not shown and report.event:
        text = (
            f"No event named {report.event} ran in queue {report.queue} in that period. "
            "--event takes a whole name, not a pattern. The instance keeps about six days."
        )
    elif not shown:
        text = f"No event ran in queue {report.queue} in that period. The instance keeps about six days."
    else:
        return
    console(stderr=True).print(plain(text, "yellow"))


def _write(path: Path, contents: bytes) -> None:
    try:
        path.write_bytes(contents)
    except OSError as error:
        raise InputError(Problem(f"Cannot write {path}: {error.strerror}.")) from None


def _summarise(report: Report, path: Path) -> None:
    figures = ("Events", "Processor time", "Share", "Longest")
    ranking = table("Event", *figures, right=figures)
    for rank in report.ranking[:5]:
        busy, longest = format_duration(rank.busy_time), format_duration(rank.longest)
        ranking.add_row(plain(rank.name), f"{rank.events:,}", busy, f"{rank.share:.0%}", longest)
    if report.events:
        console().print(ranking, "")
    console().print(plain(f"Wrote {len(report.events):,} events to {path}."), soft_wrap=True)
