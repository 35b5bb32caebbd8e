"""The sweep gives what `measure` gives, and holds few rows at a time."""

from monitor.exports.reading import read_exports
from monitor.model.tallying import measure, sweep
from monitor.simulator import incidents
from tests.support.exports import DEFAULT_LIST, export, simulate
from tests.support.simulator import NOW

MIDNIGHT = NOW + 12 * 3600
SLOTS = [MIDNIGHT + 900 * number for number in range(-3, 20)]


def rows_of(tmp_path, *columns):
    """An outage that lasts through the rotation of shards, among events that are dated hours ahead."""
    rows = simulate(incidents.job_in_error(), start=MIDNIGHT - 1800, lasting=3000, until=6 * 3600, rate=0.1)
    assert any(row["state"] == "transferred" for row in rows)
    return read_exports([export(tmp_path / "events.csv", rows, *columns)])


def test_each_snapshot_is_what_measure_gives_for_all_the_rows(tmp_path):
    rows = rows_of(tmp_path).rows
    for window in (900, 2000):
        swept = sweep(rows, SLOTS, window, late_after=300)
        assert list(swept) == [measure(rows, at, window) for at in SLOTS]


def test_rows_are_taken_only_as_they_are_needed(tmp_path):
    coming = iter(rows_of(tmp_path).rows)
    next(sweep(coming, SLOTS, 900, late_after=300))
    assert SLOTS[0] < next(coming).created < SLOTS[1]


def test_what_the_columns_cannot_give_is_absent(tmp_path):
    found = rows_of(tmp_path, DEFAULT_LIST)
    values = next(sweep(found.rows, SLOTS, 900, late_after=300, missing=found.missing)).queue_values(
        "default"
    )
    assert [values[name] for name in ("late", "oldest_wait", "backlog", "errors", "jobs")] == [None] * 5
    assert values["finished"] > 0
