"""What the checks of the deployment files share."""

import subprocess
import time
from contextlib import contextmanager

from ruamel.yaml import YAML

from monitor.simulator import Instance, serve
from tests.support.programs import ROOT
from tests.support.simulator import add_healthy_jobs, event

DEPLOY = ROOT / "deploy"


def run(*command, **options):
    """Gives the output. A failure is an AssertionError that holds it, so that a twin can match on it."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def spoil(path, old, new):
    """Breaks a copy of a file, to show that a check can fail."""
    text = path.read_text()
    assert old in text, f"{path.name} no longer holds {old!r}"
    path.write_text(text.replace(old, new))


def documents(text):
    return [each for each in YAML(typ="safe").load_all(text) if each]


@contextmanager
def flooded_instance():
    """Gives the address of a simulated instance on which queue_delayed fires at the first check."""
    instance = Instance(time.time)
    add_healthy_jobs(instance)
    now = time.time()
    instance.insert("sysevent", [event(state=state, created=now - 5) for state in ("processed", "error")])
    instance.insert("sysevent", [event("cmdb.rollup", created=now - 400) for _ in range(20)])
    with serve(instance) as server:
        yield server.url
