"""What became of the earlier notices about the open alerts."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from monitor.alerts.alert import Alert
from monitor.incidents.notice import Destination, Offer


@dataclass(frozen=True)
class Receipts:
    targets: Mapping[str, str]  # by channel, where it leads now
    undelivered: Container[tuple[Destination, int]]  # with the alert's id
    offers: Mapping[int, Sequence[Offer]]  # by the alert's id

    def is_waiting(self, alert: Alert, destination: Destination) -> bool:
        return (destination, alert.id) in self.undelivered

    def lacks_firing(self, alert: Alert, destination: Destination, *, has_news: bool) -> bool:
        """Whether a receiver that was sent the firing needs it again.

        It does at once if its channel now leads elsewhere. If it refused the firing, it gets that in place
        of other news, since a pager acts on nothing else.
        """
        if self.is_waiting(alert, destination):
            return False
        offers = self.offers.get(alert.id, ())
        receiver = (self.targets[destination.channel], destination.recipient)
        if here := [each.taken for each in offers if (each.target, each.destination.recipient) == receiver]:
            return has_news and not any(here)
        return any(each.destination == destination for each in offers)

    def renamed(self, alert_id: int, destination: Destination) -> Destination:
        """Returns the destination under its channel's new name, if it has one."""
        offers = () if destination.channel in self.targets else self.offers.get(alert_id, ())
        targets = {each.target for each in offers if each.taken and each.destination == destination}
        names = (name for name, target in self.targets.items() if target in targets)
        return destination._replace(channel=next(names, destination.channel))
