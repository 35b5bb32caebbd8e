"""The time that a file really covers, and rows whose times cannot be true."""

from datetime import UTC, datetime

import pytest

from monitor.exports.reading import read_exports
from tests.support.exports import DEFAULT_LIST, LABELS, export, table, write_csv, write_workbook
from tests.support.simulator import NOW, event

HOUR, DAY = 3600, 86400


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.csv"


def calm(since, until, delay=5):
    return [event(state="processed", created=at, delay=delay) for at in range(int(since), int(until), 61)]


@pytest.mark.parametrize("columns", [LABELS, DEFAULT_LIST], ids=["all columns", "default list"])
def test_old_scheduled_and_stranded_rows_do_not_stretch_the_period(path, columns):
    old = [event(state="processed", created=NOW - ago * HOUR, process_on=NOW + 600) for ago in (1, 9, 23)]
    rows = [*old, event(state="queued.gone", created=NOW - 3 * DAY), *calm(NOW, NOW + 2 * HOUR)]
    found = read_exports([export(path, rows, columns)])
    assert (found.spans, len(found.rows)) == ([(NOW, rows[-1]["sys_created_on"])], len(rows))


def test_a_steady_trickle_of_scheduled_rows_does_not_either(path):
    old = [event(created=NOW - ago, process_on=NOW + DAY) for ago in range(60, DAY, 300)]
    assert read_exports([export(path, old + calm(NOW, NOW + HOUR))]).spans[0][0] == NOW


def test_a_backlog_from_before_the_first_start_is_covered(path):
    assert read_exports([export(path, calm(NOW, NOW + HOUR, delay=2 * HOUR))]).spans[0][0] == NOW


@pytest.mark.parametrize(("count", "is_cut"), [(500, False), (1000, True), (2500, True), (2501, False)])
def test_any_round_number_of_rows_was_probably_cut_short(path, count, is_cut):
    found = read_exports([export(path, [event(created=NOW + n) for n in range(count)])])
    assert any("cut short" in problem for problem in found.problems) == is_cut


def test_a_twelve_hour_clock_with_no_marker_is_pointed_out(path):
    rows = calm(NOW, NOW + 2 * HOUR, delay=400)  # from noon
    found = read_exports([write_csv(path, [LABELS, *table(rows, spelling="%Y-%m-%d %I:%M:%S")])])
    assert found.misread == [path]
    assert "start before they were created: 7. Its times were probably" in found.problems[0]


@pytest.mark.parametrize(
    ("day", "delay", "words"),
    [(12, 400, "start before they were created"), (1, 400, "waited longer than"), (12, 0, "spans 28d")],
)
def test_dates_that_a_spreadsheet_swapped_are_pointed_out(tmp_path, day, delay, words):
    def swapped(cell):
        return cell.replace(month=cell.day, day=cell.month) if getattr(cell, "day", 13) <= 12 else cell

    midnight = datetime(2026, 11, day + 1, tzinfo=UTC).timestamp()
    lines = table(calm(midnight - HOUR, midnight + HOUR, delay), spelling="")
    path = write_workbook(
        tmp_path / "a.xlsx", Page=[list(LABELS), *(list(map(swapped, line)) for line in lines)]
    )
    found = read_exports([path])
    assert words in found.problems[0]
    assert "swapped" in found.problems[0]
    assert all(last - first < DAY for first, last in found.spans), "the weeks between are not calm"


def test_one_row_that_a_script_wrote_is_mentioned_and_spoils_nothing(path):
    rows = [*calm(NOW, NOW + HOUR), event(state="processed", created=NOW + 900, delay=-600)]
    found = read_exports([export(path, rows)])
    assert (found.misread, len(found.problems)) == ([], 1)
