"""Rows in SQLite. An empty value is NULL, a date-time is whole seconds, and text compares without case."""

import sqlite3
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any, TypeAlias

from monitor.simulator.schema import TABLES, Column, parse_columns
from monitor.util.clock import Clock

Row: TypeAlias = Mapping[str, Any]

_TYPES = {"integer": "INTEGER", "boolean": "INTEGER", "datetime": "INTEGER", "float": "REAL"}
_SCRAMBLE = 0x9E3779B97F4A7C15F39CC0605CEDC835  # odd, so that multiplying by it repeats no identifier


class Database:
    """The tables of an instance, as its owner sees them: no ACL or switch applies here."""

    def __init__(self, clock: Clock, path: Path | None = None) -> None:
        self.clock = clock
        self.lock = threading.RLock()
        self.tables: dict[str, dict[str, Column]] = {}
        self._serials = count(1)
        self._connection = sqlite3.connect(path or ":memory:", check_same_thread=False)
        self._connection.executescript("PRAGMA synchronous=OFF; PRAGMA temp_store=MEMORY")
        for name, kinds in TABLES.items():
            self.add_table(name, kinds)
        for column in ("sys_created_on", "sys_updated_on", "processed"):
            self.execute(f"CREATE INDEX by_{column} ON sysevent ({column})")

    def add_table(self, name: str, kinds: Mapping[str, str]) -> None:
        """Create a table, or add columns to one. Kinds are as in `schema.parse_columns`."""
        wanted = parse_columns(kinds)
        with self.lock:
            known = self.tables.setdefault(name, {})
            new = [
                f'"{column.name}" {_TYPES.get(column.kind, "TEXT COLLATE NOCASE")}'
                for column in wanted.values()
                if column.name not in known
            ]
            if known:
                for definition in new:
                    self.execute(f'ALTER TABLE "{name}" ADD COLUMN {definition}')
            else:
                self.execute(f'CREATE TABLE "{name}" ({", ".join(new)}, UNIQUE (sys_id))')
            self.tables[name] = wanted | known

    def new_id(self) -> str:
        """A sys_id. They sort in no useful order, as on the platform, but every run gives the same ones."""
        return f"{next(self._serials) * _SCRAMBLE % 2**128:032x}"

    def insert(self, table: str, rows: Iterable[Row], *, replace: bool = False) -> None:
        """Add rows; a generator is fine. With `replace`, a row takes the place of the one with its sys_id.

        A date-time is a Timestamp or a UTC literal. A column left out is empty, except `sys_id` (a new
        one), `sys_created_on` (now) and `sys_updated_on` (the creation time).
        """
        now = int(self.clock())
        with self.lock, self._connection:
            for names, alike in groupby(rows, key=tuple):
                slots = {name: self._slot(table, name, number) for number, name in enumerate(names, 1)}
                slots.setdefault("sys_updated_on", slots.setdefault("sys_created_on", str(now)))
                if "sys_id" in slots:
                    values = (tuple(row.values()) for row in alike)
                else:
                    slots["sys_id"] = f"?{len(names) + 1}"
                    values = ((*row.values(), self.new_id()) for row in alike)
                verb = "REPLACE" if replace else "INSERT"
                listed = ", ".join(f'"{name}"' for name in slots)
                statement = f'{verb} INTO "{table}" ({listed}) VALUES ({", ".join(slots.values())})'
                self._connection.executemany(statement, values)

    def add(self, table: str, /, **fields: Any) -> str:
        """Add one row and return its sys_id."""
        row = {"sys_id": self.new_id(), **fields}
        self.insert(table, [row])
        return str(row["sys_id"])

    def rows(self, table: str, /, **equal: Any) -> list[dict[str, Any]]:
        """The rows whose columns have the given values, oldest insert first. Empty is None."""
        where, values = self._where(table, equal)
        names = list(self.tables[table])
        listed = ", ".join(f'"{name}"' for name in names)
        found = self.execute(f'SELECT {listed} FROM "{table}" WHERE {where} ORDER BY rowid', values)
        return [dict(zip(names, row, strict=True)) for row in found]

    def count(self, table: str, /, **equal: Any) -> int:
        where, values = self._where(table, equal)
        return int(self.execute(f'SELECT count(*) FROM "{table}" WHERE {where}', values)[0][0])

    def update(self, table: str, changes: Row, /, **equal: Any) -> None:
        """Change the rows that have the given values. `sys_updated_on` becomes now unless it is given."""
        changes = {"sys_updated_on": self.clock(), **changes}
        where, values = self._where(table, equal)
        slots = ", ".join(
            f'"{name}" = {self._slot(table, name, number)}'
            for number, name in enumerate(changes, len(values) + 1)
        )
        self.execute(f'UPDATE "{table}" SET {slots} WHERE {where}', [*values, *changes.values()])

    def delete(self, table: str, /, **equal: Any) -> None:
        where, values = self._where(table, equal)
        self.execute(f'DELETE FROM "{table}" WHERE {where}', values)

    def execute(self, statement: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self.lock, self._connection:
            return self._connection.execute(statement, values).fetchall()

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _where(self, table: str, equal: Row) -> tuple[str, list[Any]]:
        tests = [f'"{name}" IS {self._slot(table, name, number)}' for number, name in enumerate(equal, 1)]
        return " AND ".join(tests) or "1", list(equal.values())

    def _slot(self, table: str, name: str, number: int) -> str:
        """A placeholder that brings a value to its stored form. SQLite does that far faster than Python."""
        if name not in self.tables[table]:
            raise KeyError(f"{table} has no column {name}; add_table() adds one")
        slot = f"?{number}"
        if self.tables[table][name].kind == "datetime":
            return f"CAST(CASE typeof({slot}) WHEN 'text' THEN strftime('%s', {slot}) ELSE {slot} END AS INT)"
        return f"nullif({slot}, '')"
