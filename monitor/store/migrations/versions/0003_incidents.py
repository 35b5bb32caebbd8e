"""Incidents, and the hourly totals of every event name. `store/opening.py` then fills both."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("queue_rollups", sa.Column("seconds", sa.Double))
    op.add_column("queue_rollups", sa.Column("behind", sa.Double))
    op.add_column("event_rollups", sa.Column("late", sa.Double))

    op.add_column("alerts", sa.Column("incident_id", sa.Integer, index=True))
    op.add_column("notices", sa.Column("why", sa.Text))
    op.create_table(
        "incidents",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("instance", "rule", "severity")),
        sa.Column("queue", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("start", sa.Double, nullable=False),
        sa.Column("cleared_at", sa.Double),
        sa.Column("merged_into", sa.Integer),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "acknowledgements",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("incident_id", sa.Integer, _deleted_with("incidents.id"), nullable=False, index=True),
        sa.Column("at", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("by", "note")),
    )
    op.create_table(
        "told",
        sa.Column("alert_id", sa.Integer, _deleted_with("alerts.id"), primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("channel", "recipient")),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "culprits",
        sa.Column("alert_id", sa.Integer, _deleted_with("alerts.id"), primary_key=True),
        sa.Column("event", sa.Text, primary_key=True),
    )


def _deleted_with(column: str) -> sa.ForeignKey:
    return sa.ForeignKey(column, ondelete="CASCADE")
