"""`/api/now/table/TABLE`: reading lists and records, creating and changing records."""

import json
import random
from typing import Any
from urllib.parse import urlencode

from monitor.simulator import dates, failures, terms
from monitor.simulator.selection import Selection, hidden
from monitor.simulator.switches import has_table
from monitor.simulator.view import Field, View
from monitor.simulator.wire import RefusalError, Reply, failure, json_reply

_DEFAULT_LIMIT = 10_000
_LONGEST_LINK_HEADER = 8192  # the real limit is not published
_PRIME = 2_147_483_647


def answer(view: View) -> Reply:
    request = view.request
    match request.method, bool(request.record):
        case "GET", False:
            return _list(view)
        case "GET", True:
            return json_reply(200, {"result": _record(view, request.record)})
        case "POST", False:
            return _create(view)
        case "PATCH" | "PUT", True:
            return _change(view)
    return failures.bad_method(request.method)


def _list(view: View) -> Reply:
    request = view.request
    limit, offset = _whole(view, "sysparm_limit", _DEFAULT_LIMIT), _whole(view, "sysparm_offset", 0)
    if limit <= 0:
        return failures.bad_limit()
    selection = Selection.of_request(view)
    # Ties fall differently on every request, so paging without a unique sort key loses and doubles rows.
    ties = f"t.rowid * {random.Random(request.number).randrange(1, _PRIME)} % {_PRIME}"
    order = ", ".join([*selection.order, ties])
    page = f"{selection.where} ORDER BY {order} LIMIT {limit} OFFSET {max(offset, 0)}"
    fetched, rows = _fetch(view, page)
    if not rows and "/v1/" in request.path:
        return failures.no_record()
    if request.flag("sysparm_no_count"):
        return json_reply(200, {"result": rows}, {"X-Total-Count": str(fetched)})
    ((total,),) = view.database.execute(f'SELECT count(*) FROM "{view.table}" t WHERE {selection.where}')
    headers = {"X-Total-Count": str(total)}
    if total > limit and not request.flag("sysparm_suppress_pagination_header"):
        headers["Link"] = _links(view, limit, offset, total)
        if len(headers["Link"]) > _LONGEST_LINK_HEADER:
            return failures.pagination_too_long()
    return json_reply(200, {"result": rows}, headers)


def _whole(view: View, name: str, default: int) -> int:
    try:
        return min(int(view.request.params.get(name) or default), _PRIME)
    except ValueError:
        return 0


def _links(view: View, limit: int, offset: int, total: int) -> str:
    offsets = {"first": 0}
    if offset > 0:
        offsets["prev"] = max(offset - limit, 0)
    if offset + limit < total:
        offsets["next"] = offset + limit
    offsets["last"] = (total - 1) // limit * limit
    request = view.request
    return ",".join(
        f'<{request.origin}{request.path}?{urlencode(request.params | {"sysparm_offset": at})}>;rel="{name}"'
        for name, at in offsets.items()
    )


def _record(view: View, sys_id: str) -> dict[str, Any]:
    _, rows = _fetch(view, f"{Selection(view, '').where} AND t.sys_id = {terms.quote(sys_id)}")
    if not rows:
        raise RefusalError(failures.no_record())
    return rows[0]


def _fetch(view: View, clauses: str) -> tuple[int, list[dict[str, Any]]]:
    """How many rows the database gave, and those of them that the row ACL lets through."""
    names = view.request.names("sysparm_fields") or list(view.database.tables[view.table])
    fields = [field for name in dict.fromkeys(names) if (field := view.field(name)) and field.readable]
    selected = ", ".join([hidden(view), "t.sys_id", *(field.sql for field in fields)])
    found = view.database.execute(f'SELECT {selected} FROM "{view.table}" t WHERE {clauses}')
    mode = view.display_mode
    return len(found), [
        {f.name: _cell(view, mode, sys_id, f, value) for f, value in zip(fields, values, strict=True)}
        for is_hidden, sys_id, *values in found
        if not is_hidden
    ]


def _cell(view: View, mode: str, sys_id: str, field: Field, value: Any) -> str | dict[str, str]:
    forms = {}
    if mode != "false":
        is_journal = field.kind == "journal"
        forms["display_value"] = _journal(view, sys_id, field) if is_journal else view.display(field, value)
    if mode != "true":
        forms["value"] = view.raw(field, value)
    if field.kind == "reference" and value and not view.request.flag("sysparm_exclude_reference_link"):
        forms["link"] = f"{view.request.origin}/api/now/table/{field.column.target}/{value}"
    return forms if len(forms) > 1 else forms.popitem()[1]


def _journal(view: View, sys_id: str, field: Field) -> str:
    label = field.name.replace("_", " ").capitalize()
    return "".join(
        f"{dates.write(entry['sys_created_on'], view.switches.user_zone)} - {entry['sys_created_by']} "
        f"({label})\n{entry['value']}\n\n"
        for entry in reversed(view.database.rows("sys_journal_field", element_id=sys_id, element=field.name))
    )


def _create(view: View) -> Reply:
    values, notes = _submitted(view)
    if view.table == "incident":
        number = f"INC{10001 + view.database.count('incident'):07}"
        values = {"number": number, "state": 1, "active": True, "impact": 3, "urgency": 3} | values
    sys_id = values.setdefault("sys_id", view.database.new_id()) or ""
    if not sys_id or view.database.count(view.table, sys_id=sys_id):
        return failure(403, "Operation Failed", f"Error during insert of {view.table}")
    view.database.insert(view.table, [values | {"sys_created_by": view.request.user}])
    reply = _written(view, 201, sys_id, notes)
    reply.headers["Location"] = f"{view.request.origin}/api/now/table/{view.table}/{sys_id}"
    return reply


def _change(view: View) -> Reply:
    sys_id = view.request.record
    values, notes = _submitted(view)
    _record(view, sys_id)
    if view.table == "incident" and "state" in values:
        values["active"] = values["state"] not in (7, 8)
    values |= {"sys_id": sys_id, "sys_updated_by": view.request.user}
    view.database.update(view.table, values, sys_id=sys_id)
    return _written(view, 200, sys_id, notes)


def _written(view: View, status: int, sys_id: str, notes: dict[str, str]) -> Reply:
    entry = {"name": view.table, "element_id": sys_id, "sys_created_by": view.request.user}
    view.database.insert("sys_journal_field", [entry | {"element": n, "value": v} for n, v in notes.items()])
    if view.request.headers.get("x-no-response-body", "").lower() == "true":
        return Reply(status)
    return json_reply(status, {"result": _record(view, sys_id)})


def _submitted(view: View) -> tuple[dict[str, Any], dict[str, str]]:
    """The columns and the journal entries in a request's body. What cannot be written is ignored."""
    if has_table(view.switches.read_only_tables, view.table):
        raise RefusalError(
            failure(403, "Operation Failed", "ACL Exception: failed due to security constraints")
        )
    if not view.request.headers.get("content-type", "").lower().startswith("application/json"):
        raise RefusalError(failures.bad_content_type())
    try:
        body = json.loads(view.request.body)
    except ValueError:
        body = None
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        raise RefusalError(failure(400, "Exception while reading request", "The payload is not valid JSON."))
    values, notes = {}, {}
    for name, value in body.items():
        field = None if "." in name else view.field(name)
        text = "" if value is None else str(value)
        if field is None or not field.readable or (name.startswith("sys_") and name != "sys_id"):
            continue
        if field.kind != "journal":
            values[name] = _stored(view, field, text)
        elif text:
            notes[name] = text
    return values, notes


def _stored(view: View, field: Field, text: str) -> Any:
    if field.kind == "datetime":
        in_user_zone = view.request.flag("sysparm_input_display_value")
        return dates.read(text, view.switches.user_zone if in_user_zone else "UTC")
    if field.kind in ("integer", "float", "boolean"):
        number = terms.literal(view, field, text)
        return None if number is None else float(number)
    return text
