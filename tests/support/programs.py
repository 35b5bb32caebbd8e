"""The real programs that tests run. `.ci/run` installs them all."""

import atexit
import fcntl
import os
import shutil
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_LOCKS = Path(tempfile.gettempdir())
_candidates = iter(range(21000, 32000))


def require(name):
    """The program's path; without it the test is skipped, which fails in CI."""
    folders = [os.environ.get("PATH", ""), ROOT / ".tools/bin", *Path("/usr/lib/postgresql").glob("*/bin")]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_port():
    """A port for a server that cannot pick its own, or that must keep it across a restart.

    It lies below the ports that the system hands out by itself, and a lock file keeps it from other test
    processes until this one ends. So nothing takes it before the server binds it.
    """
    for port in _candidates:
        try:
            with ExitStack() as stack, socket.socket() as probe:
                lock = stack.enter_context((_LOCKS / f"sysevent-test-port-{port}").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                probe.bind(("127.0.0.1", port))
                atexit.register(stack.pop_all().close)
        except OSError:
            continue
        return port
    pytest.fail("no port is free")
