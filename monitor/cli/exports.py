"""The options of the commands that read exported files."""

from typing import Annotated, TypeAlias
from zoneinfo import ZoneInfo

import typer

from monitor.config.local import read_zone
from monitor.exports.cells import DateOrder
from monitor.util.locale import UTC_ZONE
from monitor.util.problems import FieldError, InputError, Problem

TimezoneOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Of the times in CSV and XLSX files. Default: UTC."),
]
DateOrderOption: TypeAlias = Annotated[
    DateOrder | None,
    typer.Option("--date-order", case_sensitive=False, help="For a file whose dates could be read two ways."),
]


def zone_of(written: str | None) -> ZoneInfo:
    """Reads --timezone as the configuration's `timezone` is read."""
    try:
        return UTC_ZONE if written is None else read_zone(written)
    except FieldError as error:
        raise InputError(Problem(f"--timezone: {written} {error.cause}.", error.mend)) from None
