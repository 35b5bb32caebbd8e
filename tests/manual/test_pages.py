"""The manual's links lead somewhere, it names all that it should, and its YAML loads."""

import re

import pytest

from monitor import __version__
from monitor.alerts.export import alert_as_json
from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from tests.manual.manual import COMMANDS, PAGES, ROOT, blocks, example_in_help
from tests.support.cli import cli
from tests.support.records import alert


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


@pytest.mark.parametrize("name", COMMANDS, ids=" ".join)
def test_each_command_is_listed_and_has_an_example_in_its_help(name):
    assert f"`{' '.join(name)}`" in PAGES["docs/commands.md"].read_text("utf-8")
    assert example_in_help(name).startswith(" ".join(["sysevent-monitor", *name]))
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
