"""The schema. A change here needs a migration; a test compares the two."""

import hashlib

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

_LONGEST_KEY = 200  # characters; two of them fit the 2,704 bytes of a PostgreSQL index entry


class OutsideText(TypeDecorator[str]):
    """Text from an instance or a receiver. PostgreSQL refuses NUL, which would fail the commit for ever."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _storable(value)


class OutsideKey(TypeDecorator[str]):
    """A name from an instance, in a primary key. One that is cleaned or cut gets a hash, to stay unique."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or value == _storable(value)[:_LONGEST_KEY]:
            return value
        checksum = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:12]
        return f"{_storable(value)[: _LONGEST_KEY - len(checksum) - 1]}~{checksum}"


def _storable(text: str) -> str:
    return text.replace("\0", "?").encode(errors="replace").decode()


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
    Column("queue", OutsideKey, primary_key=True),
    *(Column(name, Double) for name in MEASURES),
)

# The time that the roll-ups cover. The spans of an instance never overlap.
observed_spans = Table(
    "observed_spans",
    metadata,
    Column("instance", Text, primary_key=True),
    Column("until", Double, primary_key=True),
    Column("since", Double, nullable=False),
)

# A count is fractional where a window was divided between hours. NULL is a measure that was absent.
queue_rollups = Table(
    "queue_rollups",
    metadata,
    Column("instance", Text, primary_key=True),
    Column("start", Double, primary_key=True),  # of the hour
    Column("queue", OutsideKey, primary_key=True),
    *(Column(name, Double) for name in ("finished", "late", "errors", "busy_time", "capacity", "used")),
    # Both are NULL in an hour of which only the ten heaviest events were kept.
    Column("seconds", Double),  # that were measured
    Column("behind", Double),  # 0 if the queue was calm throughout
    sqlite_with_rowid=False,
)

event_rollups = Table(
    "event_rollups",
    metadata,
    Column("instance", Text, primary_key=True),
    Column("length", Integer, primary_key=True),  # an hour; or a UTC day, the sum of the hours starting in it
    Column("start", Double, primary_key=True),
    Column("queue", OutsideKey, primary_key=True),
    Column("event", OutsideKey, primary_key=True),
    *(Column(name, Double) for name in ("finished", "busy_time", "late")),
    sqlite_with_rowid=False,
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("instance", "rule", "severity")),
    Column("queue", OutsideText),
    Column("state", Text, nullable=False),
    Column("start", Double, nullable=False),
    Column("cleared_at", Double),
    Column("merged_into", Integer),
    Column("record", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

acknowledgements = Table(
    "acknowledgements",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("incident_id", ForeignKey("incidents.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("at", Double, nullable=False),
    *(Column(name, OutsideText, nullable=False) for name in ("by", "note")),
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
    Column("cause", OutsideText),  # the event that was last blamed
    Column("severity", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("active_at", Double, nullable=False),
    Column("fired_at", Double),
    Column("resolved_at", Double, index=True),
    Column("reset_at", Double),
    Column("record", LargeBinary, nullable=False),
    Column("incident_id", Integer, index=True),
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

# Every event that an alert has blamed.
culprits = Table(
    "culprits",
    metadata,
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    Column("event", OutsideKey, primary_key=True),
)

# What each recipient was last told of an alert. The row goes when they are told of the end.
told = Table(
    "told",
    metadata,
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("channel", "recipient")),
    Column("record", LargeBinary, nullable=False),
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
    Column("why", OutsideText),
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
