"""`changes`: which events run slower or faster, or come more or less often, than before a time."""

import time
from typing import Annotated, Any

import typer

from monitor.causes.changes import EventChange, Level
from monitor.cli import options
from monitor.cli.output import ExitStatus, console, plain, print_json, say, table
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.config.matchers import event_globs
from monitor.store.changes import InstanceChanges, find_changes
from monitor.util import times
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.util.locale import Locale, format_duration, format_time, using


def changes(
    since: Annotated[
        str, typer.Option(metavar="TIME", help="The time of the release or fix, or a duration before now.")
    ],
    until: options.Until = None,
    baseline: Annotated[
        str, typer.Option(metavar="DURATION", help="How much time before --since to compare with.")
    ] = "7d",
    instance: options.Instances = None,
    event: options.Events = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """List the events that are slower, faster, more, fewer, new or gone, the largest effect first.

    It reads the monitor's database, never the instance. Exits with 3 when there is nothing to compare.

    Example: sysevent-monitor changes --since 6h
    """
    settings, now = load_settings(config, need_instances=False), time.time() // 1
    options.require_instances(settings)
    names, globs = options.chosen_instances(settings, instance), event_globs(event or ())
    with using(Locale(zone=settings.timezone)):
        period, before = options.period_of(since, until, now), times.duration(baseline, "--baseline")
        if not has_database(settings):
            raise typer.Exit(ExitStatus.UNKNOWN)
        with database_of(settings) as database, database.reading() as connection:
            found = [
                find_changes(connection, name, period, before, globs, settings.timezone) for name in names
            ]
        if as_json:
            span = {"since": rfc3339(period.since), "until": rfc3339(period.until), "baseline": before}
            print_json(span | {"instances": list(map(_instance_as_json, found))})
        for each in () if as_json else found:
            say(
                f"{each.name}, since {format_time(period.since)}, against {format_duration(before)} before",
                "bold",
            )
            _show(each)
    if not all(each.is_compared for each in found):
        raise typer.Exit(ExitStatus.UNKNOWN)


def _show(found: InstanceChanges) -> None:
    figures = ("An hour", "Each takes", "Processing a day")
    listed = table("Change", "Event", "Queue", *figures, right=figures)
    for each in found.changes:
        listed.add_row(each.kind, plain(each.event), plain(each.queue), *each.worded(" -> "))
    if found.changes:
        console().print(listed)
    elif found.is_compared:
        say("No change was found.")
    for problem in found.problems:
        say(problem, "yellow")


def _instance_as_json(found: InstanceChanges) -> dict[str, Any]:
    changed = list(map(_as_json, found.changes))
    return {"name": found.name, "compared": found.is_compared, "problems": found.problems, "changes": changed}


def _as_json(change: EventChange) -> dict[str, Any]:
    def rounded(level: Level) -> dict[str, float | None]:
        return {name: value and round(value, 4) for name, value in level._asdict().items()}

    return {
        "queue": change.queue,
        "event": change.event,
        "kind": change.kind,
        "before": rounded(change.before),
        "after": rounded(change.after),
        "effect": round(change.effect, 1),
        "began": rfc3339_or_none(change.began),
    }
