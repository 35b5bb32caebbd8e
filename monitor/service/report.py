"""Makes a report from the store, for the command and the page. It asks nothing of an instance."""

from collections.abc import Iterable

from sqlalchemy import Connection

from monitor.analysis.report.contents import InstanceReport, Report, report_on
from monitor.analysis.report.incidents import incidents_of
from monitor.analysis.report.periods import ReportPeriod
from monitor.config.settings import Settings
from monitor.store import checks
from monitor.store.report import figures, fired_alerts
from monitor.util.clock import Timestamp

DEFAULT_LENGTH = 30 * 86400


def make_report(
    connection: Connection, settings: Settings, instances: Iterable[str], period: ReportPeriod, now: Timestamp
) -> Report:
    def of_instance(name: str) -> InstanceReport:
        zone, latest = settings.timezone, checks.latest(connection, [name]).get(name)
        incidents = incidents_of(fired_alerts(connection, name, period.span), now)
        return report_on(
            name,
            figures(connection, name, period.span, zone),
            figures(connection, name, period.before, zone),
            [each for each in incidents if each.span.until >= period.span.since],
            {queue: values.get("jobs") for queue, values in latest.queues.items()} if latest else {},
            zone,
        )

    reports = [of_instance(name) for name in instances]
    return Report(period=period, made_at=now, late_after=settings.late_after, instances=reports)
