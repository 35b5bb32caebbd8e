"""The real programs that tests run. `.ci/run` installs them all."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require(name):
    """The program's path; without it the test is skipped, which fails in CI."""
    folders = [os.environ.get("PATH", ""), ROOT / ".tools/bin", *Path("/usr/lib/postgresql").glob("*/bin")]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_port():
    """For programs that cannot be asked to pick their own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
