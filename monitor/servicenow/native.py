"""Reads the instance's own alert configurations, with their watch lists as addresses."""

import re
from collections.abc import Mapping, Sequence

from monitor.queries.native_alerts import CONFIGURATIONS, NativeAlert
from monitor.servicenow.api.client import Client, Row
from monitor.servicenow.api.replies import REFUSALS, ignoring
from monitor.servicenow.api.results import hidden_rows, require_fields

_KNOWN_COLUMNS = ("sys_id", "category", "subcategory", "table", "condition", "active")
_WATCH_LIST = "watch_list"  # the name on other tables; on this one it is not published
_MOST_CONFIGURATIONS = 1000
_USERS_AT_ONCE = 100


def read_native_alerts(client: Client) -> tuple[list[NativeAlert], int]:
    """The configurations, and how many more there are that the instance did not show."""
    page = client.rows(CONFIGURATIONS, "", fields=[*_KNOWN_COLUMNS, _WATCH_LIST], limit=_MOST_CONFIGURATIONS)
    if page.total and not page.rows:
        raise hidden_rows(CONFIGURATIONS)
    # Read as empty, a hidden condition would match every row, and a hidden `active` would turn all off.
    require_fields(CONFIGURATIONS, page.rows, ["sys_id", "condition", "active"])
    users = _users(
        client, sorted({entry for row in page.rows for entry in _watchers(row) if "@" not in entry})
    )
    alerts = [_alert(row, users) for row in page.rows]
    alerts.sort(key=lambda alert: (alert.category, alert.subcategory, alert.sys_id))
    return alerts, max((page.total or 0) - len(alerts), 0)


def _watchers(row: Row) -> list[str]:
    """Returns a watch list's addresses. The field holds users' sys_ids and plain addresses."""
    return [entry.strip() for entry in row.get(_WATCH_LIST, "").split(",") if entry.strip()]


def _users(client: Client, sys_ids: Sequence[str]) -> dict[str, Row]:
    sys_ids = [sys_id for sys_id in sys_ids if re.fullmatch(r"[\w.-]{1,64}", sys_id, re.ASCII)]
    users: dict[str, Row] = {}
    fields = ["sys_id", "user_name", "email", "active"]
    with ignoring(*REFUSALS):
        for start in range(0, len(sys_ids), _USERS_AT_ONCE):
            query = "sys_idIN" + ",".join(sys_ids[start : start + _USERS_AT_ONCE])
            page = client.rows("sys_user", query, fields=fields, limit=_USERS_AT_ONCE, count=False)
            users |= {row.get("sys_id", ""): row for row in page.rows}
    return users


def _alert(row: Row, users: Mapping[str, Row]) -> NativeAlert:
    addresses, losses = [], []
    if _WATCH_LIST not in row:
        losses.append(
            f"its watch list: the instance shows no column {_WATCH_LIST}; add the addresses by hand"
        )
    for entry in _watchers(row):
        user = {"email": entry} if "@" in entry else users.get(entry, {})
        who = f"the watcher {user.get('user_name') or entry}"
        if "email" not in user:
            losses.append(f"{who}: no such user, or the account lacks a read ACL on sys_user and its email")
        elif user.get("active") == "false":
            losses.append(f"{who}: the user is inactive")
        elif not user["email"].strip():
            losses.append(f"{who}: the user has no email address")
        else:
            addresses.append(user["email"].strip())
    return NativeAlert(
        sys_id=row["sys_id"],
        category=row.get("category", "").strip(),
        subcategory=row.get("subcategory", "").strip(),
        table=row.get("table", "").strip(),
        condition=row["condition"],
        active=row["active"].lower() in ("true", "1"),
        watch_list=tuple(dict.fromkeys(addresses)),
        losses=tuple(losses),
    )
