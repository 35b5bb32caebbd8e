"""Columns for the hourly totals of every event name, which `store/opening.py` then fills."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("queue_rollups", sa.Column("seconds", sa.Double))
    op.add_column("queue_rollups", sa.Column("behind", sa.Double))
    op.add_column("event_rollups", sa.Column("late", sa.Double))
