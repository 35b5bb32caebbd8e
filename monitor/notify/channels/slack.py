"""A Slack incoming webhook."""

import json
import re
from collections.abc import Sequence
from typing import Any

from monitor.config.channels import SlackSettings
from monitor.http.session import Reply
from monitor.incidents.notice import Notice
from monitor.notify.channel import Channel, Receipt, as_preview
from monitor.notify.channels.chat import Passage, passages
from monitor.notify.channels.endpoint import Endpoint
from monitor.notify.templates import NoticeTexts, Templates

_TEXT_LENGTH = 3000  # of one block; the few passages stay far below the 50 blocks of a message
# Not the errors that a new `url` mends, such as no_service and invalid_token.
_FINAL_ERRORS = re.compile(
    rb"invalid_payload|invalid_blocks\w*|no_text|too_many_attachments|action_prohibited"
    rb"|channel_is_archived|channel_not_found|user_not_found|posting_to_general_channel_denied"
)


class Slack(Channel):
    def __init__(self, settings: SlackSettings, templates: Templates) -> None:
        self._templates = templates
        self._endpoint = Endpoint(settings.url, settings, final=_is_final)

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        draft = self._templates.draft(notice)
        reply = self._endpoint.post(json.dumps(_message(draft)).encode())
        return Receipt(f"HTTP {reply.status}", template_error=draft.error)

    def preview(self, notice: Notice) -> str:
        return as_preview(_message(self._templates.draft(notice)))


def _is_final(reply: Reply) -> bool:
    return reply.status < 500 and _FINAL_ERRORS.fullmatch(reply.body.strip()) is not None


def _message(draft: NoticeTexts) -> dict[str, Any]:
    told = [Passage(draft.subject, draft.intro), *passages(draft)]
    return {
        "text": _escape(draft.subject),  # what a phone's notification shows
        "blocks": [block for passage in told for block in _blocks(passage)],
        "unfurl_links": False,
    }


def _blocks(passage: Passage) -> list[dict[str, Any]]:
    title = f"*{_escape(passage.title)}*\n" if passage.title else ""
    blocks = [{"type": "section", "text": _markup(_fit((title + _escape(passage.text)).strip()))}]
    links = [f"<{_escape(link.url.replace('|', '%7C'))}|{_escape(link.title)}>" for link in passage.links]
    if fitting := [_markup(link) for link in links if len(link) <= _TEXT_LENGTH]:
        return [*blocks, {"type": "context", "elements": fitting}]
    return blocks


def _markup(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}  # or Slack makes a mention of a bare @here


def _escape(text: str) -> str:
    """Escapes the three characters that Slack decodes."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _fit(escaped: str) -> str:
    if len(escaped) <= _TEXT_LENGTH:
        return escaped
    return re.sub(r"&[a-z]*$", "", escaped[: _TEXT_LENGTH - 1]) + "…"
