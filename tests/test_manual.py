"""The manual's links lead somewhere, its commands parse, and its YAML loads."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from monitor import __version__
from monitor.alerts.export import alert_as_json
from monitor.cli.app import app
from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from tests.support.cli import cli
from tests.support.records import alert

ROOT = Path(__file__).parent.parent
PAGES = {
    str(page.relative_to(ROOT)): page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


def commands(command=None, words=()):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        return {words: command}
    return {
        k: v for name, each in command.commands.items() for k, v in commands(each, (*words, name)).items()
    }


COMMANDS = commands()


def parse(line):
    """As far as the command's own options and arguments, without running it."""
    words = shlex.split(re.split(r" [>|&]", line)[0], comments=True)[1:]
    [name] = [name for name in COMMANDS if tuple(words[: len(name)]) == name]
    COMMANDS[name].make_context(" ".join(name), words[len(name) :])


def blocks(page, *languages):
    return re.findall(rf"(?ms)^ *```(?:{'|'.join(languages)})\n(.*?)^ *```", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_page_is_reached_from_the_readme():
    readme = PAGES["README.md"].read_text("utf-8")
    assert [name for name in PAGES if name.count("/") == 1 and f"({name})" not in readme] == []


def test_the_commands_in_the_manual_parse():
    text = "\n".join(block for page in PAGES.values() for block in blocks(page, "sh", "console"))
    lines = re.findall(r"(?m)^[$ ]*(sysevent-monitor \w.*)", text.replace("\\\n", ""))
    assert len(lines) > 15
    for line in lines:
        parse(line)


def test_a_command_with_a_wrong_option_does_not_parse():
    with pytest.raises(Exception, match="--jsno"):
        parse("sysevent-monitor check --jsno")


@pytest.mark.parametrize("name", COMMANDS, ids=" ".join)
def test_each_command_is_listed_and_has_a_working_example_in_its_help(name):
    assert f"`{' '.join(name)}`" in PAGES["docs/commands.md"].read_text("utf-8")
    parse(re.search(r"sysevent-monitor .*", COMMANDS[name].help.partition("Example")[2])[0])
    assert cli(*name, "--help").status == 0


def test_the_version_and_completion(monkeypatch):
    assert cli("--version").out == f"sysevent-monitor {__version__}\n"
    typed = {
        "_SYSEVENT_MONITOR_COMPLETE": "complete_bash",
        "COMP_WORDS": "sysevent-monitor rules li",
        "COMP_CWORD": "2",
    }
    for name, value in typed.items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["list", "lint"]


@pytest.mark.parametrize("name", ["README.md", "README.ja.md"])
def test_the_quick_starts_rule_loads(name, tmp_path):
    (tmp_path / "mine.yaml").write_text(blocks(PAGES[name], "yaml")[-1], "utf-8")
    assert load_rules(Settings(rules=[tmp_path])).rules[-1].event_globs == ("incident.*",)


def test_each_built_in_rule_has_a_runbook():
    assert {rule.name for rule in load_rules(Settings()).rules} == {
        page.stem for page in ROOT.glob("docs/runbooks/*")
    }


def test_each_key_of_an_alert_record_is_documented():
    page = PAGES["docs/commands.md"].read_text("utf-8")
    assert [key for key in alert_as_json(alert()) if f"`{key}`" not in page] == []
