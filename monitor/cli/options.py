"""The options that several commands share, and how they are read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias
from zoneinfo import ZoneInfo

import typer

from monitor.config.fields import read_zone
from monitor.config.settings import Settings, same_name
from monitor.exports.cells import DateOrder
from monitor.model.message import message
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_, UTC_ZONE, current
from monitor.util.problems import FieldError, InputError, choose
from monitor.util.times import Period, moment

STANDARD_OUTPUT = Path("-")  # as the value of --output

Config: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The configuration file. Default: $SYSEVENT_CONFIG, else ./monitor.yaml.",
        show_default=False,
    ),
]
Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv: TypeAlias = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
OutputFile: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Ends in .html, .csv or .json; - prints. Default: a new HTML file.",
    ),
]
Instances: TypeAlias = Annotated[
    str | None, typer.Option("--instance", metavar="NAME", help="Only this instance. Default: all.")
]
Instance: TypeAlias = Annotated[
    str | None, typer.Option("--instance", metavar="NAME", help="Needed if there are several.")
]
Events: TypeAlias = Annotated[
    list[str] | None, typer.Option("--event", metavar="GLOB", help="Only these events. Default: all.")
]
Until: TypeAlias = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", help="A time, or a duration before now. Default: now."),
]
Timezone: TypeAlias = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Of a file's times that name none. Default: UTC."),
]
OrderOfDates: TypeAlias = Annotated[
    DateOrder | None,
    typer.Option("--date-order", case_sensitive=False, help="For a file whose dates could be read two ways."),
]


def require_instances(settings: Settings) -> None:
    """Raises if none is configured, for a command that needs their names but not their logins."""
    if not settings.instances:
        raise InputError.of("No instance is configured.", "Add one under `instances`, or give --config.")


def unused_zone(written: str | None, zoned: Sequence[Path]) -> list[str]:
    """Says why a given --timezone was not used for these files."""
    if not written or zone_of(written).key == "UTC":
        return []
    text = N_("--timezone was not used for %(file)s: its times are stored values in UTC, or name their zone.")
    return [message(text, file=path.name) for path in zoned]


def chosen_instances(settings: Settings, written: str | None) -> list[str]:
    """The instance that was named, in any letter case, or else all of them."""
    names = list(settings.instances)
    if not written:
        return names
    if name := same_name(written.strip(), names):
        return [name]
    raise InputError.of(f"There is no instance {written}.", choose(written, names))


def chosen_instance(settings: Settings, written: str | None) -> str:
    """The instance that was named, or else the only one."""
    names = chosen_instances(settings, written)
    if len(names) > 1:
        mend = f"Name one with --instance: {', '.join(names)}."
        raise InputError.of("There are several instances.", mend)
    return names[0]


def period_of(since: str | None, until: str | None, now: Timestamp, usual: Seconds = 0) -> Period:
    """Reads --since and --until, in the current zone. Without --since, the period is `usual` long."""
    end = moment(until or "now", "--until", now)
    start = moment(since, "--since", now) if since else end - usual
    if start >= end:
        mend = f"Times are in {current().zone} unless they name an offset."
        raise InputError.of("--since must be before --until.", mend)
    return Period(start, end)


def zone_of(written: str | None, option: str = "--timezone") -> ZoneInfo:
    """Reads a zone as the configuration's `timezone` is read."""
    try:
        return UTC_ZONE if written is None else read_zone(written)
    except FieldError as error:
        raise InputError.of(f"{option}: {written} {error.cause}.", error.mend) from None


@dataclass(frozen=True)
class Output:
    format: str  # html, csv or json
    path: Path | None  # None: standard output

    def write(self, contents: bytes) -> None:
        if self.path is None:
            typer.echo(contents, nl=False)
            return
        try:
            self.path.write_bytes(contents)
        except OSError as error:
            raise InputError.of(f"Cannot write {self.path}: {error.strerror}.") from None


def choose_output(
    path: Path | None,
    *,
    html_name: str,
    as_json: bool = False,
    as_csv: bool = False,
    formats: Sequence[str] = ("html", "csv", "json"),
) -> Output:
    """Reads --output, --json and --csv. Call it before the work: it refuses a file that cannot be written.

    Without --output, JSON and CSV are printed, and HTML goes to the file `html_name`.
    """
    if as_json and as_csv:
        raise InputError.of("Give --json or --csv, not both.")
    flag = "json" if as_json else "csv" if as_csv else None
    if path == STANDARD_OUTPUT or (path is None and flag):
        return Output(flag or "html", None)
    path = path or Path(html_name)
    chosen = flag or ("html" if path.suffix.lower() == ".htm" else path.suffix.lower().removeprefix("."))
    if chosen not in formats:
        *endings, last = (f".{each}" for each in formats)
        flags = " or ".join(f"--{each}" for each in formats if each != "html")
        mend = f"End it in {', '.join(endings)} or {last}, or add {flags}."
        raise InputError.of(f"The name {path} does not say which format to write.", mend)
    if not _can_write(path):
        raise InputError.of(f"Cannot write {path}.", "Name a file in a folder that you can write to.")
    return Output(chosen, path)


def _can_write(path: Path) -> bool:
    try:
        return not path.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)
    except OSError:  # such as a name that is too long
        return False
