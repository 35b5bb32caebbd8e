"""The unit, checked offline. tests/daemon/test_process.py covers the notify protocol."""

import os
import re

import pytest

from tests.support.daemon import COMMAND, Daemon, eventually
from tests.support.deploy import run, spoil
from tests.support.programs import require
from tests.support.simulator import PASSWORD


@pytest.fixture
def unit(deploy):
    return deploy / "systemd/sysevent-monitor.service"


def settings_of(unit):
    return dict(re.findall(r"(?m)^(\w+)=(.*)$", unit.read_text()))


def verify(unit):
    spoil(unit, "/opt/sysevent-monitor/bin/sysevent-monitor", str(COMMAND))  # it must exist
    run(require("systemd-analyze"), "verify", "--recursive-errors=no", unit)


def score_two_or_better(unit):
    run(require("systemd-analyze"), "security", "--offline=true", "--threshold=20", unit)


def watch_as_the_unit_would(unit, url, root):
    """The shipped monitor.yaml, filled in, with the folders and variables that systemd would provide."""
    settings, config = settings_of(unit), unit.with_name("monitor.yaml")
    assert settings["Environment"] == f"SYSEVENT_CONFIG={settings['WorkingDirectory']}/{config.name}"
    spoil(config, "url: ", f"url: {url}")
    folders = {name: root / name for name in ("CREDENTIALS_DIRECTORY", "STATE_DIRECTORY")}
    for folder in folders.values():
        folder.mkdir()
    prefix = settings["LoadCredential"].partition(":")[0]
    (folders["CREDENTIALS_DIRECTORY"] / f"{prefix}_prod").write_text(f"{PASSWORD}\n")
    with Daemon(config, env={name: str(folder) for name, folder in folders.items()}) as daemon:
        eventually(lambda: daemon.metrics()["sysevent_up", "prod"])
        run(*settings["ExecReload"].replace("$MAINPID", str(daemon.process.pid)).split())
        eventually(lambda: "Reloaded" in daemon.log)
    assert (folders["STATE_DIRECTORY"] / "monitor.db").exists()


def check_ctl(unit):
    """Runs sysevent-monitorctl with a systemd-run that only prints its arguments."""
    stand_in = unit.with_name("systemd-run")
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    stand_in.chmod(0o755)
    env = {"PATH": f"{unit.parent}:{os.environ['PATH']}"}
    printed = run(unit.with_name("sysevent-monitorctl"), "silences", "add", "--comment", "two words", env=env)
    options, command = (part.splitlines() for part in printed.split("\n--\n"))
    settings = settings_of(unit)
    assert command == [settings["ExecStart"].split()[0], "silences", "add", "--comment", "two words"]
    for key in ("User", "Environment", "WorkingDirectory", "StateDirectory", "LoadCredential", "UMask"):
        assert f"--property={key}={settings[key]}" in options


def test_the_unit_verifies(unit):
    verify(unit)


def test_a_misspelt_key_does_not(unit):
    spoil(unit, "WatchdogSec", "WatchDogSec")
    with pytest.raises(AssertionError, match="WatchDogSec"):
        verify(unit)


def test_the_unit_is_hardened(unit):
    score_two_or_better(unit)


def test_without_its_system_call_filter_it_is_not(unit):
    spoil(unit, "SystemCallFilter=", "#")
    with pytest.raises(AssertionError, match="Overall exposure"):
        score_two_or_better(unit)


def test_the_daemon_runs_and_reloads_on_what_the_unit_provides(unit, instance_url, tmp_path):
    watch_as_the_unit_would(unit, instance_url, tmp_path)


def test_it_does_not_if_the_credential_has_another_name(unit, instance_url, tmp_path):
    spoil(unit, "LoadCredential=secret:", "LoadCredential=password:")
    with pytest.raises(AssertionError, match="secret_prod"):
        watch_as_the_unit_would(unit, instance_url, tmp_path)


def test_commands_run_as_the_service_does(unit):
    check_ctl(unit)


def test_a_change_to_the_unit_alone_is_noticed(unit):
    spoil(unit, "User=sysevent-monitor", "User=monitor")
    with pytest.raises(AssertionError, match="User=monitor"):
        check_ctl(unit)
