"""Warnings about the configuration and the rules taken together."""

from collections.abc import Iterator

from monitor.alerts.alert import firing_alert
from monitor.config.channels import EmailSettings
from monitor.config.settings import Settings
from monitor.incidents.routing import route
from monitor.incidents.silences import matcher_warnings
from monitor.rules.rule import Rule, RuleSet
from monitor.util.problems import Problem


def setup_warnings(settings: Settings, rules: RuleSet) -> list[str]:
    found = [
        *settings.origin.warnings,
        *rules.warnings,
        *_of_matchers(settings, rules),
        *_unreachable_receivers(settings, rules),
    ]
    return list(map(str, found))


def _of_matchers(settings: Settings, rules: RuleSet) -> Iterator[Problem]:
    for index, window in enumerate(settings.maintenance):
        for text in matcher_warnings(window.match, settings.instances, rules):
            cause = f"Maintenance window `{window.name}`: {text}"
            yield settings.origin.document.problem(("maintenance", index, "match"), cause)
    for name, channel in settings.channels.items():
        for key, matchers in (("match", channel.match), ("exclude", channel.exclude)):
            # Here `event` is matched as `cause` is: against the alert's own event, or its culprit.
            own = {"cause" if label == "event" else label: globs for label, globs in matchers.items()}
            for text in matcher_warnings(own, settings.instances, rules):
                yield settings.origin.document.problem(("channels", name, key), f"Channel `{name}`: {text}")
    if settings.channels and all(channel.match for channel in settings.channels.values()):
        cause = (
            "Every channel has a `match`, so nobody hears of the other alerts, such as instance_unreadable."
        )
        yield settings.origin.document.problem(("channels",), cause, "Keep one channel without `match`.")


def _unreachable_receivers(settings: Settings, rules: RuleSet) -> Iterator[Problem]:
    if not settings.channels:
        return
    reached = {rule.name: _channels_reached(rule, settings) for rule in rules.rules}
    used = set().union(*reached.values())
    for name, channel in settings.channels.items():
        if isinstance(channel, EmailSettings) and not channel.to and name not in used:
            cause = f"The channel `{name}` tells nobody: it has no `to`, and no rule's `watch_list` uses it."
            yield settings.origin.document.problem(("channels", name), cause, "Add `to`.")
    for rule in rules.rules:
        if rule.notify and not reached[rule.name] and _instances(rule, settings):
            cause = f"The rule `{rule.name}` tells nobody: no channel in its `notify` takes its alerts."
            mend = "Look at `to`, `min_severity` and `instances` of those channels."
            yield Problem(cause, mend, rule.origins[-1])


def _channels_reached(rule: Rule, settings: Settings) -> set[str]:
    alerts = (firing_alert(name, rule.name, rule.severity, 0, "") for name in _instances(rule, settings))
    # Which labels its alerts will have is not known here.
    unfiltered = {
        name: each.model_copy(update={"match": {}, "exclude": {}}) for name, each in settings.channels.items()
    }
    return {each.channel for alert in alerts for each in route(alert, rule, unfiltered)}


def _instances(rule: Rule, settings: Settings) -> list[str]:
    if settings.instances:
        return [name for name in settings.instances if rule.selection.on(name)]
    # They may be given elsewhere, as when rules are linted, so any that a channel names could exist.
    return ["", *(name for channel in settings.channels.values() for name in channel.instances)]
