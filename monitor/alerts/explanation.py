"""An event's explanation in words and as JSON, for `explain`, notices and pages."""

from dataclasses import asdict
from typing import Any

from monitor.model.explanation import TABLES, Definition, Explanation
from monitor.util.clock import Timestamp, rfc3339_or_none
from monitor.util.locale import N_, _, format_time
from monitor.util.units import format_duration

_HEADINGS = {
    "registry": N_("Registration"),
    "script_actions": N_("Script actions"),
    "notifications": N_("Notifications"),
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


def heading(kind: str) -> str:
    return _(_HEADINGS[kind])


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
    return "; ".join(fact for fact in facts if isinstance(fact, str) and fact)


def describe(definition: Definition) -> str:
    return ": ".join(filter(None, (title(definition), details(definition))))


def recent_change(explanation: Explanation, began: Timestamp) -> str:
    """A sentence on the last change before an alert began, or nothing if none was recent."""
    changed = explanation.changed_before(began)
    if changed is None or changed.updated_on is None:
        return ""
    return _(
        "%(record)s was changed by %(user)s %(duration)s before this alert began.",
        record=title(changed),
        user=changed.updated_by or "?",
        duration=format_duration(began - changed.updated_on),
    )


def explanation_as_json(explanation: Explanation) -> dict[str, Any]:
    """A list is null if none of its table could be read."""
    data: dict[str, Any] = {
        "event": explanation.event,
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
