"""Each reported failure of event processing, and each look-alike, from the simulator's rows to the alerts."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from monitor.config.settings import Settings
from monitor.incidents.step import State, step
from monitor.rules.loading import load_rules
from monitor.servicenow.api.client import Client
from monitor.servicenow.collect.reader import read_snapshot
from monitor.simulator import Instance, incidents, serve
from monitor.simulator.scenarios import FAILURES, LOOK_ALIKES, MAINTENANCE, SCENARIOS
from monitor.util.memory import Memory
from tests.support.daemon import instance_at
from tests.support.simulator import ManualClock

pytestmark = pytest.mark.slow

SLOT = 900


class Watch:
    def __init__(self, instance, url):
        self.instance, self.clock = instance, instance.clock
        self.settings = Settings.model_validate({"instances": {"prod": instance_at(url)}})
        self.rules, self.memory = load_rules(self.settings), Memory()
        self.client = Client(self.settings.instances["prod"], self.clock, self.memory)
        self.state = State(instance="prod")

    def check(self, after=SLOT):
        """What is open, as {"rule queue": "cause event"}."""
        self.clock.advance(after)
        self.snapshot = read_snapshot(self.client, self.memory, self.settings, self.clock)
        assert self.snapshot.complete, self.snapshot.failure
        self.state, _ = step(self.state, self.snapshot, self.rules, self.settings, self.clock(), self.clock())
        alerts = self.state.alerts
        self.ended = [alert for alert in alerts if alert.state == "resolved"]
        self.open = [alert for alert in alerts if alert.state != "resolved"]
        causes = {f"{alert.rule} {alert.labels['queue']}": alert.diagnosis.cause for alert in self.open}
        return {key: cause and f"{cause.kind} {cause.event or ''}".strip() for key, cause in causes.items()}


@pytest.fixture
def watch():
    with ExitStack() as stack:

        def begin(name, absent=(), **options):
            instance = Instance(ManualClock())
            instance.switches.refused_tables.update(absent)
            platform = SCENARIOS[name].set_up(instance, **options)
            watching = Watch(instance, stack.enter_context(serve(instance)).url)
            stack.enter_context(closing(watching.client))
            watching.platform = platform
            return watching

        yield begin


BEHIND = ("queue_stalled", "queue_delayed")
DOWN = ("processor_down",)
OTHERS = ("flow_engine", "metric_update", "x_acme_integration")


def stopped(cause, *queues, rules=BEHIND + DOWN):
    return {f"{rule} {queue}": cause for queue in queues for rule in rules}


EXPECTED = {
    "rollup_flood": {"queue_delayed default": "flood relationship.rollup"},
    "bulk_update": {"queue_delayed default": "flood ci.affected"},
    "slow_outbound_call": {
        "queue_delayed default": "slow_handler vendor.ticket.sync",
        "event_slow default": None,
    },
    "slow_event_rule": {"event_slow default": None},
    "job_stuck_queued": stopped("no_processor", "default"),
    "job_in_error": stopped("no_processor", "default"),
    "vanished_processors": stopped("no_processor", "default"),
    "failed_provisioning": stopped("no_processor", "default"),
    # With their configuration gone, nothing says how many jobs the other queues should have.
    "failed_clone": stopped("no_processor", "default") | stopped("no_processor", *OTHERS, rules=BEHIND),
    "orphaned_claims": {"processor_down default": "stuck_claims"},
    "flow_burst": {"queue_delayed flow_engine": "flood flow.fire"},
    "unserved_queue": stopped("no_processor", "x_acme_billing", rules=BEHIND),
    "upgrade": stopped("upgrade", "default", *OTHERS, rules=BEHIND)
    | stopped("upgrade", "metric_update", "text_index", rules=DOWN)
    | {"queue_delayed text_index": "upgrade"},
    "reindex": {"queue_delayed text_index": "no_processor"},
}


@pytest.mark.parametrize("name", FAILURES | MAINTENANCE)
def test_a_failure_raises_its_alerts_and_names_its_cause(watch, name):
    assert watch(name).check(after=0) == EXPECTED[name]


@pytest.mark.parametrize("name", sorted(FAILURES.keys() - {"unserved_queue"}))
def test_once_it_is_mended_everything_resolves(watch, name):
    watching = watch(name)
    assert watching.check(after=0)
    watching.platform.stop()
    assert any(watching.check() == {} for _ in range(14))


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_raises_nothing(watch, name):
    watching = watch(name)
    assert [watching.check(after) for after in (0, SLOT, SLOT)] == [{}] * 3


def test_without_the_job_tables_vanished_processors_are_still_caught_and_named(watch):
    watching = watch(
        "vanished_processors", absent=("sys_trigger", "sys_cluster_state", "sysevent_queue_config")
    )
    assert watching.check(after=0) == stopped("no_processor", "default", rules=BEHIND)
    assert "sys_trigger" in watching.snapshot.problems[0]


def test_a_record_keeps_its_cause_while_the_queue_drains_and_when_it_ends(watch):
    watching = watch("job_in_error")
    watching.check(after=0)
    watching.platform.stop()
    assert watching.check()["queue_delayed default"] == "no_processor"
    assert watching.check() == {}
    assert [alert.diagnosis.cause.kind for alert in watching.ended] == ["no_processor"]


@pytest.mark.parametrize("absent", [(), ("sys_trigger",)])
@pytest.mark.parametrize(("seconds", "rate"), [(30, 1 / 9), (99, 1 / 28), (400, 1 / 120)])
def test_a_slow_batch_is_critical_while_events_wait_30_minutes_and_no_processor_is_down(
    watch, seconds, rate, absent
):
    watching = watch("calm", absent=absent)
    watching.platform.start(incidents.slow_handler(seconds=seconds, rate=rate), lasting=6 * SLOT)
    waits = []
    for _ in range(12):
        alerts = watching.check()
        rows = watching.instance.rows("sysevent")
        unfinished = [row for row in rows if row["state"].startswith(("ready", "queued"))]
        due = [max(row["process_on"], row["sys_created_on"]) for row in unfinished]
        waits.append(watching.clock() - min(due, default=watching.clock()))
        assert ("queue_stalled default" in alerts) == (waits[-1] > 1800)
        assert "processor_down default" not in alerts
    assert max(waits) > 1800


def test_events_claimed_behind_one_that_hangs_are_critical(watch):
    watching = watch("calm")
    hanging = incidents.slow_handler(seconds=2 * 3600, rate=0)
    watching.platform.start(replace(hanging, burst=1))
    watching.platform.start(incidents.burst(count=20))
    assert "queue_stalled default" not in watching.check(after=1700)
    assert {"queue_stalled default", "processor_down default"} <= watching.check(after=200).keys()


def test_orphaned_claims_only_warn_beside_a_flood_and_when_they_are_reprocessed(watch):
    watching = watch("orphaned_claims", age=3600)
    watching.platform.start(incidents.burst(count=8000))
    assert watching.check().keys() == {"processor_down default", "queue_delayed default"}
    watching.check()
    watching.platform.stop()
    for after in (11, SLOT):  # from the first poll, which claims them
        assert "queue_stalled default" not in watching.check(after)


def test_rotation_does_not_clear_an_alert(watch):
    watching = watch("unserved_queue")
    before = watching.check(after=0)
    watching.platform.at(watching.clock() + SLOT - 30, watching.platform.rotate)
    assert [watching.check(), watching.check()] == [before] * 2
    assert watching.snapshot.queue_values("x_acme_billing")["oldest_wait"] > 4 * SLOT


@pytest.mark.parametrize(
    ("later", "cause"),
    [(incidents.flood(), "flood relationship.rollup"), (incidents.vanished_processors(), "no_processor")],
)
def test_an_orphaned_claim_hides_no_later_trouble(watch, later, cause):
    watching = watch("orphaned_claims", absent=("sys_trigger",), age=3 * 3600)
    assert watching.check(after=0) == {"processor_down default": "stuck_claims"}
    watching.platform.start(later)
    assert watching.check()["queue_delayed default"] == cause
