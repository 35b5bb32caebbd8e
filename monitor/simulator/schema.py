"""The dictionary: which tables an instance starts with, and the kind of each column."""

from collections.abc import Mapping
from dataclasses import dataclass

KINDS = ("text", "integer", "float", "boolean", "datetime", "reference", "journal")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    target: str = ""  # the table that a reference points to


def columns(*, text: str = "", **others: str) -> dict[str, str]:
    return dict.fromkeys(text.split(), "text") | others


def parse_columns(kinds: Mapping[str, str]) -> dict[str, Column]:
    """Columns from `{"count": "integer", "owner": "reference:sys_user"}`, with those of every table."""
    parsed = {}
    for name, written in {**_STANDARD, **kinds}.items():
        kind, _, target = written.partition(":")
        if kind not in KINDS:
            raise ValueError(f"column {name} has the kind {written!r}; choose from {', '.join(KINDS)}")
        parsed[name] = Column(name, kind, target)
    return parsed


_STANDARD = columns(
    text="sys_id sys_created_by sys_updated_by", sys_created_on="datetime", sys_updated_on="datetime"
)

# ServiceNow does not publish the metric columns of its statistics tables: the last three are made up.
_STATISTICS = columns(
    text="queue",
    interval_start="datetime",
    interval_end="datetime",
    event_count="integer",
    error_count="integer",
    max_duration="integer",
)

# Of the tables that descend from sys_metadata.
_METADATA = columns(text="sys_update_name", sys_scope="reference:sys_scope", sys_mod_count="integer")

TABLES: dict[str, dict[str, str]] = {
    "sysevent": columns(
        text="name state queue claimed_by table instance parm1 parm2 uri user_id user_name",
        process_on="datetime",
        processed="datetime",
        processing_duration="integer",
        partition="integer",
        derived_priority="float",
    ),
    "sys_trigger": columns(
        text="name system_id claimed_by job_id job_context",
        state="integer",
        next_action="datetime",
        parent="reference:sys_trigger",
        repeat="datetime",
        upgrade_safe="boolean",
        processing_duration="integer",
        trigger_type="integer",
    ),
    "sys_cluster_state": columns(
        text="system_id node_id status schedulers",
        most_recent_message="datetime",
        node_type="reference:sys_node_type",
    ),
    "sys_node_type": columns(text="name schedulers"),
    "sysevent_queue": columns(
        text="queue suffix description processing_order job_config",
        automatic_processing="boolean",
        job_config_value="integer",
        poll_interval="datetime",
        provider="reference:sysevent_queue_provider",
    ),
    "sysevent_queue_provider": columns(text="name"),
    "sysevent_queue_config": columns(
        text="status", queue_ref="reference:sysevent_queue", requested_jobs="integer", actual_jobs="integer"
    ),
    "sys_event_processor": columns(text="queue state processor_type", processor="reference:sys_trigger"),
    "sys_upgrade_history": columns(
        text="from_version to_version", upgrade_started="datetime", upgrade_finished="datetime"
    ),
    "sysevent_alert_configuration": columns(
        text="category subcategory table condition watch_list", active="boolean"
    ),
    "sysevent_alert": columns(
        text="queue event", active="boolean", alert_configuration="reference:sysevent_alert_configuration"
    ),
    "sysevent_queue_stats": _STATISTICS,
    "sysevent_event_stats": _STATISTICS | {"event": "text"},
    "sysevent_handler_stats": _STATISTICS | {"event": "text"},
    "sys_scope": columns(text="name scope"),
    "sysevent_register": _METADATA
    | columns(
        text="event_name table queue fired_by description suffix caller_access",
        priority="integer",
        derived_priority="float",
    ),
    "sysevent_script_action": _METADATA
    | columns(
        text="event_name name condition_script script",
        active="boolean",
        order="integer",
        synchronous="boolean",
    ),
    "sysevent_email_action": _METADATA
    | columns(
        text="event_name name generation_type collection condition", active="boolean", weight="integer"
    ),
    "sys_user": columns(
        text="user_name name email time_zone", active="boolean", web_service_access_only="boolean"
    ),
    "incident": columns(
        text="number short_description description category subcategory contact_type assignment_group "
        "cmdb_ci correlation_id correlation_display close_code close_notes",
        state="integer",
        impact="integer",
        urgency="integer",
        priority="integer",
        active="boolean",
        caller_id="reference:sys_user",
        assigned_to="reference:sys_user",
        work_notes="journal",
        comments="journal",
    ),
    "sys_journal_field": columns(text="name element element_id value"),
    "ecc_queue": columns(text="agent topic name source queue state payload", processed="datetime"),
    "task": columns(text="number sys_class_name short_description"),
    "sys_email": columns(
        text="type state subject body recipients mailbox error_string "
        "target_table instance notification_type",
        weight="integer",
    ),
}

# What `sysparm_display_value` shows for a choice.
LABELS: dict[str, dict[object, str]] = {
    "sys_trigger.state": {0: "Ready", 1: "Running", 2: "Queued", -1: "Error"},
    "incident.state": {1: "New", 2: "In Progress", 3: "On Hold", 6: "Resolved", 7: "Closed", 8: "Canceled"},
    "sysevent.state": {state: state.title() for state in ("ready", "processed", "error", "transferred")},
}

# The first of these that a table has stands for its rows in a reference's display value.
DISPLAY_COLUMNS = ("number", "name", "queue", "sys_id")
