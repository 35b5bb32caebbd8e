"""Reads from an instance the record that `analyze` and the pages' downloads work on."""

from urllib.parse import quote, urlencode

from monitor.alerts.alert import Alert
from monitor.analysis.investigation.record import Record
from monitor.config.settings import Settings
from monitor.exports.sheet import COLUMNS
from monitor.model.events import OTHER_NAMES, PART_OF_THE_PERIOD
from monitor.model.message import message, timestamp
from monitor.queries.query import bounded, in_queue, literal
from monitor.servicenow.period import SURELY_KEPT, Download, OnProgress
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_
from monitor.util.times import Period

_BEFORE: Seconds = 5400  # the first late event: its build-up, and a calm hour to compare with
_WAITS = ("oldest_wait", "longest_wait", "oldest_claim", "max_delay")


def record_of_instance(download: Download, instance: str, now: Timestamp, progress: OnProgress) -> Record:
    """Fetches the rows. `now` is the instance's time before they were counted. Raises ReadError."""
    period = download.reader.period
    known_from, problems = period.since, []
    if period.since < now - SURELY_KEPT and (download.oldest is None or download.oldest > period.since):
        known_from = min(download.oldest or period.until, now - SURELY_KEPT)
        text = message(
            "The instance keeps about six days. The time before %(time)s may not have been calm.",
            time=timestamp(known_from),
        )
        problems.append(text)
    left_out = PART_OF_THE_PERIOD if problems else ""
    if download.missing:
        hidden = N_("The account may not read %(columns)s, so what depends on that is left out.")
        problems.append(message(hidden, columns=", ".join(sorted(download.missing))))
    return Record(
        rows=list(download.fetch(progress)),
        period=period,
        as_of=now,
        spans=[(known_from, period.until)],
        missing=download.missing,
        left_out=OTHER_NAMES if download.reader.event else left_out,
        problems=tuple(problems),
        instance=instance,
        url=download.reader.client.url,
    )


def export_link(url: str, period: Period, queue: str | None) -> str:
    """The address of a CSV with the columns that are read, and raw values: times in UTC and no labels."""
    query = bounded(
        f"sys_created_on>={literal(period.since)}^sys_created_on<{literal(period.until)}",
        "" if queue is None else in_queue(queue),
    )
    params = {
        "sysparm_query": f"{query}^ORDERBYsys_created_on",  # a file that is cut short then has no holes
        "sysparm_fields": ",".join(COLUMNS),
        "sysparm_display_value": "false",
    }
    return f"{url}/sysevent_list.do?CSV&{urlencode(params, safe=',', quote_via=quote)}"


def period_of_alert(alert: Alert, settings: Settings, now: Timestamp) -> Period:
    """Returns the period from well before the first late event until the alert was over."""
    waited = max(alert.at_firing.get(name) or 0 for name in _WAITS)
    since = alert.active_at - settings.window - waited - _BEFORE
    return Period(since, min(now, (alert.resolved_at or now) + settings.interval))
