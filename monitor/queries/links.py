"""Addresses on the instance that show a person what an alert is about."""

import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

from monitor.model.measures import MEASURES, ListName
from monitor.model.snapshot import DEFAULT_QUEUE, TableQuestion
from monitor.queries.grammar import is_script
from monitor.queries.query import CLAIMED, FINISHED, UNFINISHED, bounded, equals, escape, in_queue, literal
from monitor.util.clock import Timestamp
from monitor.util.globs import is_exact

_DUE = "process_on<=javascript:gs.minutesAgo(0)^ORprocess_onISEMPTY"
_LATELY = "sys_updated_on>={since}"

# The filter and order of each list of events. An alert links to the first that one of its measures names.
_EVENT_LISTS: dict[ListName, str] = {
    "waiting": f"{UNFINISHED}^{_DUE}^ORDERBYprocess_on",
    "claimed": f"{CLAIMED}^ORDERBYsys_updated_on",
    "unfinished": f"{UNFINISHED}^{_DUE}^ORDERBYprocess_on",
    "errors": f"state=error^{_LATELY}^ORDERBYDESCsys_updated_on",
    "slowest": f"{FINISHED}^{_LATELY}^ORDERBYDESCprocessing_duration",
    "late": f"{FINISHED}^{_LATELY}^ORDERBYprocess_on",
    "created": "sys_created_on>={since}^ORDERBYDESCsys_created_on",
    "finished": f"{FINISHED}^{_LATELY}^ORDERBYDESCsys_updated_on",
}


def event_list(
    base_url: str,
    *,
    queue: str | None,
    event: str | None,
    event_globs: Sequence[str],
    grounds: Collection[str],
    since: Timestamp,
) -> str:
    """The list behind the measures that an alert fired on: events, or else jobs or nodes."""
    named = {MEASURES[name].link for name in grounds if name in MEASURES}
    fitting = [query for name, query in _EVENT_LISTS.items() if name in named]
    if not fitting and "jobs" in named:
        return rows(base_url, "sys_trigger", _jobs(queue))
    if not fitting and "nodes" in named:
        return rows(base_url, "sys_cluster_state", "")
    terms = (
        "" if queue is None else in_queue(queue),
        _names(event_globs) if event is None else equals("name", event),
        (fitting[0] if fitting else _EVENT_LISTS["waiting"]).format(since=literal(since)),
    )
    return rows(base_url, "sysevent", "^".join(filter(None, terms)))


def table_list(base_url: str, question: TableQuestion, labels: Mapping[str, str], since: Timestamp) -> str:
    """The rows of one group of a table rule. `since` is the start of its `within`, if it has one."""
    terms = [equals(name, labels[name]) for name in question.by if name in labels]
    if question.within is not None:
        terms.append(f"{question.time_field}>={literal(since)}")
    query = "^".join(filter(None, (bounded(question.query, *terms), f"ORDERBYDESC{question.time_field}")))
    return rows(base_url, question.table, query)


def record(base_url: str, table: str, sys_id: str) -> str:
    return f"{base_url}/{_quote(table)}.do?sys_id={_quote(sys_id)}"


def rows(base_url: str, table: str, query: str) -> str:
    """The list of a table's rows that match an encoded query."""
    return f"{base_url}/{_quote(table)}_list.do?sysparm_query={_quote(query)}"


def _quote(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _jobs(queue: str | None) -> str:
    if queue == DEFAULT_QUEUE:
        return "nameSTARTSWITHevents process"
    if queue is None or is_script(queue):
        return "nameLIKEevents process^ORnameLIKEEvent Handler"
    spaced = escape(queue.replace("_", " "))
    return f"nameLIKE{escape(queue)}^ORnameLIKE{spaced}^ORjob_contextLIKE{escape(queue)}"


def _names(globs: Sequence[str]) -> str:
    """The narrowest filter that keeps every name that the globs match."""
    terms = []
    for glob in globs:
        pieces = re.split(r"\[[^]]*\]|[*?]", glob)
        longest = max(pieces, key=len)
        if not longest or is_script(longest):
            return ""
        if is_exact(glob):
            operator = "="
        else:
            operator = (
                "STARTSWITH" if longest == pieces[0] else "ENDSWITH" if longest == pieces[-1] else "LIKE"
            )
        terms.append(f"name{operator}{escape(longest)}")
    return "^OR".join(terms)
