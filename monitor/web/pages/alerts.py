"""`/alerts` and `/alerts/ID`: the list, one record with its charts and runbook, and its actions."""

import glob
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from sqlalchemy import Connection
from starlette.responses import Response

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.alerts.explanation import handlers_of
from monitor.incidents.silences import covers
from monitor.model.measures import MEASURES, Values
from monitor.model.severity import RANK
from monitor.model.snapshot import Snapshot
from monitor.rules.groups import EventGroups, table_groups
from monitor.rules.rule import Rule, Selection, answer_to
from monitor.service.details import SNAPSHOT_BUDGET, read_details, with_current_holds
from monitor.store import alerts, history, silences
from monitor.store.history import AlertFilter, SlotValues
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import _, lookup
from monitor.util.problems import did_you_mean
from monitor.util.resources import RUNBOOKS
from monitor.util.times import Period
from monitor.web.choices import spelt_as
from monitor.web.pages.silences import add_from_form
from monitor.web.site import NotFoundError, Visit
from monitor.web.trends import ChartData, thin

_PAGE = 50
_MARGIN = 4  # checks shown before and after
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def show_list(visit: Visit) -> Response:
    def read(connection: Connection, wanted: AlertFilter, limit: int, offset: int) -> list[Alert]:
        found = history.page_of_alerts(connection, wanted, limit, offset)
        return with_current_holds(connection, found, visit.settings, visit.now)

    return show_records(
        visit, "alerts.html", ("open", "firing", "pending", "resolved"), history.count_alerts, read
    )


def show_records(
    visit: Visit,
    template: str,
    states: Sequence[str],
    count: Callable[[Connection, AlertFilter], int],
    read: Callable[[Connection, AlertFilter, int, int], Sequence[object]],
) -> Response:
    """Shows one page of a filtered list of alerts or incidents."""
    choices = visit.choices
    chosen = {name: choices.text(name) for name in ("instance", "rule", "queue", "event")} | {
        "state": choices.one_of("state", states),
        "severity": choices.one_of("severity", RANK),
    }
    period = choices.period_if_any(visit.now)
    since, until = (period.since, period.until) if period else (None, None)
    wanted = AlertFilter(**chosen, since=since, until=until)
    with visit.database.reading() as connection:
        total = count(connection, wanted)
        pages = max(math.ceil(total / _PAGE), 1)
        page = min(choices.number("page", 1), pages)
        records = read(connection, wanted, _PAGE, (page - 1) * _PAGE)
        hints = [] if total else list(_unknown_names(connection, wanted))
    return visit.page(
        template,
        chosen=chosen | (period.params if period else {}),
        period=period,
        hints=hints,
        rules=[rule.name for rule in visit.setup.rules.rules],
        records=records,
        total=total,
        page=page,
        pages=pages,
    )


def _unknown_names(connection: Connection, wanted: AlertFilter) -> Iterator[str]:
    queues = history.names_in_alerts(connection, "queue")
    events = history.names_in_alerts(connection, "event")
    if wanted.queue and spelt_as(wanted.queue, queues) not in queues:
        yield _("No alert on record is about the queue “%(name)s”.", name=wanted.queue)
        yield did_you_mean(wanted.queue, queues)
    if wanted.event and spelt_as(wanted.event, events) not in events:
        yield _("No alert on record is about the event “%(name)s”, or blames it.", name=wanted.event)
        yield did_you_mean(wanted.event, events)


def show(visit: Visit) -> Response:
    with visit.database.reading() as connection:
        details = read_details(connection, _found(connection, visit), visit.settings, visit.now)
        alert = details.alert
        evidence = evidence_of(connection, visit, alert)
        own = [each for each in silences.ending_after(connection, visit.now) if covers(each.matchers, alert)]
        others = [each for each in alerts.open_alerts(connection) if each.id != alert.id] if own else []
    holding = [(each, [other for other in others if covers(each.matchers, other)]) for each in own]
    return visit.page("alert.html", details=details, silences=holding, **evidence)


def evidence_of(connection: Connection, visit: Visit, alert: Alert) -> dict[str, Any]:
    """Reads what an alert's page shares with the page of an incident that it leads."""
    rule = visit.setup.rules.get(alert.rule)
    return {
        "charts": read_charts(connection, alert, rule, visit.settings.interval, visit.now),
        "handlers": handlers_of(alert),
        "runbook": runbook_of(alert.rule),
        "timeline_url": _timeline_url(visit, alert),
    }


def reset(visit: Visit) -> Response:
    with visit.database.writing() as connection:
        alerts.reset(connection, _found(connection, visit).id, visit.now)
    return visit.go_to(f"/alerts/{visit.record_id}")


def silence(visit: Visit) -> Response:
    """Silences the alert's rule and labels at any severity, and so its recurrences too."""
    with visit.database.reading() as connection:
        labels = _found(connection, visit).all_labels
    add_from_form(visit, {name: [glob.escape(value)] for name, value in labels.items() if name != "severity"})
    return visit.go_to(f"/alerts/{visit.record_id}")


def _found(connection: Connection, visit: Visit) -> Alert:
    if alert := alerts.get(connection, visit.record_id):
        return alert
    raise NotFoundError(
        _("There is no such alert. It may be past its retention, or have ended while pending.")
    )


def _timeline_url(visit: Visit, alert: Alert) -> str:
    """Shows the window in which it fired, and the next as far as that has passed."""
    if not is_about_a_queue(alert):
        return ""
    fired_at, window = alert.fired_at or alert.active_at, visit.settings.window
    minutes = Period(fired_at - window, max(min(fired_at + window, visit.now // 60 * 60), fired_at + 60))
    return visit.url(
        "/timeline", instance=alert.instance, queue=alert.labels["queue"], **minutes.params, alert=alert.id
    )


@dataclass(frozen=True)
class AlertCharts:
    trends: dict[str, ChartData]  # by measure; empty if nothing is known of any
    covered_until: Timestamp | None  # the last check shown, if there were too many to unpack


def read_charts(
    connection: Connection, alert: Alert, rule: Rule | None, interval: Seconds, now: Timestamp
) -> AlertCharts:
    until = min((alert.resolved_at or now) + _MARGIN * interval, now)
    period = Period(alert.active_at - _MARGIN * interval, max(until, alert.active_at))
    where = (connection, alert.instance)
    covered_until = None
    if not alert.watches:
        samples = []
    elif _is_about_a_whole_queue(alert, rule):
        samples = history.queue_samples(
            *where, alert.labels["queue"], period.since, period.until, alert.watches
        )
    else:
        costs = history.snapshot_costs(*where, period.since, period.until)
        slots = history.affordable(costs, costs, SNAPSHOT_BUDGET)
        covered_until = slots[-1] if len(slots) < len(costs) else None
        samples = [
            SlotValues(slot, _values(each, alert, rule)) for slot, each in history.snapshots_at(*where, slots)
        ]
    falling = rule.falling if rule else frozenset()
    trends = {
        name: thin(_own(samples, alert, name, falling=name in falling), [name], period, interval, falling)
        for name in alert.watches
    }
    known = any(trend.peak(name) is not None for name, trend in trends.items())
    return AlertCharts(trends if known else {}, covered_until)


def _own(samples: Sequence[SlotValues], alert: Alert, name: str, *, falling: bool) -> list[SlotValues]:
    """Keeps the samples of the alert and around it, up to any that is worse than its peak."""

    def is_context(sample: SlotValues) -> bool:
        value, peak = sample.values.get(name), alert.at_peak.get(name)
        return value is None or peak is None or (value >= peak if falling else value <= peak)

    end = alert.clearing_since or alert.resolved_at or float("inf")
    before = takewhile(is_context, (each for each in reversed(samples) if each.slot < alert.active_at))
    after = takewhile(is_context, (each for each in samples if each.slot >= end))
    return [*before, *(each for each in samples if alert.active_at <= each.slot < end), *after]


def _is_about_a_whole_queue(alert: Alert, rule: Rule | None) -> bool:
    picks_events = rule is not None and (rule.kind != "measure" or rule.selection.names_events)
    has_measures = MEASURES.keys() >= set(alert.watches)
    return is_about_a_queue(alert) and has_measures and "event" not in alert.labels and not picks_events


def _values(snapshot: Snapshot, alert: Alert, rule: Rule | None) -> Values:
    """Returns the measures of the alert's group, as the rule now in force selects it."""
    by = rule.by if rule else tuple(name for name in ("queue", "event") if name in alert.labels)
    selection = rule.selection.on(alert.instance) if rule else Selection()
    if selection is None or not alert.labels.keys() >= set(by):
        return {}
    if rule and rule.question:
        groups = table_groups(rule.question, answer_to(rule.question, snapshot), selection, by)
    else:
        groups = EventGroups(snapshot, (), ()).cut(selection, by)
    key = tuple(alert.labels[name] for name in by)
    return groups.all_values(key) if key in groups.values else groups.blank


def runbook_of(rule: str) -> Markup | None:
    """Renders a rule's runbook in the current language."""
    if rule not in _files():
        return None
    tokens = _parse(_files()[rule])
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
        elif token.type == "inline":
            token.children = _MARKDOWN.parseInline(lookup(_message(token)))[0].children
        for child in token.children or ():
            if child.type == "link_open" and not str(child.attrs["href"]).startswith(("https://", "http://")):
                child.attrs.clear()  # the other docs are not served
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def paragraphs() -> list[str]:
    """The Markdown of every message that the runbooks need from a catalogue."""
    tokens = (token for path in _files().values() for token in _parse(path))
    return list(dict.fromkeys(_message(each) for each in tokens if each.type == "inline" and each.content))


@cache
def _files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RUNBOOKS.glob("*.md"))}


def _parse(path: Path) -> list[Token]:
    tokens = _MARKDOWN.parse(path.read_text(encoding="utf-8"))
    return tokens[3:] if tokens and tokens[0].tag == "h1" else tokens  # the page already names the rule


def _message(token: Token) -> str:
    """Returns a paragraph on one line, so that wrapping it anew does not lose its translation."""
    return " ".join(token.content.split())
