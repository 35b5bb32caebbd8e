"""Checks a rule against the configuration, and for what is legal but probably not meant."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from monitor.config.patterns import glob_warning
from monitor.config.settings import Settings
from monitor.config.yaml.document import KeyPath
from monitor.config.yaml.syntax import QUOTE
from monitor.model.snapshot import Snapshot
from monitor.queries.query import filter_warnings
from monitor.rules.building import Definition
from monitor.rules.rule import Rule
from monitor.rules.selection import Selector
from monitor.util.globs import matches
from monitor.util.problems import Problem, choose
from monitor.util.units import format_duration


def with_known_channels(rule: Rule, definition: Definition, settings: Settings) -> Rule:
    """The rule with its channels spelt as the configuration spells them."""
    if not (settings.instances or settings.channels):  # rules on their own, as in their author's repository
        return rule
    if rule.watch_list and not any(channel.type == "email" for channel in settings.channels.values()):
        cause = "`watch_list` needs an email channel, and the configuration has none."
        definition.refuse(("watch_list",), cause, "Add a channel with `type: email`.", on_key=True)
    if rule.notify is None:
        return rule
    spellings = {name.casefold(): name for name in settings.channels}
    notify = [
        name if name in settings.channels else spellings.get(name.casefold(), name) for name in rule.notify
    ]
    for index, name in enumerate(notify):
        if name not in settings.channels:
            mend = choose(name, settings.channels) or "The configuration has no channels. Add this one."
            definition.refuse(("notify", index), f"Unknown channel `{name}`.", mend)
    return replace(rule, notify=tuple(dict.fromkeys(notify)))


def rule_warnings(rule: Rule, definition: Definition, settings: Settings) -> Iterator[Problem]:
    match = rule.selection.match
    selectors: dict[KeyPath, Selector] = {("match",): match}
    selectors |= {("exclude", index): each for index, each in enumerate(rule.selection.exclude)}
    for at, selector in selectors.items() if settings.instances else ():
        for index, glob in enumerate(selector.sn_instance):
            if not any(matches(glob, name) for name in settings.instances):
                cause = f"`{glob}` matches no instance of the configuration."
                yield definition.problem((*at, "sn_instance", index), cause, choose(glob, settings.instances))
    yield from _glob_warnings(selectors, definition)
    yield from _excluded_matches(rule, definition)
    yield from _text_warnings(definition)
    if rule.kind != "measure":
        return
    nothing = Snapshot(time=0, window=settings.window).values_of([], [])
    if rule.by == ("queue",) and match.event and not match.queue and rule.when.judge(nothing, ()):
        cause = "This holds for a queue that has none of these events, even while they arrive in another."
        yield definition.problem(("when",), cause, "Name their queue in `match`, or use `by: []`.")
    for each, _ in rule.when.root.comparisons(negated=False):
        limit = 0 if isinstance(each.other, str) else each.other
        beyond = {">": limit >= settings.window, ">=": limit > settings.window}.get(each.sign)
        if each.name == "idle_for" and beyond:
            window = format_duration(settings.window)
            cause = f"`idle_for` is at most the window, {window}, so its comparison is never true."
            yield definition.problem(("when",), cause, "Use `finished == 0` with `for`, or widen the window.")


def _glob_warnings(selectors: dict[KeyPath, Selector], definition: Definition) -> Iterator[Problem]:
    for at, selector in selectors.items():
        for label, globs in (("queue", selector.queue), ("event", selector.event)):
            for index, glob in enumerate(globs):
                if odd := glob_warning(glob):
                    yield definition.problem((*at, label, index), *odd)


def _excluded_matches(rule: Rule, definition: Definition) -> Iterator[Problem]:
    match = rule.selection.match
    if any(_leaves_out(each, match) for each in rule.selection.exclude):
        whose = "the `exclude` that the rule inherits" if definition.inherited("exclude") else "`exclude`"
        cause = f"The rule can never fire: {whose} leaves out all that it matches."
        mend = "Change `match`, or give another `exclude`, such as `exclude: []`."
        yield definition.problem(("match" if match != Selector() else "exclude",), cause, mend)


def _leaves_out(exclude: Selector, match: Selector) -> bool:
    """Whether `exclude` covers all of `match`. One glob covers another if it matches the other's text."""
    wanted = asdict(match)
    return all(
        matches([each for each in globs if "?" not in each or "*" not in glob], glob)  # ? is not *
        for label, globs in asdict(exclude).items()
        if globs
        for glob in wanted[label] or ("*",)
    )


def _text_warnings(definition: Definition) -> Iterator[Problem]:
    for flaw in filter_warnings(definition.keys.query):
        yield definition.problem(("query",), f"`query`: {flaw.cause}.", flaw.mend, offset=flaw.offset)
    # A comment that is meant has a space after its #, and does not go on as the value would.
    for key, goes_on in (("query", r"\S\^\w"), ("summary", r"\{\{")):
        if re.search(rf"^#[^\s#]|{goes_on}", definition.comment_after(key)):
            cause = f"`{key}` ends before ` #`, where a comment starts."
            yield definition.problem((key,), cause, QUOTE, offset=len(getattr(definition.keys, key)))
