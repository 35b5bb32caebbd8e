"""Exported files on the command line: their options, and the record that they give."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias
from zoneinfo import ZoneInfo

import typer

from monitor.analysis.investigation.record import Record
from monitor.config.local import read_zone
from monitor.exports.cells import DateOrder
from monitor.exports.reading import read_exports
from monitor.util.locale import UTC_ZONE
from monitor.util.problems import FieldError, InputError, Problem
from monitor.util.times import Period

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


def record_of_files(paths: Sequence[Path], zone: ZoneInfo, order: DateOrder | None) -> Record:
    export = read_exports(paths, zone, order)
    return Record(
        rows=export.rows,
        period=Period(export.spans[0][0], export.latest),
        as_of=export.latest,
        spans=export.spans,
        missing=export.missing,
        problems=tuple(export.problems),
        files=tuple(sorted({path.name for path in paths})),
        assumed_zone=zone.key if export.local else "",
    )
