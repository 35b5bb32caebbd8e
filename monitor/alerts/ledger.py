"""From an instance's judged alerts to the news that they owe: the step that the daemon and a replay share."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.announcing import Announcement, announce
from monitor.alerts.notice import Offer
from monitor.alerts.occurrences import History
from monitor.alerts.usual import Assessor
from monitor.config.settings import Settings
from monitor.rules.rule import Rule
from monitor.util.clock import Timestamp


@dataclass
class Ledger:
    """What one check of an instance leaves for the next, besides the open alerts. Its fields are stored."""

    history: History = field(default_factory=History)
    ends_owed: list[int] = field(default_factory=list)  # the resolved alerts whose end waits for its thread
    learned: str | None = None  # the last request to relearn `history` that was met

    def announce(
        self,
        alerts: Sequence[Alert],
        *,
        ended: Sequence[Alert],
        is_measured: bool,
        rules: Mapping[str, Rule],
        settings: Settings,
        slot: Timestamp,
        why_quiet: Callable[[Alert], str],
        undelivered: Container[tuple[Destination, int]] = (),
        offers: Mapping[int, Sequence[Offer]] = MappingProxyType({}),
    ) -> list[Announcement]:
        """`ended` are the alerts of `ends_owed`. A check that failed says nothing of what is usual."""
        if is_measured:
            assessor = Assessor(self.history, rules, slot, settings.interval, settings.timezone)
            alerts = assessor.assess(alerts)
        digest = settings.digest is not None
        return announce(
            alerts if digest else [replace(alert, usual=None) for alert in alerts],
            rules=rules,
            channels=settings.channels,
            slot=slot,
            why_quiet=why_quiet,
            digest=digest,
            ended=ended,
            undelivered=undelivered,
            offers=offers,
        )

    def note(self, announcements: Sequence[Announcement], slot: Timestamp) -> None:
        """Call it once the alerts have their ids."""
        held = [each.alert for each in announcements if each.is_for_digest]
        self.history.note_held([alert for alert in held if alert.clearing_since is None], slot)
        resolved = [each.alert for each in announcements if each.alert.state == "resolved"]
        self.ends_owed = [alert.id for alert in resolved if alert.thread.owed_end]
