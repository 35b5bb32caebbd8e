"""The daemon finds its baseline in the database, and a restart or a backfill loses no cause."""

from contextlib import ExitStack, closing

import pytest

from monitor.simulator import Instance, Platform, incidents, serve
from monitor.store import alerts
from tests.support.cli import cli
from tests.support.daemon import Crank, write_config
from tests.support.exports import export
from tests.support.receivers import Mailbox
from tests.support.simulator import NOW, ManualClock

pytestmark = pytest.mark.slow

SLOT, HOUR = 900, 3600
TROUBLE = NOW + 2 * HOUR


class Site:
    """An instance on which `pdf.render` always takes over half the processors' time."""

    def __init__(self, folder, stack):
        self.clock, self.mailbox = ManualClock(), stack.enter_context(Mailbox())
        self.platform = Platform(Instance(self.clock), 1, start=NOW - SLOT, rate=0.2)
        self.platform.start(incidents.slow_handler("pdf.render", seconds=4, rate=0.28))
        url = stack.enter_context(serve(self.platform.instance)).url
        self.config = write_config(folder, url, channels={"mail": self.mailbox.settings()})

    def check_until(self, end):
        """Starts the daemon anew for each check."""
        while self.clock() <= end:
            self.platform.advance(self.clock())
            with closing(Crank(self.config, self.clock)) as daemon:
                daemon.turn()
                with daemon.runtime.database.reading() as connection:
                    found = alerts.find(connection)
            self.clock.advance(SLOT)
        return next(each for each in found if each.rule == "queue_delayed")


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def test_a_second_cause_is_told_and_recorded_beside_the_first(site):
    site.platform.start(incidents.flood(rate=8), at=TROUBLE, lasting=SLOT)
    site.platform.start(incidents.slow_handler(), at=TROUBLE + SLOT, lasting=2 * SLOT)
    alert = site.check_until(TROUBLE + HOUR)
    shown = cli("alerts", "show", alert.id, "--json", "--config", site.config).json
    assert [each["event"] for each in shown["causes"]] == ["relationship.rollup", "vendor.ticket.sync"]
    assert shown["cause"] | {"share": shown["causes"][0]["share"]} == shown["causes"][0]
    assert shown["worst"]["causes"] == shown["causes"]
    texts = [mail.text for mail in site.mailbox.mails]
    assert any(
        "relationship.rollup floods" in each and "vendor.ticket.sync is slow" in each for each in texts
    )
    assert not any("pdf.render is" in each or "pdf.render floods" in each for each in texts)


def test_after_a_backfill_the_first_check_knows_a_flood_that_has_ended(site, tmp_path):
    site.platform.start(incidents.burst(count=9000), at=TROUBLE + 60, lasting=60)
    site.clock.advance(2 * HOUR + 3 * SLOT)
    site.platform.advance(site.clock())
    rows = export(tmp_path / "rows.csv", site.platform.instance.rows("sysevent"))
    assert cli("backfill", rows, "--yes", "--timezone", "UTC", "--config", site.config).status == 0
    cause = site.check_until(site.clock()).diagnosis.cause
    assert cause.text == "ci.affected floods the queue: 9,000 came in 15m, usually 0."
    assert "this has ended" in cause.mend
