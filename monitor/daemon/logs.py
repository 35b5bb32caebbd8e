"""Log lines for a person, or as JSON. Fields come from a call's `extra`."""

import json
import logging
import sys

from monitor.util.clock import rfc3339
from monitor.util.text import printable

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_COLOURS = {"WARNING": "33", "ERROR": "31", "CRITICAL": "31"}


def set_up_logging(*, as_json: bool, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if as_json else _Text(colour=sys.stderr.isatty()))
    # Libraries stay at WARNING whatever is asked: below it httpx logs whole URLs, which can be secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(level.upper())
    logging.captureWarnings(True)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {key: value for key, value in vars(record).items() if key not in _STANDARD and value != ""}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": rfc3339(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | _fields(record), default=str)


class _Text(logging.Formatter):
    def __init__(self, *, colour: bool) -> None:
        super().__init__()
        self._colour = colour

    def format(self, record: logging.LogRecord) -> str:
        fields = " ".join(f"{key}={_quoted(str(value))}" for key, value in _fields(record).items())
        level = self._paint(f"{record.levelname:<7}", _COLOURS.get(record.levelname, "2"))
        line = f"{self._paint(rfc3339(record.created), '2')} {level} {_inert(record.getMessage())}"
        if fields:
            line += f"  {self._paint(_inert(fields), '2')}"
        if record.exc_info:
            line += _inert("\n" + self.formatException(record.exc_info))
        return line

    def _paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour else text


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False) if " " in value else value


def _inert(text: str) -> str:
    """Text from an instance can neither drive the terminal nor pass for a line of its own."""
    lines = (printable(line) for line in text.split("\n"))
    return "\n    ".join(lines)
