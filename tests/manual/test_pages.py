"""The manual's links lead somewhere, it names all that it should, and its YAML loads."""

import re
from dataclasses import fields
from typing import get_args

import pytest

from monitor import __version__
from monitor.causes.cause import CauseKind
from monitor.config.settings import Settings
from monitor.model.measures import MEASURES
from monitor.model.snapshot import Method
from monitor.rules.loading import load_rules
from monitor.simulator import Switches
from tests.manual.manual import COMMANDS, PAGES, ROOT, blocks, example_in_help
from tests.support.cli import cli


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
    assert [
        name for name in PAGES if not re.match("README|docs/runbooks", name) and f"({name})" not in readme
    ] == []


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


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("metrics.md", [each.gauge.removeprefix("sysevent_queue_") for each in MEASURES.values()]),
        ("respond.md", get_args(CauseKind)),
        ("reading.md", get_args(Method)),
        ("simulator.md", [each.name for each in fields(Switches)]),
    ],
    ids=["gauges", "causes", "methods", "switches"],
)
def test_each_name_is_documented(page, names):
    text = PAGES[f"docs/{page}"].read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


def test_each_option_that_the_text_names_exists():
    options = {name for command in COMMANDS.values() for each in command.params for name in each.opts}
    text = "".join(page.read_text("utf-8") for page in PAGES.values())
    assert set(re.findall(r"`(--[\w-]+)", text)) - options == {"--help", "--install-completion"}


def test_the_architecture_maps_every_package_and_names_real_files():
    page = PAGES["docs/architecture.md"].read_text("utf-8")
    rows = re.findall(r"(?m)^- `(\w+/)`: .*?(\([^()]*`\))?$", page)
    assert {package for package, _ in rows} == {
        f"{path.parent.name}/" for path in ROOT.glob("monitor/*/__init__.py")
    }
    paths = [package + name for package, cell in rows for name in re.findall(r"`(.*?)`", cell)]
    paths += re.findall(r"`(\w+/[\w/.]*)`", page.partition("## What must stay true")[2])
    assert [
        path for path in paths if not (ROOT / "monitor" / path).exists() and not (ROOT / path).exists()
    ] == []
