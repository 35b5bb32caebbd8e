"""What Slack and Teams say, before either's markup."""

from collections.abc import Iterator
from dataclasses import dataclass

from monitor.notify.templates import Draft
from monitor.notify.view import Group, Link, clip

_GROUPS = 8
_NAMES = 10


@dataclass(frozen=True)
class Passage:
    title: str
    text: str
    links: tuple[Link, ...] = ()


def passages(draft: Draft) -> Iterator[Passage]:
    """The alerts that are told in full, and then one passage that counts the rest."""
    view = draft.view
    for alert in view.detailed:
        yield Passage(alert.title if len(view.alerts) > 1 else "", draft.about(alert), alert.links)
    if view.groups:
        lines = [_line(group) for group in view.groups[:_GROUPS]]
        if left := sum(group.count for group in view.groups[_GROUPS:]):
            lines.append(f"And {left:,} of other rules.")
        links = (Link("All alerts", view.alerts_url),) if view.alerts_url else ()
        yield Passage(f"{len(view.alerts) - len(view.detailed):,} more", "\n".join(lines), links)


def _line(group: Group) -> str:
    names = ", ".join(clip(name, 80) for name in group.names[:_NAMES]) + (
        ", …" if group.count > _NAMES else ""
    )
    figure = f"; {group.figure.lower()} in brackets" if group.figure else ""
    return clip(f"{group.count:,} of {group.title}, {group.severity}{figure}: {names}", 350)
