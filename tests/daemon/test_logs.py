import json
import logging

import pytest

from monitor.daemon.logs import set_up_logging

HOSTILE = "a\x1b[2J\x9b\r\u202e\ud800\n2026-01-01T00:00:00Z INFO    Recovered"
log = logging.getLogger("monitor.test")


@pytest.fixture(autouse=True)
def _logging_as_it_was(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    logging.getLogger("monitor").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


def test_json_is_one_object_a_line_whatever_the_text(capsys):
    set_up_logging(as_json=True, level="info")
    log.error("Alert: %s", HOSTILE, extra={"instance": "prod", "requests": 7}, exc_info=ValueError("bad"))
    written = capsys.readouterr().err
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


def test_text_can_neither_drive_the_terminal_nor_forge_a_line(capsys):
    set_up_logging(as_json=False, level="info")
    log.warning("Alert: %s", HOSTILE, extra={"queue": HOSTILE}, exc_info=ValueError(HOSTILE))
    first, *rest = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert " WARNING Alert: a" in first
    assert all(line.isprintable() for line in (first, *rest))
    assert {line[:4] for line in rest} == {"    "}


def test_debug_does_not_reach_the_libraries_that_log_addresses(capsys):
    set_up_logging(as_json=False, level="debug")
    log.debug("ours")
    for library in ("httpx", "sqlalchemy.engine"):
        logging.getLogger(library).info("theirs")
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == ["ours"]
