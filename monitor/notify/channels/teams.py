"""An Adaptive Card for a Microsoft Teams workflow."""

import json
import re
from collections.abc import Sequence
from typing import Any

from monitor.config.channels import TeamsSettings
from monitor.incidents.notice import Notice
from monitor.model.message import message
from monitor.notify.channel import Channel, Receipt, as_preview
from monitor.notify.channels.chat import Passage, passages
from monitor.notify.channels.endpoint import Endpoint
from monitor.notify.templates import NoticeTexts, Templates
from monitor.notify.view import clip

_MAX_BYTES = 24_000  # Teams takes about 28 kB, and drops a larger card after it has answered 202
_HEADERS = {"content-type": "application/json; charset=utf-8"}
_COLOURS = {"critical": "Attention", "warning": "Warning", "info": "Accent"}


class Teams(Channel):
    def __init__(self, settings: TeamsSettings, templates: Templates) -> None:
        self._templates = templates
        self._endpoint = Endpoint(settings.url, settings)  # no status is final: a paused workflow answers 400

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        draft = self._templates.draft(notice)
        reply = self._endpoint.post(_encoded(_fitting_message(draft)), _HEADERS)
        detail = message(
            "HTTP %(status)s: accepted by the workflow, which does not say whether it posted",
            status=reply.status,
        )
        return Receipt(detail, template_error=draft.error)

    def preview(self, notice: Notice) -> str:
        return as_preview(_fitting_message(self._templates.draft(notice)))


def _encoded(payload: dict[str, Any]) -> bytes:
    """Encodes JSON as UTF-8. Escaped, a Japanese character would take six bytes of the limit, not three."""
    return json.dumps(payload, ensure_ascii=False).encode(errors="replace")


def _fitting_message(draft: NoticeTexts) -> dict[str, Any]:
    told, room = list(passages(draft)), 4096
    while len(_encoded(payload := _message(draft, told, room))) > _MAX_BYTES and room > 1:
        room //= 2
    return payload


def _message(draft: NoticeTexts, told: Sequence[Passage], room: int) -> dict[str, Any]:
    """Builds the card, with at most `room` characters in any one text or link."""
    colour = "Good" if draft.view.resolved else _COLOURS[draft.view.severity]
    body = [_text(draft.subject, size="Medium", weight="Bolder", color=colour)]
    if draft.intro:
        body.append(_text(clip(draft.intro, room)))
    for passage in told:
        body += _elements(passage, room)
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "full"},
        "body": body,
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


def _elements(passage: Passage, room: int) -> list[dict[str, Any]]:
    elements = (
        [_text(clip(passage.title, room), weight="Bolder") | {"separator": True}] if passage.title else []
    )
    for paragraph in clip(passage.text, room).split("\n\n"):
        # A block for each line, since Teams' clients disagree on what a line break is.
        lines = [line.strip() for line in paragraph.splitlines() if line.strip()]
        elements += [_text(line) | ({"spacing": "None"} if index else {}) for index, line in enumerate(lines)]
    links = [link for link in passage.links if len(link.url) <= room]
    if links:
        actions = [{"type": "Action.OpenUrl", "title": link.title, "url": link.url} for link in links]
        elements.append({"type": "ActionSet", "actions": actions})
    return elements


def _text(text: str, **style: object) -> dict[str, Any]:
    """Makes a block of plain text. A TextBlock would read Markdown, and phones would show its escapes."""
    inert = re.sub(r"\{(?=\{(DATE|TIME)\()", "{ ", text)  # the one markup that a run still has
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": inert, **style}]}
