import os
from contextlib import suppress
from functools import partialmethod
from pathlib import Path

import jinja2
import pytest
from hypothesis import HealthCheck, settings

from monitor.servicenow.api import gate
from monitor.store.opening import open_database
from tests.support.postgres import Postgres

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure():
    startup = str(Path(__file__).parent / "support/startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (startup, os.environ.get("PYTHONPATH"))))
    # A client and its server share a process. Letting each finish its turn saves a fifth of the CPU time.
    with suppress(AttributeError, OSError):  # only Linux has this policy, and a sandbox may refuse it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Twice the cores if the slow tests run, since they often wait for other processes."""
    cores = yield
    return cores if config.option.markexpr else 2 * cores


def pytest_collection_modifyitems(items):
    """Starts the slow tests first, so that no worker is left alone with one at the end."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program, so a skip there is a check that silently stopped running."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr}"
    return report


class CompiledTemplates(jinja2.BytecodeCache):
    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code


@pytest.fixture(scope="session", autouse=True)
def _cheap_starts():
    """Spares each test what a daemon does once: compiling the templates, and a slow hash of its password."""
    compiled, make_environment = CompiledTemplates(), jinja2.Environment.__init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            jinja2.Environment, "__init__", partialmethod(make_environment, bytecode_cache=compiled)
        )
        patch.setattr(gate, "_HASH_ROUNDS", 1)
        yield


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith("SYSEVENT_") or name in ("NOTIFY_SOCKET", "WATCHDOG_USEC"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'monitor.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(database_url):
    database = open_database(database_url)
    yield database
    database.close()
