"""Replays snapshots through the daemon's `step`, to see what rules would have done."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor.alerts.alert import Alert
from monitor.analysis.rollup import Rollup
from monitor.causes.baseline import REACH
from monitor.config.channels import WebhookSettings
from monitor.config.settings import Settings
from monitor.incidents.digest import Cursor, Past, digests_due
from monitor.incidents.grouping import members
from monitor.incidents.incident import Incident
from monitor.incidents.notice import Notice
from monitor.incidents.silences import Silence
from monitor.incidents.step import State, step
from monitor.model.snapshot import Snapshot
from monitor.rules.rule import RuleSet
from monitor.util.clock import Timestamp

# With no channel configured, notices are counted as if there were one.
_STAND_IN = {"any": WebhookSettings.model_validate({"url": "https://never-called.invalid"})}


class Replay:
    """Runs one rule set on one instance's snapshots, which must come in order, and counts the results."""

    def __init__(
        self, rules: RuleSet, instance: str, settings: Settings, silences: Sequence[Silence] = ()
    ) -> None:
        self.rules = rules
        self._rollup = Rollup([], settings.timezone)
        self.state = State(instance=instance, silences=silences, hours=self._rollup.hours)
        self.notices: Counter[str] = Counter()  # by rule, the notices that tell of it
        self.digests: Counter[str] = Counter()  # by rule, the digests that list it
        self.sent: Counter[str] = Counter()  # by channel, notices and digests together
        self.judged: Counter[str] = Counter()  # by rule, the checks that had its figures
        self._settings = settings.model_copy(update={"channels": settings.channels or _STAND_IN})
        self._fired: dict[int, Alert] = {}
        self._incidents: dict[int, Incident] = {}
        self._cursors: dict[str, Cursor] = {}

    @property
    def alerts(self) -> list[Alert]:
        return list(self._fired.values())

    @property
    def incidents(self) -> list[Incident]:
        return [each for each in self._incidents.values() if not each.merged_into]

    def learn(self, earlier: Iterable[tuple[Timestamp, Snapshot]]) -> None:
        """Learns what is usual from the checks before the first one, and counts nothing of them."""
        self.state = with_past(earlier, self.state, self.rules, self._settings, self._rollup)

    def feed(self, slot: Timestamp, snapshot: Snapshot) -> list[Notice]:
        """Takes the next check, and returns the notices that it would have sent."""
        self.state, notices = step(self.state, snapshot, self.rules, self._settings, slot, slot)
        self._rollup.add(slot, snapshot, self._settings.interval)
        self._rollup.forget(before=slot - REACH)
        self._fired |= {alert.id: alert for alert in self.state.alerts if alert.state != "pending"}
        self._incidents |= {each.id: each for each in self.state.incidents}
        self._cursors, digests = digests_due(self._cursors, self._past, self.rules, self._settings, slot)
        self.judged.update(each.rule.name for each in self.state.verdicts if each.is_judged)
        for notice in notices + digests:
            by_rule = self.digests if notice.reason == "digest" else self.notices
            by_rule.update({alert.rule for alert in notice.alerts})
            self.sent[notice.channel] += 1
        return notices + digests

    def _past(self, since: Timestamp) -> list[Past]:
        recent = (each for each in self.incidents if (each.cleared_at or since) >= since)
        return [Past(each, members(each, self._fired), self.state.history) for each in recent]


def with_past(
    checks: Iterable[tuple[Timestamp, Snapshot]],
    state: State,
    rules: RuleSet,
    settings: Settings,
    rollup: Rollup | None = None,
) -> State:
    """Replays earlier checks, and gives the state the warnings and the shortfalls that they show."""
    rollup = rollup or Rollup([], settings.timezone)
    replayed, since = State(instance=state.instance, hours=rollup.hours), math.inf
    for slot, snapshot in checks:
        replayed, _ = step(replayed, snapshot, rules, settings, slot, slot)
        rollup.add(slot, snapshot, settings.interval)
        since = min(since, slot)
    history = state.history.with_replayed(replayed.history, since)
    return replace(state, history=history, shortfalls=replayed.shortfalls)
