"""One table as the calling account sees it: which fields exist, which it may read, and how values print."""

from dataclasses import dataclass
from typing import Any

from monitor.simulator import dates, failures
from monitor.simulator.database import Database
from monitor.simulator.schema import DISPLAY_COLUMNS, LABELS, Column
from monitor.simulator.switches import Switches, has_field, has_table
from monitor.simulator.wire import RefusalError, Request


@dataclass(frozen=True)
class Field:
    """A column, perhaps at the end of a dot-walk."""

    name: str
    table: str
    column: Column
    sql: str
    readable: bool

    @property
    def kind(self) -> str:
        return self.column.kind


class View:
    def __init__(self, database: Database, switches: Switches, request: Request) -> None:
        self.database = database
        self.switches = switches
        self.request = request
        self.table = request.table
        self.now = int(request.time)
        if not self._exists(self.table):
            raise RefusalError(failures.invalid_table(self.table))
        if has_table(switches.refused_tables, self.table):
            raise RefusalError(failures.not_authorized())

    def field(self, name: str) -> Field | None:
        """None for a name that the dictionary does not have."""
        table, readable, sql = self.table, True, ""
        steps = name.split(".")
        for depth, step in enumerate(steps):
            column = self.database.tables[table].get(step)
            if column is None or has_field(self.switches.missing_fields, table, step):
                return None
            readable &= not has_field(self.switches.unreadable_fields, table, step)
            readable &= not has_table(self.switches.refused_tables, table)
            if sql:
                walk = f'SELECT w{depth}."{step}" FROM "{table}" w{depth} WHERE w{depth}.sys_id = {sql}'
                sql = f"({walk}) COLLATE NOCASE"
            else:
                sql = f't."{step}"'
            if depth == len(steps) - 1:
                return Field(name, table, column, sql, readable)
            table = column.target
            if depth == 3 or not self._exists(table):
                break
        return None

    def raw(self, field: Field, value: Any, zone: str = "UTC") -> str:
        if value is None:
            return ""
        if field.kind == "datetime":
            return dates.write(value, zone)
        if field.kind == "boolean":
            return "true" if value else "false"
        return str(value).removesuffix(".0") if field.kind == "float" else str(value)

    def display(self, field: Field, value: Any) -> str:
        if label := LABELS.get(f"{field.table}.{field.column.name}", {}).get(value):
            return label
        if field.kind == "integer" and isinstance(value, int):
            return f"{value:,}"
        if field.kind == "reference" and self._exists(target := field.column.target):
            shown = next(name for name in DISPLAY_COLUMNS if name in self.database.tables[target])
            return "".join(str(row[shown] or "") for row in self.database.rows(target, sys_id=value))
        return self.raw(field, value, self.switches.user_zone)

    @property
    def display_mode(self) -> str:
        mode = self.request.params.get("sysparm_display_value", "").lower()
        return mode if mode in ("true", "all") else "false"

    def _exists(self, table: str) -> bool:
        return table in self.database.tables and not has_table(self.switches.missing_tables, table)
