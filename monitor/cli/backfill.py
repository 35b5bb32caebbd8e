"""`backfill`: history from before the daemon ran, from the instance's rows or from exports."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import Connection

from monitor.cli import options
from monitor.cli.output import fail, progress_bar, say, warn
from monitor.cli.stored import database_of
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.daemon.recording import lease_of
from monitor.exports.reading import Export, read_exports
from monitor.exports.sheet import refusal
from monitor.model.snapshot import Snapshot
from monitor.model.tallying import sweep
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.past import PastReader, Stretch
from monitor.servicenow.period import LEAST_REST, SURELY_KEPT
from monitor.servicenow.verify.proofs import proven_time
from monitor.store import checks, rollups, state
from monitor.store.database import Database
from monitor.store.errors import LeaseLostError
from monitor.store.leases import Leases
from monitor.util import times
from monitor.util.clock import Seconds, Timestamp, slot_of
from monitor.util.locale import Locale, format_duration, format_time, plural, using
from monitor.util.problems import InputError

_LEASE_POLL: Seconds = 0.2


class Backfill:
    """Stores past snapshots, each in its own transaction, so that a stop loses none and no check waits."""

    def __init__(self, database: Database, settings: Settings, instance: str) -> None:
        self._database, self._settings, self._instance = database, settings, instance
        self._lease = lease_of(instance)  # the one that the daemon takes to check it
        self._leases = Leases(database, time.time, "backfill")
        self._queues: set[str] = set()  # one that was seen reads zero from then on, as in a check
        self.planned: set[Timestamp] = set()  # the slots that are to be stored
        self.stored = 0

    def empty_slots(self, since: Timestamp, until: Timestamp) -> list[Timestamp]:
        """Returns the slots that have no snapshot and whose whole window lies in the period."""
        interval = self._settings.interval
        with self._database.reading() as connection:
            taken = checks.stored_slots(connection, self._instance, since, until)
        numbers = range(math.ceil((since + self._settings.window) / interval), int(until // interval) + 1)
        return [slot for number in numbers if (slot := number * interval) not in taken]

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
        # Overlapping windows would be prorated as they come. Those that meet end to end count exactly.
        before = slot_of(slot, settings.window)
        if slot == before or not {before, before + settings.window} <= self.planned:
            rollups.add(connection, instance, slot, snapshot, settings.interval, settings.timezone)
        state.ask_to_relearn(connection, instance)
        return True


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

    It says what it will cost and how long it will take, and asks first. It sends no notice, replaces no
    check, and can run beside the daemon. It exits with 3 if the instance is overloaded or unreadable: run it
    again to go on from there.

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
            job = Backfill(database, settings, name)
            try:
                if export:
                    warn(options.unused_zone(timezone, export.zoned))
                    _from_export(job, export, start, yes, zone.key)
                else:
                    _from_instance(job, settings, name, since, yes)
            except (ReadError, LeaseLostError) as error:
                why = error if isinstance(error, ReadError) else "The daemon took over the database."
                kept = f"Stored {plural(job.stored, 'snapshot')}. Run it again to go on from there."
                fail(f"{name}: {why}\n{kept}")
    say(f"Stored {plural(job.stored, 'snapshot')} of {name}.")


def _from_instance(job: Backfill, settings: Settings, name: str, since: str | None, yes: bool) -> None:
    with closing(Client(settings.instances[name], time.time)) as client:
        now, past = proven_time(client, time.time), PastReader(client, settings)
        start, oldest = past.held_since(
            times.moment(since, "--since", now) if since else now - SURELY_KEPT, now
        )
        began, asked = time.monotonic(), client.requests
        # Time of which the instance holds no event is left out, not taken as calm.
        planned = past.plan([slot for slot in job.empty_slots(start, now) if slot >= oldest])
        each_takes = (time.monotonic() - began) / max(client.requests - asked, 1)
        stretches = list(filter(past.can_read, planned))
        if left_out := sum(len(each.slots) for each in planned if not past.can_read(each)):
            why = "Without the Aggregate API, their rows would cost the instance more than checks do."
            warn([f"{plural(left_out, 'slot')} will be left out. {why}"])
        slots = sorted(slot for each in stretches for slot in each.slots)
        snapshots = chain.from_iterable(map(past.read, stretches))
        _store(job, snapshots, slots, _cost(stretches, client.url, each_takes), yes)


def _cost(stretches: Sequence[Stretch], url: str, each_takes: Seconds) -> str:
    rows = sum(each.events for each in stretches if each.by_rows)
    grouped = sum(each.events for each in stretches) - rows
    read = [plural(rows, "row")] if rows or not grouped else []
    read += [f"the totals of {plural(grouped, 'event')}"] if grouped else []
    requests = sum(each.requests for each in stretches)
    # The counts that were timed are lighter than most requests.
    least = max(requests * (each_takes + max(each_takes, LEAST_REST / 2)), 1)
    lasting = f"{format_duration(least)} to {format_duration(3 * least)}"
    return (
        f"{' and '.join(read)} from {url}, the newest first, in about {plural(requests, 'request')}. "
        f"It rests as long as each takes, and needs about {lasting}"
    )


def _from_export(job: Backfill, export: Export, since: Timestamp | None, yes: bool, zone: str) -> None:
    warn(export.problems)
    if export.misread:
        raise refusal(export.misread[0], "Its times are impossible, so nothing was stored.")
    if export.with_holes:
        cause = (
            "It was cut short and is not sorted by creation time, or is an excerpt. Any slot may lack events."
        )
        raise refusal(export.with_holes[0], cause)
    if "process_on" in export.missing:
        warn(["Without process_on, the report will count this time as not observed."])
    covered = ((max(first, since or first), min(last, time.time())) for first, last in export.spans)
    slots = [slot for span in covered for slot in job.empty_slots(*span)]
    assumed = f", with local times read as {zone} (see --timezone)" if export.local else ""
    _store(job, job.of_export(export, slots), slots, plural(len(export.rows), "row") + assumed, yes)


def _store(
    job: Backfill, snapshots: Iterable[Snapshot], slots: Sequence[Timestamp], cost: str, yes: bool
) -> None:
    if not slots:
        say("There is nothing to add: the rows cover no slot that lacks a snapshot.")
        return
    period = f"from {format_time(slots[0])} to {format_time(slots[-1])}"
    say(f"To store {plural(len(slots), 'snapshot')} {period}, this reads {cost}.")
    if yes or _agrees():
        job.planned, done = set(slots), 0
        with progress_bar("Storing snapshots") as progress:
            for done, snapshot in enumerate(snapshots, start=1):
                job.store(snapshot)
                progress(done, len(slots))
        if done < len(slots):
            why = "The instance dropped their events meanwhile, or they have too many rows."
            warn([f"{plural(len(slots) - done, 'slot')} could not be read. {why}"])


def _agrees() -> bool:
    try:
        return typer.confirm("Go on?")
    except typer.Abort:
        raise InputError.of(
            "Nothing was stored, because the question was not answered.", "Add --yes."
        ) from None
