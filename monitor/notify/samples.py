"""Made-up notices, for checking templates at load and for `notify preview` and `notify test`."""

from dataclasses import replace

from monitor.alerts.alert import Alert, Diagnosis, Moment, Usual, firing_alert
from monitor.causes.advice import for_event
from monitor.causes.changes import EventChange, Level
from monitor.causes.surges import Surge
from monitor.incidents.changes import news_of
from monitor.incidents.figures import Delay
from monitor.incidents.grouping import begun_by
from monitor.incidents.notice import Notice, Reason, Trend, notice_of
from monitor.model.events import EventFigures
from monitor.model.explanation import Definition, Explanation
from monitor.model.message import duration, message
from monitor.util.clock import Timestamp
from monitor.util.locale import N_

LASTED = 2700
LIST_PATH = "/sysevent_list.do?sysparm_query=queueISEMPTY%5Estate%3Dready"
_FLOOD = Diagnosis(
    cause=replace(
        for_event(
            "flood", "cmdb.rollup", Surge(usual=None, seconds=900, arrived=28_400).evidence("cmdb.rollup")
        ),
        share=1,
    ),
    top_events=(
        EventFigures(name="cmdb.rollup", backlog=19_461, created=28_400, busy_time=812),
        EventFigures(name="incident.updated", backlog=418, created=655, busy_time=21.4),
        EventFigures(name="approval.inserted", backlog=184, created=240, busy_time=6.2),
    ),
    outlook=message("The backlog is growing by 1,270 events a minute."),
)


def _explanation(now: Timestamp) -> Explanation:
    script = Definition(
        kind="script_actions",
        name="Roll up relationships",
        active=True,
        updated_by="admin",
        updated_on=now - 7200,
        link="https://example.service-now.com/sysevent_script_action_list.do",
    )
    return Explanation(event="cmdb.rollup", read_at=now, definitions=(script,))


def stalled(instance: str, now: Timestamp) -> Alert:
    waited = N_("Events in default have waited up to %(wait)s; %(backlog)s are due.")
    summary = message(waited, wait=duration(2520), backlog=20_063)
    values = {
        "oldest_wait": 2520,
        "longest_wait": 2520,
        "idle_for": 2,
        "backlog": 20_063,
        "created": 29_295,
        "finished": 10_245,
    }
    return replace(
        firing_alert(instance, "queue_stalled", "critical", now, summary, queue="default"),
        condition="oldest_wait > 30m or (oldest_wait > 10m and idle_for > 5m)",
        watches=("oldest_wait", "idle_for"),
        grounds=frozenset({"oldest_wait"}),
        values=values,
        at_firing=values,
        at_peak=values | {"oldest_wait": 3480, "backlog": 31_870},
        worst=Moment(at=now + 1800, window=900, summary=message(waited, wait=duration(3480), backlog=31_870)),
        diagnosis=_FLOOD,
        explanation=_explanation(now),
        link="https://example.service-now.com" + LIST_PATH,
    )


def failing(instance: str, now: Timestamp, number: int = 1) -> Alert:
    event, errors = f"integration.sync.{number:03}", 10 + number * 7 % 90
    failed = N_("%(errors)s of 120 %(event)s events in default ended in error.")
    summary = message(failed, errors=errors, event=event)
    values = {"errors": errors, "error_ratio": errors / 120, "finished": 120}
    return replace(
        firing_alert(instance, "event_errors", "warning", now, summary, queue="default", event=event),
        condition="errors >= 10 and error_ratio > 5%",
        watches=("errors", "error_ratio"),
        values=values,
        at_firing=values,
        at_peak=values,
    )


def table_rule(instance: str, now: Timestamp) -> Alert:
    summary = "812 rows of ecc_queue are ready for mid.server.a."
    values = {"count": 812, "oldest": 1260, "max(priority)": None}
    return replace(
        firing_alert(instance, "ecc_backlog", "warning", now, summary, agent="mid.server.a"),
        condition="count > 500 or max(priority) > 2",
        watches=("count", "max(priority)"),
        values=values,
        at_firing=values,
        at_peak=values,
    )


def unreadable(instance: str, now: Timestamp) -> Alert:
    summary = f"{instance} cannot be read: the login was refused. Check the account's password."
    alert = firing_alert(instance, "instance_unreadable", "critical", now, summary)
    return replace(alert, condition="the check fails")


def storm(first: Alert, size: int = 500) -> list[Alert]:
    return [first, *(failing(first.instance, first.active_at, number) for number in range(1, size))]


def recovered(alert: Alert, now: Timestamp) -> Alert:
    calm = {
        "oldest_wait": 4,
        "backlog": 12,
        "created": 910,
        "finished": 12_480,
        "errors": 0,
        "error_ratio": 0,
    }
    values = {name: calm.get(name, value) for name, value in alert.values.items()}
    worst = alert.worst or Moment(at=alert.started_at, window=900, summary=alert.summary)
    return replace(
        alert,
        summary=worst.summary,
        state="resolved",
        resolved_at=now,
        values=values,
        measured_at=now,
        worst=worst,
        peaked_at=dict.fromkeys(alert.at_peak, worst.at),
    )


def about_the_queue(reason: Reason, alert: Alert, now: Timestamp, channel: str = "sample") -> Notice:
    """Makes a notice of `stalled`, with its incident."""
    is_over = alert.state == "resolved"
    delay = Delay(since=alert.started_at - 2520, until=now, worst=3480 if is_over else 2520, late=9_814)
    incident = replace(begun_by(alert, alert.id), alerts=(alert.id,), causes=_FLOOD.causes, delay=delay)
    incident = replace(incident, state="closed", is_over=True) if is_over else incident
    return replace(notice_of(reason, [alert], now, channel), incidents=(incident,), by_incident=True)


def digest(instance: str, now: Timestamp, channel: str = "sample") -> Notice:
    night = now - 7 * 3600
    often = message("It fired at about this time on %(days)s of the last 7 days.", days=5)
    delayed = replace(
        stalled(instance, night),
        rule="queue_delayed",
        severity="warning",
        usual=Usual(state="held", days=5, text=often),
    )
    daily = message("It fired on %(days)s of the last 7 days.", days=7)
    errors = replace(failing(instance, now - 9 * 86400), usual=Usual(state="held", days=7, text=daily))
    trends = (
        Trend(measure="late", peaks=(1180, 1240, None, None, 1150, 1210, 1190), start=night, lasted=LASTED),
        Trend(measure="errors", peaks=(11, 12, 12, 14, 15, 17, 19), start=now - 86400, lasted=86400),
    )
    notice = about_the_queue("digest", recovered(stalled(instance, now - 72000), now - 69300), now, channel)
    slower = EventChange(
        queue="default",
        event="cmdb.rollup",
        kind="slower",
        before=Level(43, 0.1),
        after=Level(44, 4),
        began=now - 64800,
    )
    changed = replace(news_of(instance, [slower], now)[0].alert, explanation=_explanation(now - 58800))
    alerts = (recovered(delayed, night + LASTED), errors, *notice.alerts, changed)
    return replace(notice, alerts=alerts, trends=trends)


def every_kind() -> dict[str, Notice]:
    """A notice of each reason and each shape of alert, by words that name it in an error."""
    start = 1_793_534_400
    end = start + LASTED
    queue = replace(stalled("prod", start), id=1, runbook_url="https://example.com/runbook")
    removed = replace(recovered(failing("prod", start), end), resolution="the rule was removed")
    report = firing_alert("prod", "notice_undelivered", "warning", start, "A notice could not be delivered.")
    return {
        "a firing alert": about_the_queue("firing", queue, start),
        "a resolved alert": about_the_queue("resolved", recovered(queue, end), end),
        "a reminder": about_the_queue("reminder", queue, end),
        "a new cause": about_the_queue("new_cause", queue, end),
        "an alert with no cause": notice_of("firing", [failing("prod", start)], start, "sample"),
        "the alert of a removed rule": notice_of("resolved", [removed], end, "sample"),
        "a table rule's alert": notice_of("firing", [table_rule("prod", start)], start, "sample"),
        "an alert with no queue": notice_of("firing", [unreadable("prod", start)], start, "sample"),
        "a storm": notice_of("firing", storm(queue, 8), start, "sample"),
        "a report": notice_of("report", [report], start, "sample"),
        "a test": notice_of("test", [queue], start, "sample"),
        "a digest": digest("prod", start),
    }
