"""Which instances, queues and events a rule is about."""

from dataclasses import dataclass

from monitor.util.globs import matches


@dataclass(frozen=True, slots=True, kw_only=True)
class Selector:
    """Globs by label. It picks what fits every label that it gives."""

    queue: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    sn_instance: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Selection:
    """What `match` picks, less what any entry of `exclude` picks."""

    match: Selector = Selector()
    exclude: tuple[Selector, ...] = ()

    @property
    def names_events(self) -> bool:
        return any(each.event for each in (self.match, *self.exclude))

    def on(self, instance: str) -> "Selection | None":
        """The selection for one instance; None if it leaves that instance out."""
        exclude = tuple(each for each in self.exclude if _fits(each.sn_instance, instance))
        if not _fits(self.match.sn_instance, instance) or any(not e.queue and not e.event for e in exclude):
            return None
        return Selection(self.match, exclude)

    def covers(self, queue: str | None, event: str | None) -> bool:
        """Whether it leaves anything of a group. None stands for a label that the group does not have."""
        for globs, name in ((self.match.queue, queue), (self.match.event, event)):
            if name is not None and not _fits(globs, name):
                return False
        return not any(_fits(each.queue, queue) and _fits(each.event, event) for each in self.exclude)


def _fits(globs: tuple[str, ...], name: str | None) -> bool:
    return not globs or (name is not None and matches(globs, name))
