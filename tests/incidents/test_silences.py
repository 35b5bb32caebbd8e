from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest

from monitor.config.maintenance import MaintenanceWindow
from monitor.incidents.silences import Silence, covers, is_open, why_quiet
from tests.support.records import alert


def window(start, end, days=range(7), zone="Europe/Berlin", **more):
    return MaintenanceWindow.model_construct(
        start=time(start), end=time(end), days=tuple(days), timezone=ZoneInfo(zone), **more
    )


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("matchers", "expected"),
    [
        ({}, True),
        ({"queue": ["DEF*"], "sn_instance": ["dev", "prod"]}, True),
        ({"queue": ["default"], "severity": ["critical"]}, False),
        ({"event": ["*"]}, False),
    ],
)
def test_every_label_must_match_one_of_its_globs(matchers, expected):
    assert covers(matchers, alert()) is expected


@pytest.mark.parametrize(
    ("now", "why"), [(9, ""), (10, "silence 4 (clone)"), (19, "silence 4 (clone)"), (20, "")]
)
def test_a_silence_lasts_from_its_start_to_its_end(now, why):
    silence = Silence(id=4, matchers={"alertname": ["queue_*"]}, starts_at=10, ends_at=20, comment="clone")
    assert why_quiet(alert(), [silence], [], now) == why


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("2026-11-07T21:59+01:00", False),  # a Saturday
        ("2026-11-07T22:00+01:00", True),
        ("2026-11-08T05:59+01:00", True),
        ("2026-11-08T06:00+01:00", False),
        ("2026-11-08T23:00+01:00", False),
        ("2026-11-07T03:00+01:00", False),
        ("2026-10-25T05:30+01:00", True),  # the night that is an hour longer
        ("2026-03-29T06:00+02:00", False),  # and the one that is an hour shorter
    ],
)
def test_a_window_across_midnight_belongs_to_the_day_on_which_it_starts(moment, expected):
    assert is_open(window(22, 6, days=[5]), at(moment)) is expected


def test_a_window_is_in_its_own_zone_and_holds_only_what_it_matches():
    tokyo = window(9, 10, zone="Asia/Tokyo", name="batch", match={"queue": ("default",)})
    assert why_quiet(alert(), [], [tokyo], at("2026-11-02T00:30Z")) == "maintenance window (batch)"
    assert why_quiet(alert(), [], [tokyo], at("2026-11-02T09:30Z")) == ""
    assert why_quiet(alert("other"), [], [tokyo], at("2026-11-02T00:30Z")) == ""
