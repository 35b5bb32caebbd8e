"""Judges a run by what the receivers saw, against what was done to the instance."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import NamedTuple

USUAL = "nightly"  # the queue whose incidents people hear of only in a digest


class Incident(NamedTuple):
    instance: str
    queue: str
    number: int  # also its backlog, which is how a notice or a record gives it away

    def __str__(self):
        return f"{self.instance}/{self.queue}/{self.number}"


class Arrival(NamedTuple):
    """One attempt to give one destination one notice."""

    destination: str
    id: str
    status: str  # firing, update, resolved or digest
    incidents: tuple[Incident, ...]
    taken: bool  # the receiver kept it
    confirmed: bool  # and said so
    threads: frozenset[str] = frozenset()  # a mail's `References`


def faults(incidents, arrivals, records, destinations, interruptions):
    """Every broken promise, in words. `records` are pairs of an incident and its state."""
    found = list(_of_records(incidents, records))
    for destination in destinations:
        own = [each for each in arrivals if each.destination == destination]
        notices = [each for each in own if each.status != "digest"]
        usual = [each for each in incidents if each.queue == USUAL and "@" in destination]
        told = [each for each in incidents if each not in usual]
        broken = (
            *_of_order(told, notices),
            *_of_ids(notices),
            *_of_threads(notices),
            *(f"no digest listed {each}" for each in usual if not is_digested(each, destination, own)),
            *_of_waste(own, interruptions),
        )
        found += [f"{destination}: {fault}" for fault in broken]
    return found


def repeats(arrivals):
    taken = [(each.destination, each.id) for each in arrivals if each.taken]
    return len(taken) - len(set(taken))


def is_digested(incident, destination, arrivals):
    digests = (each for each in arrivals if (each.destination, each.status) == (destination, "digest"))
    return any(each.taken and incident in each.incidents for each in digests)


def _of_threads(arrivals):
    starts = {one: each.threads for each in arrivals if each.status == "firing" for one in each.incidents}
    for arrival in arrivals:
        for incident in arrival.incidents:
            if starts.get(incident) and not starts[incident] & arrival.threads:
                yield f"{incident} ended outside its thread"


def _of_records(incidents, records):
    counts = Counter(incident for incident, _ in records)
    yield from (f"{each} has {counts[each]} records" for each in incidents if counts[each] != 1)
    yield from (f"{each} is on record but never happened" for each in counts if each not in incidents)
    yield from (f"{each} is still {state}" for each, state in records if state != "resolved")


def _of_order(incidents, arrivals):
    """A queue's news is start, end, start, end. A repeat may come only before the next piece of news."""
    owed, heard = defaultdict(list), defaultdict(list)
    for incident in incidents:
        is_updated = any(each.status == "update" and incident in each.incidents for each in arrivals)
        owed[incident[:2]] += [(incident, each) for each in ("firing", *["update"] * is_updated, "resolved")]
    for arrival in arrivals:
        if not arrival.incidents:
            yield f"notice {arrival.id} is about no incident"
        for incident in arrival.incidents if arrival.taken else ():
            heard[incident[:2]].append((incident, arrival.status))
    for queue in owed.keys() | heard.keys():
        news = [each for each, _ in groupby(heard[queue])]
        if lost := [each for each in owed[queue] if each not in news]:
            yield from (f"never heard that {incident} was {status}" for incident, status in lost)
        elif news != owed[queue]:
            incident, status = next(a for a, b in zip(news, [*owed[queue], None], strict=False) if a != b)
            yield f"heard out of turn that {incident} was {status}"


def _of_ids(arrivals):
    ids, contents = defaultdict(set), defaultdict(set)
    for arrival in arrivals:
        contents[arrival.id].add((arrival.status, arrival.incidents))
        for incident in arrival.incidents:
            ids[incident, arrival.status].add(arrival.id)
    yield from (f"{news[0]} {news[1]} came under {len(own)} ids" for news, own in ids.items() if len(own) > 1)
    yield from (f"notice {key} changed between attempts" for key, said in contents.items() if len(said) > 1)


def _of_waste(arrivals, interruptions):
    """Once a notice is confirmed, only an interruption before that was recorded excuses another attempt."""
    confirmed, needless = set(), 0
    for arrival in arrivals:
        needless += arrival.id in confirmed
        (confirmed.add if arrival.confirmed else confirmed.discard)(arrival.id)
    if needless > interruptions:
        yield f"{needless} confirmed notices came again, after only {interruptions} interruptions"
