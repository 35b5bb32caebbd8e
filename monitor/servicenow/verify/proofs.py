"""The proof that comes before every read, since an instance answers many wrong questions with HTTP 200."""

from dataclasses import replace
from math import ceil, floor

from monitor.model.message import message
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED, TABLE
from monitor.servicenow.verify import learning
from monitor.util.clock import Clock, Seconds, Timestamp

_CLOCK_TOLERANCE: Seconds = 120
_FRESH_SAMPLE = 10  # row ACLs apply after the limit, so two would be too few


def proven_time(client: Client, clock: Clock, *, grace: Seconds = 0) -> Timestamp:
    """Proves the account's reads, adapts the client to the instance, and gives the instance's time.

    That takes one request, unless the client's profile has to be learned: at first, when the proof fails, and
    when it is more than `grace` past its time. Raises `ReadError` if the instance cannot be read.
    """
    profile = client.profile
    if not (profile.witnesses and 0 <= clock() - profile.learned_at < profile.lasts + grace):
        return relearn(client, clock)
    if (profile.literal_zone or profile.aggregate_zone) and profile.compares(CREATED):
        # Only a new event shows that the zone's clocks have been changed.
        rows = learning.sample(client, clock() + profile.skew, _FRESH_SAMPLE)
        client.profile = replace(profile, witnesses=learning.witnesses(rows))
    return _proven_clock(client, clock) if learning.is_proven(client) else relearn(client, clock)


def relearn(client: Client, clock: Clock) -> Timestamp:
    """As `proven_time`, but it takes nothing from earlier for granted."""
    client.profile = learning.learn(client, clock())
    return _proven_clock(client, clock)


def prove_again(client: Client) -> bool:
    """For after an empty answer: access may have been lost since the read began."""
    if not learning.is_proven(client):
        raise ReadError.of(
            "unproven",
            message("The instance stopped honouring a filter on %(table)s during the check.", table=TABLE),
        )
    return True


def _proven_clock(client: Client, clock: Clock) -> Timestamp:
    """The Date header, or our own clock where a proxy writes a wrong one. Two that agree need no proof."""
    profile, ours = client.profile, clock() // 1
    date = client.using(replace(profile, own_clock=False)).instance_time
    if date is not None:
        is_usual = min(abs(date - ours), abs(date - ours - profile.skew)) <= _CLOCK_TOLERANCE
        if is_usual and (profile.witnesses[0].created or 0) <= date + _CLOCK_TOLERANCE:
            client.profile = replace(profile, own_clock=False)
            return date
        if not profile.own_clock and _is_now(client, date):
            client.profile = replace(profile, skew=date - ours)
            return date
    if _is_now(client, ours):
        client.profile = replace(profile, own_clock=True, skew=0)
        return ours
    text = message(
        "Neither the Date header of the replies nor this machine has the time of the instance's own clock."
    )
    raise ReadError.of(
        "unproven", text, message("Set this machine's clock, and let any proxy pass that header on.")
    )


def _is_now(client: Client, time: Timestamp) -> bool:
    """Asks whether the witness is as old as it would be at that time."""
    witness = client.profile.witnesses[0]
    if witness.created is None or not client.profile.compares(CREATED):
        return True  # there is no way to tell
    early = ceil((time - witness.created + _CLOCK_TOLERANCE) / 60)
    late = floor((time - witness.created - _CLOCK_TOLERANCE) / 60)
    age = f"{CREATED}RELATIVEGT{_ago(early or 1)}^{CREATED}RELATIVELT{_ago(late or -1)}"
    return client.count(TABLE, witness.where(age)) > 0


def _ago(minutes: int) -> str:
    return f"@minute@{'ago' if minutes > 0 else 'ahead'}@{abs(minutes)}"
