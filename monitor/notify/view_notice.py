"""A notice or a digest as templates and chat messages see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median
from urllib.parse import urlencode

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import Handlers, describe
from monitor.incidents.changes import CHANGE
from monitor.incidents.grouping import begun_by, members
from monitor.incidents.notice import Notice, Trend
from monitor.incidents.usual import THE_RULE
from monitor.model.measures import title_of
from monitor.model.message import joined, translated
from monitor.notify.view import (
    AlertView,
    Link,
    alert_view,
    clip,
    in_queue,
    named,
    one_line,
    title_for,
    web_link,
)
from monitor.notify.view_incident import IncidentView, incident_view
from monitor.rules.templating import Figure
from monitor.util import grouped
from monitor.util.clock import HOUR, rfc3339
from monitor.util.locale import N_, _, current, format_duration, format_time, ngettext

_ALL_IN_FULL = 5  # with more alerts than this, a notice is a storm
_IN_FULL_IN_A_STORM = 3
_NAMES_ROOM = 300_000  # characters; even escaped, they stay within what the sandbox renders
_NAMED = 3  # queues or instances in a subject
_MOST_ENTRIES = 300  # more would pass the cap on a template's output
_CHANGE = 1.25  # of the latest day's peak against the median of the days before
_TRENDS = {"rising": N_("rising"), "steady": N_("steady"), "falling": N_("falling")}


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleGroup:
    """The alerts of one rule, listed by name."""

    rule: str
    severity: str
    count: int
    title: str  # the rule, and the labels that all of them share
    figure: str  # the title of the figure that stands in brackets after each name
    names: tuple[str, ...]  # fewer than `count` only when there are many thousands


@dataclass(frozen=True, slots=True, kw_only=True)
class DigestEntry:
    """docs/templates.md describes each field."""

    alert: AlertView
    culprit: str
    how_often: str
    ongoing: bool
    started: str
    lasted: str
    measure: str
    peaks: tuple[Figure | None, ...]
    direction: str
    trend: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangeView:
    """docs/templates.md describes each field."""

    alert: AlertView
    title: str
    kind: str
    edit: Link | None
    page_url: str


@dataclass(frozen=True, slots=True, kw_only=True)
class NoticeView:
    """docs/templates.md describes each field."""

    instance: str
    reason: str
    resolved: bool
    severity: str
    headline: str
    time: str
    alerts: tuple[AlertView, ...]
    detailed: tuple[AlertView, ...]
    groups: tuple[RuleGroup, ...]  # the alerts that are not among `detailed`
    alerts_url: str
    language: str
    worse: bool
    back_to_usual: bool
    ongoing: tuple[str, ...]
    handlers: tuple[Handlers, ...]
    usual_rule: str
    entries: tuple[DigestEntry, ...]
    why: str
    incidents: tuple[IncidentView, ...]
    incidents_url: str
    changes: tuple[ChangeView, ...]


def view_of(notice: Notice, external_url: str | None, *, for_people: bool) -> NoticeView:
    every = tuple(alert_view(alert, notice.created_at, external_url) for alert in notice.alerts)
    alerts = every[: len(notice.trends)] if notice.is_digest else every
    incidents = _incidents(notice, external_url) if for_people else ()
    detailed = _pick_detailed(alerts)
    rest = [alert for alert in alerts if not any(alert is shown for shown in detailed)]
    return NoticeView(
        instance=_instances(every),
        reason=notice.reason,
        resolved=all(alert.resolved for alert in every),
        severity=every[0].severity,
        headline=incidents[0].title if notice.by_incident and len(incidents) == 1 else _headline(every),
        time=format_time(notice.created_at),
        alerts=alerts,
        detailed=detailed,
        groups=_groups(rest, spans_instances=any(alert.instance != alerts[0].instance for alert in alerts)),
        alerts_url=web_link(f"{external_url}/alerts") if external_url else "",
        language=current().language,
        worse=notice.worse,
        back_to_usual=notice.reason == "usual"
        and all(each.usual and each.usual.departure for each in notice.alerts),
        ongoing=tuple(_ongoing(notice.ongoing)),
        handlers=tuple(
            {each.handlers.event: each.handlers for each in detailed[::-1] if each.handlers}.values()
        )[::-1],
        usual_rule=_(THE_RULE) if notice.trends or any(alert.usual for alert in alerts) else "",
        entries=digest_entries(notice, alerts),
        why=one_line(translated(notice.why), 500),
        incidents=incidents,
        incidents_url=web_link(f"{external_url}/incidents") if external_url else "",
        changes=tuple(
            _change(*pair, external_url)
            for pair in zip(notice.alerts, every, strict=True)
            if (pair[0].rule, pair[0].id) == (CHANGE, 0)
        ),
    )


def _change(alert: Alert, view: AlertView, external_url: str | None) -> ChangeView:
    # The hour in which a change began is known only roughly.
    edited = alert.explanation and alert.explanation.changed_before(alert.active_at + 3 * HOUR)
    chosen = {"instance": alert.instance, "event": alert.labels["event"], "since": rfc3339(alert.active_at)}
    return ChangeView(
        alert=view,
        title=in_queue(view.event, view.queue),
        kind=view.labels["kind"],
        edit=Link(one_line(describe(edited), 400), web_link(edited.link)) if edited else None,
        page_url=web_link(f"{external_url}/changes?{urlencode(chosen)}") if external_url else "",
    )


def _incidents(notice: Notice, external_url: str | None) -> tuple[IncidentView, ...]:
    by_id = {alert.id: alert for alert in notice.alerts}
    pairs = [(each, members(each, by_id)) for each in notice.incidents]
    if not pairs and not notice.is_digest:  # as in a report on the monitor itself, which has no record
        pairs = [(begun_by(alert, 0), [alert]) for alert in notice.alerts]
    views = [incident_view(*pair, notice.created_at, external_url) for pair in pairs]
    if notice.is_digest:
        return tuple(views)
    order = [
        id(alert) for alike in _by_rule([each.alert for each in views]) for alert in _highest_first(alike)
    ]
    by_alert = {id(each.alert): each for each in views}
    return tuple(by_alert[key] for key in order)


def _instances(alerts: Sequence[AlertView]) -> str:
    names = list(dict.fromkeys(alert.instance for alert in alerts))
    if len(names) <= _NAMED:
        return ", ".join(names)
    return ngettext("%(num)s instance", "%(num)s instances", len(names))


def _ongoing(alerts: Sequence[Alert]) -> Iterator[str]:
    """A sentence on each alert that has yet to resolve when its incident is over."""
    for alert in alerts[:_ALL_IN_FULL]:
        title, since = one_line(title_for(alert.rule, alert.labels), 300), alert.clearing_since
        if since is not None:
            text = N_("%(alert)s has been clear since %(time)s, and will close by itself.")
            yield _(text, alert=title, time=format_time(since))


def _by_rule(alerts: Sequence[AlertView]) -> list[list[AlertView]]:
    return list(grouped(alerts, attrgetter("rule", "severity")).values())


def _pick_detailed(alerts: tuple[AlertView, ...]) -> tuple[AlertView, ...]:
    if len(alerts) <= _ALL_IN_FULL:
        return alerts
    return tuple(_highest_first(group)[0] for group in _by_rule(alerts)[:_IN_FULL_IN_A_STORM])


def _highest_first(alerts: list[AlertView]) -> list[AlertView]:
    """Sorts by the figure that the first one fired on. An unknown figure comes last."""
    if not alerts[0].figures:
        return alerts
    lead = alerts[0].figures[0].name
    return sorted(alerts, key=lambda alert: _lead_figure(alert, lead) or 0, reverse=True)


def _lead_figure(alert: AlertView, name: str) -> Figure:
    """A measure's present value, or its peak once the alert has resolved."""
    peaks = (row.peak for row in alert.figures if alert.resolved and row.name == name)
    return next(peaks, alert.values[name])


def _headline(alerts: Sequence[AlertView]) -> str:
    groups = _by_rule(alerts)
    rest = sum(map(len, groups[2:]))
    more = [ngettext("%(num)s more", "%(num)s more", rest)] if rest else []
    return _("; ").join([*map(_headline_part, groups[:2]), *more])


def _headline_part(group: Sequence[AlertView]) -> str:
    if len({alert.title for alert in group}) == 1:
        return group[0].title
    queues = list(dict.fromkeys(alert.queue for alert in group if alert.queue))
    shown = ", ".join(clip(queue, 40) for queue in queues[:_NAMED]) + (", …" if len(queues) > _NAMED else "")
    title = in_queue(group[0].rule, shown)
    if len(group) == len(queues) <= _NAMED:
        return title
    return ngettext("%(title)s (%(num)s alert)", "%(title)s (%(num)s alerts)", len(group), title=title)


def _groups(alerts: Sequence[AlertView], *, spans_instances: bool) -> tuple[RuleGroup, ...]:
    groups, room = [], _NAMES_ROOM
    for alike in _by_rule(alerts):
        first = alike[0]
        shared = {k: v for k, v in first.labels.items() if all(a.labels.get(k) == v for a in alike)}
        lead = first.figures[0] if first.figures else None
        figure = lead.title if lead else ""
        if figure and first.resolved:
            figure = _("%(measure)s at the peak", measure=figure)
        names = []
        for alert in _highest_first(alike):
            labels = named({k: v for k, v in alert.labels.items() if k not in shared})
            own = " / ".join([alert.instance, *labels] if spans_instances else labels) or alert.title
            name = f"{own} ({_lead_figure(alert, lead.name)})" if lead else own
            room -= len(name)
            if room >= 0:
                names.append(name)
        groups.append(
            RuleGroup(
                rule=first.rule,
                severity=first.severity,
                count=len(alike),
                title=title_for(first.rule, shared),
                figure=figure,
                names=tuple(names),
            )
        )
    return tuple(groups)


def digest_entries(notice: Notice, views: Sequence[AlertView]) -> tuple[DigestEntry, ...]:
    """What is rising comes first."""
    entries = map(_entry, notice.alerts, views, notice.trends)
    return tuple(sorted(entries, key=lambda entry: entry.direction != "rising")[:_MOST_ENTRIES])


def _entry(alert: Alert, view: AlertView, trend: Trend) -> DigestEntry:
    direction = _direction(trend.peaks)
    return DigestEntry(
        alert=view,
        culprit="" if view.event else one_line(alert.culprit or ""),
        how_often=_how_often(alert, trend),
        ongoing=alert.state == "firing" and alert.clearing_since is None,
        started=view.started if trend.start is None else format_time(trend.start),
        lasted=format_duration(trend.lasted) if trend.lasted else view.duration,
        measure=title_of(trend.measure) if trend.measure else "",
        peaks=tuple(None if peak is None else Figure(trend.measure, peak) for peak in trend.peaks),
        direction=direction,
        trend=_(_TRENDS[direction]),
    )


def _how_often(alert: Alert, trend: Trend) -> str:
    """Also says how it departed from the usual, if it did so on the latest day."""
    usual = alert.usual
    if usual is None:
        return ""
    is_recent = usual.back_since is None or usual.back_since >= (trend.start or 0)
    return one_line(translated(joined([usual.text, usual.departure if is_recent else ""])), 1000)


def _direction(peaks: Sequence[float | None]) -> str:
    known = [peak for peak in peaks if peak is not None]
    if len(known) < 2:
        return "steady"
    latest, before = known[-1], median(known[:-1])
    return "rising" if latest > before * _CHANGE else "falling" if latest * _CHANGE < before else "steady"
