"""Replays stored snapshots through the steps that the daemon takes, to see what rules would have done."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from monitor.alerts.alert import Alert
from monitor.alerts.announcing import announce, compose
from monitor.alerts.judging import judge
from monitor.alerts.silences import Silence, why_quiet
from monitor.config.channels import WebhookSettings
from monitor.config.settings import Settings
from monitor.model.snapshot import Snapshot
from monitor.rules.loading import RuleSet
from monitor.util.clock import Timestamp

# With no channel configured, notices are counted as if there were one.
_STAND_IN = {"any": WebhookSettings.model_construct()}  # type: ignore[call-arg]


@dataclass
class Replay:
    """One rule set on one instance. Feed it the snapshots in order."""

    rules: RuleSet
    instance: str
    settings: Settings
    silences: Sequence[Silence] = ()
    notices: Counter[str] = field(default_factory=Counter)  # by rule, the messages that tell of it
    judged: Counter[str] = field(default_factory=Counter)  # by rule, the checks that had its figures

    def __post_init__(self) -> None:
        self._alerts: dict[int, Alert] = {}  # those that fired
        self._open: list[Alert] = []
        self._queues: set[str] = set()
        self._ids = count(1)

    @property
    def alerts(self) -> list[Alert]:
        return list(self._alerts.values())

    def feed(self, slot: Timestamp, snapshot: Snapshot) -> None:
        self._queues |= snapshot.queues
        judgement = judge(
            self.rules,
            snapshot,
            instance=self.instance,
            url="",
            slot=slot,
            open_alerts=self._open,
            known_queues=self._queues,
        )
        self.judged.update(each.rule.name for each in judgement.verdicts if each.health == "ok")
        channels = self.settings.channels or _STAND_IN
        announcements = announce(
            [alert if alert.id else replace(alert, id=next(self._ids)) for alert in judgement.alerts],
            rules=self.rules.by_name,
            channels=channels,
            slot=slot,
            why_quiet=lambda alert: why_quiet(alert, self.silences, self.settings.maintenance, slot),
        )
        for notice in compose(announcements, channels, slot):
            self.notices.update({alert.rule for alert in notice.alerts})
        self._open = [each.alert for each in announcements if each.alert.state != "resolved"]
        self._alerts |= {each.alert.id: each.alert for each in announcements if each.alert.state != "pending"}
