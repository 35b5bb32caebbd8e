"""The manual's examples work, and its tables say what the product does."""

import re
from pathlib import Path

from typer.testing import CliRunner

from monitor.cli.rules import app
from monitor.config.settings import Settings
from monitor.model.measures import MEASURES
from monitor.rules.loading import load_rules
from monitor.rules.schema import RuleEntry

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_rule_examples_load(tmp_path):
    for number, block in enumerate(blocks("rules.md", "yaml")):
        (tmp_path / f"{number}.yaml").write_text(block)
    rules = load_rules(Settings(rules=[tmp_path])).rules
    assert [rule.name for rule in rules[7:]] == ["long_backlog", "ecc_backlog"]


def test_every_key_measure_and_built_in_condition_is_listed():
    page = (DOCS / "rules.md").read_text(encoding="utf-8")
    keys = [field.alias or name for name, field in RuleEntry.model_fields.items()]
    conditions = [rule.condition for rule in load_rules(Settings()).rules if rule.kind == "measure"]
    assert [each for each in (*keys, *MEASURES, *conditions) if f"`{each}`" not in page] == []


def test_the_example_test_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules.d").mkdir()
    for name, block in zip(("mail", "mail_test"), blocks("tune.md", "yaml"), strict=True):
        Path(f"rules.d/{name}.yaml").write_text(block)
    command, _, output = blocks("tune.md", "console")[0].partition("\n")
    assert CliRunner().invoke(app, command.split()[3:]).stdout == output
