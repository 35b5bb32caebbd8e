"""The schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

from monitor.model.measures import MEASURES


class OutsideText(TypeDecorator[str]):
    """Text from an instance or a receiver. PostgreSQL refuses NUL, which would fail the commit for ever."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "?").encode(errors="replace").decode()


metadata = MetaData()

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("token", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

memory = Table(
    "memory",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# The latest check of each instance.
checks = Table(
    "checks",
    metadata,
    Column("instance", Text, primary_key=True),
    Column("slot", Double, nullable=False),
    Column("retry_at", Double),
    Column("record", LargeBinary, nullable=False),
    Column("rules", LargeBinary, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("instance", Text, primary_key=True),
    Column("slot", Double, primary_key=True),
    Column("record", LargeBinary, nullable=False),
)

queue_samples = Table(
    "queue_samples",
    metadata,
    Column("instance", Text, primary_key=True),
    Column("slot", Double, primary_key=True),
    Column("queue", OutsideText, primary_key=True),
    *(Column(name, Double) for name in MEASURES),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("instance", Text, nullable=False),
    Column("rule", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("queue", OutsideText),
    Column("event", OutsideText),
    Column("severity", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("active_at", Double, nullable=False),
    Column("fired_at", Double),
    Column("resolved_at", Double, index=True),
    Column("reset_at", Double),
    Column("record", LargeBinary, nullable=False),
    # The last guard against a doubled record, whatever the leases did.
    Index(
        "ix_alerts_open",
        "instance",
        "fingerprint",
        unique=True,
        sqlite_where=text("resolved_at IS NULL"),
        postgresql_where=text("resolved_at IS NULL"),
    ),
    sqlite_autoincrement=True,  # an id that was in a notice or a link never names another alert
)

suppressions = Table(
    "suppressions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("reason", OutsideText, nullable=False),
)

# The longest-running events of the window in which an alert fired.
evidence = Table(
    "evidence",
    metadata,
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    Column("record", LargeBinary, nullable=False),
)

silences = Table(
    "silences",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("matchers", Text, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False),
    Column("comment", OutsideText, nullable=False),
    sqlite_autoincrement=True,
)

notices = Table(
    "notices",
    metadata,
    Column("number", Integer, primary_key=True),  # the order of delivery
    Column("id", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("record", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

notice_alerts = Table(
    "notice_alerts",
    metadata,
    Column("notice", ForeignKey("notices.number", ondelete="CASCADE"), primary_key=True),
    Column("alert_id", Integer, primary_key=True, index=True),  # no foreign key: a notice may outlive it
    Column("fingerprint", Text, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("notice", ForeignKey("notices.number", ondelete="CASCADE"), primary_key=True),
    Column("recipient", Text, primary_key=True),
    Column("state", Text, nullable=False, index=True),
    Column("tries", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("target", Text),  # where the channel led at the last attempt
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("notice", ForeignKey("notices.number", ondelete="CASCADE"), nullable=False, index=True),
    Column("recipient", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("detail", OutsideText, nullable=False),
)
