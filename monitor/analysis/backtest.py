"""Replays snapshots through the steps that the daemon takes, to see what rules would have done."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from monitor.alerts.alert import Alert
from monitor.alerts.composing import compose
from monitor.alerts.digest import Cursor, advance, compose_digest, times_due
from monitor.alerts.judging import judge
from monitor.alerts.ledger import Ledger
from monitor.alerts.notice import Notice
from monitor.alerts.silences import Silence, why_quiet
from monitor.config.channels import WebhookSettings
from monitor.config.settings import Settings
from monitor.model.snapshot import Snapshot
from monitor.rules.loading import RuleSet
from monitor.util.clock import Timestamp

# With no channel configured, notices are counted as if there were one.
_STAND_IN = {"any": WebhookSettings.model_validate({"url": "https://never-called.invalid"})}


@dataclass
class Replay:
    """One rule set on one instance. Feed it the snapshots in order."""

    rules: RuleSet
    instance: str
    settings: Settings
    silences: Sequence[Silence] = ()
    notices: Counter[str] = field(default_factory=Counter)  # by rule, the notices that tell of it
    digests: Counter[str] = field(default_factory=Counter)  # by rule, the digests that list it
    sent: Counter[str] = field(default_factory=Counter)  # by channel, notices and digests together
    judged: Counter[str] = field(default_factory=Counter)  # by rule, the checks that had its figures
    ledger: Ledger = field(default_factory=Ledger)

    def __post_init__(self) -> None:
        self.settings = self.settings.model_copy(update={"channels": self.settings.channels or _STAND_IN})
        self._alerts: dict[int, Alert] = {}  # those that fired
        self._open: list[Alert] = []
        self._queues: set[str] = set()
        self._cursors: dict[str, Cursor] = {}
        self._ids = count(1)

    @property
    def alerts(self) -> list[Alert]:
        return list(self._alerts.values())

    def learn(self, earlier: Iterable[tuple[Timestamp, Snapshot]]) -> None:
        """Learns what is usual from the checks before the first one, and counts nothing of them."""
        before = Replay(self.rules, self.instance, self.settings)
        for slot, snapshot in earlier:
            before.feed(slot, snapshot)
        self.ledger.history.occurrences = before.ledger.history.occurrences

    def feed(self, slot: Timestamp, snapshot: Snapshot) -> list[Notice]:
        """Takes the next check, and returns the notices that it would have sent."""
        self._queues |= snapshot.queues
        judgement = judge(
            self.rules,
            snapshot,
            instance=self.instance,
            url="",
            slot=slot,
            open_alerts=self._open,
            known_queues=self._queues,
            history=self.ledger.history,
        )
        self.judged.update(each.rule.name for each in judgement.verdicts if each.health == "ok")
        announcements = self.ledger.announce(
            [alert if alert.id else replace(alert, id=next(self._ids)) for alert in judgement.alerts],
            ended=[self._alerts[alert_id] for alert_id in self.ledger.ends_owed],
            is_measured=snapshot.failure is None,
            rules=self.rules.by_name,
            settings=self.settings,
            slot=slot,
            why_quiet=lambda alert: why_quiet(alert, self.silences, self.settings.maintenance, slot),
        )
        self.ledger.note(announcements, slot)
        self._open = [each.alert for each in announcements if each.alert.state != "resolved"]
        self._alerts |= {each.alert.id: each.alert for each in announcements if each.alert.state != "pending"}
        notices = compose(announcements, self.settings.channels, slot) + self._digests_due(slot)
        for notice in notices:
            by_rule = self.digests if notice.reason == "digest" else self.notices
            by_rule.update({alert.rule for alert in notice.alerts})
            self.sent[notice.channel] += 1
        return notices

    def _digests_due(self, slot: Timestamp) -> list[Notice]:
        notices = []
        for channel, due in times_due(self.settings, slot).items():
            cursor = self._cursors.get(channel, Cursor())
            if cursor.is_behind(due.date()):
                self._cursors[channel], held = advance(cursor, [self.ledger.history], due)
                warnings = [(history, self._alerts[each.alert_id]) for history, each in held]
                notices += compose_digest(channel, warnings, self.rules.by_name, self.settings, slot)
        return notices
