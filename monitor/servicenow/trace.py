"""Finds a record, and reads its events and mails. It fetches no text, recipient, parameter or user."""

import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from urllib.parse import unquote

from monitor.model.events import EventRow, MailRow, join_transferred
from monitor.model.message import message
from monitor.queries.query import literal
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.servicenow.api.events import COLUMNS, CREATED, STARTED, TABLE, UPDATED, read_event
from monitor.servicenow.api.replies import table_acl
from monitor.servicenow.api.results import hidden_rows, no_such_field, require_fields, time_in
from monitor.servicenow.period import PAGE_SIZE
from monitor.servicenow.verify.probes import prove
from monitor.util.clock import DAY, Timestamp, slot_of
from monitor.util.locale import _
from monitor.util.problems import InputError
from monitor.util.times import Period

TASKS, MAILS = "task", "sys_email"

_SAMPLE = 20  # row ACLs apply after the limit
_AROUND = f"{string.whitespace}\u200b\ufeff<>()\"'#.,"  # what a paste may bring along
_SYS_ID, _NUMBER = "(?P<sys_id>[0-9a-f]{32})", "(?P<number>[a-z][a-z_-]{0,29}[0-9]{3,20})"
_FORMS = (
    rf"^{_SYS_ID}$",
    rf"^{_NUMBER}$",
    rf"(?:^|[/=])(?P<table>\w+?)(?:_list)?\.do\?(?:[^?]*?[&=^])?(?:sys_id={_SYS_ID}|number={_NUMBER})\b",
    rf".*/(?:record|table)/(?P<table>\w+)/{_SYS_ID}\b",  # a workspace's last tab, or the Table API
    rf"^(?=(?:.*[?&]table=(?P<table>\w+))?).*[?&]sys_id={_SYS_ID}\b",  # a portal
)


@dataclass(frozen=True, kw_only=True)
class TracedRecord:
    """A record, as far as it is known."""

    sys_id: str = ""
    number: str = ""
    table: str = ""
    host: str = ""  # of the address that was given, which is never contacted
    created: Timestamp | None = None


def parse_record(text: str) -> TracedRecord:
    """Reads a task's number, a sys_id or a record's address."""
    # The platform's frame encodes an address once or twice more.
    plain = unquote(unquote(unquote(unicodedata.normalize("NFKC", text[:4000])))).strip(_AROUND).lower()
    found = next(filter(None, (re.search(form, plain, re.ASCII) for form in _FORMS)), None)
    if found is None:
        mend = _(
            "Give a number such as INC0012345, a sys_id, or the address from Copy URL in the record's menu."
        )
        raise InputError.of(_("That does not name a record."), mend)
    host = re.match(r"(?:https?://)?(?:[^/@]*@)?([a-z0-9.:-]+)/", plain)
    parts = found.groupdict("")
    return TracedRecord(
        sys_id=parts.get("sys_id", ""),
        number=parts.get("number", "").upper(),
        table=parts.get("table", ""),
        host=host[1] if host else "",
    )


def find_task(client: Client, record: TracedRecord) -> TracedRecord:
    """Adds what `task` holds of a record. One with a sys_id does without that table."""
    try:
        rows = _tasks(client, *(("sys_id", record.sys_id) if record.sys_id else ("number", record.number)))
    except ReadError as error:
        if record.sys_id and error.failure.kind not in ("throttled", "cancelled"):
            return record
        if not error.is_refusal:
            raise
        text = message("A number needs the table task, which the account may not read.")
        raise ReadError.of(
            "forbidden", text, message("Give the record's address or sys_id instead.")
        ) from None
    if len(rows) == 1:
        [row] = rows
        named = replace(record, sys_id=row["sys_id"].lower(), number=row.get("number", record.number))
        table, created = (
            row.get("sys_class_name") or record.table or TASKS,
            time_in(row.get(CREATED, ""), CREATED),
        )
        return replace(named, table=table, created=created)
    if record.sys_id:
        return record
    cause = (
        _("Several tasks have the number %(number)s.", number=record.number)
        if rows
        else _("The account sees no task %(number)s.", number=record.number)
    )
    raise InputError.of(cause, _("Give the record's address or sys_id instead."))


def _tasks(client: Client, field: str, value: str) -> Sequence[Row]:
    """Looks a task up by an indexed field. The reply proves the filter, since it shows that field."""
    fields = ["sys_id", "number", "sys_class_name", CREATED]
    rows = client.rows(TASKS, f"{field}={value}", fields=fields, limit=2, count=False).rows
    require_fields(TASKS, rows, ["sys_id", field])
    if any(row[field].lower() != value.lower() for row in rows):
        raise no_such_field(TASKS, field)
    if not rows and field == "number":
        _require_rows(client, TASKS, "numberISNOTEMPTY")
    return rows


def read_events(client: Client, sys_id: str, period: Period) -> tuple[list[EventRow], str]:
    """Returns the events that were created for a record in the period, and the table that they name."""
    rows = list(_of_record(client, TABLE, sys_id, period, [*COLUMNS, "table"]))
    require_fields(TABLE, rows, ["state", "name", STARTED])
    events = sorted(join_transferred(map(read_event, rows)), key=lambda each: each.due or 0)
    return events, next(filter(None, (row.get("table") for row in rows)), "")


def read_mails(client: Client, sys_id: str, period: Period) -> list[MailRow]:
    _require_rows(client, MAILS, _created(period.since, period.until))
    rows = list(
        _of_record(client, MAILS, sys_id, period, ["sys_id", "type", "notification_type", CREATED, UPDATED])
    )
    require_fields(MAILS, rows, ["type", UPDATED])
    return [
        MailRow(
            row["sys_id"],
            row["type"].lower(),
            time_in(row[CREATED], CREATED) or 0,
            time_in(row[UPDATED] or row[CREATED], UPDATED) or 0,
            row.get("notification_type", "").lower() == "sms",
        )
        for row in rows
        if row["type"].lower().startswith(("sent", "send-"))
    ]


def _require_rows(client: Client, table: str, query: str) -> None:
    """Raises if the table looks empty, as it does when an ACL judges each row."""
    if not client.rows(table, query, fields=["sys_id"], limit=_SAMPLE, count=False).rows:
        text = message("The account sees no rows in %(table)s.", table=table)
        raise ReadError.of("forbidden", text, table_acl(table))


def _of_record(
    client: Client, table: str, sys_id: str, period: Period, fields: Sequence[str]
) -> Iterator[Row]:
    """Reads a day at a time, since `instance` has no index and `sysevent` has a shard for each day."""
    midnights = range(int(slot_of(period.since, DAY)) + DAY, int(period.until), DAY)
    days = pairwise([period.since, *midnights, period.until])
    queries = [f"{_created(*day)}^instance={sys_id}" for day in days]
    prove(client, table, queries[-1], [], period.until)
    for query in queries:
        page = client.rows(table, query, fields=[*fields, "instance"], limit=PAGE_SIZE)
        require_fields(table, page.rows, ["sys_id", CREATED])
        if any(row.get("instance", sys_id).lower() != sys_id for row in page.rows):
            raise no_such_field(table, "instance")
        if len(page.rows) == PAGE_SIZE:
            text = message(
                "The record has %(count)s rows or more in one day of %(table)s.", count=PAGE_SIZE, table=table
            )
            raise ReadError.of("unproven", text, message("Choose a shorter period."))
        if (page.total or 0) > len(page.rows):
            raise hidden_rows(table)
        yield from sorted(page.rows, key=lambda row: row[CREATED])


def _created(since: Timestamp, until: Timestamp) -> str:
    return f"{CREATED}>={literal(since)}^{CREATED}<{literal(until)}"
