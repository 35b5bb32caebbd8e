"""From files to the rules in force: the built-in ones, then the configuration's, then any on trial."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from monitor.config.matchers import glob_warning
from monitor.config.settings import Settings
from monitor.config.yaml.document import KeyPath
from monitor.config.yaml.syntax import QUOTE
from monitor.model.snapshot import Snapshot
from monitor.queries.lint import filter_warnings
from monitor.rules.building import RuleBuilder
from monitor.rules.entries import Entry, files_in, is_test, read_entries, skipped_files
from monitor.rules.rule import BUILT_IN, OWN_RULES, Rule, RuleSet, Selector
from monitor.rules.schema import RuleEntry
from monitor.util import resources
from monitor.util.globs import matches
from monitor.util.locale import format_duration
from monitor.util.problems import InputError, Place, Problem, choose, nearest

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
            builder = RuleBuilder(key if key in self.built_in else entries[0].keys.name, entries)
            try:
                rule = replace(builder.build(), origins=self._origins(key, entries))
                if self.settings and rule.enabled and rule.origins != (BUILT_IN,):
                    rule = with_known_channels(rule, builder, self.settings)
                    warnings += rule_warnings(rule, builder, self.settings)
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


def with_known_channels(rule: Rule, builder: RuleBuilder, settings: Settings) -> Rule:
    """The rule with its channels spelt as the configuration spells them."""
    if not (settings.instances or settings.channels):  # rules on their own, as in their author's repository
        return rule
    if rule.watch_list and not any(channel.type == "email" for channel in settings.channels.values()):
        cause = "`watch_list` needs an email channel, and the configuration has none."
        builder.refuse(("watch_list",), cause, "Add a channel with `type: email`.", on_key=True)
    if rule.notify is None:
        return rule
    spellings = {name.casefold(): name for name in settings.channels}
    notify = [
        name if name in settings.channels else spellings.get(name.casefold(), name) for name in rule.notify
    ]
    for index, name in enumerate(notify):
        if name not in settings.channels:
            mend = choose(name, settings.channels) or "The configuration has no channels. Add this one."
            builder.refuse(("notify", index), f"Unknown channel `{name}`.", mend)
    return replace(rule, notify=tuple(dict.fromkeys(notify)))


def rule_warnings(rule: Rule, builder: RuleBuilder, settings: Settings) -> Iterator[Problem]:
    match = rule.selection.match
    selectors: dict[KeyPath, Selector] = {("match",): match}
    selectors |= {("exclude", index): each for index, each in enumerate(rule.selection.exclude)}
    for at, selector in selectors.items() if settings.instances else ():
        for index, glob in enumerate(selector.sn_instance):
            if not any(matches(glob, name) for name in settings.instances):
                cause = f"`{glob}` matches no instance of the configuration."
                yield builder.problem((*at, "sn_instance", index), cause, choose(glob, settings.instances))
    yield from _glob_warnings(selectors, builder)
    yield from _excluded_matches(rule, builder)
    yield from _text_warnings(builder)
    if rule.kind != "measure":
        return
    nothing = Snapshot(time=0, window=settings.window).values_of([], [])
    if rule.by == ("queue",) and match.event and not match.queue and rule.when.judge(nothing, ()):
        cause = "This holds for a queue that has none of these events, even while they arrive in another."
        yield builder.problem(("when",), cause, "Name their queue in `match`, or use `by: []`.")
    for each, _ in rule.when.root.comparisons(negated=False):
        limit = 0 if isinstance(each.other, str) else each.other
        beyond = {">": limit >= settings.window, ">=": limit > settings.window}.get(each.sign)
        if each.name == "idle_for" and beyond:
            window = format_duration(settings.window)
            cause = f"`idle_for` is at most the window, {window}, so its comparison is never true."
            yield builder.problem(("when",), cause, "Use `finished == 0` with `for`, or widen the window.")


def _glob_warnings(selectors: dict[KeyPath, Selector], builder: RuleBuilder) -> Iterator[Problem]:
    for at, selector in selectors.items():
        for label, globs in (("queue", selector.queue), ("event", selector.event)):
            for index, glob in enumerate(globs):
                if odd := glob_warning(glob):
                    yield builder.problem((*at, label, index), *odd)


def _excluded_matches(rule: Rule, builder: RuleBuilder) -> Iterator[Problem]:
    match = rule.selection.match
    if any(_leaves_out(each, match) for each in rule.selection.exclude):
        whose = "the `exclude` that the rule inherits" if builder.inherited("exclude") else "`exclude`"
        cause = f"The rule can never fire: {whose} leaves out all that it matches."
        mend = "Change `match`, or give another `exclude`, such as `exclude: []`."
        yield builder.problem(("match" if match != Selector() else "exclude",), cause, mend)


def _leaves_out(exclude: Selector, match: Selector) -> bool:
    """Whether `exclude` covers all of `match`. One glob covers another if it matches the other's text."""
    wanted = asdict(match)
    return all(
        matches([each for each in globs if "?" not in each or "*" not in glob], glob)  # ? is not *
        for label, globs in asdict(exclude).items()
        if globs
        for glob in wanted[label] or ("*",)
    )


def _text_warnings(builder: RuleBuilder) -> Iterator[Problem]:
    for flaw in filter_warnings(builder.keys.query):
        yield builder.problem(("query",), f"`query`: {flaw.cause}.", flaw.mend, offset=flaw.offset)
    # A comment that is meant has a space after its #, and does not go on as the value would.
    for key, goes_on in (("query", r"\S\^\w"), ("summary", r"\{\{")):
        if re.search(rf"^#[^\s#]|{goes_on}", builder.comment_after(key)):
            cause = f"`{key}` ends before ` #`, where a comment starts."
            yield builder.problem((key,), cause, QUOTE, offset=len(getattr(builder.keys, key)))
