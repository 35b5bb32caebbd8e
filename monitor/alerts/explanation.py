"""An event's explanation in words and as JSON, for `explain`, notices and pages."""

from dataclasses import asdict, dataclass
from typing import Any

from monitor.alerts.alert import Alert
from monitor.model.explanation import SHARED_EVENTS, TABLES, Definition, Explanation
from monitor.model.measures import MEASURES
from monitor.util.clock import Timestamp, rfc3339_or_none
from monitor.util.locale import N_, _, format_duration, format_time
from monitor.util.text import printable

_MOST_SHOWN = 5
_LONGEST_LINE = 400
_HEADINGS = {
    "registry": N_("Registration"),
    "script_actions": N_("Script actions"),
    "notifications": N_("Notifications"),
    "inbound_actions": N_("Inbound email actions"),
    "business_rules": N_("Business rules that name the event"),
}
_NAMED = {
    "registry": N_("Registration of %(name)s"),
    "script_actions": N_("Script action “%(name)s”"),
    "notifications": N_("Notification “%(name)s”"),
}
_SHARED_KEYS = ("scope", "updated_by", "updated_on", "link")
_KEYS = {
    "registry": ("table", "queue", "fired_by", *_SHARED_KEYS),
    "script_actions": ("name", "active", *_SHARED_KEYS),
    "notifications": ("name", "active", "table", *_SHARED_KEYS),
}


@dataclass(frozen=True)
class HandlerLink:
    title: str
    details: str
    url: str


@dataclass(frozen=True)
class Handlers:
    """An explanation as notices and pages show it."""

    event: str
    note: str  # on an event that carries many owners' work, or nothing
    change: str  # a sentence on a change shortly before the alert, or nothing
    records: tuple[HandlerLink, ...]  # the one that was changed first
    lists: tuple[HandlerLink, ...]  # filtered lists, for what could not be read or shown


def heading(kind: str) -> str:
    return _(_HEADINGS[kind])


def note_on(event: str) -> str:
    return _(SHARED_EVENTS[event.lower()]) if event.lower() in SHARED_EVENTS else ""


def other_lists(explanation: Explanation) -> list[str]:
    """Returns the kinds of record that are only linked to, and never read."""
    return [kind for kind in explanation.lists if kind not in TABLES]


def title(definition: Definition) -> str:
    return _(_NAMED[definition.kind], name=definition.name or "?")


def details(definition: Definition) -> str:
    """What is known of a record besides its name, such as `scope Global; changed by admin at ...`."""
    facts = (
        definition.active is False and _("inactive"),
        definition.table and _("table %(name)s", name=definition.table),
        definition.queue and _("queue %(name)s", name=definition.queue),
        definition.fired_by and _("fired by %(name)s", name=definition.fired_by),
        definition.scope and _("scope %(name)s", name=definition.scope),
        definition.updated_on
        and _(
            "last changed by %(user)s at %(time)s",
            user=definition.updated_by or "?",
            time=format_time(definition.updated_on),
        ),
    )
    return _("; ").join(fact for fact in facts if isinstance(fact, str) and fact)


def describe(definition: Definition) -> str:
    return (_(":") + " ").join(filter(None, (title(definition), details(definition))))


def event_of(alert: Alert) -> str:
    """The event that an alert blames, or that it is about; or nothing."""
    is_about_events = any(name in MEASURES for name in alert.watches)
    return alert.culprit or (alert.labels.get("event", "") if is_about_events else "")


def handlers_of(alert: Alert) -> Handlers | None:
    """What the alert knows of its event, in the current locale and on one line each."""
    explanation = alert.explanation
    if explanation is None or explanation.event != event_of(alert):
        return None
    changed = explanation.changed_before(alert.active_at)
    shown = sorted(explanation.definitions, key=lambda each: (each != changed, each.active is False))
    whole = {each.kind for each in shown[_MOST_SHOWN:]} | {*explanation.unread, *other_lists(explanation)}
    return Handlers(
        event=_line(explanation.event),
        note=note_on(explanation.event),
        change=_line(_change(changed, alert.active_at)) if changed else "",
        records=tuple(
            HandlerLink(_line(title(each)), _line(details(each)), each.link) for each in shown[:_MOST_SHOWN]
        ),
        lists=tuple(
            HandlerLink(heading(kind), "", url) for kind, url in explanation.lists.items() if kind in whole
        ),
    )


def _change(changed: Definition, began: Timestamp) -> str:
    return _(
        "%(record)s was changed by %(user)s %(duration)s before this alert began.",
        record=title(changed),
        user=changed.updated_by or "?",
        duration=format_duration(began - (changed.updated_on or began)),
    )


def _line(text: str) -> str:
    return printable(text[:_LONGEST_LINE])


def explanation_as_json(explanation: Explanation) -> dict[str, Any]:
    """Converts an explanation to JSON. A list is null if its table could not be read."""
    data: dict[str, Any] = {
        "event": explanation.event,
        "note": note_on(explanation.event) or None,
        "problems": [
            f"{failure} See {explanation.lists[kind]}" for kind, failure in explanation.unread.items()
        ],
    }
    for kind in TABLES:
        records = [
            asdict(each) | {"updated_on": rfc3339_or_none(each.updated_on)}
            for each in explanation.of_kind(kind)
        ]
        is_known = records or kind not in explanation.unread
        data[kind] = [{key: each[key] for key in _KEYS[kind]} for each in records] if is_known else None
    return data | {"links": dict(explanation.lists)}
