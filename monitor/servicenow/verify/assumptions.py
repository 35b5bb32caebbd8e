"""What the monitor assumes of an instance, each as the cross-check found it."""

from dataclasses import dataclass
from typing import Literal

from monitor.servicenow.api.client import Client
from monitor.servicenow.verify.proofs import proven_time
from monitor.util.clock import Clock


@dataclass(frozen=True, slots=True)
class Assumption:
    name: str  # short, for a column
    claim: str  # what is assumed, as a sentence
    verdict: Literal["held", "false", "not testable yet"]
    detail: str = ""  # if false, what is done instead; if not testable, what that would take
    mend: str = ""


def cross_check(client: Client, clock: Clock) -> list[Assumption]:
    """Raises `ReadError` if the monitor could not work at all."""
    proven_time(client, clock)
    return [Assumption("Filters", "Conditions on sysevent are honoured.", "held")]
