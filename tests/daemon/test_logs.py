import json
import logging
import os
import sys
import threading

import pytest

from monitor.daemon.logs import flush_logs, set_up_logging
from tests.support.daemon import eventually

HOSTILE = "a\x1b[2J\x9b\r\u202e\ud800\n2026-01-01T00:00:00Z INFO    Recovered"
log = logging.getLogger("monitor.test")


@pytest.fixture(autouse=True)
def _logging_as_it_was(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    for handler in logging.root.handlers:
        handler.close()
    logging.getLogger("monitor").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


def logged(capfd):
    flush_logs()
    return capfd.readouterr().err


def test_json_is_one_object_a_line_whatever_the_text(capfd):
    set_up_logging(as_json=True, level="info")
    log.error("Alert: %s", HOSTILE, extra={"instance": "prod", "requests": 7}, exc_info=ValueError("bad"))
    written = logged(capfd)
    assert written.removesuffix("\n").isprintable()
    line = json.loads(written)
    assert line.pop("time").endswith("Z")
    assert line == {
        "level": "error",
        "message": f"Alert: {HOSTILE}",
        "exception": "ValueError: bad",
        "instance": "prod",
        "requests": 7,
    }


def test_text_can_neither_drive_the_terminal_nor_forge_a_line(capfd):
    set_up_logging(as_json=False, level="info")
    log.warning("Alert: %s", HOSTILE, extra={"queue": HOSTILE}, exc_info=ValueError(HOSTILE))
    first, *rest = logged(capfd).removesuffix("\n").split("\n")
    assert " WARNING Alert: a" in first
    assert all(line.isprintable() for line in (first, *rest))
    assert {line[:4] for line in rest} == {"    "}


def test_debug_does_not_reach_the_libraries_that_log_addresses(capfd):
    set_up_logging(as_json=False, level="debug")
    log.debug("ours")
    for library in ("httpx", "sqlalchemy.engine"):
        logging.getLogger(library).info("theirs")
    assert [line.split()[-1] for line in logged(capfd).splitlines()] == ["ours"]


def test_a_repeated_error_is_logged_twenty_times_and_then_counted(capfd):
    set_up_logging(as_json=True, level="info")
    for number in range(1000):
        log.error("Too many open files", extra={"instance": number})
    log.error("Another fault")
    assert [json.loads(line)["message"] for line in logged(capfd).splitlines()] == [
        *["Too many open files"] * 20,
        "Another fault",
        "Left out 980 more of: Too many open files",
    ]


def test_a_log_that_nobody_reads_blocks_nothing_and_says_what_it_lost(monkeypatch):
    monkeypatch.setattr("monitor.daemon.logs._QUEUED_LINES", 10)
    reading, writing = os.pipe()
    with os.fdopen(reading) as reader:
        with os.fdopen(writing, "w") as writer:
            monkeypatch.setattr(sys, "stderr", writer)
            set_up_logging(as_json=False, level="info")
            for _ in range(100):
                log.info("x" * 100_000)
            lines = []
            draining = threading.Thread(target=lambda: lines.extend(reader))
            draining.start()
            eventually(lambda: len(lines) >= 10)
            flush_logs()
        draining.join()
    assert lines[-1].endswith(f"Lost {101 - len(lines)} lines, since the log was not read\n")


@pytest.mark.parametrize("as_json", [False, True])
def test_each_line_in_the_journal_has_its_priority(capfd, monkeypatch, as_json):
    status = os.fstat(sys.stderr.fileno())
    monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
    set_up_logging(as_json=as_json, level="info")
    log.info("Checked")
    log.warning("Alert firing")
    log.error("Failed", exc_info=ValueError("bad"))
    expected = ["<6>", "<4>", "<3>"] + ([] if as_json else ["<3>"])
    assert [line[:3] for line in logged(capfd).splitlines()] == expected


def test_a_redirected_log_has_no_priorities_though_the_journal_is_named(capfd, monkeypatch):
    monkeypatch.setenv("JOURNAL_STREAM", "8:12345")
    set_up_logging(as_json=True, level="info")
    log.warning("Alert firing")
    assert json.loads(logged(capfd))["level"] == "warning"
