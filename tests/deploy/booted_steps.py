"""Runs inside the booted machine: uses the service as an administrator would, and prints what it saw."""

import json
import subprocess
import time
from pathlib import Path

from monitor.simulator import Instance, Platform, incidents, serve
from monitor.simulator.accounts import PASSWORD

UNIT, ETC, HOME = "sysevent-monitor", Path("/etc/sysevent-monitor"), Path("/root/here")


def run(*command):
    return subprocess.run(command, cwd=HOME, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def ctl(*arguments):
    return run("sysevent-monitorctl", *arguments)


def show(name):
    return run("systemctl", "show", "--value", "--property", name, UNIT).stdout.strip()


def journal(*options):
    return run("journalctl", "--unit", UNIT, "--output=cat", *options).stdout


def within_two_minutes(probe):
    deadline = time.monotonic() + 120
    while not (result := probe()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return result


def use_the_service(url):
    config = ETC / "monitor.yaml"
    config.write_text(config.read_text().replace("url: ", f"url: {url} "))
    (ETC / "secrets/prod").write_text(PASSWORD)
    (ETC / "rules.d/mine.yaml").write_text("rules: [{name: mine, when: backlog > 1000000}]")
    seen = {"doctor": ctl("doctor").returncode}
    run("systemctl", "enable", "--now", UNIT)
    seen["started"] = show("ActiveState")
    within_two_minutes(lambda: "Alert firing" in journal())
    seen["warnings"] = journal("--priority=warning")
    run("systemctl", "reload", UNIT)
    seen["reloaded"] = within_two_minutes(lambda: "Reloaded" in journal())

    ctl("silences", "add", "queue=x", "--for", "1h", "--comment", "$HOME ${USER} $$ 100%n \\n")
    seen["comment"] = json.loads(ctl("silences", "list", "--json").stdout)[0]["comment"]
    seen["lint"] = ctl("rules", "lint", "rules.d/mine.yaml").returncode
    seen["missing"] = ctl("rules", "lint", "rules.d/absent.yaml").returncode
    ctl("timeline", "--output", "incident.html")
    seen["written"] = [path.name for path in HOME.iterdir()]

    run("kill", "-STOP", show("MainPID"))
    within_two_minutes(lambda: show("NRestarts") != "0" and show("ActiveState") == "active")
    seen["restarts"] = show("NRestarts")
    run("systemctl", "stop", UNIT)
    return seen | {"stopped": show("Result")}


def main():
    HOME.mkdir()
    instance, now = Instance(time.time), time.time()
    platform = Platform(instance, seed=1, start=now - 3600, rate=0.1)
    platform.start(incidents.slow_handler(), at=now - 1800, lasting=3600)
    platform.follow_clock()
    with serve(instance) as server:
        print(json.dumps(use_the_service(server.url)))  # noqa: T201 (the test reads it)


if __name__ == "__main__":
    main()
