"""The definition of the measures, on rows whose figures can be worked out by eye."""

from itertools import count

import pytest

from monitor.model.events import EventRow, join_transferred
from monitor.model.tallying import measure, tally_rows

T = 1_800_000_000
_IDS = count()


def row(state, created, process_on=..., processed=None, duration=None, updated=None, **others):
    times = {
        "created": created,
        "process_on": created if process_on is ... else process_on,
        "processed": processed,
        "updated": created if updated is None else updated,
    }
    times = {name: None if time is None else T + time for name, time in times.items()}
    named = {"name": "a", "queue": "default"} | others
    return EventRow(sys_id=str(next(_IDS)), state=state, duration=duration, **times, **named)


def values(rows, at, *names):
    found = tally_rows(rows, T + at, 900, 300).queue_values("default")
    return tuple(found[name] for name in names)


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        (-1, (0, 0, 0, 0, 0, 0, 0)),
        (399, (1, 0, 399, 0, 399, 0, 0)),
        (410, (1, 1, 0, 10, 410, 0, 0)),
        (460, (0, 0, 0, 0, 0, 1, 1)),
        (1360, (0, 0, 0, 0, 0, 0, 0)),
    ],
)
@pytest.mark.parametrize("updated", [460, 0], ids=["finish sets the update time", "it does not"])
def test_a_row_read_later_tells_each_earlier_state(at, expected, updated):
    rows = [row("processed", 0, processed=400, duration=60.4, updated=updated)]
    names = ("backlog", "claimed", "oldest_wait", "oldest_claim", "longest_wait", "finished", "late")
    assert values(rows, at, *names) == expected


def test_back_dated_and_future_dated_events_wait_from_when_they_could_run():
    rows = [
        row("processed", 0, -10_800, processed=3, duration=0.1, updated=3),
        row("processed", -14_400, 1, processed=3, duration=0.1, updated=3),
        row("ready", 0, 5000),
    ]
    assert values(rows, 2, "backlog", "oldest_wait") == (2, 2)
    assert values(rows, 10, "backlog", "max_delay", "late", "created") == (0, 3, 0, 2)


@pytest.mark.parametrize("marked", [True, False], ids=["rotation sets the update time", "it does not"])
def test_an_event_and_its_copies_are_one_event(marked):
    rows = [
        row("processed", 90_000, 0, processed=90_100, duration=1, updated=90_101),
        row("transferred", 600, 0, updated=90_000 if marked else None),
        row("transferred", 0, updated=600 if marked else None),
        row("processed", 0, processed=1, duration=0, updated=1),
    ]
    assert len(join_transferred(rows)) == 2
    assert values(rows, 500, "backlog", "oldest_wait", "created") == (1, 500, 2)
    assert values(rows, 1000, "backlog", "oldest_wait", "created") == (1, 1000, 0)
    assert values(rows, 90_200, "backlog", "finished", "max_delay", "created") == (0, 1, 90_100, 0)


def test_an_original_without_its_copy_waited_until_it_was_transferred():
    rows = [row("transferred", 0, updated=600)]
    assert [values(rows, at, "backlog") for at in (599, 600)] == [(1,), (0,)]


def test_what_rows_cannot_tell_is_absent():
    rows = [row("error", 0, None, updated=5), row("", None, None), row("queued.x", None, None)]
    assert values(rows, 10, "errors", "backlog", "claimed", "longest_wait") == (1, 2, 1, 0)
    assert set(values(rows, 10, "avg_duration", "late", "max_delay", "jobs", "nodes", "utilization")) == {
        None
    }
    assert measure(rows, T + 10, 900).complete


def test_names_that_differ_in_case_are_one():
    rows = [row("ready", 0, queue="Mail", name="A"), row("ready", 0, queue="mail", name="a")]
    assert measure(rows, T, 900).events["mail"]["a"].backlog == 2
