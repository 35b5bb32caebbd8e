"""Each command that the manual or a --help shows is run, in a folder like the reader's."""

import io
import re
import shlex
import subprocess
import time

import pytest

from monitor.demo.sample import sample_export
from monitor.incidents.silences import Silence
from monitor.store import silences
from tests.manual.manual import COMMANDS, PAGES, blocks, example_in_help
from tests.support.cli import cli
from tests.support.daemon import COMMAND
from tests.support.receivers import Mailbox
from tests.support.simulator import event
from tests.support.watch import SLOT, watching

pytestmark = pytest.mark.slow

HISTORY = 42  # checks, which is enough for --suggest


def shown():
    text = "\n".join(block for page in PAGES.values() for block in blocks(page, "sh", "console"))
    lines = re.findall(r"(?m)^[$ ]*(sysevent-monitor \w.*)", text.replace("\\\n", ""))
    lines += map(example_in_help, COMMANDS)
    return sorted({tuple(shlex.split(re.split(r" [>|&]", line)[0], comments=True)[1:]) for line in lines})


def starting(*names):
    return pytest.mark.parametrize("words", [each for each in shown() if each[0] in names], ids=" ".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Half a day of history, with the alert, silence, channel and files that the examples name."""
    folder = tmp_path_factory.mktemp("reader")
    rule, rule_test = blocks(PAGES["docs/tune.md"], "yaml")[:2]
    (folder / "rules.d").mkdir()
    for name, text in {"rules.d/mail.yaml": rule, "rules.d/mail_test.yaml": rule_test}.items():
        (folder / name).write_text(text)
    sample = sample_export(time.time())
    (folder / "draft.yaml").write_text("rules: [{name: draft, when: backlog > 0}]")
    for name in ("sample.csv", "sysevent.csv", "week.csv"):
        (folder / name).write_bytes(sample)
    with watching(folder) as watch, Mailbox() as mailbox:
        watch.instance.add(
            "sysevent_alert_configuration", table="sysevent", condition="state=error", active=True
        )
        watch.instance.add("task", number="INC0012345")
        watch.instance.add("sys_email", type="sent")
        watch.clock.now = time.time() // 1 - HISTORY * SLOT
        for _ in range(HISTORY):
            watch.turn(SLOT)
        for number in range(12):
            watch.pile_up(queue=f"queue_{number}")
        watch.pile_up(queue="flow_engine")
        watch.turn(SLOT)
        watch.drain()
        watch.instance.clock = time.time
        watch.instance.insert("sysevent", [event(state="processed", created=time.time() - 60)])
        with watch.runtime.database.writing() as connection:
            for _ in range(3):
                silences.add(connection, Silence(matchers={"queue": ["x"]}, starts_at=0, ends_at=4e9))
        watch.write(rules=(), channels={"ops": mailbox.settings()}, listen="127.0.0.1:0")
        watch.config.write_text(watch.config.read_text().replace("rules.yaml", "rules.d"))
        yield folder


def test_every_command_is_shown():
    assert {words[0] for words in shown()} == {name[0] for name in COMMANDS}


@starting(*{name[0] for name in COMMANDS} - {"init", "run", "demo"})
def test_it_succeeds(words, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    result = cli(*words)
    assert result.status == 0, result.out + result.err


def keys_in(data, depth):
    """Down to that depth, without the names of queues."""
    if isinstance(data, list):
        return {key for each in data for key in keys_in(each, depth)}
    if not depth or not isinstance(data, dict):
        return set()
    parts = [list(value.values()) if key == "queues" else value for key, value in data.items()]
    return set(data) | keys_in(parts, depth - 1)


@pytest.mark.parametrize(
    ("words", "depth"),
    [
        ("check", 2),
        ("alerts show 1", 1),
        ("analyze sample.csv --processors 3", 2),
        ("explain vendor.ticket.sync", 1),
        ("timeline", 1),
        ("report", 2),
        ("trace INC0012345", 2),
        ("changes --since 3h", 2),
    ],
)
def test_the_keys_of_its_json_are_documented(words, depth, folder, monkeypatch):
    monkeypatch.chdir(folder)
    page = PAGES["docs/commands.md"].read_text("utf-8")
    section = page.partition(f"### {words.split()[0]}\n")[2].partition("###")[0]
    keys = keys_in(cli(*words.split(), "--json").json, depth)
    assert keys
    assert keys - set(re.findall(r'[`"](\w+)[`"]', section)) == set()


@starting("init")
def test_init_writes_a_configuration(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli(*(word.lstrip("/") for word in words)).status == 0
    assert len(list(tmp_path.rglob("monitor.yaml"))) == 1


@starting("run")
def test_the_daemon_starts_and_stops(words, folder):
    with subprocess.Popen([COMMAND, *words], cwd=folder, stderr=subprocess.PIPE, text=True) as daemon:
        started = any("Watching prod" in line for line in daemon.stderr)
        daemon.terminate()
        daemon.communicate(timeout=30)
    assert (started, daemon.returncode) == (True, 0)


@starting("demo")
def test_the_demo_takes_its_options(words):
    """Its port may be in use here, and tests/demo runs it."""
    options = COMMANDS["demo",].make_context("demo", list(words[1:])).params
    assert str(options[words[1].removeprefix("--")]) == words[2]
