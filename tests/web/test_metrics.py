"""/metrics and the probes, after real checks of the simulator."""

import httpx
import pytest
from sqlalchemy import text

from monitor.model.measures import MEASURES
from monitor.web.server import listen, serving
from tests.support.daemon import instance_at, samples
from tests.support.simulator import NOW
from tests.support.watch import SLOT, watching

pytestmark = pytest.mark.slow

UP, STORE_UP = ("sysevent_up", "prod"), ("sysevent_store_up",)
SUCCESS = ("sysevent_last_success_timestamp_seconds", "prod")
FIRING = ("sysevent_alerts_firing", "piled_up", "warning", "prod")


@pytest.fixture
def watch(tmp_path):
    with (
        watching(tmp_path) as watch,
        listen("127.0.0.1", 0) as listener,
        serving(watch.runtime, listener),
        httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=30
        ) as http,
    ):
        watch.get = http.get
        yield watch


def scrape(watch):
    return samples(watch.get("/metrics").raise_for_status().text)


def shown(watch):
    gauges = {key[0] for key in scrape(watch)}
    return {name for name, measure in MEASURES.items() if measure.gauge in gauges}


def test_before_the_first_check_nothing_is_known_and_a_scrape_asks_nothing(watch):
    assert (scrape(watch)[UP], shown(watch), watch.instance.request_count) == (0, set(), 0)
    assert SUCCESS not in scrape(watch)


@pytest.mark.parametrize("queue", ["mail", 'a"b\\c\nキュー'])
def test_a_queue_that_has_emptied_reads_zero(watch, queue):
    backlog = ("sysevent_queue_backlog_events", queue, "prod")
    watch.pile_up(queue)
    watch.turn()
    assert [scrape(watch)[key] for key in (UP, backlog, FIRING)] == [1, 1, 1]
    watch.drain()
    watch.turn(SLOT)
    assert [scrape(watch)[key] for key in (UP, backlog, FIRING)] == [1, 0, 0]
    assert shown(watch) == set(MEASURES)


def test_each_instance_has_its_own_figures_under_one_heading(watch):
    watch.configure(instances=dict.fromkeys(("one", "two"), instance_at(watch.url)))
    watch.turn()
    scrape(watch)
    watch.clock.advance(SLOT)
    watch.pile_up()
    watch.crank.checker.check("two")
    assert [scrape(watch)["sysevent_queue_backlog_events", "default", name] for name in ("one", "two")] == [
        0,
        1,
    ]
    headings = [line for line in watch.get("/metrics").text.splitlines() if line.startswith("#")]
    assert len(headings) == len(set(headings))


def test_after_a_failed_check_the_measures_vanish_and_the_alerts_stay(watch):
    watch.pile_up()
    watch.turn()
    watch.break_down()
    watch.turn(SLOT)
    assert [scrape(watch)[key] for key in (UP, SUCCESS, FIRING)] == [0, NOW, 1]
    assert shown(watch) == set()
    assert [watch.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize(("reply", "up"), [("invalid_table", 1), ("no_result", 0)])
def test_absent_and_unknown_measures_are_left_out_and_only_unknown_is_down(watch, reply, up):
    watch.break_down(reply, when=lambda request: request.table == "sys_trigger")
    watch.turn()
    assert set(MEASURES) - shown(watch) == {"jobs", "jobs_failing", "jobs_missing", "utilization"}
    assert scrape(watch)[UP] == up


@pytest.mark.parametrize(("interval", "fresh_for"), [("15m", 2 * SLOT), ("1s", 60)])
def test_a_stale_check_is_not_shown(watch, interval, fresh_for):
    watch.configure(interval=interval)
    watch.turn()
    watch.clock.advance(fresh_for)
    assert scrape(watch)[UP] == 1
    watch.clock.advance(1)
    assert (scrape(watch)[UP], scrape(watch)[SUCCESS], shown(watch)) == (0, NOW, set())


def test_the_counters_and_the_outbox(watch):
    def of_hook():
        names = ("notices_failed_total", "notices_sent_total", "notices_lost_total", "notices_waiting")
        return [scrape(watch)[f"sysevent_{name}", "hook"] for name in names]

    assert of_hook() == [0, 0, 0, 0]
    watch.hook.fail(503)
    watch.pile_up()
    watch.turn()
    assert of_hook() == [1, 0, 0, 1]
    assert scrape(watch)["sysevent_oldest_notice_timestamp_seconds", "hook"] == NOW
    watch.turn(1)
    watch.hook.fail(410)
    watch.drain()
    watch.turn(SLOT)
    assert of_hook() == [2, 1, 1, 0]
    assert scrape(watch)["sysevent_checks_total", "prod"] == 2
    assert scrape(watch)["sysevent_requests_total", "prod"] == watch.instance.request_count


def test_with_the_store_down_nothing_reads_as_calm(watch):
    watch.turn()
    assert scrape(watch)[STORE_UP] == 1
    with watch.runtime.database.writing() as connection:
        connection.execute(text("DROP TABLE checks"))
    gauges = scrape(watch)
    assert (gauges[UP], gauges[STORE_UP], FIRING in gauges, shown(watch)) == (0, 0, False, set())
    assert [watch.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
