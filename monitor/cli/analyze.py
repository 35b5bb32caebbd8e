"""`analyze`: the incidents of a period, their causes and remedies, from exported files or the instance."""

import re
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from monitor.alerts.alert import Alert
from monitor.analysis.investigation.analysis import Analysis, WhatIf, try_change
from monitor.analysis.investigation.analysis import analyze as analysis_of
from monitor.analysis.investigation.incidents import RowIncident
from monitor.analysis.investigation.record import Record
from monitor.analysis.investigation.what_if import MOST_PROCESSORS, Delays
from monitor.causes.cause import cause_title, share_of
from monitor.cli import options
from monitor.cli.output import console, fail, plain, progress_bar, say, table, warn
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.exports.cells import DateOrder
from monitor.exports.file import PLATFORM_LIMIT
from monitor.exports.reading import read_exports, without_garbage_collection
from monitor.model.message import translated
from monitor.rules.loading import load_rules
from monitor.service.analysis import export_link, period_of_alert, record_of_instance
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.period import Download
from monitor.servicenow.verify.proofs import proven_time
from monitor.util import times
from monitor.util.clock import Seconds, Timestamp, rfc3339
from monitor.util.locale import LANGUAGES, Locale, format_duration, format_time, plural, using
from monitor.util.problems import InputError, choose
from monitor.util.times import Period
from monitor.web import analysis_files
from monitor.web.downloads import file_name

_USUAL: Seconds = 6 * 3600
_MOST_FETCHED = 2_000_000
_WRITERS = {"html": analysis_files.as_html, "csv": analysis_files.as_csv, "json": analysis_files.as_json}


@dataclass(frozen=True)
class _Asked:
    """Which events, as the options say it."""

    since: str | None
    until: str | None
    queue: str | None
    alert: Alert | None
    settings: Settings

    def bounds(self, now: Timestamp) -> tuple[Timestamp | None, Timestamp | None]:
        period = period_of_alert(self.alert, self.settings, now) if self.alert else None
        since = times.moment(self.since, "--since", now) if self.since else period.since if period else None
        until = times.moment(self.until, "--until", now) if self.until else period.until if period else None
        if since is not None and until is not None and since >= until:
            raise _empty_period()
        return since, until

    def period(self, now: Timestamp) -> Period:
        since, until = self.bounds(now)
        until = min(now + 1, until or now + 1)  # times are whole seconds, and this one counts
        if since is not None and since >= until:
            raise _empty_period()
        return Period(until - _USUAL if since is None else since, until)


def analyze(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Exports of sysevent: CSV, XLSX, XML or JSON."),
    ] = None,
    instance: options.Instance = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="Only this queue. Default: all.")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A time, or a duration before now. Default: 6h, or whole files."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Default: now.")] = None,
    alert: Annotated[
        int | None, typer.Option(min=1, max=2**31 - 1, metavar="ID", help="That alert's queue and period.")
    ] = None,
    timezone: options.Timezone = None,
    display_timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="In which times are shown. Default: --timezone, or as configured."),
    ] = None,
    date_order: options.OrderOfDates = None,
    move: Annotated[
        list[str] | None, typer.Option(metavar="EVENT", help="What if this event had a queue of its own?")
    ] = None,
    processors: Annotated[
        int | None,
        typer.Option(min=1, max=MOST_PROCESSORS, metavar="N", help="What if the queue had this many?"),
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="|".join(LANGUAGES), help="Of the report. Default: as configured.")
    ] = None,
    link: Annotated[
        bool, typer.Option("--export-link", help="Print the address that exports the right rows and columns.")
    ] = False,
    as_json: options.Json = False,
    output: options.OutputFile = None,
    config: options.Config = None,
) -> None:
    """Find a period's incidents, their causes and what would have helped, and write one HTML report.

    With exported files it needs no account and no configuration. Without, it reads the instance. As CSV,
    the output is the events. Exits with 2 for an unusable file, and 3 when the instance cannot be read.

    Example: sysevent-monitor analyze sysevent.csv --timezone Asia/Tokyo
    """
    settings = load_settings(config, need_instances=not (files or link))
    zone = options.zone_of(timezone) if timezone else settings.timezone  # of the times that were typed
    shown = options.zone_of(display_timezone, "--display-timezone") if display_timezone else zone
    locale = Locale(_language(language) or settings.language, shown)
    found = None
    if alert is not None:
        # The database's libraries take longer to import than most exports take to read.
        from monitor.cli.stored import alert_by_id

        found = alert_by_id(settings, alert)
    queue = found.labels.get("queue") if found and queue is None else queue
    asked = _Asked(since, until, queue if queue is None else queue.strip() or "default", found, settings)
    instance = instance or (found.instance if found else None)
    with using(Locale(zone=zone)):
        if link:
            _print_link(settings, instance, asked)
            return
        outputs, rules = _outputs(output, as_json), load_rules(settings)
        if files:
            record = _narrowed(_record_of_files(files, timezone, date_order), asked)
        else:
            record = _read(settings, options.chosen_instance(settings, instance), asked)
    with using(Locale(zone=shown)), without_garbage_collection():
        analysis = analysis_of(record, settings, rules)
        if move or processors:
            analysis.what_if = try_change(analysis, move or (), processors)
        for each in outputs:
            with using(locale):
                each.write(_WRITERS[each.format](analysis))
        warn(map(translated, [*record.notes, *analysis.problems]))
        if all(each.path for each in outputs):
            summarise(analysis)
            say(f"\nWrote {outputs[0].path}.")


def _record_of_files(paths: Sequence[Path], timezone: str | None, order: DateOrder | None) -> Record:
    zone = options.zone_of(timezone)
    export = read_exports(paths, zone, order)
    return Record(
        rows=export.rows,
        period=Period(export.spans[0][0], export.latest),
        as_of=export.latest,
        spans=export.spans,
        missing=export.missing,
        left_out=export.left_out,
        misread=bool(export.misread),
        problems=tuple(export.problems),
        notes=tuple(options.unused_zone(timezone, export.zoned)),
        files=tuple(sorted({path.name for path in paths})),
        assumed_zone=zone.key if export.local else "",
    )


def _outputs(path: Path | None, as_json: bool) -> list[options.Output]:
    """With --json and an HTML file, it writes the one and prints the other."""
    name = file_name("analysis", rfc3339(time.time()), ending="html")
    if as_json and path and path.suffix.lower() in (".html", ".htm"):
        return [options.choose_output(path, html_name=name), options.Output("json", None)]
    return [options.choose_output(path, html_name=name, as_json=as_json)]


def _language(written: str | None) -> str | None:
    if written is not None and written.strip().lower() not in LANGUAGES:
        raise InputError.of(f"--language: there is no language {written}.", choose(written, LANGUAGES))
    return written and written.strip().lower()


def _empty_period() -> InputError:
    return InputError.of("--since must be before --until, and in the past.")


def _narrowed(record: Record, asked: _Asked) -> Record:
    narrowed = record.narrowed(*asked.bounds(time.time()), asked.queue)
    if narrowed.rows and narrowed.period.length >= 0:
        return narrowed
    queues = sorted({row.queue for row in record.rows})
    if asked.queue and asked.queue.casefold() not in map(str.casefold, queues):
        raise InputError.of(f"The files hold no queue {asked.queue}.", choose(asked.queue, queues))
    covered = f"They cover {rfc3339(record.period.since)} to {rfc3339(record.period.until)}."
    raise InputError.of("The files hold no event in that period.", covered)


def _read(settings: Settings, instance: str, asked: _Asked) -> Record:
    asked.period(time.time())  # a mistyped time costs no request
    try:
        with closing(Client(settings.instances[instance], time.time)) as client:
            now = proven_time(client, time.time)
            download = Download(client, asked.period(now), asked.queue)
            if (rows := download.rows) > _MOST_FETCHED:
                cause = f"The period holds {rows:,} events, and the limit is {_MOST_FETCHED:,}."
                raise InputError.of(cause, "Narrow it with --since, --until or --queue.")
            cost = f"{plural(rows, 'row')} from {instance}, in {plural(download.requests, 'request')}"
            say(f"Fetching {cost}.", stderr=True)
            with progress_bar("Reading events") as progress:
                return record_of_instance(download, instance, now, progress)
    except ReadError as error:
        fail(f"{instance}: {error}")


def _print_link(settings: Settings, instance: str | None, asked: _Asked) -> None:
    if settings.instances:
        url = settings.instances[options.chosen_instance(settings, instance)].url
    else:
        host = re.sub(r"^https://|/.*", "", (instance or "YOUR-INSTANCE").strip())
        url = f"https://{host}" if "." in host else f"https://{host}.service-now.com"
    typer.echo(export_link(url, asked.period(time.time()), asked.queue))
    console(stderr=True).print(
        "Open it in a browser that is logged in. Its times are UTC, and it holds no parameters.\n"
        f"An export stops at {PLATFORM_LIMIT:,} rows: take several with --since and --until."
        + ("" if settings.instances or instance else "\n--instance NAME fills in the host.")
    )


def summarise(analysis: Analysis) -> None:
    record, incidents = analysis.record, analysis.incidents
    period = f"{format_time(record.period.since)} to {format_time(record.period.until)}"
    found = plural(len(incidents), "incident") if incidents else "no incident among them"
    say(f"{plural(len(record.rows), 'event')} from {period}: {found}.", "bold")
    if not incidents and analysis.other_trouble:
        say(analysis.other_trouble, "yellow")
    if record.assumed_zone:
        say(f"The files' times were read as {record.assumed_zone}; --timezone changes that.")
    for place in analysis.largest:
        _describe(incidents[place])
    if more := len(incidents) - len(analysis.largest):
        say(f"\nThe report lists {more:,} more.")
    if analysis.what_if:
        _forecast(analysis.what_if)


def _describe(incident: RowIncident) -> None:
    end = "and not over" if incident.end is None else f"to {format_time(incident.end)}"
    kind = ", ".join(cause_title(each.kind) for each in incident.causes) or "no clear cause"
    say(f"\nQueue {incident.queue}, from {format_time(incident.start)} {end}: {kind}", "bold")
    if incident.is_partial:
        say("  It touches an edge of the covered time, so it may be longer and larger than this.")
    if incident.max_delay is not None:
        say(f"  {incident.late:,} started late, the worst by {format_duration(incident.max_delay)}.")
    if incident.longest_wait is not None:
        say(f"  {incident.overdue:,} still wait, the oldest for {format_duration(incident.longest_wait)}.")
    for cause in incident.causes:
        say(f"  Cause, {share_of(cause)}: {cause.text}")
        if incident.end is None:
            say(f"    First step: {cause.mend}")
        say(f"    Lasting fix: {cause.fix}")
    if incident.remark:
        say(f"  {incident.remark}")


def _forecast(what_if: WhatIf) -> None:
    for trial in what_if.trials:
        verdict = "fits" if trial.fits else "does not fit, so there is no forecast"
        say(f"\nReplayed unchanged, the model of queue {trial.queue} {verdict}.", "bold")
        say(f"  Recorded: {_outcome(trial.recorded)}. Replayed: {_outcome(trial.replayed)}.")
    if what_if.fits:
        rows = table("Queue", "Processors", "Before", "After", right=("Processors",))
        for each in (forecast for change in what_if.changes for forecast in change.forecasts):
            before = _outcome(each.before) if each.before else "(new)"
            rows.add_row(plain(each.queue), str(each.processors), before, _outcome(each.after))
        console().print("", rows)


def _outcome(outcome: Delays) -> str:
    waiting = f", {outcome.waiting:,} still waiting" if outcome.waiting else ""
    return f"{outcome.late:,} late{waiting}, worst delay {format_duration(outcome.max_delay)}"
