"""Checks a rule against the configuration, and for what is legal but probably not meant."""

from collections.abc import Iterator
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.files.document import KeyPath
from monitor.globs import matches
from monitor.problems import Problem, choose
from monitor.rules.building import Draft
from monitor.rules.rule import Rule
from monitor.rules.selection import Selector
from monitor.snapshot import Snapshot
from monitor.units import format_duration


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


def cautions(rule: Rule, draft: Draft, settings: Settings) -> Iterator[Problem]:
    match = rule.selection.match
    selectors: dict[KeyPath, Selector] = {("match",): match}
    selectors |= {("exclude", index): each for index, each in enumerate(rule.selection.exclude)}
    for at, selector in selectors.items() if settings.instances else ():
        for index, glob in enumerate(selector.sn_instance):
            if not any(matches(glob, name) for name in settings.instances):
                cause = f"`{glob}` matches no instance of the configuration."
                yield draft.problem((*at, "sn_instance", index), cause, choose(glob, settings.instances))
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
