"""An incident in a few sentences, for notices, pages and commands: the harm first, then the cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import filterfalse

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import handlers_of
from monitor.alerts.story import at_worst, last_slot, seen_until
from monitor.causes.advice import has_ended
from monitor.causes.cause import Cause, share_of, worded_cause
from monitor.incidents.figures import LATE_RULES, Delay, causes_in
from monitor.incidents.grouping import has_caught_up
from monitor.incidents.incident import Acknowledgement, Incident
from monitor.model.measures import format_value
from monitor.model.message import joined, translated
from monitor.notify.view import AlertView, Link, alert_view, cause_view, clip, one_line, title_for, web_link
from monitor.rules.loading import load_files
from monitor.util.clock import Timestamp
from monitor.util.locale import N_, _, format_duration, format_time, ngettext

_SUMMARIES = 2  # of its other alerts; the rest are only named
_CAUSES = 3
# Where no cause is named, these advise only looking.
_FIRST_STEPS = {
    "event_errors": N_("Open the events that failed, and find the error in the system log of that time."),
    "event_slow": N_(
        "See what handles the event, and whether that or a system that it calls changed lately."
    ),
    **dict.fromkeys(LATE_RULES, N_("Open the waiting events, and group them by name.")),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class IncidentView:
    """docs/templates.md describes each field."""

    id: int
    instance: str
    title: str
    state: str
    severity: str
    resolved: bool
    harm: str
    details: tuple[str, ...]
    causes: tuple[Cause, ...]
    headings: tuple[str, ...]  # one for each cause
    steps: tuple[str, ...]
    change: Link | None
    acknowledged: str
    page_url: str
    links: tuple[Link, ...]
    alert: AlertView


def incident_view(
    incident: Incident, alerts: Sequence[Alert], now: Timestamp, external_url: str | None = None
) -> IncidentView:
    """Tells of an incident through some of its alerts, the gravest first. Those that match take the lead."""
    matching = [each for each in alerts if each.is_matching]
    alerts = matching or [each if each.resolved_at else at_worst(each) for each in alerts]
    late = next((each for each in alerts if each.rule in LATE_RULES and not each.resolution), None)
    delay = incident.delay if late and (late.is_matching or incident.is_over) else None
    lead = late if late and delay else alerts[0]
    first = alert_view(lead, now, external_url)
    others = [each for each in alerts if (_has_own_summary(each) if delay else each is not lead)]
    details = [*_others(others, now), first.outlook if delay and _is_behind(lead) else "", first.usual]
    causes = (incident.causes if incident.is_over else causes_in(alerts))[:_CAUSES]
    page = web_link(f"{external_url}/incidents/{incident.id}") if external_url and incident.id else ""
    own = [Link(_("Incident %(id)s", id=incident.id), page)] if page else []
    return IncidentView(
        id=incident.id,
        instance=first.instance,
        title=one_line(title_for(incident.rule, incident.labels), 300),
        state=incident.state,
        severity=alerts[0].severity if lead.is_matching else incident.severity,
        resolved=not lead.is_matching,
        harm=translated(joined([*(_of_delay(delay, lead, first) if delay else _of_alert(lead, first, now))])),
        details=tuple(filter(None, details)),
        causes=tuple(cause_view(worded_cause(each)) for each in causes),
        headings=tuple(_heading(each, len(causes), is_past=not lead.is_matching) for each in causes),
        steps=_steps(lead, causes) if lead.is_matching and not lead.is_held_as_usual else (),
        change=_change([lead, *others], delay),
        acknowledged=acknowledged_by(incident.acknowledged) if incident.acknowledged else "",
        page_url=page,
        links=(*own, *(link for link in first.links if link.url != first.page_url)),
        alert=first,
    )


def acknowledged_by(acknowledgement: Acknowledgement) -> str:
    text = (
        N_("Acknowledged by %(name)s at %(time)s: %(note)s")
        if acknowledgement.note
        else N_("Acknowledged by %(name)s at %(time)s.")
    )
    name, note = one_line(acknowledgement.by), one_line(acknowledgement.note, 500)
    return _(text, name=name, time=format_time(acknowledgement.at), note=note)


def _heading(cause: Cause, count: int, *, is_past: bool) -> str:
    title = _("Cause at the time") if is_past else _("Cause, now ended") if has_ended(cause) else _("Cause")
    return f"{title} ({share_of(cause)})" if count > 1 and cause.share else title


def _steps(lead: Alert, causes: Sequence[Cause]) -> tuple[str, ...]:
    """Returns what to do now. Restoring processors comes before stopping anyone's work."""
    going_on = sorted(filterfalse(has_ended, causes), key=lambda cause: cause.event is not None)
    if steps := [one_line(translated(each.mend), 1000) for each in going_on or causes]:
        return tuple(dict.fromkeys(steps))[:2]
    return (_(_FIRST_STEPS[lead.rule]),) if lead.rule in _FIRST_STEPS else ()


def _change(alerts: Sequence[Alert], delay: Delay | None) -> Link | None:
    """Finds a recent change to a handler. It is dated from the delay's start, so that all notices agree."""
    from_the_start = [replace(each, active_at=delay.since) for each in alerts if delay]
    found = (each for each in map(handlers_of, (*from_the_start, *alerts)) if each and each.change)
    return next((Link(each.change, web_link(each.records[0].url)) for each in found), None)


def _of_delay(delay: Delay, alert: Alert, view: AlertView) -> Iterator[str]:
    """Says how late a queue is, how many events that concerns, and since when."""
    wait, backlog = alert.values.get("longest_wait") or 0, alert.values.get("backlog")
    figures = {"queue": view.queue, "worst": format_duration(delay.worst), "since": format_time(delay.since)}
    if alert.is_matching and view.stale:
        yield _("As of %(time)s:", time=view.values_time)
    if not alert.is_matching:
        yield _("Queue %(queue)s is no longer late. From %(since)s it ran up to %(worst)s late.", **figures)
    elif has_caught_up(alert):
        yield _("Queue %(queue)s ran up to %(worst)s late from %(since)s, and has caught up.", **figures)
    else:
        yield _(
            N_("Queue %(queue)s is stalled: it is %(wait)s late, with a backlog of %(backlog)s.")
            if alert.rule == "queue_stalled"
            else N_("Queue %(queue)s is %(wait)s late, with a backlog of %(backlog)s."),
            **figures,
            wait=format_duration(wait),
            backlog=format_value("backlog", backlog),
        )
        yield _(
            N_("It began at %(since)s, and the worst delay so far is %(worst)s.")
            if delay.worst > 1.2 * wait
            else N_("It began at %(since)s."),
            **figures,
        )
    if round(delay.late):
        yield ngettext("About %(num)s event started late.", "About %(num)s events started late.", delay.late)


def _of_alert(alert: Alert, view: AlertView, now: Timestamp) -> Iterator[str]:
    if alert.is_matching:
        if view.stale:
            yield _("As of %(time)s:", time=view.summary_time)
        yield _sentence(view.summary)
        yield _("It began at %(since)s.", since=view.started)
        return
    end = last_slot(alert, now)
    if alert.resolution:
        yield _("%(alert)s has ended: %(reason)s.", alert=view.title, reason=view.resolution.rstrip(".。"))
    else:
        lasted = format_duration(max(min(end, seen_until(alert)) - alert.started_at, 0))
        yield _(
            "%(alert)s has been clear since %(time)s. It lasted %(lasted)s.",
            alert=view.title,
            time=format_time(end),
            lasted=lasted,
        )
    if view.summary:
        yield _("At its worst: %(summary)s", summary=_sentence(view.summary))


def _others(alerts: Sequence[Alert], now: Timestamp) -> Iterator[str]:
    for alert in alerts[:_SUMMARIES]:
        summary = _sentence(alert_view(alert, now, None).summary or alert.rule)
        yield summary if alert.is_matching else _("At its worst: %(summary)s", summary=summary)
    if titles := dict.fromkeys(title_for(each.rule, each.labels) for each in alerts[_SUMMARIES:]):
        yield _("Also: %(alerts)s.", alerts=one_line(_("; ").join(titles), 400))


def _sentence(summary: str) -> str:
    text = clip(summary, 600)
    return text if text.endswith(tuple(".。!?…")) else _("%(sentence)s.", sentence=text)


def _is_behind(alert: Alert) -> bool:
    return alert.is_matching and not has_caught_up(alert)


def _has_own_summary(alert: Alert) -> bool:
    """Whether it says something that the sentences on the queue's delay do not."""
    is_reworded = alert.latest is not None and alert.latest.template not in _built_in_summaries()
    return alert.rule not in LATE_RULES or is_reworded


@cache
def _built_in_summaries() -> set[str]:
    return {"", *(rule.summary.source for rule in load_files([]).rules if rule.summary)}
