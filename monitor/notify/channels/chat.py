"""What Slack and Teams say, before either's markup."""

from collections.abc import Iterator
from dataclasses import dataclass

from monitor.notify.templates import NoticeTexts
from monitor.notify.view import Link, clip
from monitor.util.locale import _, ngettext

_IN_A_DIGEST = 10  # of each kind; an incident or a usual warning takes two of Slack's 50 blocks


@dataclass(frozen=True)
class Passage:
    title: str
    text: str
    links: tuple[Link, ...] = ()


def passages(texts: NoticeTexts) -> Iterator[Passage]:
    """Yields what is told in full, and then one passage that lists the rest."""
    view, most = texts.view, _IN_A_DIGEST if texts.is_digest else 1
    for each in view.incidents[:most]:
        title = f"{each.instance}: {each.title}" if texts.is_digest or view.incidents[1:] else ""
        yield Passage(title, texts.about_incident(each), each.links[: 1 if texts.is_digest else None])
    for entry in view.entries[:most]:
        page = tuple(link for link in entry.alert.links if link.url == entry.alert.page_url)
        yield Passage(f"{entry.alert.instance}: {entry.alert.title}", texts.about_entry(entry), page)
    if changes := view.changes[:most]:
        lines = (f"{c.alert.instance}: {c.alert.summary} {c.edit.title if c.edit else ''}" for c in changes)
        yield Passage(_("Changes"), "\n".join(lines), tuple(each.edit for each in changes if each.edit))
    rest = [f"{each.instance}: {each.harm}" for each in view.incidents[most:]]
    rest += (f"{each.alert.instance}: {each.alert.title}, {each.trend}" for each in view.entries[most:])
    rest += (f"{each.alert.instance}: {each.alert.summary}" for each in view.changes[most:])
    if rest:
        count = len(rest) + (len(view.alerts) - len(view.entries) if texts.is_digest else 0)
        links = (Link(_("All incidents"), view.incidents_url),) if view.incidents_url else ()
        yield Passage(ngettext("%(num)s more", "%(num)s more", count), clip("\n".join(rest), 2000), links)
