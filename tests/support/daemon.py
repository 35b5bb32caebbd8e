"""The daemon for tests: as a process to watch from outside, or as parts that the test turns by hand."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from monitor.daemon.loop import Loop
from monitor.service.runtime import Runtime, load_setup
from monitor.store.errors import StoreError
from monitor.store.opening import open_database
from tests.support.programs import free_port
from tests.support.simulator import PASSWORD, USERNAME

COMMAND = Path(sys.executable).with_name("sysevent-monitor")


def eventually(probe, timeout=30):
    """The first true result. For real processes, whose time cannot be passed in."""
    deadline, pause = time.monotonic() + timeout, 0.05
    while not (result := probe()):
        assert time.monotonic() < deadline, f"not within {timeout} s"
        time.sleep(pause)
        pause = min(1.5 * pause, 0.3)  # a probe takes the processor from what it waits for
    return result


def instance_at(url, password=PASSWORD):
    return {"url": url, "auth": {"type": "basic", "username": USERNAME, "password": password}}


def write_config(folder, url=None, **settings):
    """monitor.yaml, with `url` as the instance "prod"."""
    path = folder / "monitor.yaml"
    path.write_text(json.dumps({"instances": {"prod": instance_at(url)}} | settings, indent=1))
    return path


def samples(exposition):
    """Values by name and labels: `samples(text)["sysevent_up", "prod"]`, with labels in name order."""
    families = text_string_to_metric_families(exposition)
    found = (sample for family in families for sample in family.samples)
    return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in found}


class Daemon:
    """`sysevent-monitor run` on a port of its own. Its log goes on across restarts."""

    def __init__(self, config, *arguments, command=COMMAND, env=None):
        self.config, self.arguments, self.command = config, arguments, command
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {"SYSEVENT_LISTEN": f"127.0.0.1:{self.port}"} | (env or {})
        self.process = None
        self._log = config.with_name(f"daemon-{self.port}.log")

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            sys.stderr.write(self.log)

    @property
    def log(self):
        return self._log.read_text()

    def start(self, *, wait=True):
        with self._log.open("a") as log:
            command = [self.command, "run", "--config", self.config, *self.arguments]
            self.process = subprocess.Popen(command, cwd=self.config.parent, env=self.env, stderr=log)
        return self.wait_until_up() if wait else self

    def wait_until_up(self):
        eventually(self._answers, timeout=60)
        return self

    def stop(self):
        """SIGTERM; gives the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(10)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        return httpx.get(self.url + path, timeout=30, trust_env=False, verify=False)  # spares loading CAs

    def metrics(self):
        return samples(self.get("/metrics").text)

    def cli(self, *arguments):
        command = [self.command, *arguments, "--config", self.config]
        return subprocess.run(command, cwd=self.config.parent, env=self.env, capture_output=True, text=True)

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return self.get("/healthz").is_success
        except httpx.TransportError:
            return False


class Crank:
    """A daemon's loop, stepped by the test on the test's clock."""

    def __init__(self, config, clock, owner="us"):
        self.config, setup = config, load_setup(config)
        self.runtime = Runtime(setup, open_database(setup.settings.database.get_secret_value()), clock)
        self.loop = Loop(self.runtime, lambda: load_setup(config), owner)
        self.checker, self.dispatcher, self.upkeep = self.loop.checker, self.loop.dispatcher, self.loop.upkeep
        self.upkeep.declare()

    def turn(self, *, mended=False):
        if mended:
            self.loop.retry_failed_checks(self.runtime.setup.settings.instances)
        self.loop.step()
        if fault := self.runtime.health.fault:  # what a task raised on its own thread
            raise (StoreError if fault.startswith("The database") else AssertionError)(fault)

    def reload(self):
        self.runtime.replace_setup(load_setup(self.config))
        self.upkeep.declare()

    def close(self):
        self.runtime.close()
