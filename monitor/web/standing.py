"""Whether anything is wrong. All is well only where the monitor can see that it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.model.health import ProcessHealth
from monitor.store import checks, history, outbox
from monitor.store.checks import Check
from monitor.store.history import AlertCount
from monitor.util.clock import Seconds, Timestamp
from monitor.util.units import format_duration, plural

Level: TypeAlias = Literal["critical", "unknown", "warning", "info", "pending", "ok"]
LEVELS: tuple[Level, ...] = ("critical", "unknown", "warning", "info", "pending", "ok")  # the worst first

RECENT: Seconds = 5 * 3600
_STUCK: Seconds = 300


class Trouble(NamedTuple):
    """Something wrong with the monitor or its sight, as opposed to a queue."""

    level: Level
    title: str
    text: str = ""
    listing: str = ""  # shown as it is laid out


@dataclass(frozen=True)
class InstanceStanding:
    name: str
    check: Check | None
    fresh: bool
    doubt: Trouble | None  # why the absence of alerts proves nothing
    counts: Sequence[AlertCount]

    def level(self, queue: str | None = None) -> Level:
        counts = [each for each in self.counts if queue in (None, each.queue)]
        level = _worst(map(_level_of, counts))
        return "unknown" if self.doubt and level not in ("critical", "warning") else level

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
class Standing:
    instances: Mapping[str, InstanceStanding]
    troubles: Sequence[Trouble]  # the monitor's own
    counts: Sequence[AlertCount]

    @property
    def doubts(self) -> list[Trouble]:
        return [each.doubt for each in self.instances.values() if each.doubt]

    @property
    def level(self) -> Level:
        return _worst(
            [*map(_level_of, self.counts), *(each.level for each in (*self.doubts, *self.troubles))]
        )

    @property
    def headline(self) -> str:
        if firing := self.count("firing"):
            return f"{plural(firing, 'alert')} {'is' if firing == 1 else 'are'} firing"
        if len(self.doubts) > 1:
            return f"The state of {len(self.doubts)} instances is not known"
        if self.doubts:
            return self.doubts[0].title
        if self.troubles:
            return "The monitor needs attention"
        if pending := self.count("pending"):
            return (
                f"Nothing is firing, and {plural(pending, 'alert')} {'is' if pending == 1 else 'are'} pending"
            )
        return "All clear"

    @property
    def worst_instance(self) -> str:
        """Of those that have something to show, if any has."""
        return min(
            self.instances.values(), key=lambda each: (not each.has_data, LEVELS.index(each.level()))
        ).name

    def count(self, state: str) -> int:
        return sum(each.alerts for each in self.counts if each.state == state)


def read_standing(
    connection: Connection, settings: Settings, health: ProcessHealth, now: Timestamp
) -> Standing:
    latest = checks.latest(connection, settings.instances.keys())
    counts = history.alert_counts(connection, now - RECENT)
    instances = {}
    for name in settings.instances:
        check = latest.get(name)
        fresh = check is not None and check.is_fresh(now, settings.interval)
        own = [each for each in counts if each.instance == name]
        instances[name] = InstanceStanding(name, check, fresh, _doubt(name, check, fresh, now), own)
    return Standing(instances, [*_of_process(health), *_of_notices(connection, now)], counts)


def _doubt(name: str, check: Check | None, fresh: bool, now: Timestamp) -> Trouble | None:
    if check is None:
        return Trouble(
            "unknown", f"{name} has not been checked yet", "Nothing is known until the first check ends."
        )
    if not fresh:
        age = format_duration(abs(now - check.checked_at))
        when = f"{age} ago" if now > check.checked_at else f"dated {age} ahead of this machine's clock"
        return Trouble("unknown", f"The figures of {name} are stale", f"The last check was {when}.")
    if check.failure:
        return Trouble("unknown", f"{name} cannot be read", str(check.failure))
    if not check.complete:
        text = "The last check left some measures out, so some rules could not be judged."
        return Trouble("unknown", f"{name} was read only in part", text)
    if broken := check.broken_rules:
        title = f"{plural(len(broken), 'rule')} cannot be judged on {name}"
        return Trouble("unknown", title, f"Broken: {', '.join(broken)}.")
    return None


def _of_process(health: ProcessHealth) -> Iterator[Trouble]:
    if fault := health.fault:
        yield Trouble("critical", "The monitor cannot record its work", f"{fault}. It may raise no alert.")
    if not health.is_alive:
        yield Trouble("critical", "The monitor's loop makes no progress", "See its log, and restart it.")
    if health.reload_error:
        text = "The earlier configuration and rules stay in force."
        yield Trouble("warning", "The last reload failed", text, health.reload_error)


def _of_notices(connection: Connection, now: Timestamp) -> Iterator[Trouble]:
    for channel, backlog in outbox.backlogs(connection).items():
        if (age := now - backlog.oldest) > _STUCK:
            text = f"{plural(backlog.notices, 'notice')} waiting, the oldest for {format_duration(age)}."
            yield Trouble("warning", f"Notices to {channel} are not getting through", text)
    for channel, count in history.lost_notices(connection, now - RECENT).items():
        text = (
            f"It gave up on {plural(count, 'notice')} in the last 5 hours. Each alert's page has the cause."
        )
        yield Trouble("warning", f"The monitor could not deliver to {channel}", text)


def _level_of(count: AlertCount) -> Level:
    name = {"firing": count.severity, "pending": "pending"}.get(count.state, "ok")
    return next(level for level in LEVELS if level == name)


def _worst(levels: Iterable[Level]) -> Level:
    return min(levels, key=LEVELS.index, default="ok")
