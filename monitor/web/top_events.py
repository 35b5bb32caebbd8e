"""The events that weighed most on a queue, over a period."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from monitor.model.snapshot import Snapshot
from monitor.store.history import SlotValues
from monitor.util.clock import Timestamp

RANKED_BY = ("backlog", "busy_time", "errors")
_PLACES = 5


class Peak(NamedTuple):
    value: float
    slot: Timestamp
    queue: str
    event: str


def busiest_first(samples: Sequence[SlotValues]) -> list[Timestamp]:
    """No event exceeds its queue's figure, so the peaks lie in the slots that come first, by each measure."""
    rankings = []
    for name in RANKED_BY:
        positive = [(value, slot) for slot, values in samples if (value := values[name])]
        rankings.append([slot for _, slot in sorted(positive, reverse=True)])
    in_turn = chain.from_iterable(zip_longest(*rankings))
    return [slot for slot in dict.fromkeys(in_turn) if slot is not None]


def top_events(
    snapshots: Iterable[tuple[Timestamp, Snapshot]], queue: str, event: str
) -> dict[str, list[Peak]]:
    """By measure, each event's worst check. Windows can overlap, so a sum over checks would count twice."""
    peaks: dict[str, dict[tuple[str, str], Peak]] = {name: {} for name in RANKED_BY}
    for slot, snapshot in snapshots:
        tallies = [
            (home, name, tally)
            for home, named in snapshot.events.items()
            if queue in ("", home)
            for name, tally in named.items()
            if not event or name.casefold() == event.casefold()
        ]
        for measure in peaks.keys() - snapshot.unknown:
            figures = ((getattr(tally, measure), home, name) for home, name, tally in tallies)
            for value, home, name in heapq.nlargest(_PLACES, figures):
                known = peaks[measure].get((home, name))
                if value > (known.value if known else 0):
                    peaks[measure][home, name] = Peak(value, slot, home, name)
    return {name: heapq.nlargest(_PLACES, found.values()) for name, found in peaks.items()}
