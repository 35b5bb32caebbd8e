"""What Slack and Teams say, before either's markup."""

from collections.abc import Iterator
from dataclasses import dataclass

from monitor.alerts.explanation import Handlers
from monitor.notify.templates import NoticeTexts
from monitor.notify.view import Link, clip, web_link
from monitor.notify.view_notice import NoticeView, RuleGroup
from monitor.util.locale import _, ngettext

_GROUPS = 8
_NAMES = 10
_LINKS = 6  # as many buttons as Teams shows in a row
_ENTRIES = 20  # each takes two of Slack's 50 blocks


@dataclass(frozen=True)
class Passage:
    title: str
    text: str
    links: tuple[Link, ...] = ()


def passages(texts: NoticeTexts) -> Iterator[Passage]:
    """The alerts that are told in full, and then one passage that counts the rest."""
    view = texts.view
    if view.ongoing:
        yield Passage("", "\n".join(view.ongoing))
    yield from _digest(texts) if texts.is_digest else _alerts(texts)
    if view.usual_rule:
        yield Passage("", view.usual_rule)


def _alerts(texts: NoticeTexts) -> Iterator[Passage]:
    view = texts.view
    for alert in view.detailed:
        title = alert.title if alert.instance == view.instance else f"{alert.instance}: {alert.title}"
        yield Passage(title if len(view.alerts) > 1 else "", texts.about(alert), alert.links)
    yield from map(_handlers, view.handlers)
    if view.groups:
        lines = [_line(group) for group in view.groups[:_GROUPS]]
        if left := sum(group.count for group in view.groups[_GROUPS:]):
            lines.append(ngettext("And %(num)s of another rule.", "And %(num)s of other rules.", left))
        yield _the_rest(view, len(view.detailed), "\n".join(lines))


def _handlers(handlers: Handlers) -> Passage:
    lines = [": ".join(filter(None, (each.title, each.details))) for each in handlers.records]
    links = [Link(clip(each.title, 60), web_link(each.url)) for each in handlers.records + handlers.lists]
    return Passage(
        _("What handles %(event)s", event=handlers.event),
        "\n".join(filter(None, (handlers.change, *lines))),
        tuple(link for link in links if link.url)[:_LINKS],
    )


def _digest(texts: NoticeTexts) -> Iterator[Passage]:
    view = texts.view
    for entry in view.entries[:_ENTRIES]:
        page = tuple(link for link in entry.alert.links if link.url == entry.alert.page_url)
        yield Passage(f"{entry.alert.instance}: {entry.alert.title}", texts.about_entry(entry), page)
    if rest := view.entries[_ENTRIES:]:
        names = [f"{entry.alert.instance}: {entry.alert.title}, {entry.trend}" for entry in rest]
        yield _the_rest(view, _ENTRIES, clip("\n".join(names), 2500))


def _the_rest(view: NoticeView, told: int, text: str) -> Passage:
    links = (Link(_("All alerts"), view.alerts_url),) if view.alerts_url else ()
    return Passage(ngettext("%(num)s more", "%(num)s more", len(view.alerts) - told), text, links)


def _line(group: RuleGroup) -> str:
    names = [clip(name, 80) for name in group.names[:_NAMES]] + ["…"] * (group.count > _NAMES)
    severity = {"critical": _("critical"), "warning": _("warning"), "info": _("info")}[group.severity]
    head = _(
        "%(count)s of %(title)s, %(severity)s", count=f"{group.count:,}", title=group.title, severity=severity
    )
    figure = "; " + _("%(measure)s in brackets", measure=group.figure.lower()) if group.figure else ""
    return clip(f"{head}{figure}: {', '.join(names)}", 350)
