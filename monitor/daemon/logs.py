"""Logging to standard error, as text or JSON. Fields come from a call's `extra`."""

import json
import logging
import queue
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import TextIO

from monitor.daemon import systemd
from monitor.util.clock import rfc3339
from monitor.util.text import printable

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_COLOURS = {"WARNING": "33", "ERROR": "31", "CRITICAL": "31"}
_SYSLOG_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
_QUEUED_LINES = 10_000
_REPEATS_A_MINUTE = 20


def set_up_logging(*, as_json: bool, level: str) -> None:
    stream = _standard_error()
    handler = _BackgroundHandler(stream, priorities=systemd.is_journal(stream))
    handler.setFormatter(_Json() if as_json else _Text(colour=stream.isatty()))
    # Libraries stay at WARNING whatever is asked: below it httpx logs whole URLs, which can be secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(level.upper())
    logging.captureWarnings(True)


def flush_logs() -> None:
    """Writes out what is queued, so that it stands before what the command prints next."""
    for handler in logging.root.handlers:
        handler.flush()


def _standard_error() -> TextIO:
    """Opens it anew: at the exit Python flushes `sys.stderr`, and would wait for a write that is stuck."""
    try:
        descriptor = sys.stderr.fileno()
    except OSError:  # it has been replaced by something that is no file
        return sys.stderr
    return open(descriptor, "w", encoding=sys.stderr.encoding, errors="backslashreplace", closefd=False)


class _BackgroundHandler(logging.Handler):
    """Writes on a thread of its own, so that a full pipe never blocks the work.

    It leaves out what overflows its queue and what repeats too often, and then says how much.
    """

    def __init__(self, stream: TextIO, *, priorities: bool) -> None:
        super().__init__()
        self._stream = stream
        self._priorities = priorities
        self._lines: queue.Queue[str] = queue.Queue(_QUEUED_LINES)
        self._seen: Counter[tuple[int, str]] = Counter()  # warnings and errors, in this minute
        self._dropped = 0
        self._closing = False
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if record.levelno >= logging.WARNING:
                self._seen[key := (record.levelno, record.getMessage())] += 1
                if self._seen[key] > _REPEATS_A_MINUTE:
                    return
            self._enqueue(record)
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        """Waits for the queue to empty, but only while it is getting shorter."""
        self._summarise()
        with self._lines.all_tasks_done:
            while left := self._lines.unfinished_tasks:
                self._lines.all_tasks_done.wait(0.5)
                if self._lines.unfinished_tasks >= left:
                    return

    def close(self) -> None:
        self._closing = True
        super().close()

    def _enqueue(self, record: logging.LogRecord) -> None:
        priority = f"<{_SYSLOG_PRIORITIES.get(record.levelname, 6)}>" if self._priorities else ""
        try:
            self._lines.put_nowait("".join(f"{priority}{line}\n" for line in self.format(record).split("\n")))
        except queue.Full:
            self._dropped += 1

    def _summarise(self) -> None:
        with self.lock:  # type: ignore[union-attr]
            notes = [
                (level, f"Left out {count - _REPEATS_A_MINUTE:,} more of: {message}")
                for (level, message), count in self._seen.items()
                if count > _REPEATS_A_MINUTE
            ]
            if self._dropped and not self._lines.full():
                notes.append((logging.WARNING, f"Lost {self._dropped:,} lines, since the log was not read"))
                self._dropped = 0
            self._seen.clear()
            for level, note in notes:
                self._enqueue(logging.LogRecord(__name__, level, "", 0, note, None, None))

    def _write(self) -> None:
        minute_ends = time.monotonic() + 60
        while not self._closing:
            with suppress(queue.Empty):
                line = self._lines.get(timeout=1)
                with suppress(OSError, ValueError):  # the reader has gone, or the disk is full
                    self._stream.write(line)
                    self._stream.flush()
                self._lines.task_done()
            if time.monotonic() >= minute_ends:
                minute_ends = time.monotonic() + 60
                self._summarise()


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
    """Keeps text from an instance from driving the terminal, or passing for a line of its own."""
    lines = (printable(line) for line in text.split("\n"))
    return "\n    ".join(lines)
