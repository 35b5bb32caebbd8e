"""The unit, checked offline. tests/daemon/test_process.py covers the notify protocol."""

import os
import re

import pytest

from tests.support.daemon import COMMAND, Daemon, eventually
from tests.support.deploy import run, spoil
from tests.support.programs import require
from tests.support.simulator import PASSWORD

pytestmark = pytest.mark.slow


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


def run_ctl(unit, *arguments):
    """Runs sysevent-monitorctl with a systemd-run that prints its arguments and writes a file."""
    stand_ins = {
        "systemd-run": 'printf "%s\\n" "$@"\n'
        'for each; do case $each in *WorkingDirectory=*) touch "${each##*=}/written.html";; esac; done',
        "chown": "",
    }
    for name, script in stand_ins.items():
        unit.with_name(name).write_text(f"#!/bin/sh\n{script}\n")
        unit.with_name(name).chmod(0o755)
    ctl, env = unit.with_name("sysevent-monitorctl"), {"PATH": f"{unit.parent}:{os.environ['PATH']}"}
    spoil(ctl, "find /etc/sysevent-monitor/", f"find {unit.parent}/")
    printed = run(ctl, *arguments, env=env, cwd=unit.parents[1])
    return [part.splitlines() for part in printed.split("\n--\n")]


def check_ctl(unit):
    options, command = run_ctl(unit, "silences", "add", "--comment", "two words")
    settings = settings_of(unit)
    assert command == [settings["ExecStart"].split()[0], "silences", "add", "--comment", "two words"]
    for key in ("User", "Environment", "StateDirectory", "LoadCredential", "UMask"):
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


def test_a_dollar_is_escaped_and_a_written_file_reaches_the_caller(unit):
    _, command = run_ctl(unit, "--comment", "$HOME costs ${5}", "")
    assert command[1:] == ["--comment", "$$HOME costs $${5}", ""]
    assert (unit.parents[1] / "written.html").exists()
