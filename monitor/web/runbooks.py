"""The built-in rules' runbooks as HTML. Each paragraph, heading and table cell is a catalogue message."""

from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from monitor.util.locale import lookup
from monitor.util.resources import RUNBOOKS

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def runbook_of(rule: str) -> Markup | None:
    """In the current language."""
    if rule not in _files():
        return None
    tokens = _parse(_files()[rule])
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
        elif token.type == "inline":
            token.children = _MARKDOWN.parseInline(lookup(_message(token)))[0].children
        for child in token.children or ():
            if child.type == "link_open" and not str(child.attrs["href"]).startswith(("https://", "http://")):
                child.attrs.clear()  # the other docs are not served
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def paragraphs() -> list[str]:
    """The Markdown of every message that the runbooks need from a catalogue."""
    tokens = (token for path in _files().values() for token in _parse(path))
    return list(dict.fromkeys(_message(each) for each in tokens if each.type == "inline" and each.content))


@cache
def _files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RUNBOOKS.glob("*.md"))}


def _parse(path: Path) -> list[Token]:
    tokens = _MARKDOWN.parse(path.read_text(encoding="utf-8"))
    return tokens[3:] if tokens and tokens[0].tag == "h1" else tokens  # the page already names the rule


def _message(token: Token) -> str:
    """On one line, so that wrapping a paragraph anew does not lose its translation."""
    return " ".join(token.content.split())
