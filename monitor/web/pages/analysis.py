"""`/analysis.html` and `/analysis.csv`: a period's report and its events, as downloads."""

from collections.abc import Callable

from starlette.responses import Response

from monitor.alerts.alert import Alert
from monitor.analysis.investigation.analysis import Analysis, analyze
from monitor.service.analysis import period_of_alert, record_of_instance
from monitor.servicenow.api.client import Client
from monitor.servicenow.period import Download
from monitor.servicenow.verify.proofs import proven_time
from monitor.store import alerts
from monitor.util.clock import Seconds, rfc3339
from monitor.util.locale import _
from monitor.util.problems import InputError
from monitor.web import analysis_files
from monitor.web.downloads import attachment, file_name
from monitor.web.live import NotReadError, deadline
from monitor.web.site import NotFoundError, Visit

MOST_EVENTS = 100_000  # the daemon holds them, and its checks share the session that fetches them
_USUAL: Seconds = 3600


def report(visit: Visit) -> Response:
    return _download(visit, "html", analysis_files.as_html)


def events(visit: Visit) -> Response:
    return _download(visit, "csv", analysis_files.as_csv)


def _download(visit: Visit, ending: str, write: Callable[[Analysis], bytes]) -> Response:
    choices, alert = visit.choices, _alert(visit)
    instance = alert.instance if alert else choices.one_of("instance", visit.settings.instances)
    instance = instance or visit.status.worst_instance
    if instance not in visit.settings.instances:
        raise NotFoundError(_("%(instance)s is no longer configured.", instance=instance))
    queue = (alert.labels.get("queue") if alert else choices.text("queue")) or None
    event = choices.text("event") or None
    question = ("analysis", event, alert.id) if alert else ("analysis", event, queue, *_period_params(visit))

    def ask(client: Client) -> Analysis | int:
        now = proven_time(client, visit.runtime.clock)
        period = period_of_alert(alert, visit.settings, now) if alert else choices.period(now, _USUAL)
        download = Download(client, period, queue, event)
        if download.rows > MOST_EVENTS:
            return download.rows
        record = record_of_instance(download, instance, now, deadline())
        return analyze(record, visit.settings, visit.setup.rules)

    try:
        found = visit.live.read(instance, question, ask)
    except NotReadError as error:
        return visit.error(error.status, _("The events could not be read"), str(error))
    if isinstance(found, int):
        raise _too_many(found)
    record = found.record
    if ending == "csv" and record.spans[0][0] > record.period.since and not record.rows:
        raise NotFoundError(_("The instance keeps about six days, and no longer holds these events."))
    name = file_name(
        "analysis", instance, queue or "", event or "", rfc3339(record.spans[0][0]), ending=ending
    )
    return attachment(name, write(found))


def _period_params(visit: Visit) -> list[str]:
    return list(visit.choices.period(visit.now, _USUAL).params.values())


def _alert(visit: Visit) -> Alert | None:
    if not visit.choices.text("alert"):
        return None
    with visit.database.reading() as connection:
        if found := alerts.get(connection, visit.choices.number("alert", 1)):
            return found
    raise NotFoundError(_("There is no such alert."))


def _too_many(count: int) -> InputError:
    cause = _(
        "The period holds %(count)s events, and a page reads %(limit)s at most.",
        count=f"{count:,}",
        limit=f"{MOST_EVENTS:,}",
    )
    return InputError.of(cause, _("Choose a shorter period, or run sysevent-monitor analyze."))
