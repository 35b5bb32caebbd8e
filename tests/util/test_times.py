import pytest

from monitor.util import times
from monitor.util.clock import rfc3339
from monitor.util.problems import InputError
from tests.support.simulator import NOW


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2026-12-25T14:30+09:00", "2026-12-25T05:30"),
        ("2026-12-25T14:30 09:00", "2026-12-25T05:30"),
        ("2026-12-25 14:30:00.5 0900", "2026-12-25T05:30"),
        ("2026-12-25 14:30", "2026-12-25T14:30"),
        ("2026-12-26+09:00", "2026-12-25T15:00"),
        ("20261226+0900", "2026-12-25T15:00"),
        ("2026-12-26-05:00", "2026-12-26T05:00"),
        ("2026-12-26z", "2026-12-26T00:00"),
        ("2026-12-26", "2026-12-26T00:00"),
    ],
)
def test_an_offset_is_read_as_one(written, meant):
    assert rfc3339(times.moment(written, "since", NOW)).startswith(meant)


@pytest.mark.parametrize("written", ["1M", " ６Ｍ", "1M 15d"])
def test_months_are_not_read_as_minutes(written):
    with pytest.raises(InputError, match="months or minutes"):
        times.duration(written, "--for")
    with pytest.raises(InputError, match="months or minutes"):
        times.moment(written, "--until", NOW)


@pytest.mark.parametrize("written", ["90m", "90MIN", "1H30M", "89M60S"])
def test_minutes_are(written):
    assert times.duration(written, "--for") == 5400
