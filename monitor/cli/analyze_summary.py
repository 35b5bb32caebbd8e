"""The short summary that `analyze` prints."""

from monitor.alerts.wording import cause_title
from monitor.analysis.investigation.analysis import Analysis, WhatIf
from monitor.analysis.investigation.incidents import Incident
from monitor.analysis.investigation.what_if import Outcome
from monitor.cli.common import console, plain, table
from monitor.util.locale import format_time
from monitor.util.units import format_duration, plural


def summarise(analysis: Analysis) -> None:
    record, incidents = analysis.record, analysis.incidents
    period = f"{format_time(record.period.since)} to {format_time(record.period.until)}"
    found = plural(len(incidents), "incident") if incidents else "no incident among them"
    _say(f"{plural(len(record.rows), 'event')} from {period}: {found}.", "bold")
    if record.assumed_zone:
        _say(f"The files' times were read as {record.assumed_zone}; --timezone changes that.")
    for place in analysis.largest:
        _describe(incidents[place])
    if more := len(incidents) - len(analysis.largest):
        _say(f"\nThe report lists {more:,} more.")
    if analysis.what_if:
        _forecast(analysis.what_if)


def _say(text: str, style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def _describe(incident: Incident) -> None:
    end = "and not over" if incident.end is None else f"to {format_time(incident.end)}"
    kind = cause_title(incident.cause.kind) if incident.cause else "no clear cause"
    _say(f"\nQueue {incident.queue}, from {format_time(incident.start)} {end}: {kind}", "bold")
    if incident.max_delay is not None:
        _say(f"  {incident.late:,} started late, the worst by {format_duration(incident.max_delay)}.")
    if incident.longest_wait is not None:
        _say(f"  {incident.overdue:,} still wait, the oldest for {format_duration(incident.longest_wait)}.")
    if incident.cause:
        _say(f"  {incident.cause.text}\n  {incident.cause.mend}")


def _forecast(what_if: WhatIf) -> None:
    for trial in what_if.trials:
        verdict = "fits" if trial.fits else "does not fit, so there is no forecast"
        _say(f"\nReplayed unchanged, the model of queue {trial.queue} {verdict}.", "bold")
        _say(f"  Recorded: {_outcome(trial.recorded)}. Replayed: {_outcome(trial.replayed)}.")
    if what_if.fits:
        rows = table("Queue", "Processors", "Before", "After", right=("Processors",))
        for each in (forecast for change in what_if.changes for forecast in change.forecasts):
            before = _outcome(each.before) if each.before else "(new)"
            rows.add_row(plain(each.queue), str(each.processors), before, _outcome(each.after))
        console().print("", rows)


def _outcome(outcome: Outcome) -> str:
    waiting = f", {outcome.waiting:,} still waiting" if outcome.waiting else ""
    return f"{outcome.late:,} late{waiting}, worst delay {format_duration(outcome.max_delay)}"
