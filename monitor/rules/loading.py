"""From files to the rules in force: the built-in ones, then the configuration's, then any on trial."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from monitor.config.settings import Settings
from monitor.rules.building import Definition
from monitor.rules.entries import Entry, files_in, is_test, read_entries, skipped_files
from monitor.rules.own_alerts import OWN_RULES
from monitor.rules.references import rule_warnings, with_known_channels
from monitor.rules.rule import BUILT_IN, Rule
from monitor.rules.rule_set import RuleSet
from monitor.rules.schema import RuleEntry
from monitor.util import resources
from monitor.util.problems import InputError, Place, Problem, nearest

__all__ = ["MAX_RULES", "RuleSet", "load_files", "load_rules"]

MAX_RULES = 5000
_BUILT_IN_FILE = resources.RULES / "built_in.yaml"


def load_rules(settings: Settings, extra: Sequence[Path] = ()) -> RuleSet:
    """Raises InputError with every problem at once.

    The `extra` files are laid over those in force. An entry there that has `when` replaces the user's rule
    of that name; any other changes the keys that it gives.
    """
    in_force = files_in(settings.rules)
    on_trial = files_in([*in_force, *extra])[len(in_force) :]
    rule_set = _Loader(settings).load(in_force, on_trial)
    return replace(rule_set, warnings=(*skipped_files([*settings.rules, *extra]), *rule_set.warnings))


def load_files(paths: Sequence[Path]) -> RuleSet:
    """The built-in rules and these files, apart from any configuration: channel names are not checked."""
    return _Loader(None).load(files_in(paths))


@dataclass
class _Loader:
    settings: Settings | None
    problems: list[Problem] = field(default_factory=list)
    entries: dict[str, list[Entry]] = field(default_factory=dict)  # by name, in any letter case
    built_in: list[str] = field(default_factory=list)

    def load(self, *layers: Iterable[Path]) -> RuleSet:
        for entry in read_entries(_BUILT_IN_FILE, self.problems):
            self.entries[entry.keys.name] = [entry]
        self.entries |= {name: [] for name in OWN_RULES}
        self.built_in = list(self.entries)
        for files in layers:
            self._add_layer(files)
        rules: list[Rule] = []
        warnings: list[Problem] = []
        for key, entries in self.entries.items():
            definition = Definition(key if key in self.built_in else entries[0].keys.name, entries)
            try:
                rule = replace(definition.build(), origins=self._origins(key, entries))
                if self.settings and rule.enabled and rule.origins != (BUILT_IN,):
                    rule = with_known_channels(rule, definition, self.settings)
                    warnings += rule_warnings(rule, definition, self.settings)
                rules.append(rule)
            except InputError as error:
                self.problems += error.problems
        if self.problems:
            raise InputError(*sorted(dict.fromkeys(self.problems), key=_position))
        enabled = tuple(rule for rule in rules if rule.enabled)
        return RuleSet(enabled, tuple(rule for rule in rules if not rule.enabled), tuple(warnings))

    def _origins(self, key: str, entries: list[Entry]) -> tuple[Place, ...]:
        places = tuple(entry.place for entry in entries if entry.document.source.name != str(_BUILT_IN_FILE))
        return (BUILT_IN, *places) if key in self.built_in else places

    def _add_layer(self, files: Iterable[Path]) -> None:
        layer: dict[str, list[Entry]] = {}
        for path in (path for path in files if not is_test(path)):
            for entry in read_entries(path, self.problems):
                key = entry.keys.name.casefold()
                if self._is_duplicate(entry, layer.setdefault(key, [])):
                    continue
                layer[key].append(entry)
                self._add(key, entry)
                if len(self.entries) - len(self.built_in) > MAX_RULES:
                    cause = f"There are more rules than the limit of {MAX_RULES:,}."
                    raise InputError(entry.problem(("name",), cause, "One rule can judge many queues."))

    def _add(self, key: str, entry: Entry) -> None:
        keys = entry.keys
        if key in self.built_in or (key in self.entries and keys.when is None):
            self.entries[key].append(entry)
        elif keys.when is not None:
            self.entries[key] = [entry]
        else:
            meant = nearest(keys.name, self.built_in)
            mend = (
                f"Did you mean the built-in `{meant}`?" if meant else "Add one, like `when: backlog > 100`."
            )
            self.problems.append(entry.problem(("name",), f"The rule `{keys.name}` has no `when`.", mend))

    def _is_duplicate(self, entry: Entry, earlier: list[Entry]) -> bool:
        """Several files may change a built-in rule, as long as they do not differ over one key."""
        name = entry.keys.name
        for other in earlier:
            if name.casefold() not in self.built_in or other.document.source == entry.document.source:
                cause = f"The name `{name}` is given twice: also at {other.place}."
                self.problems.append(entry.problem(("name",), cause, "Rename one, or join them."))
                return True
            for key in sorted((entry.keys.model_fields_set & other.keys.model_fields_set) - {"name"}):
                if getattr(entry.keys, key) != getattr(other.keys, key):
                    written = RuleEntry.model_fields[key].alias or key
                    cause = f"`{written}` of `{name}` is set twice: also at {other.place}."
                    self.problems.append(entry.problem((written,), cause, "Join the two.", on_key=True))
        return False


def _position(problem: Problem) -> tuple[str, int, int]:
    place = problem.place
    return (place.source, place.line or 0, place.column or 0) if place else ("\U0010ffff", 0, 0)
