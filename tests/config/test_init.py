import re
from pathlib import Path

import pytest

from monitor.cli.init import init
from monitor.rules.loading import load_rules
from monitor.util.problems import InputError


def test_the_starting_point_says_what_to_fill_in_and_then_loads(load, refusal, capsys):
    init()
    assert "sysevent-monitor doctor" in capsys.readouterr().out
    assert re.findall(r"`(\w+)` is missing", refusal()) == ["url", "password", "username"]
    text = Path("monitor.yaml").read_text().replace("url:  ", "url: a").replace("username:  ", "username: u")
    assert load(text, INSTANCES__PROD__AUTH__PASSWORD="p").instances["prod"].auth.username == "u"

    local = load(re.sub(r"(?m)^# (?=timezone|language|digest)", "", text).replace(": UTC", ": Asia/Tokyo"))
    assert {"timezone", "language", "digest"} <= local.model_fields_set

    rules = Path("rules.d/my-rules.yaml")
    rules.write_text(rules.read_text().replace("  # - ", "  - ").replace("  #   ", "    "))
    settings = load(text[: text.index("channels:")] + text[text.index("channels:") :].replace("# ", ""))
    assert list(settings.channels) == ["ops", "hook"]
    assert "incident_mail_late" in [rule.name for rule in load_rules(settings).rules]


@pytest.mark.parametrize("name", ["monitor.yaml", "monitor.yml"])
def test_nothing_is_overwritten(name):
    Path(name).write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        init()
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]


def test_another_file_can_be_named(capsys):
    init(Path("etc/new.yaml"))
    assert Path("etc/new.yaml").stat().st_mode & 0o007 == 0
    assert "run --config etc/new.yaml" in capsys.readouterr().out
