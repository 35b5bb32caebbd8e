"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_MEASURES = (
    *("backlog", "claimed", "waiting", "oldest_wait", "oldest_claim"),
    *("created", "finished", "errors", "error_ratio", "avg_duration", "max_duration", "busy_time"),
    *("late", "idle_for", "max_delay", "jobs", "jobs_failing", "jobs_missing", "nodes"),
)


def upgrade() -> None:
    _checks()
    _alerts()
    _outbox()


def _checks() -> None:
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "memory",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "checks",
        sa.Column("instance", sa.Text, primary_key=True),
        sa.Column("slot", sa.Double, nullable=False),
        sa.Column("retry_at", sa.Double),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sa.Column("rules", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "snapshots",
        sa.Column("instance", sa.Text, primary_key=True),
        sa.Column("slot", sa.Double, primary_key=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "queue_samples",
        sa.Column("instance", sa.Text, primary_key=True),
        sa.Column("slot", sa.Double, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double) for name in _MEASURES),
    )


def _alerts() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("instance", sa.Text, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("queue", sa.Text),
        sa.Column("event", sa.Text),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("active_at", sa.Double, nullable=False),
        sa.Column("fired_at", sa.Double),
        sa.Column("resolved_at", sa.Double, index=True),
        sa.Column("reset_at", sa.Double),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    is_open = sa.text("resolved_at IS NULL")
    op.create_index(
        "ix_alerts_open",
        "alerts",
        ["instance", "fingerprint"],
        unique=True,
        sqlite_where=is_open,
        postgresql_where=is_open,
    )
    op.create_table(
        "suppressions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("alert_id", sa.Integer, _belongs_to("alerts.id"), nullable=False, index=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "evidence",
        sa.Column("alert_id", sa.Integer, _belongs_to("alerts.id"), primary_key=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "silences",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("matchers", sa.Text, nullable=False),
        sa.Column("starts_at", sa.Double, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.Column("comment", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )


def _outbox() -> None:
    op.create_table(
        "notices",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "notice_alerts",
        sa.Column("notice", sa.Integer, _belongs_to("notices.number"), primary_key=True),
        sa.Column("alert_id", sa.Integer, primary_key=True, index=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("notice", sa.Integer, _belongs_to("notices.number"), primary_key=True),
        sa.Column("recipient", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("target", sa.Text),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("notice", sa.Integer, _belongs_to("notices.number"), nullable=False, index=True),
        sa.Column("recipient", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
    )


def _belongs_to(column: str) -> sa.ForeignKey:
    return sa.ForeignKey(column, ondelete="CASCADE")
