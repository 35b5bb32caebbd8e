"""The overall status that every page shows. It is ok only for what the last check could read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.model.health import ProcessHealth
from monitor.model.message import translated
from monitor.store import checks, history, outbox
from monitor.store.checks import Check
from monitor.store.history import AlertCount
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import _, format_duration, ngettext

Level: TypeAlias = Literal["critical", "unknown", "warning", "info", "recovering", "pending", "ok"]
LEVELS: tuple[Level, ...] = get_args(Level)  # the worst first

RECENT: Seconds = 5 * 3600
_STUCK: Seconds = 300


class Banner(NamedTuple):
    """A fault of the monitor, or the reason why an instance's state is unknown."""

    level: Level
    title: str
    text: str = ""
    listing: str = ""  # shown as it is laid out


@dataclass(frozen=True)
class InstanceStatus:
    name: str
    check: Check | None
    fresh: bool
    unknown: Banner | None  # why the absence of alerts proves nothing
    counts: Sequence[AlertCount]

    def level(self, queue: str | None = None) -> Level:
        counts = [each for each in self.counts if queue in (None, each.queue)]
        level = _worst(map(_level_of, counts))
        return "unknown" if self.unknown and level not in ("critical", "warning") else level

    @property
    def has_data(self) -> bool:
        """Whether a check has measured anything of it."""
        if self.check is None:
            return False
        latest = (value for values in self.check.queues.values() for value in values.values())
        return self.check.succeeded_at is not None or any(value is not None for value in latest)

    def recent_alerts(self, queue: str) -> int:
        return sum(each.alerts for each in self.counts if each.queue == queue)


@dataclass(frozen=True)
class Status:
    instances: Mapping[str, InstanceStatus]
    faults: Sequence[Banner]  # the monitor's own
    counts: Sequence[AlertCount]
    incidents: Counter[str]  # how many are open, and how many recovering

    @property
    def unknowns(self) -> list[Banner]:
        return [each.unknown for each in self.instances.values() if each.unknown]

    @property
    def level(self) -> Level:
        return _worst(
            [*map(_level_of, self.counts), *(each.level for each in (*self.unknowns, *self.faults))]
        )

    @property
    def headline(self) -> str:
        if count := self.incidents["open"]:
            return ngettext("%(num)s incident is open", "%(num)s incidents are open", count)
        if len(self.unknowns) > 1:
            return _("The state of %(count)s instances is not known", count=len(self.unknowns))
        if self.unknowns:
            return self.unknowns[0].title
        if self.faults:
            return _("The monitor needs attention")
        if count := self.incidents["recovering"]:
            return ngettext("%(num)s incident is recovering", "%(num)s incidents are recovering", count)
        if pending := self.count("pending"):
            return ngettext(
                "Nothing is firing, and %(num)s alert is pending",
                "Nothing is firing, and %(num)s alerts are pending",
                pending,
            )
        return _("All clear")

    @property
    def worst_instance(self) -> str:
        """Of those that have something to show, if any has."""
        return min(
            self.instances.values(), key=lambda each: (not each.has_data, LEVELS.index(each.level()))
        ).name

    def count(self, state: str) -> int:
        return sum(each.alerts for each in self.counts if each.state == state)


def read_status(connection: Connection, settings: Settings, health: ProcessHealth, now: Timestamp) -> Status:
    latest = checks.latest(connection, settings.instances.keys())
    counts = history.alert_counts(connection, now - RECENT)
    instances = {}
    for name in settings.instances:
        check = latest.get(name)
        fresh = check is not None and check.is_fresh(now, settings.interval)
        own = [each for each in counts if each.instance == name]
        instances[name] = InstanceStatus(name, check, fresh, _why_unknown(name, check, fresh, now), own)
    faults = [*_of_process(health), *_of_notices(connection, now)]
    return Status(instances, faults, counts, history.incident_counts(connection))


def _why_unknown(name: str, check: Check | None, fresh: bool, now: Timestamp) -> Banner | None:
    if check is None:
        title = _("%(instance)s has not been checked yet", instance=name)
        text = _("Nothing is known until the first check ends.")
    elif not fresh:
        title = _("The figures of %(instance)s are stale", instance=name)
        age = format_duration(abs(now - check.checked_at))
        if now > check.checked_at:
            text = _("The last check was %(age)s ago.", age=age)
        else:
            text = _("The last check was dated %(age)s ahead of this machine's clock.", age=age)
    elif check.failure:
        title, text = _("%(instance)s cannot be read", instance=name), translated(check.failure.whole)
    elif not check.complete:
        title = _("%(instance)s was read only in part", instance=name)
        text = _("The last check left some measures out, so some rules could not be judged.")
    elif broken := check.broken_rules:
        title = ngettext(
            "%(num)s rule cannot be judged on %(instance)s",
            "%(num)s rules cannot be judged on %(instance)s",
            len(broken),
            instance=name,
        )
        text = _("Broken: %(rules)s.", rules=_(", ").join(broken))
    elif blind := check.blind_rules:
        title = ngettext(
            "%(num)s rule cannot fire on %(instance)s",
            "%(num)s rules cannot fire on %(instance)s",
            len(blind),
            instance=name,
        )
        text = _(
            "For lack of a measure: %(rules)s. Run doctor to see what to grant, or turn the rule off.",
            rules=_(", ").join(blind),
        )
    else:
        return None
    return Banner("unknown", title, text)


def _of_process(health: ProcessHealth) -> Iterator[Banner]:
    if fault := health.fault:
        text = _("%(fault)s. It may raise no alert.", fault=translated(fault))
        yield Banner("critical", _("The monitor cannot record its work"), text)
    if not health.is_alive:
        text = _("See its log, and restart it.")
        yield Banner("critical", _("The monitor's loop makes no progress"), text)
    if health.reload_error:
        text = _(
            "The earlier configuration and rules stay in force, but a restart will fail until this is fixed."
        )
        yield Banner("warning", _("The last reload failed"), text, health.reload_error)


def _of_notices(connection: Connection, now: Timestamp) -> Iterator[Banner]:
    for channel, backlog in outbox.backlogs(connection).items():
        if (age := now - backlog.oldest) > _STUCK:
            text = ngettext(
                "%(num)s notice waiting, the oldest for %(age)s.",
                "%(num)s notices waiting, the oldest for %(age)s.",
                backlog.notices,
                age=format_duration(age),
            )
            yield Banner(
                "warning", _("Notices to %(channel)s are not getting through", channel=channel), text
            )
    for channel, count in history.lost_notices(connection, now - RECENT).items():
        text = ngettext(
            "It gave up on %(num)s notice in the last 5 hours. Each alert's page has the cause.",
            "It gave up on %(num)s notices in the last 5 hours. Each alert's page has the cause.",
            count,
        )
        yield Banner("warning", _("The monitor could not deliver to %(channel)s", channel=channel), text)


def _level_of(count: AlertCount) -> Level:
    name = {"firing": count.severity, "resolved": "ok"}.get(count.state, count.state)
    return next(level for level in LEVELS if level == name)


def _worst(levels: Iterable[Level]) -> Level:
    return min(levels, key=LEVELS.index, default="ok")
