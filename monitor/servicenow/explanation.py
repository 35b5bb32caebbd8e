"""Reads what registers and handles an event. No script is ever fetched, since one can hold credentials."""

from monitor.model.explanation import (
    INBOUND_MAIL,
    NOTIFICATION_ENGINE,
    TABLES,
    Definition,
    DefinitionKind,
    Explanation,
)
from monitor.model.message import message
from monitor.model.snapshot import Failure
from monitor.queries import links
from monitor.queries.grammar import is_script
from monitor.queries.query import equals, escape
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.servicenow.api.replies import REFUSALS, field_acl, table_acl
from monitor.servicenow.api.results import hidden_rows, require_fields, time_in
from monitor.util.clock import Timestamp

_MOST_ROWS = 100
_REGISTERED_LENGTH = 40  # the registry cuts a longer name without saying so
_COMMON = ("sys_id", "event_name", "sys_scope", "sys_scope.name", "sys_updated_by", "sys_updated_on")
OWN_COLUMNS: dict[DefinitionKind, tuple[str, ...]] = {
    "registry": ("table", "queue", "fired_by"),
    "script_actions": ("name", "active"),
    "notifications": ("name", "active", "collection", "generation_type"),
}


def read_explanation(client: Client, event: str, now: Timestamp) -> Explanation:
    """Reads each table in one request, or two if it has no row for the event. Never raises `ReadError`."""
    definitions: list[Definition] = []
    unread: dict[DefinitionKind, Failure] = {}
    halt = None
    for kind in TABLES:
        try:
            found, failure = ([], halt) if halt else _read(client, kind, event)
        except ReadError as error:
            found, failure = [], error.failure
            halt = None if failure.kind in REFUSALS else failure
        definitions += sorted(found, key=lambda each: -(each.updated_on or 0))
        if failure:
            unread[kind] = failure
    return Explanation(
        event=event,
        read_at=now,
        definitions=tuple(definitions),
        unread=unread,
        lists=filtered_lists(client.url, event),
    )


def filtered_lists(url: str, event: str) -> dict[str, str]:
    """Addresses that show the same records to a person whose own account may read them."""
    lists: dict[str, str] = {
        kind: links.rows(url, table, _query(kind, event)) for kind, table in TABLES.items()
    }
    if event.lower() == INBOUND_MAIL:
        lists["inbound_actions"] = links.rows(url, "sysevent_in_email_action", "active=true")
    if not is_script(event):
        lists["business_rules"] = links.rows(url, "sys_script", f"scriptLIKE{escape(event)}")
    return lists


def _names(event: str) -> list[str]:
    return list(dict.fromkeys([event, event[:_REGISTERED_LENGTH]]))


def _is_engine(kind: DefinitionKind, event: str) -> bool:
    """Whether the records are the notifications on insert or update, which name no event."""
    return kind == "notifications" and event.lower() == NOTIFICATION_ENGINE


def _query(kind: DefinitionKind, event: str) -> str:
    if _is_engine(kind, event):
        return "generation_type=engine^active=true^ORDERBYDESCsys_updated_on"
    return "^NQ".join(equals("event_name", name) for name in _names(event))


def _read(client: Client, kind: DefinitionKind, event: str) -> tuple[list[Definition], Failure | None]:
    """The records, and why there may be more."""
    table, is_engine = TABLES[kind], _is_engine(kind, event)
    column, values = ("generation_type", ["engine"]) if is_engine else ("event_name", _names(event))
    page = client.rows(table, _query(kind, event), fields=[*_COMMON, *OWN_COLUMNS[kind]], limit=_MOST_ROWS)
    require_fields(table, page.rows, ["sys_id", column])
    if any(row[column].casefold() not in map(str.casefold, values) for row in page.rows):
        mend = field_acl([f"{table}.{column}"])
        text = message("The instance ignored the filter on %(table)s.", table=table)
        raise ReadError.of("unproven", text, mend)
    # Every instance has stock rows in these tables, so an empty one is hidden from the account.
    if not page.rows and not client.rows(table, "", fields=["sys_id"], limit=1, count=False).rows:
        mend = table_acl(table)
        text = message("The account sees no rows in %(table)s.", table=table)
        raise ReadError.of("forbidden", text, mend)
    # A notification keeps its event's name after it is set to another trigger.
    rows = [row for row in page.rows if is_engine or row.get("generation_type", "").lower() in ("", "event")]
    definitions = [_definition(client.url, kind, row) for row in rows]
    if (page.total or 0) > _MOST_ROWS:
        text = message("Only %(read)s of %(total)s rows were read.", read=_MOST_ROWS, total=page.total or 0)
        return definitions, Failure("unproven", text)
    return definitions, hidden_rows(table).failure if (page.total or 0) > len(page.rows) else None


def _definition(url: str, kind: DefinitionKind, row: Row) -> Definition:
    return Definition(
        kind=kind,
        name=row["event_name"] if kind == "registry" else row.get("name"),
        active=row["active"].lower() in ("true", "1") if "active" in row else None,
        table=row.get("table", row.get("collection")),
        queue=row.get("queue"),
        fired_by=row.get("fired_by"),
        scope=row.get("sys_scope.name") or row.get("sys_scope"),
        updated_by=row.get("sys_updated_by"),
        updated_on=time_in(row.get("sys_updated_on", ""), "sys_updated_on"),
        link=links.record(url, TABLES[kind], row["sys_id"]),
    )
