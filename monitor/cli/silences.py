"""`silences`: hold back notices for a time."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ExitStatus, console, labels_text, plain, print_json, say, table, warn
from monitor.cli.stored import database_of, has_database
from monitor.config.load import load_settings
from monitor.config.matchers import split_matchers, typed_matchers
from monitor.incidents.silences import Silence, covers, matcher_warnings
from monitor.rules.loading import load_rules
from monitor.store import alerts, history, silences
from monitor.util import times
from monitor.util.clock import rfc3339
from monitor.util.locale import Locale, format_time, using
from monitor.util.problems import InputError

app = typer.Typer(help="Hold back notices for a time. Alerts are still recorded.", no_args_is_help=True)


@app.command()
def add(
    matchers: Annotated[
        list[str],
        typer.Argument(
            metavar="LABEL=GLOB...",
            help="All must match; a,b means either. "
            "Labels: rule, instance, severity, queue, event, "
            "cause (the event that is blamed) and a rule's own.",
            show_default=False,
        ),
    ],
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="How long. Default: 2h.")
    ] = None,
    start: Annotated[
        str,
        typer.Option(metavar="TIME", help="When it begins: a time in `timezone`, or a duration from now."),
    ] = "now",
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it ends, in place of --for.")
    ] = None,
    comment: Annotated[str, typer.Option(help="Why, for whoever wonders later.")] = "",
    config: options.Config = None,
) -> None:
    """Silence the alerts that match. One that outlasts the silence is then announced.

    Example: sysevent-monitor silences add instance=prod queue=text_index --for 6h --comment "Re-index"
    """
    if length and until:
        raise InputError.of("Give --for or --until, not both.")
    settings, now = load_settings(config, need_instances=False), time.time()
    with using(Locale(zone=settings.timezone)):
        starts_at = times.moment(start, "--start", now, ahead=True)
        ends_at = (
            times.moment(until, "--until", now, ahead=True)
            if until
            else starts_at + times.duration(length or "2h", "--for")
        )
        span = f"from {format_time(starts_at)} until {format_time(ends_at)}"
    if ends_at <= max(starts_at, now):
        mend = f"Times are in {settings.timezone} unless they name an offset."
        raise InputError.of("The silence would be over before it began.", mend)
    globs = typed_matchers(pair for text in matchers for pair in split_matchers(text))
    silence = Silence(matchers=globs, starts_at=starts_at, ends_at=ends_at, comment=comment)
    if not settings.instances and not has_database(settings):  # no daemon would ever see the silence
        raise typer.Exit(ExitStatus.BAD_INPUT)
    rules = None
    with suppress(InputError):  # a broken rule file must not keep anyone from silencing an alert
        rules = load_rules(settings)
    with database_of(settings) as database, database.writing() as connection:
        warn(matcher_warnings(globs, settings.instances, rules, history.names_seen(connection, now)))
        silence = silences.add(connection, silence)
        covered = sum(covers(silence.matchers, alert) for alert in alerts.open_alerts(connection))
    say(f"Silence {silence.id} lasts {span}. Open alerts that it matches: {covered}.")


@app.command("list")
def list_silences(config: options.Config = None, as_json: options.Json = False) -> None:
    """List the silences that are in force or to come.

    Example: sysevent-monitor silences list
    """
    settings, found = load_settings(config, need_instances=False), []
    if has_database(settings):
        with database_of(settings) as database, database.reading() as connection:
            found = silences.ending_after(connection, time.time())
    if as_json:
        print_json(list(map(_as_json, found)))
    elif found:
        with using(Locale(zone=settings.timezone)):
            _show(found)
    else:
        say("No silence is in force.")


@app.command()
def remove(
    silence_id: Annotated[
        int, typer.Argument(metavar="ID", help="From `silences list`.", show_default=False)
    ],
    config: options.Config = None,
) -> None:
    """End a silence now. What it held back is announced at the next check.

    Example: sysevent-monitor silences remove 3
    """
    settings, ended = load_settings(config, need_instances=False), False
    if has_database(settings):
        with database_of(settings) as database, database.writing() as connection:
            ended = silences.end(connection, silence_id, time.time())
    if not ended:
        raise InputError.of(
            f"There is no silence {silence_id} to end.", "`silences list` shows those in force."
        )
    say(f"Silence {silence_id} has ended.")


def _as_json(silence: Silence) -> dict[str, object]:
    return {**vars(silence), "starts_at": rfc3339(silence.starts_at), "ends_at": rfc3339(silence.ends_at)}


def _show(found: Iterable[Silence]) -> None:
    listing = table("ID", "Matches", "From", "Until", "Comment", right=("ID",))
    for each in found:
        matchers = labels_text({label: ",".join(globs) for label, globs in each.matchers.items()})
        listing.add_row(
            str(each.id),
            matchers,
            format_time(each.starts_at),
            format_time(each.ends_at),
            plain(each.comment),
        )
    console().print(listing)
