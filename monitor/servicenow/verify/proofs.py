"""Proves that the instance means what it answers, since it answers many wrong questions with HTTP 200.

The proof is one request about two known events, the witnesses. It asks for the first with terms that the
event satisfies, and for the second with terms that nothing satisfies. A blind account, an emptied range term
or another time zone loses the first; a dropped term lets in the second.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from math import ceil, floor

from monitor.queries.query import equals
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.errors import ReadError
from monitor.servicenow.api.groups import (
    CREATED,
    DAY,
    DURATION,
    PROCESS_ON,
    STARTED,
    TABLE,
    TIMES,
    range_mend,
    term,
)
from monitor.servicenow.api.memory import Memory, ProcessMemory
from monitor.servicenow.api.results import Row, time_in
from monitor.servicenow.verify.probes import open_mend
from monitor.util.clock import Clock, Seconds, Timestamp
from monitor.util.units import format_duration

OTHER_FIELDS = ("state", "name", "queue", DURATION)
COLUMNS = ("sys_id", *TIMES, *OTHER_FIELDS)
CLOCK_TOLERANCE: Seconds = 120

_SAMPLE = 10  # row ACLs apply after the limit, so one would be too few
_ANY_TIME: Timestamp = 946_684_800  # 2000-01-01
_UTC_MEND = "Set the account's time zone to UTC."


@dataclass(frozen=True, slots=True)
class Witness:
    sys_id: str
    created: Timestamp
    filled: Sequence[str]  # the times that it has

    @property
    def identity(self) -> str:
        """Equality needs no query_range, and the creation time spares every other shard."""
        return f"{equals('sys_id', self.sys_id)}^{term(CREATED, '=', self.created)}"

    def satisfies(self, field: str) -> str:
        """A range term that stays true, whatever becomes of the event."""
        if field == CREATED:
            return f"{term(field, '>=', self.created)}^{term(field, '<=', self.created)}"
        always = f"{term(field, '>=', _ANY_TIME)}^OR{term(field, '<', _ANY_TIME)}"
        return always if field in self.filled else f"{always}^OR{field}ISEMPTY"

    def of_age(self, now: Timestamp) -> str:
        """Terms that are true if `now` is about the time on the instance's own clock."""
        early = ceil((now - self.created + CLOCK_TOLERANCE) / 60)
        late = floor((now - self.created - CLOCK_TOLERANCE) / 60)
        return f"{CREATED}RELATIVEGT{_ago(early or 1)}^{CREATED}RELATIVELT{_ago(late or -1)}"


def proven_time(client: Client, clock: Clock) -> Timestamp:
    """Proves the account's reads and gives the instance's time. Call it before any other read."""
    return prove(client, ProcessMemory(), clock)


def prove(client: Client, memory: Memory, clock: Clock) -> Timestamp:
    """Gives the instance's time, or raises. One request, unless the witnesses have to be found anew."""
    proved_skew = memory.recall("proof").get("skew", 0)
    remembered = _remembered(client, memory)
    witnesses = remembered or find_witnesses(client, clock() + proved_skew)

    # Two clocks that agree need no proof. Otherwise the Date header may be a proxy's.
    now = instance_time(client)
    skew = now - clock()
    doubted = min(abs(skew), abs(skew - proved_skew)) > CLOCK_TOLERANCE
    if doubted or not remembered:
        _require(client, witnesses, now if doubted else None)
        proof = {"witnesses": [asdict(each) for each in witnesses], "skew": skew if doubted else proved_skew}
        memory.remember("proof", proof)
    return instance_time(client)


def prove_again(client: Client, memory: Memory) -> Timestamp:
    """For after an empty answer: access may have been lost since the check began."""
    if not _remembered(client, memory):
        _require(client, find_witnesses(client, instance_time(client)), None)
    return instance_time(client)


def _remembered(client: Client, memory: Memory) -> list[Witness]:
    """The last check's witnesses, if the proof holds with them. In time, rotation takes them away."""
    witnesses = [Witness(**each) for each in memory.recall("proof").get("witnesses", [])]
    return witnesses if witnesses and _found(client, witnesses) == [witnesses[0].created] else []


def want_witness_with(memory: Memory, times: Collection[str]) -> None:
    """A witness proves little about a time that it lacks. Once other events have it, seek a new one."""
    known = memory.recall("proof")
    if known.get("witnesses") and not {*times} <= {*known["witnesses"][0]["filled"]}:
        memory.remember("proof", known | {"witnesses": []})


def instance_time(client: Client) -> Timestamp:
    if client.instance_time is None:
        text = "The instance's reply has no Date header, so its time is not known."
        raise ReadError.of("bad_reply", text, "Let any proxy on the way pass that header on.")
    return client.instance_time


def find_witnesses(client: Client, about: Timestamp) -> list[Witness]:
    """One or two events, recent and finished if there are such. `about` only narrows the search."""
    recent = f"{term(CREATED, '>=', about - DAY)}^{PROCESS_ON}ISNOTEMPTY^{STARTED}ISNOTEMPTY"
    try:
        rows = _sample(client, recent)
    except ReadError as error:
        if error.failure.kind != "forbidden":
            raise
        rows = []  # a field in the filter may be the cause, and a plain read tells which
    if len(rows) < 2:
        rows += _sample(client, "")
    if lacking := [f"{TABLE}.{name}" for name in COLUMNS if rows and not any(name in row for row in rows)]:
        mend = "Grant the account's role a read ACL on each."
        raise ReadError.of("missing", f"The instance hides or lacks {', '.join(lacking)}.", mend)
    found = {witness.sys_id: witness for row in rows if (witness := _witness(row))}
    if not found:
        raise _blind("Table")
    first, *others = sorted(found.values(), key=lambda each: (len(each.filled), each.created), reverse=True)
    return [first, *sorted(others, key=lambda each: each.created == first.created)[:1]]


def _sample(client: Client, query: str) -> list[Row]:
    return list(client.rows(TABLE, query, fields=COLUMNS, limit=_SAMPLE, count=False).rows)


def _witness(row: Row) -> Witness | None:
    created = time_in(row.get(CREATED, ""), CREATED)
    if created is None or not row.get("sys_id"):
        return None
    return Witness(row["sys_id"], created, [name for name in TIMES if row.get(name)])


def _found(client: Client, witnesses: Sequence[Witness], now: Timestamp | None = None) -> list[Timestamp]:
    """The creation times of what the proof finds: the first witness's alone, if all is well."""
    first, last = witnesses[0], witnesses[-1]
    wanted = [first.identity, *map(first.satisfies, TIMES), *([] if now is None else [first.of_age(now)])]
    impossible = [f"{last.identity}^{_contradiction(field)}" for field in (*TIMES, *OTHER_FIELDS)]
    if last is first:
        return _created(client, "^".join(wanted)) + _created(client, "^NQ".join(impossible)) * 2
    return _created(client, "^NQ".join(["^".join(wanted), *impossible]))


def _created(client: Client, query: str) -> list[Timestamp]:
    """The least creation time, twice if there are several rows."""
    groups = client.stats(TABLE, query, min_fields=[CREATED])
    return [group.time("min", CREATED) or 0 for group in groups for _ in range(min(group.count, 2))]


def _require(client: Client, witnesses: Sequence[Witness], now: Timestamp | None) -> None:
    """Raises unless the proof holds, after asking its parts one at a time to name the cause."""
    first = witnesses[0]
    found = _found(client, witnesses, now)
    if found == [first.created]:
        return
    if len(found) < 2:
        prove_zones(client, first)
        for field in TIMES:
            prove_not_emptied(client, first, field)
        if now is not None:
            prove_clock(client, first)
    for field in (*TIMES, *OTHER_FIELDS):
        prove_not_dropped(client, first, field)
    text = f"The instance did not honour a filter on {TABLE} whose answer is known."
    raise ReadError.of("unproven", text, "Run `sysevent-monitor doctor`.")


def prove_zones(client: Client, witness: Witness) -> None:
    """That the Aggregate API sees the event, and both writes and reads its time in UTC."""
    found = _created(client, witness.identity)
    if not found and _created(client, equals("sys_id", witness.sys_id)):
        text = "The instance reads the times in a query in another zone than UTC."
        raise ReadError.of("unproven", text, _UTC_MEND)
    if not found:
        raise _blind("Aggregate")
    if len(found) == 1 and found[0] != witness.created:
        off = format_duration(abs(found[0] - witness.created))
        raise ReadError.of("unproven", f"The Aggregate API gives times in a zone {off} from UTC.", _UTC_MEND)


def prove_not_emptied(client: Client, witness: Witness, field: str) -> None:
    if not client.count(TABLE, f"{witness.identity}^{witness.satisfies(field)}"):
        text = f"The instance finds no events whenever {TABLE}.{field} is compared."
        raise ReadError.of("unproven", text, range_mend(field))


def prove_not_dropped(client: Client, witness: Witness, field: str) -> None:
    if client.count(TABLE, f"{witness.identity}^{_contradiction(field)}"):
        text = f"The instance silently drops conditions on {TABLE}.{field}."
        raise ReadError.of("unproven", text, range_mend(field))


def prove_clock(client: Client, witness: Witness) -> None:
    if not client.count(TABLE, f"{witness.identity}^{witness.of_age(instance_time(client))}"):
        text = "The Date header of the replies is minutes away from the instance's own clock."
        raise ReadError.of(
            "unproven", text, "Set the clock of the proxy that writes it, or bypass the proxy."
        )


def _contradiction(field: str) -> str:
    if field in TIMES:
        return f"{term(field, '>', _ANY_TIME)}^{term(field, '<', _ANY_TIME)}"
    return f"{field}ISEMPTY^{field}ISNOTEMPTY"


def _ago(minutes: int) -> str:
    return f"@minute@{'ago' if minutes > 0 else 'ahead'}@{abs(minutes)}"


def _blind(api: str) -> ReadError:
    text = f"The account sees no rows in {TABLE} through the {api} API, where even an idle instance has some."
    return ReadError.of("unproven", text, open_mend(TABLE))
