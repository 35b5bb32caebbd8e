"""Turns the platform's own alert configurations into a rule file."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML

from monitor.config.fields import Address
from monitor.queries.lint import flaws
from monitor.queries.native_alerts import CONFIGURATIONS, INTERVAL_END, STATISTICS, NativeAlert
from monitor.util.text import printable

_WITHIN = "30m"  # two of the platform's own checks, so that no interval falls between two of ours
_TABLE_OF_CATEGORY = {table.split("_")[1]: table for table in STATISTICS}
_ADDRESS: TypeAdapter[str] = TypeAdapter(Address)


@dataclass
class Import:
    """Builds a rule file. Without `can_mail`, a watch list would not load, so it becomes a comment."""

    can_mail: bool
    names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be carried over
    _entries: list[str] = field(default_factory=list)

    def add(self, instance: str, alerts: Sequence[NativeAlert], unseen: int = 0) -> None:
        if unseen:
            self.notes.append(f"{instance}: {unseen:,} more configurations, which the instance did not show")
        for alert in alerts:
            title = " / ".join(filter(None, (alert.category, alert.subcategory))) or alert.sys_id
            losses = self._add(instance, alert, title)
            self.notes += [printable(f"{instance}: {title}: {loss}") for loss in losses]

    @property
    def text(self) -> str:
        lines = [f"# Imported from {CONFIGURATIONS}. Later changes on the instance are not followed."]
        if self.notes:
            lines += ["#", "# Not carried over:", *(f"#   {note}" for note in self.notes)]
        return "\n".join([*lines, "rules:" if self._entries else "rules: []", *self._entries]).rstrip() + "\n"

    def _add(self, instance: str, alert: NativeAlert, title: str) -> list[str]:
        table = (alert.table or _TABLE_OF_CATEGORY.get(alert.category.lower(), "")).lower()
        if reason := _why_not_importable(table, alert.condition):
            return [f"the whole alert: {reason}"]
        losses = list(alert.losses)
        entry: dict[str, object] = {"name": self._name(instance, alert)}
        if not alert.active:
            entry["enabled"] = False
        entry |= {"match": {"sn_instance": instance}, "table": table, "query": alert.condition.strip()}
        if table in STATISTICS:
            entry |= {"within": _WITHIN, "time_field": INTERVAL_END, "by": list(STATISTICS[table])}
        else:
            losses.append(
                f"its period: the rule counts matching rows of {table} of any age; consider `within`"
            )
        entry["when"] = "count > 0"

        addresses = _addresses(alert.watch_list, losses)
        if addresses and self.can_mail:
            entry["watch_list"] = addresses
        lines = [f"# {printable(title)}", *_dump(entry).splitlines()]
        if addresses and not self.can_mail:
            lines.append(f"  # watch_list: {json.dumps(addresses)}")
            losses.append("its watch list: add an email channel, then take the # off the rule's watch_list")
        self._entries.append("".join(f"  {line}\n" for line in lines))
        return losses

    def _name(self, instance: str, alert: NativeAlert) -> str:
        """Names a rule after its instance, so that several instances' files can be loaded together."""
        words = re.findall(r"\w+", f"{instance} native {alert.category} {alert.subcategory}".lower())
        name = stem = "_".join(words)[:100]
        number = 1
        while name in self.names:
            number += 1
            name = f"{stem}_{number}"
        self.names.append(name)
        return name


def _why_not_importable(table: str, condition: str) -> str | None:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", table):
        return "it names no table"
    if not condition.replace("^EQ", "").strip("^ "):
        return "it has no condition, so a rule would fire on every row"
    if found := flaws(condition):
        return f"{found[0].cause} (its condition on {table} is {condition[:300]})"
    return None


def _addresses(written: Iterable[str], losses: list[str]) -> list[str]:
    addresses = []
    for address in written:
        try:
            addresses.append(_ADDRESS.validate_python(address))
        except ValidationError:
            losses.append(f"the watcher {address}: it is not an email address")
    return addresses


def _dump(entry: dict[str, object]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.width = 100_000
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    text = io.StringIO()
    yaml.dump([entry], text)
    return text.getvalue()
