"""Forgetting what is past its retention. Open alerts and undelivered notices are never forgotten."""

from sqlalchemy import Connection, delete, exists, select

from monitor.config.settings import Retention
from monitor.store.tables import (
    alerts,
    checks,
    deliveries,
    notice_alerts,
    notices,
    queue_samples,
    silences,
    snapshots,
)
from monitor.util.clock import Timestamp


def prune(connection: Connection, retention: Retention, now: Timestamp) -> None:
    # Instance by instance, so that the primary key finds the old rows.
    for instance in connection.scalars(select(checks.c.instance)).all():
        for table in (snapshots, queue_samples):
            connection.execute(
                delete(table).filter_by(instance=instance).where(table.c.slot < now - retention.snapshots)
            )

    limit = now - retention.alerts
    connection.execute(delete(alerts).where(alerts.c.resolved_at < limit))
    connection.execute(delete(silences).where(silences.c.ends_at < limit))
    unfinished = exists().where(
        deliveries.c.notice == notices.c.number, deliveries.c.state.in_(["waiting", "unreported"])
    )
    has_alert = exists().where(
        notice_alerts.c.notice == notices.c.number, notice_alerts.c.alert_id == alerts.c.id
    )
    connection.execute(delete(notices).where(notices.c.created_at < limit, ~unfinished, ~has_alert))
