"""Three more measures, the event that an alert blames, and the roll-ups' tables."""

import json
import zlib

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _measures()
    _causes()
    _rollups()


def _measures() -> None:
    for name in ("longest_wait", "late_ratio", "utilization"):
        op.add_column("queue_samples", sa.Column(name, sa.Double))
    # The wait of claimed events was not stored. It is at least the age of the oldest claim.
    op.execute(
        """UPDATE queue_samples SET
        longest_wait = CASE WHEN oldest_claim > oldest_wait THEN oldest_claim ELSE oldest_wait END,
        late_ratio = CASE WHEN finished > 0 THEN late / finished ELSE late * finished END"""
    )
    connection = op.get_bind()
    utilization = sa.text(
        """UPDATE queue_samples
        SET utilization = CASE WHEN busy_time > jobs * :window THEN 1 ELSE busy_time / (jobs * :window) END
        WHERE instance = :instance AND slot = :slot AND jobs > 0"""
    )
    for instance in connection.scalars(sa.text("SELECT instance FROM checks")).all():
        stored = sa.text("SELECT slot, record FROM snapshots WHERE instance = :instance")
        windows = [
            {"instance": instance, "slot": slot, "window": window}
            for slot, record in connection.execute(stored, {"instance": instance})
            if (window := _field(record, "window"))
        ]
        if windows:
            connection.execute(utilization, windows)


def _causes() -> None:
    op.add_column("alerts", sa.Column("cause", sa.Text))
    connection = op.get_bind()
    causes = [
        {"id": alert_id, "cause": str(event).replace("\0", "?")}
        for alert_id, record in connection.execute(sa.text("SELECT id, record FROM alerts"))
        if (event := _field(record, "last_cause", "event"))
    ]
    if causes:
        connection.execute(sa.text("UPDATE alerts SET cause = :cause WHERE id = :id"), causes)


def _field(record: bytes, *path: str) -> object:
    """A value in a record of the first format. A damaged record has none, and must not stop the upgrade."""
    try:
        value = json.loads(zlib.decompress(record[1:]))
    except (zlib.error, ValueError):
        return None
    for key in path:
        value = value and value.get(key)
    return value


def _rollups() -> None:
    op.create_table(
        "observed_spans",
        sa.Column("instance", sa.Text, primary_key=True),
        sa.Column("until", sa.Double, primary_key=True),
        sa.Column("since", sa.Double, nullable=False),
    )
    figures = ("finished", "late", "errors", "busy_time", "capacity", "used")
    op.create_table(
        "queue_rollups",
        sa.Column("instance", sa.Text, primary_key=True),
        sa.Column("start", sa.Double, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double) for name in figures),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "event_rollups",
        sa.Column("instance", sa.Text, primary_key=True),
        sa.Column("length", sa.Integer, primary_key=True),
        sa.Column("start", sa.Double, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("event", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double) for name in ("finished", "busy_time")),
        sqlite_with_rowid=False,
    )
