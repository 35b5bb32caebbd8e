"""A seeded week through the daemon, with no tuning."""

import pytest

from monitor.util.clock import rfc3339
from tests.support.cli import cli
from tests.support.week import SLOT, START, live_a_week

pytestmark = pytest.mark.slow


def test_three_steady_days_with_four_troubles_bring_at_most_15_mails(tmp_path):
    week = live_a_week(tmp_path)
    assert len(week.steady_mails()) <= 15
    assert len(week.mails) <= 35
    assert max(len(mail.text.splitlines()) for _, mail in week.mails) <= 25
    assert sum(mail.subject.startswith("[DIGEST]") for mail in week.steady_mails()) == 3

    for culprit, began in week.troubles.items():
        after = [(time, mail) for time, mail in week.mails if time > began and "DIGEST" not in mail.subject]
        told_at, told = next((time, mail) for time, mail in after if culprit in mail.text)
        assert told_at - began <= 2 * SLOT, culprit
        thread = [mail for _, mail in after if mail.message["References"] == told.message["References"]]
        assert thread[-1].subject.startswith(("[RESOLVED]", "[BACK TO USUAL]")), culprit

    recorded = cli("alerts", "list", "--all", "--json", "--config", week.config).json
    posted = {(each["fingerprint"], each["startsAt"]) for post in week.posts for each in post.json["alerts"]}
    assert len(posted) == len(recorded), "machines hear of every alert"
    [replayed] = cli("rules", "backtest", "--json", "--since", rfc3339(START), "--config", week.config).json[
        "instances"
    ]
    assert replayed["messages"]["in_force"] == {"mail": len(week.mails), "hook": len(week.posts)}
