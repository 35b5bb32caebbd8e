"""The period of a report, and the one that it is compared with."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from monitor.analysis.rollup import Span
from monitor.util.clock import Timestamp
from monitor.util.locale import _
from monitor.util.problems import InputError, Problem


@dataclass(frozen=True)
class ReportPeriod:
    span: Span
    before: Span  # what it is compared with
    month: date | None = None  # its first day, if it is a calendar month


def month_period(written: str, option: str, zone: tzinfo) -> ReportPeriod:
    """A calendar month in the zone, written as 2026-11."""
    found = re.fullmatch(
        r"(2[0-9]{3})[-/.年](0?[1-9]|1[0-2])月?", unicodedata.normalize("NFKC", written).strip()
    )
    if not found:
        cause = _("%(option)s: %(text)s is not a month.", option=option, text=repr(written))
        raise InputError(Problem(cause, _("Write it like 2026-11.")))
    first = datetime(int(found[1]), int(found[2]), 1, tzinfo=zone)
    earlier, later = ((first + timedelta(days)).replace(day=1).timestamp() for days in (-1, 31))
    return ReportPeriod(Span(first.timestamp(), later), Span(earlier, first.timestamp()), first.date())


def any_period(since: Timestamp, until: Timestamp) -> ReportPeriod:
    return ReportPeriod(Span(since, until), Span(since - (until - since), since))
