"""Encoded queries: writing them, and adding to one that a person pasted."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from monitor.model.events import CLAIMED_PREFIXES
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.queries.grammar import decode, is_script, parse_time, split, terms_of
from monitor.util.clock import Timestamp

FINISHED = "stateINprocessed,error"
CLAIMED = "^OR".join(f"stateSTARTSWITH{prefix}" for prefix in CLAIMED_PREFIXES)
UNFINISHED = "stateNOT INprocessed,error,transferred^ORstateISEMPTY"  # NOT IN leaves empty values out
_YEAR_1, _YEAR_9999 = parse_time("0001-01-02 00:00:00"), parse_time("9999-12-31 23:59:59")
_SECRET_COLUMNS = ("parm1", "parm2", "uri", "user_id", "user_name", "sys_created_by", "sys_updated_by")


def literal(time: Timestamp) -> str:
    """A date-time as queries take it: UTC, in whole seconds."""
    writable = min(max(time // 1, _YEAR_1), _YEAR_9999)  # bounds are worked out from times in replies
    return datetime.fromtimestamp(writable, UTC).replace(tzinfo=None).isoformat(" ")


def escape(value: str) -> str:
    """A value that cannot end its term. No escape exists for a comma inside `IN`."""
    return value.replace("^", "^^")


def equals(field: str, value: str) -> str:
    """Terms for "the field is this text", to be joined to others with `^`."""
    if not value:
        return f"{field}ISEMPTY"
    if is_script(value) or value == "NULL":  # the platform would run the one, and read the other as empty
        value = value.strip()
        return f"{field}STARTSWITH{value[0]}^{field}ENDSWITH{escape(value[1:])}"
    return f"{field}={escape(value)}"


def in_queue(queue: str) -> str:
    if queue.lower() in ("", DEFAULT_QUEUE):
        return "queueISEMPTY^ORqueue=DEFAULT"
    return equals("queue", queue)


def fields_of(query: str) -> tuple[str, ...]:
    """The fields that a pasted filter tests, each once."""
    return tuple(dict.fromkeys(name for term in terms_of(query) for name in term.fields))


def bounded(query: str, *terms: str) -> str:
    """A pasted filter and all of `terms`. Merely appended, they would limit only its last `^NQ` part."""
    parts = [["^OR".join(term.text for term in group) for group in part] for part in split(decode(query))]
    return "^NQ".join("^".join([*groups, *filter(None, terms)]) for groups in parts or [[]])


def secret_columns(table: str, fields: Iterable[str]) -> list[str]:
    """Those of the fields whose values must not leave the instance."""
    if not re.fullmatch(r"sysevent\d*", table.lower()):  # its shards are tables too
        return []
    return [name for name in fields if name.lower().partition(".")[0].strip() in _SECRET_COLUMNS]
