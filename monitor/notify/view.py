"""A notice as templates and chat messages see it: plain values, on one line each and of bounded length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from monitor.alerts.alert import Alert
from monitor.alerts.diagnosis import Cause, TopEvent
from monitor.alerts.notice import Notice
from monitor.model.measures import MEASURES, Values, title_of
from monitor.rules.templating import Figure
from monitor.util.clock import Timestamp
from monitor.util.text import printable
from monitor.util.units import format_duration

_ALL_IN_FULL = 5  # with more alerts than this, a notice is a storm
_IN_FULL_IN_A_STORM = 3
_NAMES_ROOM = 300_000  # characters; even escaped, they stay within what the sandbox renders
_BACKGROUND = ("backlog", "oldest_wait", "count", "oldest")
_FLOW = ("created", "finished")  # these have no peak worth telling at the end


@dataclass(frozen=True, slots=True)
class FigureRow:
    name: str
    title: str
    value: Figure
    peak: Figure
    watched: bool


@dataclass(frozen=True, slots=True)
class EventRow:
    name: str
    backlog: Figure
    created: Figure
    busy_time: Figure


@dataclass(frozen=True, slots=True)
class Link:
    title: str
    url: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertView:
    """docs/templates.md describes each field."""

    id: int
    rule: str
    severity: str
    resolved: bool
    title: str
    queue: str
    event: str
    labels: Mapping[str, str]
    summary: str
    condition: str
    values: Mapping[str, Figure]
    figures: tuple[FigureRow, ...]
    cause: Cause | None
    top_events: tuple[EventRow, ...]
    outlook: str
    started: str
    ended: str
    duration: str
    resolution: str
    link: str
    runbook_url: str
    page_url: str
    links: tuple[Link, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """The alerts of one rule, in few words."""

    rule: str
    severity: str
    count: int
    title: str  # the rule, and the labels that all of them share
    figure: str  # the title of the figure that stands in brackets after each name
    names: tuple[str, ...]  # fewer than `count` only when there are many thousands


@dataclass(frozen=True, slots=True, kw_only=True)
class NoticeView:
    instance: str
    reason: str
    resolved: bool
    severity: str
    headline: str
    time: str
    alerts: tuple[AlertView, ...]
    detailed: tuple[AlertView, ...]
    groups: tuple[Group, ...]  # the alerts that are not among `detailed`
    alerts_url: str


def view_of(notice: Notice, external_url: str | None) -> NoticeView:
    alerts = tuple(_alert_view(alert, notice.created_at, external_url) for alert in notice.alerts)
    detailed = _pick_detailed(alerts)
    rest = [alert for alert in alerts if not any(alert is shown for shown in detailed)]
    return NoticeView(
        instance=one_line(notice.instance),
        reason=notice.reason,
        resolved=alerts[0].resolved,
        severity=alerts[0].severity,
        headline=_headline(alerts),
        time=_when(notice.created_at),
        alerts=alerts,
        detailed=detailed,
        groups=_groups(rest),
        alerts_url=_web_link(f"{external_url}/alerts") if external_url else "",
    )


def started_at(alert: Alert) -> Timestamp:
    return alert.active_at if alert.fired_at is None else alert.fired_at


def page_url(alert: Alert, external_url: str | None) -> str:
    return f"{external_url}/alerts/{alert.id}" if external_url and alert.id else ""


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    """Outside text that can start no line or header of its own, and drives no terminal."""
    if not text.isprintable():
        text = printable(text[: limit * 4])
    return clip(" ".join(text.split()), limit)


def _when(time: Timestamp) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _web_link(url: str) -> str:
    sound = url.lower().startswith(("https://", "http://")) and url.isprintable()
    return url.replace(" ", "%20") if sound else ""


def _alert_view(alert: Alert, now: Timestamp, external_url: str | None) -> AlertView:
    labels = {name: one_line(value) for name, value in alert.labels.items()}
    started = started_at(alert)
    cause = alert.diagnosis.cause
    link, runbook, page = map(_web_link, (alert.link, alert.runbook_url, page_url(alert, external_url)))
    links = {"Open in ServiceNow": link, "Runbook": runbook, f"Alert {alert.id}": page}
    return AlertView(
        id=alert.id,
        rule=alert.rule,
        severity=alert.severity,
        resolved=alert.state == "resolved",
        title=_title(alert.rule, labels),
        queue=labels.get("queue", ""),
        event=labels.get("event", ""),
        labels=labels,
        summary=one_line(alert.summary, 2000),
        condition=one_line(alert.condition, 500),
        values=_Figures(alert.values),
        figures=_figures(alert),
        cause=cause and _cause(cause),
        top_events=tuple(map(_event_row, alert.diagnosis.top_events[:10])),
        outlook=one_line(alert.diagnosis.outlook, 500),
        started=_when(started),
        ended="" if alert.resolved_at is None else _when(alert.resolved_at),
        duration=format_duration(max(0, (now if alert.resolved_at is None else alert.resolved_at) - started)),
        resolution=one_line(alert.resolution, 500),
        link=link,
        runbook_url=runbook,
        page_url=page,
        links=tuple(Link(title, url) for title, url in links.items() if url),
    )


class _Figures(dict[str, Figure]):
    """A measure that an alert lacks reads as unknown, so one template serves every rule."""

    def __init__(self, values: Values) -> None:
        super().__init__({name: Figure(name, value) for name, value in values.items()})

    def __missing__(self, name: str) -> Figure:
        if name in MEASURES or name in ("count", "oldest") or "(" in name:
            return Figure(name, None)
        raise KeyError(name)


def _figures(alert: Alert) -> tuple[FigureRow, ...]:
    """What the rule watches, what it fired on first; then a few measures that give it scale."""
    watched = sorted(alert.watches, key=lambda name: name not in alert.grounds)
    known = _BACKGROUND if alert.state == "resolved" else _BACKGROUND + _FLOW
    background = [name for name in known if alert.values.get(name) is not None]
    return tuple(
        FigureRow(
            name,
            title_of(name),
            Figure(name, alert.values.get(name)),
            Figure(name, alert.at_peak.get(name)),
            name in watched,
        )
        for name in dict.fromkeys(watched + background)
    )


def _cause(cause: Cause) -> Cause:
    event = cause.event and one_line(cause.event)
    text, mend = one_line(cause.text, 1000), one_line(cause.mend, 1000)
    return Cause(kind=cause.kind, event=event, text=text, mend=mend)


def _event_row(event: TopEvent) -> EventRow:
    return EventRow(
        one_line(event.name),
        Figure("backlog", event.backlog),
        Figure("created", event.created),
        Figure("busy_time", event.busy_time),
    )


def _named(labels: Mapping[str, str]) -> list[str]:
    """The queue and the event by their names alone, and any other label as name=value."""
    known = [labels[name] for name in ("queue", "event") if labels.get(name)]
    return known + [f"{name}={value}" for name, value in labels.items() if name not in ("queue", "event")]


def _title(rule: str, labels: Mapping[str, str]) -> str:
    """Such as `event_errors in default (incident.updated)`."""
    others = ", ".join(_named({name: value for name, value in labels.items() if name != "queue"}))
    where = f" in {labels['queue']}" if labels.get("queue") else ""
    return clip(f"{rule}{where} ({others})" if others else rule + where, 300)


def _by_rule(alerts: Sequence[AlertView]) -> list[list[AlertView]]:
    found: dict[tuple[str, str], list[AlertView]] = {}
    for alert in alerts:
        found.setdefault((alert.rule, alert.severity), []).append(alert)
    return list(found.values())


def _pick_detailed(alerts: tuple[AlertView, ...]) -> tuple[AlertView, ...]:
    if len(alerts) <= _ALL_IN_FULL:
        return alerts
    return tuple(_highest_first(group)[0] for group in _by_rule(alerts)[:_IN_FULL_IN_A_STORM])


def _highest_first(members: list[AlertView]) -> list[AlertView]:
    """By the figure that the first one fired on. One that is unknown is false, and so comes last."""
    if not members[0].figures:
        return members
    lead = members[0].figures[0].name
    return sorted(members, key=lambda alert: _telling(alert, lead) or 0, reverse=True)


def _telling(alert: AlertView, name: str) -> Figure:
    """Once an alert has resolved, its peak says more than its present value."""
    peaks = (row.peak for row in alert.figures if alert.resolved and row.name == name)
    return next(peaks, alert.values[name])


def _headline(alerts: Sequence[AlertView]) -> str:
    groups = _by_rule(alerts)
    rest = sum(map(len, groups[2:]))
    return "; ".join(map(_trouble, groups[:2])) + (f"; {rest:,} more" if rest else "")


def _trouble(group: Sequence[AlertView]) -> str:
    if len(group) == 1:
        return group[0].title
    queues = list(dict.fromkeys(alert.queue for alert in group if alert.queue))
    shown = ", ".join(clip(queue, 40) for queue in queues[:3]) + (", …" if len(queues) > 3 else "")
    count = "" if len(group) == len(queues) <= 3 else f" ({len(group):,} alerts)"
    return group[0].rule + (f" in {shown}" if queues else "") + count


def _groups(alerts: Sequence[AlertView]) -> tuple[Group, ...]:
    groups, room = [], _NAMES_ROOM
    for members in _by_rule(alerts):
        first = members[0]
        shared = {k: v for k, v in first.labels.items() if all(a.labels.get(k) == v for a in members)}
        lead = first.figures[0] if first.figures else None
        names = []
        for alert in _highest_first(members):
            own = (
                " / ".join(_named({k: v for k, v in alert.labels.items() if k not in shared})) or alert.title
            )
            name = f"{own} ({_telling(alert, lead.name)})" if lead else own
            room -= len(name)
            if room >= 0:
                names.append(name)
        groups.append(
            Group(
                rule=first.rule,
                severity=first.severity,
                count=len(members),
                title=_title(first.rule, shared),
                figure=lead.title + (" at the peak" if first.resolved else "") if lead else "",
                names=tuple(names),
            )
        )
    return tuple(groups)
