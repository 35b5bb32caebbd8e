"""Warnings about the configuration and the rules taken together."""

from collections.abc import Iterator

from monitor.alerts.alert import firing_alert
from monitor.alerts.routing import route
from monitor.alerts.silences import matcher_warnings
from monitor.config.channels import EmailSettings
from monitor.config.settings import Settings
from monitor.rules.rule import Rule, RuleSet
from monitor.util.problems import Problem


def setup_warnings(settings: Settings, rules: RuleSet) -> list[str]:
    found = [
        *settings.origin.warnings,
        *rules.warnings,
        *_of_windows(settings, rules),
        *_unreachable_receivers(settings, rules),
    ]
    return list(map(str, found))


def _of_windows(settings: Settings, rules: RuleSet) -> Iterator[Problem]:
    for index, window in enumerate(settings.maintenance):
        for text in matcher_warnings(window.match, settings.instances, rules):
            cause = f"Maintenance window `{window.name}`: {text}"
            yield settings.origin.document.problem(("maintenance", index, "match"), cause)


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
    return {each.channel for alert in alerts for each in route(alert, rule, settings.channels)}


def _instances(rule: Rule, settings: Settings) -> list[str]:
    if settings.instances:
        return [name for name in settings.instances if rule.selection.on(name)]
    # They may be given elsewhere, as when rules are linted, so any that a channel names could exist.
    return ["", *(name for channel in settings.channels.values() for name in channel.instances)]
