"""What to do about each cause: a first step that can be taken at once, with its cost, and the lasting fix."""

from dataclasses import replace
from typing import NamedTuple

from monitor.causes.cause import Cause, CauseKind
from monitor.model.explanation import FLOWS, SHARED_EVENTS
from monitor.model.message import joined, message
from monitor.util.locale import N_


class Advice(NamedTuple):
    first_step: str
    fix: str


RESTORE_THE_JOB = Advice(
    N_(
        "In System Scheduler > Scheduled Jobs, set the queue's job to Ready if it is in Error; if it is "
        "gone, look at its node and at the Queue Registry. Nothing is lost, but all that waited then runs "
        "and sends its mail."
    ),
    N_("Find why the job failed or went: read the system log, and look for a recent clone or upgrade."),
)
FIND_THE_JOB = Advice(
    N_(
        "Find the queue's jobs in System Scheduler > Scheduled Jobs or the Queue Registry, and see that each "
        "runs and that its node has a free worker. Looking changes nothing, and waiting events are not lost."
    ),
    N_(
        "If no job serves the queue, make one. If jobs wait for a worker, find the other jobs that hold them."
    ),
)
FREE_THE_CLAIMS = Advice(
    N_(
        "See whether the node in claimed_by is online. If it is gone, use Reprocess Event on the events that "
        "it held; one that had begun may then act twice. If it is online, look for the job in System "
        "Diagnostics > Active Transactions (All Nodes); killing it leaves one event half done."
    ),
    N_("Find why the node went, or give the handler that hung a time-out."),
)
AWAIT_THE_UPGRADE = Advice(
    N_("Wait for it to end. The events are kept, and run late."),
    N_("Afterwards, see that the backlog drains: event jobs can go missing in an upgrade."),
)
_HAS_ENDED = N_("Nothing for now: this has ended. See that the backlog drains.")
_FOR_AN_EVENT = {
    "flood": Advice(
        N_(
            "Stop the import, job or business rule that fires %(event)s. Its work stays undone until you "
            "start it again, and the events that already wait must still run."
        ),
        N_("Have it fire fewer events, or at a quiet hour."),
    ),
    "slow_handler": Advice(
        N_(
            "If its work can wait, deactivate the script action or notification that handles %(event)s. "
            "Meanwhile these events finish without that work, so note the time: you must reprocess them."
        ),
        N_("Undo the change that slowed the handler, or give its outbound call a short time-out."),
    ),
}
# Such an event carries the work of many owners, and has no script action to switch off.
_FOR_A_SHARED_EVENT = {
    "flood": Advice(
        N_(
            "Group the waiting %(event)s events by Table, and stop only the import, job or sender behind "
            "most of them. Its work stays undone meanwhile, and the events that already wait must still run."
        ),
        N_("Have it fire fewer events, or at a quiet hour."),
    ),
    "slow_handler": Advice(
        N_(
            "Sort the finished %(event)s events by Processing duration, to find the one notification, "
            "inbound action or flow that is slow. If you deactivate it, its work is not done meanwhile."
        ),
        N_("Undo the change that slowed the handler, or give its outbound call a short time-out."),
    ),
}


def advised(kind: CauseKind, evidence: str, advice: Advice, event: str | None = None) -> Cause:
    parts = {"event": event} if event else {}
    mend = message(advice.first_step, **parts)
    return Cause(kind=kind, event=event, text=evidence, mend=mend, fix=message(advice.fix))


def for_event(kind: CauseKind, event: str, evidence: str, *, is_over: bool = False) -> Cause:
    choices = _FOR_A_SHARED_EVENT if event.lower() in SHARED_EVENTS else _FOR_AN_EVENT
    cause = advised(kind, evidence, choices[kind], event)
    return over(cause) if is_over else cause


def without_baseline(kind: CauseKind, event: str, evidence: str) -> Cause:
    """Advises only looking, since the event may always be like this."""
    text = joined([evidence, message("There is no calm history to compare that with.")])
    first_step = N_(
        "Before you change anything, find out whether this is usual for %(event)s: see what fires and "
        "handles it, and whether that changed lately."
    )
    return replace(for_event(kind, event, text), mend=message(first_step, event=event))


def over(cause: Cause) -> Cause:
    """Replaces the first step of a cause that has ended, since taking it would only do harm."""
    return replace(cause, mend=message(_HAS_ENDED))


def has_ended(cause: Cause) -> bool:
    return cause.mend == _HAS_ENDED


def can_move(event: str) -> bool:
    """Whether the event registry can give it another queue. Flows have their own handler and jobs."""
    return event.lower() != FLOWS
