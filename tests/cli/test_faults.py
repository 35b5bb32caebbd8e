"""Paths out of reach and output that cannot be written: a message, and never the status of a match."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import cli
from tests.support.daemon import COMMAND, write_config

pytestmark = pytest.mark.slow

LONG = "x" * 300
NOWHERE = "http://127.0.0.1:1"  # each command ends before it would connect


@pytest.fixture(autouse=True)
def _configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path, NOWHERE)


@pytest.mark.parametrize(
    "command",
    [
        f"rules list --config {LONG}/monitor.yaml",
        f"rules lint {LONG}",
        f"rules lint --config {LONG}/monitor.yaml",
        f"rules test {LONG}",
        f"rules import --output {LONG}.yaml",
        f"timeline --output {LONG}.json",
        f"init --config {LONG}.yaml",
    ],
    ids=lambda command: command.replace(LONG, "long"),
)
def test_an_overlong_name_is_named(command):
    result = cli(*command.split())
    assert (result.status, LONG in result.err) == (2, True)


@pytest.mark.parametrize(("name", "status"), [(".env", 2), ("rules.d", 2), ("monitor.db", 3)])
def test_what_may_not_be_looked_at_is_not_taken_for_missing(monkeypatch, name, status):
    stat = Path.stat

    def denying(path, **options):
        if path.name == name:
            raise PermissionError(13, "Permission denied", str(path))
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", denying)
    result = cli("alerts", "list")
    assert result.status == status
    assert f"{name}: The path cannot be reached: Permission denied." in result.err


@pytest.mark.parametrize("command", ["alerts list", "silences list", "silences add queue=a"])
@pytest.mark.parametrize(
    ("database", "status", "said"),
    [(f"{LONG}.db", 3, "too long"), ("monitor.yaml/a.db", 3, "Not a directory"), (".", 2, "is a folder")],
    ids=["long", "under a file", "folder"],
)
def test_a_database_out_of_reach(tmp_path, command, database, status, said):
    write_config(tmp_path, NOWHERE, database=database)
    result = cli(*command.split())
    assert (result.status, said in result.err, "no database" in result.err) == (status, True, False)


def test_a_working_folder_that_is_gone(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir("gone")
    (tmp_path / "gone").rmdir()
    result = cli("rules", "list")
    assert (result.status, "working folder" in result.err) == (2, True)


def test_any_other_fault_of_the_system_names_its_path(monkeypatch):
    monkeypatch.setattr("monitor.cli.rules.load_rules", lambda _: Path("absent").read_text())
    result = cli("rules", "list")
    assert (result.status, result.err) == (3, "Cannot use absent: No such file or directory.\n")


def run(command, **streams):
    ended = subprocess.run([COMMAND, *command.split()], **{"stderr": subprocess.PIPE} | streams, text=True)
    return ended.returncode, ended.stderr


@pytest.mark.parametrize("command", ["rules list", "rules list --json", "--help"])
def test_a_full_device_and_a_closed_pipe(command):
    with Path("/dev/full").open("w") as full:
        assert run(command, stdout=full) == (3, "Cannot write the output: No space left on device.\n")
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert run(command, stdout=pipe) == (141, "")


@pytest.mark.parametrize(
    ("rest", "status"), [(">&-", 0), ("--config no.yaml 2>&-", 2), ("--config no.yaml 2>/dev/full", 2)]
)
def test_a_stream_that_takes_nothing_leaves_the_status_alone(rest, status):
    ended = subprocess.run(["sh", "-c", f'"$0" rules list {rest}', COMMAND], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (status, "")


def test_the_demo_names_its_own_option_for_a_used_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("demo", "--port", taken.getsockname()[1])
    assert (result.status, "Give --port another" in result.err) == (2, True)
