"""The digest's entries as templates and chat messages see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from monitor.alerts.alert import Alert
from monitor.alerts.notice import Notice, Trend
from monitor.model.measures import title_of
from monitor.model.message import joined, translated
from monitor.notify.view import AlertView, one_line
from monitor.rules.templating import Figure
from monitor.util.locale import N_, _, format_time
from monitor.util.units import format_duration

_MOST_ENTRIES = 300  # more would pass the cap on a template's output
_CHANGE = 1.25  # of the latest day's peak against the median of the days before
_TRENDS = {"rising": N_("rising"), "steady": N_("steady"), "falling": N_("falling")}


@dataclass(frozen=True, slots=True, kw_only=True)
class DigestEntry:
    """docs/templates.md describes each field."""

    alert: AlertView
    culprit: str
    how_often: str
    ongoing: bool
    started: str
    lasted: str
    measure: str
    peaks: tuple[Figure | None, ...]
    direction: str
    trend: str


def digest_entries(notice: Notice, views: Sequence[AlertView]) -> tuple[DigestEntry, ...]:
    """What is rising comes first."""
    entries = map(_entry, notice.alerts, views, notice.trends)
    return tuple(sorted(entries, key=lambda entry: entry.direction != "rising")[:_MOST_ENTRIES])


def _entry(alert: Alert, view: AlertView, trend: Trend) -> DigestEntry:
    direction = _direction(trend.peaks)
    return DigestEntry(
        alert=view,
        culprit="" if view.event else one_line(alert.culprit or ""),
        how_often=_how_often(alert, trend),
        ongoing=alert.state == "firing" and alert.clearing_since is None,
        started=view.started if trend.start is None else format_time(trend.start),
        lasted=format_duration(trend.lasted) if trend.lasted else view.duration,
        measure=title_of(trend.measure) if trend.measure else "",
        peaks=tuple(None if peak is None else Figure(trend.measure, peak) for peak in trend.peaks),
        direction=direction,
        trend=_(_TRENDS[direction]),
    )


def _how_often(alert: Alert, trend: Trend) -> str:
    """Also says how it departed from the usual, if it did so on the latest day."""
    usual = alert.usual
    if usual is None:
        return ""
    is_recent = usual.back_since is None or usual.back_since >= (trend.start or 0)
    return one_line(translated(joined([usual.text, usual.departure if is_recent else ""])), 1000)


def _direction(peaks: Sequence[float | None]) -> str:
    known = [peak for peak in peaks if peak is not None]
    if len(known) < 2:
        return "steady"
    latest, before = known[-1], median(known[:-1])
    return "rising" if latest > before * _CHANGE else "falling" if latest * _CHANGE < before else "steady"
