"""`GET /api/now/stats/TABLE`."""

import random
from typing import Any

from monitor.simulator import dates, failures, terms
from monitor.simulator.selection import Selection, hidden
from monitor.simulator.switches import has_field, has_table
from monitor.simulator.view import Field, View
from monitor.simulator.wire import RefusalError, Reply, failure, json_reply

_FUNCTIONS = ("min", "max", "avg", "sum")


def answer(view: View) -> Reply:
    request = view.request
    if request.method != "GET":
        return failures.bad_method(request.method)
    if has_table(view.switches.stats_refused, view.table):
        return failures.not_authorized()
    groups = _fields(view, request.names("sysparm_group_by"))
    if any(has_field(view.switches.refused_groups, view.table, field.name) for field in groups):
        return failures.field_refused()
    aggregates = [
        (function, field)
        for function in _FUNCTIONS
        for field in _fields(view, request.names(f"sysparm_{function}_fields"))
    ]
    found = _run(view, groups, aggregates)
    if groups and not found and view.switches.grouped_zero == "zero_group":
        found = [(0, *[None] * (len(aggregates) + len(groups)))]
    results: list[dict[str, Any]] = []
    for count, *values in found:
        results.append({"stats": _stats(view, count, aggregates, values[: len(aggregates)])})
        if groups:
            pairs = zip(groups, values[len(aggregates) :], strict=True)
            results[-1]["groupby_fields"] = [_group(view, field, value) for field, value in pairs]
    return json_reply(200, {"result": results if groups or not results else results[0]})


def _run(view: View, groups: list[Field], aggregates: list[tuple[str, Field]]) -> list[tuple[Any, ...]]:
    by_day = view.switches.time_groups in ("day", "midnight")
    keys = [_day_of(f.sql) if by_day and f.kind == "datetime" else f.sql for f in groups]
    selected = ["count(*)", *(f"{function}({field.sql})" for function, field in aggregates), *keys]
    having, order = _having(view), _order(view)
    statement = f'SELECT {", ".join(selected)} FROM "{view.table}" t WHERE {_visible(view)}'
    if not groups:
        return view.database.execute(statement)
    found = view.database.execute(f"{statement} GROUP BY {', '.join(keys)}{having}{order}")
    if not order:
        random.Random(view.request.number).shuffle(found)
    return found


def _day_of(sql: str) -> str:
    return f"{sql} / {dates.DAY} * {dates.DAY}"


def _visible(view: View) -> str:
    where = Selection.of_request(view).where
    if view.table not in view.switches.hidden_rows or view.switches.stats_on_hidden_rows == "counted":
        return where
    if view.switches.stats_on_hidden_rows == "403" and view.database.execute(
        f'SELECT 1 FROM "{view.table}" t WHERE {where} AND {hidden(view)} LIMIT 1'
    ):
        raise RefusalError(failures.not_authorized())
    return f"{where} AND NOT {hidden(view)}"


def _fields(view: View, names: list[str]) -> list[Field]:
    fields = []
    for name in dict.fromkeys(names):
        field = view.field(name)
        if field is None:
            if view.switches.unknown_aggregate_field == "400":
                raise RefusalError(failure(400, f"Invalid field {name}"))
        elif not field.readable:
            raise RefusalError(failures.field_refused())
        else:
            fields.append(field)
    return fields


def _having(view: View) -> str:
    tests = []
    for clause in view.request.names("sysparm_having"):
        arguments = clause.split("^")
        if len(arguments) != 4:
            raise RefusalError(failures.bad_having(len(arguments)))
        function, name, sign, text = arguments
        function, field = function.lower(), view.field(name)
        if function not in ("count", *_FUNCTIONS) or sign not in ("=", "!=", "<", "<=", ">", ">="):
            field = None
        if field is None:
            raise RefusalError(failure(400, f"Invalid HAVING clause: {clause}"))
        is_time = field.kind == "datetime" and function != "count"
        value = terms.literal(view, field, text) if is_time else f"CAST({terms.quote(text)} AS REAL)"
        tests.append(f"{function}({field.sql}) {sign} {value or 'NULL'}")
    return f" HAVING {' AND '.join(tests)}" if tests else ""


def _order(view: View) -> str:
    keys = []
    for clause in view.request.names("sysparm_order_by"):
        function, _, name = clause.removesuffix("^DESC").rpartition("^")
        direction = " DESC" if clause.endswith("^DESC") else ""
        if name == "COUNT":
            keys.append(f"count(*){direction}")
        elif (field := view.field(name)) and function.lower() in ("", "count", *_FUNCTIONS):
            keys.append(f"{function}({field.sql}){direction}")
    return f" ORDER BY {', '.join(keys)}" if keys else ""


def _stats(view: View, count: int, aggregates: list[tuple[str, Field]], values: list[Any]) -> dict[str, Any]:
    stats: dict[str, Any] = {"count": str(count)} if view.request.flag("sysparm_count") else {}
    for (function, field), value in zip(aggregates, values, strict=True):
        if function in ("min", "max") and field.kind == "datetime" and value is not None:
            text = dates.write(value, view.switches.min_max_zone, view.switches.min_max_format)
        elif function in ("min", "max"):
            text = view.raw(field, value)
        elif value is None or field.kind not in ("integer", "float"):
            text = ""
        else:
            text = f"{value:.4f}" if function == "avg" else view.raw(field, value)
        if text or view.switches.empty_aggregate == "blank":
            stats.setdefault(function, {})[field.name] = text
    return stats


def _group(view: View, field: Field, value: Any) -> dict[str, str]:
    mode = view.display_mode
    entry = {"field": field.name, "value": (view.display if mode == "true" else view.raw)(field, value)}
    if field.kind == "datetime" and value is not None:
        if view.switches.time_groups in ("day", "labelled_day"):
            entry["value"] = entry["value"][:10]
        elif view.switches.time_groups == "local_second":
            entry["value"] = view.display(field, value)
    if mode == "all":
        entry["display_value"] = view.display(field, value)
    return entry
