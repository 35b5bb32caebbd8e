"""An alert as templates and chat messages see it: plain values, on one line each and of bounded length."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import Handlers, handlers_of
from monitor.alerts.wording import worded
from monitor.causes.cause import Cause
from monitor.model.events import EventFigures
from monitor.model.measures import MEASURES, Values, title_of
from monitor.model.message import joined, translated
from monitor.rules.templating import Figure
from monitor.util.clock import Timestamp
from monitor.util.locale import _, format_duration, format_time
from monitor.util.text import printable

_BACKGROUND = ("backlog", "oldest_wait", "count", "oldest")
_FLOW = ("created", "finished")  # these have no peak worth telling at the end


@dataclass(frozen=True, slots=True)
class FigureRow:
    name: str
    title: str
    value: Figure
    peak: Figure
    watched: bool
    peak_time: str


@dataclass(frozen=True, slots=True)
class TopEventView:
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
    instance: str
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
    causes: tuple[Cause, ...]
    remark: str
    top_events: tuple[TopEventView, ...]
    outlook: str
    started: str
    cleared: str
    ended: str
    duration: str
    resolution: str
    summary_time: str
    cause_time: str
    values_time: str
    stale: bool
    usual: str
    handlers: Handlers | None
    link: str
    runbook_url: str
    page_url: str
    links: tuple[Link, ...]


def page_url(alert: Alert, external_url: str | None) -> str:
    return f"{external_url}/alerts/{alert.id}" if external_url and alert.id else ""


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    """Cuts outside text to one line of printable characters."""
    if not text.isprintable():
        text = printable(text[: limit * 4])
    return clip(" ".join(text.split()), limit)


def web_link(url: str) -> str:
    sound = url.lower().startswith(("https://", "http://")) and url.isprintable()
    return url.replace(" ", "%20") if sound else ""


def alert_view(alert: Alert, now: Timestamp, external_url: str | None) -> AlertView:
    alert = worded(alert)
    labels = {name: one_line(value) for name, value in alert.labels.items()}
    started = alert.started_at
    moment = alert.worst if alert.state == "resolved" else alert.latest
    cause = alert.diagnosis.cause
    link, runbook, page = map(web_link, (alert.link, alert.runbook_url, page_url(alert, external_url)))
    links = {_("Open in ServiceNow"): link, _("Runbook"): runbook, _("Alert %(id)s", id=alert.id): page}
    return AlertView(
        id=alert.id,
        instance=one_line(alert.instance),
        rule=alert.rule,
        severity=alert.severity,
        resolved=alert.state == "resolved",
        title=title_for(alert.rule, labels),
        queue=labels.get("queue", ""),
        event=labels.get("event", ""),
        labels=labels,
        summary=one_line(alert.summary, 2000),
        condition=one_line(alert.condition, 500),
        values=_Figures(alert.values),
        figures=_figures(alert),
        cause=cause and cause_view(cause),
        causes=tuple(map(cause_view, alert.diagnosis.causes)),
        remark=one_line(alert.diagnosis.remark, 500),
        top_events=tuple(map(_top_event, alert.diagnosis.top_events[:10])),
        outlook=one_line(alert.diagnosis.outlook, 500),
        started=format_time(started),
        cleared=_time(alert.clearing_since),
        ended=_time(alert.resolved_at),
        duration=format_duration(max(0, (now if alert.resolved_at is None else alert.resolved_at) - started)),
        resolution=one_line(alert.resolution, 500),
        summary_time=_time(moment.at if moment else None),
        cause_time=_time(cause.at if cause else None),
        values_time=_time(alert.measured_at),
        stale=_is_stale(alert, now),
        usual=one_line(_usual(alert), 1000),
        handlers=None if alert.state == "resolved" else handlers_of(alert),
        link=link,
        runbook_url=runbook,
        page_url=page,
        links=tuple(Link(title, url) for title, url in links.items() if url),
    )


def _time(time: Timestamp | None) -> str:
    return "" if time is None else format_time(time)


def _is_stale(alert: Alert, now: Timestamp) -> bool:
    """Whether the figures, or a firing alert's summary, are from an earlier check than the notice."""
    if alert.latest is None or alert.measured_at is None:
        return False
    has_cleared = alert.state == "firing" and alert.latest.at < alert.measured_at
    return has_cleared or now - alert.measured_at >= alert.latest.window


def _usual(alert: Alert) -> str:
    usual = alert.usual
    if usual is None or (alert.state == "resolved" and usual.state != "from_tomorrow"):
        return ""
    if usual.state == "from_tomorrow":
        last = _("If it comes again like this, it will wait for the daily digest.")
    else:
        last = usual.departure if usual.state == "departed" else ""
    return translated(joined([last, usual.text] if usual.state == "departed" else [usual.text, last]))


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
            _time(alert.peaked_at.get(name) if alert.at_peak.get(name) else None),
        )
        for name in dict.fromkeys(watched + background)
    )


def cause_view(cause: Cause) -> Cause:
    event = cause.event and one_line(cause.event)
    text, mend, fix = (one_line(each, 1000) for each in (cause.text, cause.mend, cause.fix))
    return replace(cause, event=event, text=text, mend=mend, fix=fix)


def _top_event(event: EventFigures) -> TopEventView:
    return TopEventView(
        one_line(event.name),
        Figure("backlog", event.backlog),
        Figure("created", event.created),
        Figure("busy_time", event.busy_time),
    )


def named(labels: Mapping[str, str]) -> list[str]:
    """The queue and the event by their names alone, and any other label as name=value."""
    known = [labels[name] for name in ("queue", "event") if labels.get(name)]
    return known + [f"{name}={value}" for name, value in labels.items() if name not in ("queue", "event")]


def title_for(rule: str, labels: Mapping[str, str]) -> str:
    """Such as `event_errors in default (incident.updated)`."""
    others = ", ".join(named({name: value for name, value in labels.items() if name != "queue"}))
    title = in_queue(rule, labels.get("queue", ""))
    return clip(title + _(" (%(text)s)", text=others) if others else title, 300)


def in_queue(rule: str, queue: str) -> str:
    return _("%(rule)s in %(queue)s", rule=rule, queue=queue) if queue else rule
