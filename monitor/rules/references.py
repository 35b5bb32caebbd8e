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
from monitor.rules.building import Draft
from monitor.rules.rule import Rule
from monitor.rules.selection import Selector
from monitor.util.globs import matches
from monitor.util.problems import Problem, choose
from monitor.util.units import format_duration


def connect(rule: Rule, draft: Draft, settings: Settings) -> Rule:
    """The rule with its channels spelt as the configuration spells them."""
    if not (settings.instances or settings.channels):  # rules on their own, as in their author's repository
        return rule
    if rule.watch_list and not any(channel.type == "email" for channel in settings.channels.values()):
        cause = "`watch_list` needs an email channel, and the configuration has none."
        draft.refuse(("watch_list",), cause, "Add a channel with `type: email`.", on_key=True)
    if rule.notify is None:
        return rule
    spellings = {name.casefold(): name for name in settings.channels}
    notify = [
        name if name in settings.channels else spellings.get(name.casefold(), name) for name in rule.notify
    ]
    for index, name in enumerate(notify):
        if name not in settings.channels:
            mend = choose(name, settings.channels) or "The configuration has no channels. Add this one."
            draft.refuse(("notify", index), f"Unknown channel `{name}`.", mend)
    return replace(rule, notify=tuple(dict.fromkeys(notify)))


def rule_warnings(rule: Rule, draft: Draft, settings: Settings) -> Iterator[Problem]:
    match = rule.selection.match
    selectors: dict[KeyPath, Selector] = {("match",): match}
    selectors |= {("exclude", index): each for index, each in enumerate(rule.selection.exclude)}
    for at, selector in selectors.items() if settings.instances else ():
        for index, glob in enumerate(selector.sn_instance):
            if not any(matches(glob, name) for name in settings.instances):
                cause = f"`{glob}` matches no instance of the configuration."
                yield draft.problem((*at, "sn_instance", index), cause, choose(glob, settings.instances))
    yield from _odd_globs(selectors, draft)
    yield from _excluded_matches(rule, draft)
    yield from _misread_text(draft)
    for name in (name for name, value in rule.labels.items() if "{{" in value):
        cause = "A label is sent as it is written: it is not a template."
        yield draft.problem(("labels", name), cause, "Put what changes in `summary`.")
    if rule.kind != "measure":
        return
    nothing = Snapshot(time=0, window=settings.window).roll_up([], [])
    if rule.by == ("queue",) and match.event and not match.queue and rule.when.judge(nothing, ()):
        cause = "This holds for a queue that has none of these events, even while they arrive in another."
        yield draft.problem(("when",), cause, "Name their queue in `match`, or use `by: []`.")
    for each, _ in rule.when.root.comparisons(negated=False):
        limit = 0 if isinstance(each.other, str) else each.other
        beyond = {">": limit >= settings.window, ">=": limit > settings.window}.get(each.sign)
        if each.name == "idle_for" and beyond:
            window = format_duration(settings.window)
            cause = f"`idle_for` is at most the window, {window}, so its comparison is never true."
            yield draft.problem(("when",), cause, "Use `finished == 0` with `for`, or widen the window.")


def _odd_globs(selectors: dict[KeyPath, Selector], draft: Draft) -> Iterator[Problem]:
    for at, selector in selectors.items():
        for label, globs in (("queue", selector.queue), ("event", selector.event)):
            for index, glob in enumerate(globs):
                if odd := glob_warning(glob):
                    yield draft.problem((*at, label, index), *odd)


def _excluded_matches(rule: Rule, draft: Draft) -> Iterator[Problem]:
    match, exclude = rule.selection.match, rule.selection.exclude
    if draft.inherited("exclude"):
        whose, mend = (
            "the `exclude` that the rule inherits",
            "Add `exclude: []`, or write a rule of your own.",
        )
    else:
        whose, mend = "`exclude`", "Change one of the two."
    if any(_leaves_out(each, match) for each in exclude):
        cause = f"The rule can never fire: {whose} leaves out all that it matches."
        yield draft.problem(("match" if match != Selector() else "exclude",), cause, mend)
        return
    for label, globs in asdict(match).items():
        for index, glob in enumerate(globs):
            if any(_leaves_out(each, replace(match, **{label: (glob,)})) for each in exclude):
                yield draft.problem(("match", label, index), f"`{glob}` is left out by {whose}.", mend)


def _leaves_out(exclude: Selector, match: Selector) -> bool:
    """A glob that matches the text of another takes in all that the other does, unless ? stands for its *."""
    wanted = asdict(match)
    return all(
        matches([each for each in globs if "?" not in each or "*" not in glob], glob)
        for label, globs in asdict(exclude).items()
        if globs
        for glob in wanted[label] or ("*",)
    )


def _misread_text(draft: Draft) -> Iterator[Problem]:
    for flaw in filter_warnings(draft.keys.query):
        yield draft.problem(("query",), f"`query`: {flaw.cause}.", flaw.mend, offset=flaw.offset)
    # A comment that is meant has a space after its #, and does not go on as the value would.
    for key, goes_on in (("query", r"\S\^\w"), ("summary", r"\{\{")):
        if re.search(rf"^#[^\s#]|{goes_on}", draft.comment_after(key)):
            cause = f"`{key}` ends before ` #`, where a comment starts."
            yield draft.problem((key,), cause, QUOTE, offset=len(getattr(draft.keys, key)))
