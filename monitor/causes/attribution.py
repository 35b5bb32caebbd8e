"""Names the causes of a shortfall: the terms that have a fair share of it, the largest first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from monitor.causes import advice
from monitor.causes.baseline import LONG_WAIT
from monitor.causes.cause import Cause, Contribution
from monitor.causes.processors import fault_in
from monitor.causes.shortfall import Shortfall
from monitor.causes.surges import VERY_LONG_RUN, Surge
from monitor.causes.window import QueueWindow
from monitor.model.message import duration, message
from monitor.util.clock import Seconds
from monitor.util.locale import N_

_NOTICEABLE, _FAIR_SHARE = 0.05, 0.2
_ENOUGH_ALONE = 2 / 3  # of the processors' time: a cause this large is kept beside a far larger one
_MOST, _NEARLY_ALL = 0.8, 0.9
_MANY = 200  # events


class Attribution(NamedTuple):
    causes: tuple[Cause, ...] = ()  # the largest first
    remark: str = ""  # what can be said when there is no cause, for want of a baseline


def causes_of(shortfall: Shortfall, window: QueueWindow) -> Attribution:
    """Names the causes of a shortfall, whose latest window this is."""
    fault, total = fault_in(window), shortfall.total
    terms = _compared(shortfall) if shortfall.has_baseline else _unmistakable(shortfall)
    terms += _lost_time(shortfall, fault, is_alone=not terms)
    # During an upgrade nothing else can be mended. And claims can be stuck without delaying other events.
    if fault and (window.upgrading or (not terms and window.wait <= LONG_WAIT)):
        return Attribution((replace(fault, share=1),))
    terms.sort(key=lambda term: (-term.seconds, term.cause.key))
    causes = [replace(cause, share=round(seconds / total, 2) if total else 1) for cause, seconds in terms]
    return Attribution(tuple(causes), "" if causes or shortfall.has_baseline else _remark(shortfall))


def _compared(shortfall: Shortfall) -> list[Contribution]:
    total = shortfall.total
    if not shortfall.is_explained_by(total):
        return []
    return [
        Contribution(
            advice.for_event(each.kind, name, each.evidence(name), is_over=each.is_over), each.extra_work
        )
        for name, each in shortfall.surges.items()
        if _is_to_blame(each, total)
    ]


def _is_to_blame(surge: Surge, total: Seconds) -> bool:
    """The heavier an event was at its peak, the smaller the share that it needs."""
    if not (surge.usual or surge.finished or surge.arrived >= _MANY):
        return False  # until one has run, nothing says what it costs
    needed = 0 if surge.peak >= _ENOUGH_ALONE else _FAIR_SHARE if surge.peak >= _ENOUGH_ALONE / 2 else 0.5
    return surge.extra_work >= needed * total


def _unmistakable(shortfall: Shortfall) -> list[Contribution]:
    """Returns the events that alone fill the processors, or are nearly all of the work or of many events."""
    work, total = shortfall.extra_work, shortfall.total
    arrived = sum(each.arrived for each in shortfall.surges.values())
    seen_lost = sum(each.seconds for each in shortfall.lost.values() if not each.is_inferred)

    def is_unmistakable(surge: Surge) -> bool:
        if surge.peak > _NEARLY_ALL:
            return True
        if shortfall.backlog >= _MANY and surge.arrived >= _NEARLY_ALL * arrived and not seen_lost:
            return surge.extra_work >= work / 2
        if surge.mean > VERY_LONG_RUN:  # one batch of these delays events while other processors are idle
            return surge.extra_work >= max(work + seen_lost, shortfall.size) / 2
        return surge.extra_work >= max(_MOST * total, shortfall.size / 2)

    found = []
    for name, each in shortfall.surges.items():
        if is_unmistakable(each):
            text = (
                N_("%(event)s floods the queue: it is %(count)s of the %(whole)s events.")
                if each.kind == "flood"
                else N_("%(event)s is slow: %(mean)s each, and %(share)s of the work.")
            )
            count, share = round(each.arrived), _share_of_work(name, shortfall)
            evidence = message(
                text, event=name, count=count, whole=round(arrived), mean=duration(each.mean), share=share
            )
            found.append(Contribution(advice.without_baseline(each.kind, name, evidence), each.extra_work))
    return found


def _lost_time(shortfall: Shortfall, fault: Cause | None, *, is_alone: bool) -> Iterator[Contribution]:
    """Yields the losses that matter. One that the jobs show needs a smaller share than the others."""
    for kind, each in sorted(shortfall.lost.items(), key=lambda item: -item[1].seconds):
        is_certain = not each.is_inferred and kind != "stuck_claims"
        is_large = each.seconds >= (_NOTICEABLE if is_certain else _FAIR_SHARE) * shortfall.total
        if (is_large or is_alone) and (shortfall.has_baseline or not each.is_inferred):
            is_lately = each.is_inferred or each.last == shortfall.until
            goes_on = (fault and fault.kind == kind) or (is_lately and not shortfall.has_caught_up)
            yield Contribution(each.cause if goes_on else advice.over(each.cause), each.seconds)
            is_alone = False


def _remark(shortfall: Shortfall) -> str:
    if not shortfall.extra_work:
        return ""
    name = max(sorted(shortfall.surges), key=lambda name: shortfall.surges[name].extra_work)
    text = N_(
        "%(event)s is the most work, at %(share)s. There is no calm history to compare that with, "
        "so no event is blamed."
    )
    return message(text, event=name, share=_share_of_work(name, shortfall))


def _share_of_work(name: str, shortfall: Shortfall) -> str:
    return f"{shortfall.surges[name].extra_work / (shortfall.extra_work or 1):.0%}"
