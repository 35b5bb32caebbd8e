"""The options that several commands share, and how they are read."""

from pathlib import Path
from typing import Annotated, TypeAlias
from zoneinfo import ZoneInfo

import typer

from monitor.config.fields import read_zone
from monitor.config.settings import Settings, same_name
from monitor.exports.cells import DateOrder
from monitor.util.locale import UTC_ZONE
from monitor.util.problems import FieldError, InputError, Problem, choose

ConfigOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The configuration file. Default: $SYSEVENT_CONFIG, else ./monitor.yaml.",
        show_default=False,
    ),
]
JsonOption: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON.")]
CsvOption: TypeAlias = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
OutputOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Ends in .html, .csv or .json; - prints. Default: a new HTML file.",
    ),
]
InstancesOption: TypeAlias = Annotated[
    str | None, typer.Option("--instance", metavar="NAME", help="Only this instance. Default: all.")
]
InstanceOption: TypeAlias = Annotated[
    str | None, typer.Option("--instance", metavar="NAME", help="Needed if there are several.")
]
TimezoneOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Of the times in CSV and XLSX files. Default: UTC."),
]
DateOrderOption: TypeAlias = Annotated[
    DateOrder | None,
    typer.Option("--date-order", case_sensitive=False, help="For a file whose dates could be read two ways."),
]


def chosen_instances(settings: Settings, written: str | None) -> list[str]:
    """The instance that was named, in any letter case, or else all of them."""
    names = list(settings.instances)
    if not written:
        return names
    if name := same_name(written.strip(), names):
        return [name]
    raise InputError(Problem(f"There is no instance {written}.", choose(written, names)))


def chosen_instance(settings: Settings, written: str | None) -> str:
    """The instance that was named, or else the only one."""
    names = chosen_instances(settings, written)
    if len(names) > 1:
        mend = f"Name one with --instance: {', '.join(names)}."
        raise InputError(Problem("There are several instances.", mend))
    return names[0]


def zone_of(written: str | None) -> ZoneInfo:
    """Reads --timezone as the configuration's `timezone` is read."""
    try:
        return UTC_ZONE if written is None else read_zone(written)
    except FieldError as error:
        raise InputError(Problem(f"--timezone: {written} {error.cause}.", error.mend)) from None
