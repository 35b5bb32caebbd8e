"""What the monitor cannot measure on an instance, or reads in another way, by its profile."""

from collections.abc import Collection
from typing import NamedTuple

from monitor.model.measures import measures_from, measures_needing
from monitor.model.message import message
from monitor.servicenow.api.events import STARTED, TABLE
from monitor.servicenow.api.profile import Profile
from monitor.util.locale import N_

_HIDDEN = N_("The account cannot read %(column)s, so these are not measured: %(measures)s.")
_WITHOUT = {
    "name": N_("The account cannot read %(column)s, so nothing is measured for single event names."),
    "queue": N_("The account cannot read %(column)s, so all events are counted as the default queue's."),
}
_NOT_COMPARED = N_("The account cannot compare %(column)s with a time, so late is not measured.")
_NOT_GROUPED = N_(
    "The instance does not group events by the second of their start, so max_delay is not measured."
)
_THROUGH_ROWS = N_("Events are read through the Table API. %(why)s")


class Loss(NamedTuple):
    text: str
    measures: Collection[str] = ()  # those that are absent


def losses(profile: Profile) -> list[Loss]:
    found = [hidden_column(name) for name in profile.hidden]
    if profile.without_aggregates:
        return [Loss(message(_THROUGH_ROWS, why=profile.without_aggregates)), *found]
    if STARTED in profile.unranged:
        found.append(Loss(message(_NOT_COMPARED, column=f"{TABLE}.{STARTED}"), measures_from("late")))
    if profile.groups_times is False:
        found.append(Loss(message(_NOT_GROUPED), {*measures_from("starts")} - {*measures_from("late")}))
    return found


def hidden_column(name: str) -> Loss:
    column = f"{TABLE}.{name}"
    if name in _WITHOUT:
        return Loss(message(_WITHOUT[name], column=column))
    measures = measures_needing(name)
    return Loss(message(_HIDDEN, column=column, measures=", ".join(measures)), measures)
