"""Samples of three more measures."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("longest_wait", "late_ratio", "utilization"):
        op.add_column("queue_samples", sa.Column(name, sa.Double))
