"""`rules backtest`: what rules would have done, from the stored snapshots."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.analysis.backtest import Replay
from monitor.analysis.suggestions import suggest
from monitor.cli import options
from monitor.cli.output import ExitStatus, console, labels_text, plain, print_json, say, table
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.incidents.occurrences import KEPT_FOR
from monitor.rules.loading import load_rules
from monitor.rules.rule import Rule
from monitor.store import checks, silences
from monitor.util import times
from monitor.util.clock import Seconds, Timestamp, rfc3339
from monitor.util.locale import Locale, format_duration, format_time, plural, using
from monitor.util.problems import InputError

_LISTED = 40


def backtest(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Rule files, laid over those in force.", show_default=False),
    ] = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="A duration before now, or a time.")] = "14d",
    instance: options.Instances = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Print thresholds for each queue instead, as YAML.")
    ] = False,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Replay the stored snapshots: when would each rule have fired, for how long, with how many notices?

    Asks nothing of the instance.

    Example: sysevent-monitor rules backtest draft.yaml --since 14d
    """
    settings = load_settings(config, need_instances=False)
    if suggest and as_json:
        raise InputError.of("--suggest prints YAML, so it cannot go with --json.")
    names = options.chosen_instances(settings, instance)
    locale = Locale(zone=settings.timezone)
    with using(locale):
        start = times.moment(since, "--since", time.time())
    rule_sets = [load_rules(settings, files), load_rules(settings)] if files else [load_rules(settings)]
    if not has_database(settings):
        raise typer.Exit(ExitStatus.UNKNOWN)
    if not names:
        typer.echo(
            "No instance is configured, so there is nothing to replay. Add one under `instances`.", err=True
        )

    reports = []
    with database_of(settings) as database, database.reading() as connection:
        if suggest:
            raise typer.Exit(_suggest(connection, names, start))
        quiet = silences.ending_after(connection, start)
        for name in names:
            replays, slots = [Replay(rules, name, settings, quiet) for rules in rule_sets], []
            for replay in replays:
                replay.learn(checks.history(connection, name, start - KEPT_FOR, start))
            for slot, snapshot in checks.history(connection, name, start):
                slots.append(slot)
                for replay in replays:
                    replay.feed(slot, snapshot)
            reports.append((slots, replays[0], replays[-1]))
    if as_json:
        print_json({"instances": [_as_json(*report) for report in reports]})
    else:
        with using(locale):
            for report in reports:
                _show(*report)
    raise typer.Exit(ExitStatus.OK if any(slots for slots, *_ in reports) else ExitStatus.UNKNOWN)


def _suggest(connection: Connection, names: Sequence[str], start: Timestamp) -> ExitStatus:
    lines = [line for name in names for line in suggest(name, checks.history(connection, name, start))]
    typer.echo("\n  ".join(["rules:", *lines]))
    return ExitStatus.OK if any(line.startswith("-") for line in lines) else ExitStatus.UNKNOWN


def _lasted(alert: Alert, end: Timestamp) -> Seconds:
    return (alert.resolved_at or end) - (alert.fired_at or end)


def _outcome(replay: Replay, name: str, end: Timestamp) -> Mapping[str, Any] | None:
    """None if the rule is not in this set, or not for this instance."""
    rule = replay.rules.get(name)
    if rule is None or rule.selection.on(replay.state.instance) is None:
        return None
    alerts = [alert for alert in replay.alerts if alert.rule == name]
    return {
        "checks_judged": replay.judged[name],
        "firing_for": sum(_lasted(alert, end) for alert in alerts),
        "notices": replay.notices[name],
        "digests": replay.digests[name],
        "alerts": [
            {
                "labels": dict(alert.labels),
                "fired_at": rfc3339(alert.fired_at or end),
                "resolved_at": alert.resolved_at and rfc3339(alert.resolved_at),
                "summary": alert.summary,
            }
            for alert in alerts
        ],
    }


def _names(trial: Replay, in_force: Replay) -> list[str]:
    return list(dict.fromkeys(rule.name for replay in (in_force, trial) for rule in replay.rules.rules))


def _as_json(slots: Sequence[Timestamp], trial: Replay, in_force: Replay) -> dict[str, Any]:
    end = slots[-1] if slots else 0
    return {
        "name": trial.state.instance,
        "checks": len(slots),
        "from": rfc3339(slots[0]) if slots else None,
        "to": rfc3339(end) if slots else None,
        "messages": {"trial": dict(trial.sent), "in_force": dict(in_force.sent)},
        "rules": [
            {"rule": name, "trial": _outcome(trial, name, end), "in_force": _outcome(in_force, name, end)}
            for name in _names(trial, in_force)
        ],
    }


def _in_words(outcome: Mapping[str, Any] | None, rule: Rule | None) -> str:
    if outcome is None or rule is None:
        return "-"
    if not outcome["alerts"]:
        if outcome["checks_judged"]:
            return "never fires"
        return "no history: its query was never asked" if rule.question else "no history of its measures"
    alerts, notices = len(outcome["alerts"]), outcome["notices"]
    lasted = format_duration(outcome["firing_for"])
    digests = f", {plural(outcome['digests'], 'digest')}" if outcome["digests"] else ""
    return f"{plural(alerts, 'alert')}, {lasted}, {plural(notices, 'notice')}{digests}"


def _show(slots: Sequence[Timestamp], trial: Replay, in_force: Replay) -> None:
    out, instance = console(), trial.state.instance
    if not slots:
        say(f"{instance}: no snapshots are stored for this period.\n")
        return
    end = slots[-1]
    say(f"{instance}: {plural(len(slots), 'check')}, {format_time(slots[0])} to {format_time(end)}\n", "bold")
    sides = {"In force": in_force} if trial is in_force else {"On trial": trial, "In force": in_force}
    summary, shown = table("Rule", *sides), set()
    for name in _names(trial, in_force):
        cells = [_in_words(_outcome(replay, name, end), replay.rules.get(name)) for replay in sides.values()]
        differs = _outcome(trial, name, end) != _outcome(in_force, name, end)
        summary.add_row(name, *cells, style="bold" if differs else "")
        if differs or trial is in_force:
            shown.add(name)
    out.print(summary)
    for side, replay in sides.items():
        if counts := [f"{count:,} to {channel}" for channel, count in replay.sent.items()]:
            say(f"{side}, messages in all: {', '.join(counts)}.")
    for rule in trial.rules.rules:
        if 0 < trial.judged[rule.name] < len(slots):
            say(f"{rule.name} could be judged on only {trial.judged[rule.name]:,} of the checks.")

    alerts = [alert for alert in trial.alerts if alert.rule in shown]
    if alerts:
        listing = table("Fired", "For", "Rule", "Labels", right=("For",))
        for alert in alerts[-_LISTED:]:
            lasted = format_duration(_lasted(alert, end)) + ("" if alert.resolved_at else " so far")
            listing.add_row(
                format_time(alert.started_at), lasted, plain(alert.rule), labels_text(alert.labels)
            )
        out.print()
        out.print(listing)
    if len(alerts) > _LISTED:
        say(f"These are the latest {_LISTED} of {len(alerts):,}; --json gives all.")
    out.print()
