from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from monitor.util import times
from monitor.util.locale import Locale, format_time, using, without_gaps
from monitor.util.problems import InputError

TOKYO, NEW_YORK = (Locale(zone=ZoneInfo(name)) for name in ("Asia/Tokyo", "America/New_York"))


def at(text):
    return datetime.fromisoformat(text).timestamp()


NOW = at("2026-11-05T17:15Z")


@pytest.mark.parametrize(
    ("locale", "time", "shown"),
    [
        (Locale(), "2026-11-05T17:15Z", "2026-11-05 17:15 UTC"),
        (TOKYO, "2026-11-05T17:15Z", "2026-11-06 02:15 JST"),
        (Locale("ja", TOKYO.zone), "2026-11-05T17:15Z", "2026年11月6日(金) 02:15 JST"),
        (Locale(zone=ZoneInfo("Asia/Dubai")), "2026-11-05T17:15Z", "2026-11-05 21:15 UTC+04"),
        (NEW_YORK, "2026-11-01T05:30Z", "2026-11-01 01:30 EDT"),
        (NEW_YORK, "2026-11-01T06:30Z", "2026-11-01 01:30 EST"),
        (NEW_YORK, "2026-03-08T07:00Z", "2026-03-08 03:00 EDT"),
    ],
)
def test_a_time_names_its_zone(locale, time, shown):
    with using(locale):
        assert format_time(at(time)) == shown


@pytest.mark.parametrize(
    ("locale", "typed", "meant"),
    [
        (TOKYO, "2026-11-05 22:00", "2026-11-05T13:00Z"),
        (TOKYO, "2026-11-05", "2026-11-04T15:00Z"),
        (TOKYO, "2026-11-05T22:00Z", "2026-11-05T22:00Z"),
        (NEW_YORK, "2026-03-08 03:00", "2026-03-08T07:00Z"),
        (NEW_YORK, "2026-11-01 02:00", "2026-11-01T07:00Z"),
    ],
)
def test_a_typed_time_is_in_the_locales_zone_unless_it_names_an_offset(locale, typed, meant):
    with using(locale):
        assert times.moment(typed, "--since", NOW) == at(meant)


@pytest.mark.parametrize("typed", ["2026-03-08 02:30", "2026-11-01 01:30"])
def test_a_time_that_the_clocks_skip_or_repeat_needs_its_offset(typed):
    with using(NEW_YORK), pytest.raises(InputError, match="Name the offset"):
        times.moment(typed, "--since", NOW)


@pytest.mark.parametrize(
    ("text", "is_html", "closed"),
    [
        ("遅延。 原因\uff1a x", False, "遅延。原因\uff1ax"),
        ("遅延。\n詳細\uff1a https://x", False, None),
        ("<b>遅延。</b>\n  原因", True, "<b>遅延。</b>原因"),
        ('<bdi>名、 前</bdi><input value="名、 前"><pre>名。\n前</pre>', True, None),
    ],
)
def test_no_blank_follows_japanese_punctuation_except_in_names_and_before_addresses(text, is_html, closed):
    with using(Locale("ja")):
        assert without_gaps(text, is_html=is_html) == (closed or text)
