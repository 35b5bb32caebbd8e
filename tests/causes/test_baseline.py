import pytest

from monitor.causes.baseline import Hour, Runs, baseline_of
from tests.support.simulator import NOW

HOUR, DAY = 3600, 86400


def hour(finished=360, mean=1, seconds=HOUR, is_calm=True):
    return Hour(seconds, is_calm, {"a": Runs(finished, finished * mean)})


def usual(hours):
    baseline = baseline_of({NOW - ago: each for ago, each in hours.items()}, NOW, NOW)
    return baseline and baseline.events["a"][:2]


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ({}, None),
        ({HOUR: hour(180, seconds=1800)}, None),
        ({HOUR: hour(is_calm=False), 2 * HOUR: hour(is_calm=False)}, None),
        ({9 * DAY: hour()}, None),
        ({HOUR: hour(9000, 9, is_calm=False), 2 * HOUR: hour()}, (0.1, 1)),
        ({HOUR: hour(9000, 9), 2 * HOUR: hour()}, (0.1, 1)),
        ({2 * HOUR: hour(), 3 * HOUR: hour(3, 0.1, seconds=900)}, (0.1, 1)),
        ({2 * HOUR: hour(), DAY: hour(720), 2 * DAY: hour(720), DAY + 9 * HOUR: hour(9000)}, (0.2, 1)),
    ],
    ids=[
        "no hours",
        "half an hour",
        "none calm",
        "too old",
        "trouble is left out",
        "so is the build-up",
        "a few events say little",
        "this time of day is busier",
    ],
)
def test_the_baseline_comes_from_calm_hours(hours, expected):
    assert usual(hours) == expected
