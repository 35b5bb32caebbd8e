"""`backfill`: history from before the daemon ran, from the instance's rows or from exports."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import Connection

from monitor.cli import options
from monitor.cli.output import fail, progress_bar, say, warn
from monitor.cli.stored import database_of
from monitor.config.instance import Instance
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.daemon.recording import lease_of
from monitor.exports.formats import refusal
from monitor.exports.reading import Export, read_exports
from monitor.model.snapshot import Snapshot
from monitor.model.tallying import sweep
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.period import SURELY_KEPT, Download, Order, PeriodReader
from monitor.servicenow.verify.proofs import proven_time
from monitor.store import checks, rollups, state
from monitor.store.database import Database
from monitor.store.errors import LeaseLostError
from monitor.store.leases import Leases
from monitor.util import times
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import Locale, format_time, plural, using
from monitor.util.problems import InputError
from monitor.util.times import Period

_WORTH_A_NEW_READ: Seconds = 3600  # a shorter stretch of stored slots is cheaper to read through
_LEASE_POLL: Seconds = 0.2


@dataclass(frozen=True)
class Stretch:
    """Slots to fill, and the rows that one read fetches for them."""

    slots: Sequence[Timestamp]
    download: Download


class Backfill:
    """Stores past snapshots, each in its own transaction, so that a stop loses none and no check waits."""

    def __init__(self, database: Database, settings: Settings, instance: str, lease: str) -> None:
        """`lease` names the one that the daemon takes to check the instance."""
        self._database, self._settings, self._instance, self._lease = database, settings, instance, lease
        self._leases = Leases(database, time.time, "backfill")
        self._queues: set[str] = set()  # one that was seen reads zero from then on, as in a check
        self.stored = 0

    def empty_slots(self, since: Timestamp, until: Timestamp) -> list[Timestamp]:
        """Returns the slots that have no snapshot and whose whole window lies in the period."""
        interval = self._settings.interval
        with self._database.reading() as connection:
            taken = checks.stored_slots(connection, self._instance, since, until)
        numbers = range(math.ceil((since + self._settings.window) / interval), int(until // interval) + 1)
        return [slot for number in numbers if (slot := number * interval) not in taken]

    def plan(self, client: Client, since: Timestamp, now: Timestamp) -> list[Stretch]:
        """Counts the rows to fetch. Time of which the instance holds none is left out, not taken as calm."""
        if since < now - SURELY_KEPT:
            since = max(since, min(_first_start(client, since, now), now - SURELY_KEPT))
        window, stretches = self._settings.window, []
        for slots in _runs(self.empty_slots(since, now), window + _WORTH_A_NEW_READ):
            download = Download(client, Period(slots[0] - window, slots[-1] + 1))
            if download.oldest is not None:
                stretches.append(Stretch([slot for slot in slots if slot >= download.oldest], download))
        return [stretch for stretch in stretches if stretch.slots]

    def of_instance(self, stretches: Sequence[Stretch]) -> Iterator[Snapshot]:
        """Reads a page at a time, and raises ReadError once the instance strains."""
        window, late_after = self._settings.window, self._settings.late_after
        for each in stretches:
            rows = each.download.fetch()
            yield from sweep(rows, each.slots, window, late_after=late_after, missing=each.download.missing)

    def of_export(self, export: Export, slots: Sequence[Timestamp]) -> Iterator[Snapshot]:
        window, late_after = self._settings.window, self._settings.late_after
        return sweep(export.rows, slots, window, late_after=late_after, missing=export.missing)

    def store(self, snapshot: Snapshot) -> None:
        """Stores a snapshot, first waiting for any check of the instance that the daemon is making."""
        self._queues |= snapshot.queues
        while True:
            with self._leases.claim(self._lease) as ours:
                if ours:
                    with self._database.writing() as connection:
                        self._leases.verify(connection, self._lease)
                        added = self._add(connection, snapshot)
                    self.stored += added
                    return
            time.sleep(_LEASE_POLL)

    def _add(self, connection: Connection, snapshot: Snapshot) -> bool:
        """Stores a snapshot in its time's slot, unless that has one."""
        instance, slot, settings = self._instance, snapshot.time, self._settings
        if checks.stored_slots(connection, instance, slot, slot):
            return False
        values = {queue: snapshot.queue_values(queue) for queue in self._queues}
        checks.save_snapshot(connection, instance, slot, snapshot, values)
        rollups.add(connection, instance, slot, snapshot, settings.interval, settings.timezone)
        state.ask_to_relearn(connection, instance)
        return True


def _first_start(client: Client, since: Timestamp, now: Timestamp) -> Timestamp:
    """Returns when the instance's record begins. Creation would mislead: rotation copies waiting events."""
    reader = PeriodReader(client, Period(since - 86400, now), "created")
    column = reader.start_column
    events, _ = reader.first(f"state=processed^{column}ISNOTEMPTY", Order(column), 1, count=False)
    return (events[0].started if events else None) or now


def _runs(slots: Sequence[Timestamp], longest_gap: Seconds) -> list[list[Timestamp]]:
    runs: list[list[Timestamp]] = []
    for slot in slots:
        if not runs or slot - runs[-1][-1] > longest_gap:
            runs.append([])
        runs[-1].append(slot)
    return runs


def backfill(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Exports of sysevent. Default: read the instance."),
    ] = None,
    instance: options.Instance = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A time, or a duration before now. Default: 6d, or whole files."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    timezone: options.Timezone = None,
    date_order: options.OrderOfDates = None,
    config: options.Config = None,
) -> None:
    """Store snapshots of past days, so that trends, backtests, usual warnings and reports work at once.

    It says what it will cost and asks first. It sends no notice, replaces no check, and can run beside the
    daemon. It exits with 3 if the instance is overloaded or unreadable: run it again to go on from there.

    Example: sysevent-monitor backfill --since 3d
    """
    settings = load_settings(config, need_instances=not files)
    options.require_instances(settings)
    name, now = options.chosen_instance(settings, instance), time.time()
    with using(Locale(zone=settings.timezone)):
        start = times.moment(since, "--since", now) if since else None
        if start is not None and start >= now:
            raise InputError.of("--since must be in the past.")
        export = read_exports(files, zone := options.zone_of(timezone), date_order) if files else None
        with database_of(settings) as database:
            job = Backfill(database, settings, name, lease_of(name))
            try:
                if export:
                    _from_export(job, export, start, yes, zone.key)
                else:
                    _from_instance(job, settings.instances[name], since, yes)
            except (ReadError, LeaseLostError) as error:
                why = error if isinstance(error, ReadError) else "The daemon took over the database."
                kept = f"Stored {plural(job.stored, 'snapshot')}. Run it again to go on from there."
                fail(f"{name}: {why}\n{kept}")
    say(f"Stored {plural(job.stored, 'snapshot')} of {name}.")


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


def _from_export(job: Backfill, export: Export, since: Timestamp | None, yes: bool, zone: str) -> None:
    if export.with_holes:
        cause = "It was probably cut short and is not sorted by creation time, so any slot may lack events."
        raise refusal(export.with_holes[0], cause)
    warn(export.problems)
    _warn_of_lacking(export.missing)
    covered = ((max(first, since or first), min(last, time.time())) for first, last in export.spans)
    slots = [slot for span in covered for slot in job.empty_slots(*span)]
    assumed = f", with local times read as {zone} (see --timezone)" if export.local else ""
    _store(job, job.of_export(export, slots), slots, plural(len(export.rows), "row") + assumed, yes)


def _warn_of_lacking(columns: frozenset[str]) -> None:
    if "process_on" in columns:
        warn(["Without process_on, the report will count this time as not observed."])


def _store(
    job: Backfill, snapshots: Iterable[Snapshot], slots: Sequence[Timestamp], cost: str, yes: bool
) -> None:
    if not slots:
        say("There is nothing to add: the rows cover no slot that lacks a snapshot.")
        return
    period = f"from {format_time(slots[0])} to {format_time(slots[-1])}"
    say(f"To store {plural(len(slots), 'snapshot')} {period}, this reads {cost}.")
    if yes or _agrees():
        with progress_bar("Storing snapshots") as progress:
            for done, snapshot in enumerate(snapshots, start=1):
                job.store(snapshot)
                progress(done, len(slots))


def _agrees() -> bool:
    try:
        return typer.confirm("Go on?")
    except typer.Abort:
        raise InputError.of(
            "Nothing was stored, because the question was not answered.", "Add --yes."
        ) from None
