"""The results of the Aggregate and Table APIs, checked for shape."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, TypeAlias

from monitor.model.message import joined, message
from monitor.queries.grammar import parse_time
from monitor.servicenow.api.replies import ReadError, field_acl, range_acl, table_acl
from monitor.util import grouped
from monitor.util.clock import Timestamp

Function: TypeAlias = Literal["min", "max", "avg", "sum"]
Aggregate: TypeAlias = tuple[Function, str]  # and the field
Row: TypeAlias = Mapping[str, str]

_MOST_GROUPS = 100_000  # glide.db.max.aggregates, past which groups may be cut off in silence
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.\d{1,9})?Z?", re.ASCII)
_COUNT = re.compile(r"[0-9]{1,15}")
_NUMBER = re.compile(r"-?([0-9]{1,30}|[0-9]{1,3}(,[0-9]{3}){1,9})(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True, slots=True)
class Group:
    """One or more rows. Two groups can have the same `by`, since NULL and "" both read as ""."""

    by: Mapping[str, str]
    count: int
    aggregates: Mapping[Aggregate, str] = field(default_factory=dict)  # as the instance wrote them

    def time(self, function: Function, name: str) -> Timestamp | None:
        """Returns an aggregate as a time, or None if no row has a value. Raises `ReadError`."""
        return time_in(self.aggregates.get((function, name), ""), f"{function}({name})")

    def number(self, function: Function, name: str) -> float | None:
        """Returns an aggregate as a number, or None if no row has a value. Raises `ReadError`."""
        return number_in(self.aggregates.get((function, name), ""), f"{function}({name})")


@dataclass(frozen=True, slots=True)
class Page:
    """The rows of one reply, without the fields that do not exist or may not be read.

    ACLs remove rows after the limit is applied, so a short or empty page need not be the last.
    """

    rows: Sequence[Row]
    total: int | None  # the rows that match, before ACLs; None if they were not counted


def plain_time(text: str) -> str:
    """A date-time without what a database driver may add, such as `.0`. Other text stays as it is."""
    found = _TIME.fullmatch(text)
    return f"{found[1]} {found[2]}" if found else text


def time_in(text: str, what: str) -> Timestamp | None:
    try:
        return parse_time(plain_time(text)) if text else None
    except ValueError:
        cause = message("The instance's value for %(what)s is not a date and time.", what=what)
        raise ReadError.of("bad_reply", cause) from None


def number_in(text: str, what: str) -> float | None:
    if text and not _NUMBER.fullmatch(text):
        cause = message("The instance's value for %(what)s is not a number.", what=what)
        raise ReadError.of("bad_reply", cause)
    return float(text.replace(",", "")) if text else None


def count_in(text: object) -> int | None:
    return int(str(text)) if _COUNT.fullmatch(str(text)) else None


def read_groups(result: Any, table: str, by: Sequence[str], wanted: Sequence[Aggregate]) -> list[Group]:
    if by and isinstance(result, dict) and _read_group(result, table, (), ()):
        raise no_such_field(table, by[0])  # the platform ignored every group field
    if not isinstance(result, list if by else dict):
        raise _misshapen(table, message("its result is of the wrong type"))
    entries = result if by else [result]
    if len(entries) >= _MOST_GROUPS:
        raise _misshapen(table, message("it has so many groups that some may be missing"))
    groups = [group for entry in entries if (group := _read_group(entry, table, by, wanted))]
    for values, times in Counter(tuple(group.by.values()) for group in groups).items():
        # An empty value stands for both NULL and "", and a question mark for any character that was lost.
        if times > 2 ** values.count("") and "?" not in "".join(values):
            raise _misshapen(table, message("it holds the same group twice"))
    return groups


def _read_group(entry: Any, table: str, by: Sequence[str], wanted: Sequence[Aggregate]) -> Group | None:
    try:
        stats = entry["stats"]
        count = count_in(stats["count"])
        values = {each["field"]: _text(each["value"]) for each in entry.get("groupby_fields", ())}
        found = {(f, name): _text(stats[f][name]) for f, name in wanted if name in dict(stats.get(f) or {})}
    except (KeyError, TypeError, ValueError):
        raise _misshapen(table, message("a group is not well formed")) from None
    if count is None:
        raise _misshapen(table, message("a count is not a whole number"))
    if count == 0:
        if any(values.values()):
            raise _misshapen(table, message("it names a group that has no rows"))
        return None
    if lacking := [name for name in by if name not in values]:
        raise no_such_field(table, lacking[0])
    for function, name in wanted:
        if _is_lost(found, function, name):
            raise _misshapen(
                table, message("%(function)s(%(name)s) is missing", function=function, name=name)
            )
    return Group({name: values[name] for name in by}, count, found)


def _is_lost(found: Mapping[Aggregate, str], function: Function, name: str) -> bool:
    """Whether an aggregate has no value although another shows that some row has one."""
    if found.get(("min", name)) or found.get(("max", name)):
        return (function, name) not in found or (function in ("min", "max") and not found[function, name])
    return function in ("min", "max") and bool(found.get(("sum", name), "").strip("0."))


def group_rows(rows: Sequence[Row], by: Sequence[str], wanted: Sequence[Aggregate]) -> list[Group]:
    """What the Aggregate API would make of these rows."""
    alike = grouped(rows, lambda row: tuple(row[name].lower() for name in by))
    return [
        Group(
            {name: same[0][name] for name in by},
            len(same),
            {(f, name): _aggregate(f, [row[name] for row in same if row[name]]) for f, name in wanted},
        )
        for same in alike.values()
    ]


def _aggregate(function: Function, texts: list[str]) -> str:
    if texts and all(map(_NUMBER.fullmatch, texts)):
        numbers = [number_in(text, function) or 0 for text in texts]
        figures = {"min": min(numbers), "max": max(numbers), "sum": sum(numbers), "avg": fmean(numbers)}
        return str(figures[function])
    return {"min": min(texts, default=""), "max": max(texts, default="")}.get(function, "")


def read_rows(result: Any, table: str, limit: int) -> list[Row]:
    if not isinstance(result, list) or len(result) > limit:
        raise _misshapen(table, message("its result is not a list of the rows asked for"))
    return [read_row(row, table) for row in result]


def read_row(row: Any, table: str) -> Row:
    try:
        return {name: _text(value) for name, value in row.items()}
    except (AttributeError, KeyError, TypeError):
        raise _misshapen(table, message("a row is not well formed")) from None


def _text(value: Any) -> str:
    if isinstance(value, dict):  # a reference
        value = value["value"]
    if isinstance(value, str):
        # JSON can hold half a surrogate pair, which no store or terminal takes.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or isinstance(value, int | float):
        return "" if value is None else str(value).lower()
    raise TypeError


def no_such_field(table: str, name: str) -> ReadError:
    mend = joined([message("In a rule, check its spelling."), field_acl([f"{table}.{name}"])])
    text = message("The instance ignores the field %(name)s of %(table)s.", name=name, table=table)
    return ReadError.of("missing", text, mend)


def _misshapen(table: str, why: str) -> ReadError:
    text = message("The reply about %(table)s cannot be trusted: %(why)s.", table=table, why=why)
    return ReadError.of("bad_reply", text)


def require_fields(table: str, rows: Sequence[Row], fields: Sequence[str]) -> None:
    for name in fields:
        if any(name not in row for row in rows):
            raise no_such_field(table, name)


def hidden_rows(table: str) -> ReadError:
    mend = joined([table_acl(table), range_acl(table)])
    text = message("The instance counts rows of %(table)s that it does not show.", table=table)
    return ReadError.of("forbidden", text, mend)


def uncounted(table: str) -> ReadError:
    text = message("The reply about %(table)s has no X-Total-Count header.", table=table)
    return ReadError.of("bad_reply", text, message("Let any proxy on the way pass that header on."))
