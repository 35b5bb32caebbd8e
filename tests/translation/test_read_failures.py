"""Why an instance cannot be read is told in Japanese, through the store and later checks."""

import re

import pytest

from monitor.alerts.wording import worded
from monitor.util.locale import Locale, using
from tests.support.watch import SLOT, watching


@pytest.mark.parametrize("reply", ["unauthenticated", "ip_rule", "redirect", "hibernating", "malformed_json"])
def test_no_english_sentence_is_left(tmp_path, reply):
    with watching(tmp_path) as watch:
        watch.break_down(reply)
        for _ in range(3):
            watch.turn(SLOT)
        (alert,) = watch.alerts()
    with using(Locale("ja")):
        summary = worded(alert).summary
    four_words = re.compile(r"(?:[A-Za-z]+ ){3}[A-Za-z]")
    assert four_words.search(alert.summary)
    assert not four_words.search(summary)
