"""`backfill`: history from before the daemon ran, from the instance's rows or from exports."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    ConfigOption,
    DateOrderOption,
    InstanceOption,
    TimezoneOption,
    chosen_instance,
    zone_of,
)
from monitor.cli.output import ExitStatus, console, plain, progress_bar, warn
from monitor.cli.stored import database_of, require_instances
from monitor.config.instance import Instance
from monitor.config.load import load_settings
from monitor.daemon.recording import lease_of
from monitor.exports.formats import refusal
from monitor.exports.reading import Export, read_exports
from monitor.model.snapshot import Snapshot
from monitor.service.backfill import SURELY_KEPT, Backfill
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.verify.proofs import proven_time
from monitor.store.errors import LeaseLostError
from monitor.util import times
from monitor.util.clock import Timestamp
from monitor.util.locale import Locale, format_time, using
from monitor.util.problems import InputError, Problem
from monitor.util.units import plural


def backfill(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Exports of sysevent. Default: read the instance."),
    ] = None,
    instance: InstanceOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A time, or a duration before now. Default: 6d, or whole files."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    config: ConfigOption = None,
) -> None:
    """Store snapshots of past days, so that trends, backtests, usual warnings and reports work at once.

    It says what it will cost and asks first. It sends no notice, replaces no check, and can run beside the
    daemon. It exits with 3 if the instance is overloaded or unreadable: run it again to go on from there.

    Example: sysevent-monitor backfill --since 3d
    """
    settings = load_settings(config, need_instances=not files)
    require_instances(settings)
    name, now = chosen_instance(settings, instance), time.time()
    with using(Locale(zone=settings.timezone)):
        start = times.moment(since, "--since", now) if since else None
        if start is not None and start >= now:
            raise InputError(Problem("--since must be in the past."))
        export = read_exports(files, zone := zone_of(timezone), date_order) if files else None
        with database_of(settings) as database:
            job = Backfill(database, settings, name, lease_of(name))
            try:
                if export:
                    assumed = (
                        f", with local times read as {zone.key} (see --timezone)" if export.local else ""
                    )
                    _from_export(job, export, start, yes, f"{plural(len(export.rows), 'row')}{assumed}")
                else:
                    _from_instance(job, settings.instances[name], since, yes)
            except (ReadError, LeaseLostError) as error:
                why = error if isinstance(error, ReadError) else "The daemon took over the database."
                kept = f"Stored {plural(job.stored, 'snapshot')}. Run it again to go on from there."
                console(stderr=True).print(plain(f"{name}: {why}\n{kept}", "red"))
                raise typer.Exit(ExitStatus.UNKNOWN) from None
    console().print(plain(f"Stored {plural(job.stored, 'snapshot')} of {name}."))


def _from_instance(job: Backfill, instance: Instance, since: str | None, yes: bool) -> None:
    with closing(Client(instance, time.time)) as client:
        now = proven_time(client, time.time)
        stretches = job.plan(client, times.moment(since, "--since", now) if since else now - SURELY_KEPT, now)
        rows = plural(sum(each.download.rows for each in stretches), "row")
        requests = plural(sum(each.download.requests for each in stretches), "request")
        _warn_of_lacking(frozenset().union(*(each.download.missing for each in stretches)))
        cost = f"{rows} from {instance.url} in {requests}, resting as long as each takes"
        slots = [slot for each in stretches for slot in each.slots]
        _store(job, job.of_instance(stretches), slots, cost, yes)


def _from_export(job: Backfill, export: Export, since: Timestamp | None, yes: bool, cost: str) -> None:
    if export.with_holes:
        cause = "It was probably cut short and is not sorted by creation time, so any slot may lack events."
        raise refusal(export.with_holes[0], cause)
    warn(export.problems)
    _warn_of_lacking(export.missing)
    covered = ((max(first, since or first), min(last, time.time())) for first, last in export.spans)
    slots = [slot for span in covered for slot in job.empty_slots(*span)]
    _store(job, job.of_export(export, slots), slots, cost, yes)


def _warn_of_lacking(columns: frozenset[str]) -> None:
    if "process_on" in columns:
        warn(["Without process_on, the report will count this time as not observed."])


def _store(
    job: Backfill, snapshots: Iterable[Snapshot], slots: Sequence[Timestamp], cost: str, yes: bool
) -> None:
    if not slots:
        console().print("There is nothing to add: the rows cover no slot that lacks a snapshot.")
        return
    period = f"from {format_time(slots[0])} to {format_time(slots[-1])}"
    console().print(plain(f"To store {plural(len(slots), 'snapshot')} {period}, this reads {cost}."))
    if yes or _agrees():
        with progress_bar("Storing snapshots") as progress:
            for done, snapshot in enumerate(snapshots, start=1):
                job.store(snapshot)
                progress(done, len(slots))


def _agrees() -> bool:
    try:
        return typer.confirm("Go on?")
    except typer.Abort:
        raise InputError(
            Problem("Nothing was stored, because the question was not answered.", "Add --yes.")
        ) from None
