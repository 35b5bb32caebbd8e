"""Replays snapshots through the daemon's `step`, to see what rules would have done."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor.alerts.alert import Alert
from monitor.alerts.digest import Cursor, digests_due
from monitor.alerts.notice import Notice
from monitor.alerts.silences import Silence
from monitor.alerts.step import State, step
from monitor.config.channels import WebhookSettings
from monitor.config.settings import Settings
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
        self.state = State(instance=instance, silences=silences)
        self.notices: Counter[str] = Counter()  # by rule, the notices that tell of it
        self.digests: Counter[str] = Counter()  # by rule, the digests that list it
        self.sent: Counter[str] = Counter()  # by channel, notices and digests together
        self.judged: Counter[str] = Counter()  # by rule, the checks that had its figures
        self._settings = settings.model_copy(update={"channels": settings.channels or _STAND_IN})
        self._fired: dict[int, Alert] = {}
        self._cursors: dict[str, Cursor] = {}

    @property
    def alerts(self) -> list[Alert]:
        return list(self._fired.values())

    def learn(self, earlier: Iterable[tuple[Timestamp, Snapshot]]) -> None:
        """Learns what is usual from the checks before the first one, and counts nothing of them."""
        self.state = with_usual_from(earlier, self.state, self.rules, self._settings)

    def feed(self, slot: Timestamp, snapshot: Snapshot) -> list[Notice]:
        """Takes the next check, and returns the notices that it would have sent."""
        self.state, notices = step(self.state, snapshot, self.rules, self._settings, slot, slot)
        self._fired |= {alert.id: alert for alert in self.state.alerts if alert.state != "pending"}
        self._cursors, digests = digests_due(
            self._cursors, [self.state.history], self._fired.get, self.rules, self._settings, slot
        )
        self.judged.update(each.rule.name for each in self.state.verdicts if each.health == "ok")
        for notice in notices + digests:
            by_rule = self.digests if notice.reason == "digest" else self.notices
            by_rule.update({alert.rule for alert in notice.alerts})
            self.sent[notice.channel] += 1
        return notices + digests


def with_usual_from(
    checks: Iterable[tuple[Timestamp, Snapshot]], state: State, rules: RuleSet, settings: Settings
) -> State:
    """Replays earlier checks, and puts the warnings that they raise into the state's history."""
    replayed, since = State(instance=state.instance), math.inf
    for slot, snapshot in checks:
        replayed, _ = step(replayed, snapshot, rules, settings, slot, slot)
        since = min(since, slot)
    return replace(state, history=state.history.with_replayed(replayed.history, since))
