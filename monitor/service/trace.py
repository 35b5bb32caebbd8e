"""Traces a record for the command and the page: reads its events and mails, and finds why any was late."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from monitor.analysis.investigation.incidents import RowIncident, incidents_of
from monitor.analysis.investigation.queues import due_of, queues_of
from monitor.analysis.investigation.record import prepared
from monitor.analysis.trace import Trace
from monitor.causes.cause import Cause
from monitor.config.instance import Instance
from monitor.incidents.incident import Incident
from monitor.model.events import EventRow
from monitor.model.message import joined, message, timestamp
from monitor.service.analysis import record_of_instance
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.period import RETENTION, SURELY_KEPT, Download, OnProgress
from monitor.servicenow.trace import TracedRecord, find_task, read_events, read_mails
from monitor.util import times
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.locale import N_, _
from monitor.util.problems import InputError
from monitor.util.times import Period

_MOST_DAYS = 31  # of mails, which outlast events
_MOST_ROWS = 50_000  # of a queue, for all the causes of one trace
_MOST_READS = 3
_NEXT_CHECK: Seconds = 900  # how soon after an event's start a delay's first causes must have been found
_LEADS = (4 * HOUR, 1.5 * HOUR)  # how far before a wait the rows begin; the second if the first has too many


def instance_at(record: TracedRecord, instances: Mapping[str, Instance]) -> str | None:
    """The one instance that has the host of the record's address."""
    names = [name for name, each in instances.items() if urlsplit(each.url).netloc.lower() == record.host]
    return names[0] if len(names) == 1 else None


def read_trace(
    client: Client,
    record: TracedRecord,
    since: str,
    now: Timestamp,
    *,
    late_after: Seconds,
    incidents: Sequence[Incident],
    progress: OnProgress,
) -> Trace:
    """Raises `ReadError` if the events cannot be read. `now` is the instance's proven time."""
    first = times.moment(since, _("since"), now) if since else now - RETENTION
    if not now - _MOST_DAYS * DAY <= first < now:
        raise InputError.of(_("A trace begins within the last %(days)s days.", days=_MOST_DAYS))
    record, problems, own = find_task(client, record), [], urlsplit(client.url).netloc.lower()
    if is_elsewhere := record.host not in ("", own):
        problems.append(
            message("The address is of %(host)s, but %(own)s was read.", host=record.host, own=own)
        )
    events, table = read_events(client, record.sys_id, Period(max(first, now - RETENTION), now + 1))
    if not since:
        first = min(first, max(record.created or 0, now - _MOST_DAYS * DAY))
    try:
        mails = read_mails(client, record.sys_id, Period(first, now + 1))
    except ReadError as error:
        mails = None
        problems.append(joined([message("The mails could not be read."), error.failure.whole]))
        if error.failure.kind in ("throttled", "cancelled"):
            raise
    trace = Trace(
        url=client.url,
        table=record.table or table,
        sys_id=record.sys_id,
        number=record.number,
        read_on=own if is_elsewhere else "",
        since=max(first, now - SURELY_KEPT),
        now=now,
        unread_before=_unread_before(record, first, now),
        late_after=late_after,
        events=events,
        mails=mails,
        problems=problems,
    )
    return _with_causes(trace, client, incidents, progress)


def _unread_before(record: TracedRecord, first: Timestamp, now: Timestamp) -> str:
    known = max(first, now - SURELY_KEPT)
    if (record.created or 0) >= known:
        return ""
    if known == first:
        text = N_("the time before %(time)s was not read")
    elif (record.created or 0) >= first:
        text = N_("the instance no longer holds all events from before %(time)s")
    else:
        text = N_(
            "the instance no longer holds all events from before %(time)s, "
            "and no mail from before %(first)s was read"
        )
    return message(text, time=timestamp(known), first=timestamp(first))


def _with_causes(trace: Trace, client: Client, incidents: Sequence[Incident], progress: OnProgress) -> Trace:
    """Takes a late event's causes from the daemon's incident, or else finds them in its queue's rows."""
    causes: dict[str, Sequence[Cause]] = {}
    found: list[RowIncident] = []
    room, reads = _MOST_ROWS, 0
    for event in sorted(filter(trace.is_late, trace.events), key=lambda each: -(trace.delay_of(each) or 0)):
        causes[event.sys_id] = _recorded(event, incidents, trace.now)
        if causes[event.sys_id]:
            continue
        if not _during(event, found) and reads < _MOST_READS:
            try:
                download = _download(client, event, trace.now, room)
                record = prepared(record_of_instance(download, "", trace.now, progress), trace.late_after)
            except ReadError as error:
                why = joined([message("The cause of a wait could not be read."), error.failure.whole])
                trace, reads = replace(trace, problems=[*trace.problems, why]), _MOST_READS
                continue
            room, reads = room - download.rows, reads + 1
            for queue in queues_of(record, trace.late_after).values():
                found += incidents_of(queue, record, trace.late_after)
        causes[event.sys_id] = next((each.causes for each in _during(event, found)), ())
    return replace(trace, causes=causes)


def _recorded(event: EventRow, incidents: Sequence[Incident], now: Timestamp) -> Sequence[Cause]:
    """Returns the causes that the daemon knew when the event started. A later one did not delay it."""
    for each in incidents:
        is_its_queue = (each.queue or "").lower() == event.queue.lower()
        if is_its_queue and each.delay and each.delay.since <= due_of(event) <= each.delay.until:
            return each.delay.causes_at(event.processed or now, _NEXT_CHECK)
    return ()


def _during(event: EventRow, incidents: Sequence[RowIncident]) -> list[RowIncident]:
    own = (each for each in incidents if each.queue.lower() == event.queue.lower())
    return [each for each in own if each.start <= due_of(event) <= each.last_seen]


def _download(client: Client, event: EventRow, now: Timestamp, room: int) -> Download:
    """Counts the queue's rows from well before the event was due until it started, a day's at most."""
    due = due_of(event)
    until = min(event.processed or now, due + 8 * HOUR)
    for lead in _LEADS:
        period = Period(due - lead - (until - due), until + 1)
        download = Download(client, period, event.queue, created_from=period.since)
        if download.rows <= room:
            return download
    text = message("Its queue had %(count)s events around it, which is too many.", count=download.rows)
    raise ReadError.of("cancelled", text, message("The analyze command reads more."))
