"""Reported failures of event processing, and normal situations that look like them, by name."""

from dataclasses import dataclass

from monitor.simulator.dates import DAY, HOUR, MINUTE
from monitor.simulator.instance import Instance
from monitor.simulator.model import incidents
from monitor.simulator.model.incidents import Incident
from monitor.simulator.model.platform import Platform
from monitor.util.clock import Seconds

_CALM_BEFORE = 30 * MINUTE


@dataclass(frozen=True)
class Scenario:
    incident: Incident | None = None
    age: Seconds = 45 * MINUTE  # how long after its start it shows its shape
    framework: bool = False
    rotates: bool = False  # the shards rotate a minute before that

    def set_up(self, instance: Instance, seed: int = 0, *, age: Seconds | None = None) -> Platform:
        """A platform that follows the instance's clock, on which the scenario began `age` ago.

        Pass an age of 0 to watch it from its start. `Platform.stop()` mends it.
        """
        now = instance.clock()
        began = now - (self.age if age is None else age)
        platform = Platform(instance, seed, start=began - _CALM_BEFORE, framework=self.framework)
        if self.incident:
            platform.start(self.incident, at=began)
        if self.rotates:
            platform.at(began + self.age - MINUTE, platform.rotate)
        platform.advance(now)
        platform.follow_clock()
        return platform


FAILURES = {
    "rollup_flood": Scenario(incidents.flood(), age=30 * MINUTE),
    "bulk_update": Scenario(incidents.burst(count=12_000), age=15 * MINUTE),
    "slow_outbound_call": Scenario(incidents.slow_handler()),
    "job_stuck_queued": Scenario(incidents.job_stuck_queued()),
    "job_in_error": Scenario(incidents.job_in_error()),
    "vanished_processors": Scenario(incidents.vanished_processors()),
    "failed_provisioning": Scenario(incidents.failed_provisioning(), framework=True),
    "failed_clone": Scenario(incidents.lost_provisioning(), framework=True),
    "orphaned_claims": Scenario(incidents.orphaned_claims()),
    "flow_burst": Scenario(incidents.flow_burst(), age=15 * MINUTE),
    "unserved_queue": Scenario(incidents.unserved_queue()),
    "slow_event_rule": Scenario(
        incidents.slow_handler("event_rule.update_events", seconds=4 * MINUTE, rate=1 / 400), age=HOUR
    ),
}

# Nothing is wrong in these.
LOOK_ALIKES = {
    "calm": Scenario(),
    "future_dated": Scenario(incidents.burst("contract.reminder", count=5000, due_in=3 * DAY)),
    "back_dated": Scenario(incidents.burst("task.overdue", count=400, due_in=-2 * DAY), age=40),
    "fresh_burst": Scenario(incidents.burst("user.view", count=1500, seconds=0.01), age=5),
    "idle_night": Scenario(incidents.idle(), age=3 * HOUR),
    "framework_queues": Scenario(framework=True),
    "rotation": Scenario(incidents.burst("contract.reminder", count=5000, due_in=3 * DAY), rotates=True),
    "late_flow": Scenario(incidents.late_flows()),
}

# Events really do wait in these, but by design.
MAINTENANCE = {
    "upgrade": Scenario(incidents.upgrade()),
    "reindex": Scenario(incidents.reindex()),
}

SCENARIOS = FAILURES | LOOK_ALIKES | MAINTENANCE
