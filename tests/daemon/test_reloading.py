import time
from types import SimpleNamespace

from monitor.config.settings import Settings
from monitor.daemon.reloading import Reloader


def test_an_edit_in_a_linked_subfolder_is_noticed(tmp_path):
    rules, team = tmp_path / "rules.d", tmp_path / "team"
    rules.mkdir()
    team.mkdir()
    (rules / "team").symlink_to(team)
    (team / "back").symlink_to(rules)
    (team / "a.yaml").write_text("rules:")
    setup = SimpleNamespace(settings=Settings(rules=[rules]))
    runtime = SimpleNamespace(setup=setup, health=SimpleNamespace(reload_error=""))
    reloader = Reloader(runtime, lambda: setup, time.time() + 1)
    assert not reloader.has_changed()
    (team / "a.yaml").write_text("rules: {name: a, when: late > 1}")
    assert [reloader.has_changed(), reloader.has_changed()] == [False, True]
