"""Finds processor time that was not worked while events were due, and why."""

from monitor.causes import advice
from monitor.causes.baseline import LONG_WAIT
from monitor.causes.cause import Cause, Contribution
from monitor.causes.window import QueueWindow
from monitor.model.message import duration, joined, message
from monitor.util.clock import HOUR, Seconds
from monitor.util.locale import N_

_STUCK: Seconds = 900
_MOST_OF_ONE = 0.75  # processor
_PAUSES = 0.2  # of the processors' time, which can pass between batches on a sound queue


def loss_in(window: QueueWindow, due: Seconds) -> Contribution | None:
    """Returns the loss of which the window holds direct evidence. Events were waiting for `due` seconds."""
    if window.upgrading:
        return Contribution(_upgrade(), window.processors * due)
    is_stopped = min(window["idle_for"], window["longest_wait"]) > LONG_WAIT
    # Claims from long before the wait began hold no processor, and show none at work.
    claims = [each for each in window.events.values() if each.claimed]
    is_held = any(each.oldest_claim <= window["longest_wait"] + _STUCK for each in claims)
    if is_stopped and not is_held:
        return Contribution(_no_processor(window), window.processors * min(window["idle_for"], due))
    if down := _down(window):
        return Contribution(_no_processor(window), down * due)
    if window.spare < _MOST_OF_ONE and not is_stopped:
        return None
    untouched = _untouched_for(window, window.wait + HOUR)
    if _hung_jobs(window) or untouched > (LONG_WAIT if is_stopped else _STUCK):
        return Contribution(_stuck_claims(window), due)
    return Contribution(_passed_over(window), due) if window.seen and _is_passed_over(window) else None


def idle_in(window: QueueWindow, due: Seconds) -> Contribution | None:
    """Returns idle time that only a lost processor explains, if no event has changed.

    Long runs make events wait beside idle processors, and so do the pauses between many quick batches.
    """
    is_unexplained = (
        window.values["busy_time"] is not None
        and window.wait > max(LONG_WAIT, 5 * window["max_duration"])
        and window.spare >= max(_MOST_OF_ONE, _PAUSES * window.processors)
        and not _is_passed_over(window)
        and not LONG_WAIT < window["oldest_claim"] <= window.wait + HOUR
        and (not window.baseline or window["finished"] <= 2 * window.baseline.rate * window.length)
    )
    if not is_unexplained:
        return None
    text = message(
        "The queue lacks processors: they worked only %(share)s of the time, while events waited up to "
        "%(wait)s and no event explained it.",
        share=f"{1 - window.spare / window.processors:.0%}",
        wait=duration(window.wait),
    )
    return Contribution(advice.advised("no_processor", text, advice.FIND_THE_JOB), window.spare * due)


def fault_in(window: QueueWindow) -> Cause | None:
    """Returns what is wrong with the queue's jobs or claims, whether or not it delays anything."""
    if window.upgrading:
        return _upgrade()
    if _down(window):
        return _no_processor(window)
    is_stuck = _hung_jobs(window) or _untouched_for(window, window["oldest_claim"]) > LONG_WAIT
    return _stuck_claims(window) if is_stuck else None


def _hung_jobs(window: QueueWindow) -> int:
    """Counts the jobs that are overdue only because they still run."""
    return min(int(window["jobs_failing"]), len(window.facts.long_runs))


def _down(window: QueueWindow) -> int:
    if window.seen:
        return max(window.seen.usual - window.seen.working, 0) if window.spare >= _MOST_OF_ONE else 0
    return int(window["jobs_missing"] + window["jobs_failing"]) - _hung_jobs(window)


def _untouched_for(window: QueueWindow, at_most: Seconds) -> Seconds:
    """Returns the age of the oldest claim that no processor is working through."""
    ages = (each.oldest_claim for each in window.events.values() if each.claimed and not each.claimed_wait)
    return max((age for age in ages if age <= at_most), default=0)


def _is_passed_over(window: QueueWindow) -> bool:
    """Whether old events wait while newer ones run on time, as a claim looks in rows once it is released."""
    others = max(window["max_delay"] + 2 * window["max_duration"], window["idle_for"])
    return window.values["max_delay"] is not None and window["oldest_wait"] > max(LONG_WAIT, 3 * others)


def _upgrade() -> Cause:
    text = message("An upgrade held the queue. The platform holds most events until one has finished.")
    return advice.advised("upgrade", text, advice.AWAIT_THE_UPGRADE)


def _no_processor(window: QueueWindow) -> Cause:
    facts, usual, down = [], window.processors, _down(window)
    if down:
        fact = N_("%(working)s of the usual %(usual)s processors worked")
        facts.append(message(fact, working=usual - down, usual=usual))
    if window.facts.usual_jobs:
        fact = N_("it has %(jobs)s of the %(usual)s jobs that it had all week")
        facts.append(message(fact, jobs=window["jobs"], usual=window.facts.usual_jobs))
    elif missing := window["jobs_missing"]:
        fact = N_("%(missing)s of %(expected)s expected jobs missing")
        facts.append(message(fact, missing=missing, expected=missing + window["jobs"]))
    if failing := window["jobs_failing"]:
        fact = N_("%(failing)s of %(jobs)s jobs in error or overdue")
        facts.append(message(fact, failing=failing, jobs=window["jobs"]))
    if window["waiting"] and window["idle_for"] > LONG_WAIT:
        fact = (
            N_("nothing finished for at least %(idle)s, with %(waiting)s waiting")
            if window["idle_for"] >= window.length
            else N_("nothing finished for %(idle)s, with %(waiting)s waiting")
        )
        facts.append(message(fact, idle=duration(window["idle_for"]), waiting=window["waiting"]))
    # A count of 0 jobs proves nothing, since a scheduled script need not name the queue that it serves.
    text = N_("The queue lacks processors: %(facts)s.") if down else N_("The queue is not moving: %(facts)s.")
    evidence = message(text, facts=joined(facts, N_("%(first)s; %(rest)s")))
    return advice.advised("no_processor", evidence, advice.RESTORE_THE_JOB if down else advice.FIND_THE_JOB)


def _stuck_claims(window: QueueWindow) -> Cause:
    text = N_("Claimed events are not finishing: %(claimed)s claimed, the oldest untouched for %(age)s.")
    evidence = message(text, claimed=window["claimed"], age=duration(window["oldest_claim"]))
    return advice.advised("stuck_claims", evidence, advice.FREE_THE_CLAIMS)


def _passed_over(window: QueueWindow) -> Cause:
    text = N_(
        "Events were passed over for %(wait)s while the processors had time to spare and started "
        "%(count)s others on time. They were probably claimed by a node that had gone."
    )
    evidence = message(text, wait=duration(window["oldest_wait"]), count=window["finished"])
    return advice.advised("stuck_claims", evidence, advice.FREE_THE_CLAIMS)
