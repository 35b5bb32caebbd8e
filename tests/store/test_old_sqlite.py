"""The store on SQLite 3.34, which RHEL 9 has."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT

pytestmark = pytest.mark.slow

# Bound lazily, since this Python names a function that the old library lacks and that we never call.
SCRIPT = """
import os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import sqlite3, pytest
assert sqlite3.sqlite_version_info[:2] == (3, 34), sqlite3.sqlite_version
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_an_upgrade_a_check_a_notice_and_a_report_work_there():
    libraries = Path(os.environ.get("OLD_SQLITE", ROOT / ".tools/sqlite-3.34"), "lib")
    if not libraries.is_dir():
        pytest.skip("SQLite 3.34 is not installed")
    tests = [f"tests/store/test_{name}.py" for name in ("released", "leases", "records")]
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT, "-q", "-p", "no:cacheprovider", "-k", "not postgresql", *tests],
        env=os.environ | {"LD_PRELOAD": str(libraries / "libsqlite3.so.0")},
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
