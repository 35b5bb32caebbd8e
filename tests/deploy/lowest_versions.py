"""The first steps work on the lowest version of each dependency that we declare: `make lowest-test`."""

import re
import sys
import tomllib

from tests.deploy.first_steps import try_first_steps
from tests.support.deploy import run
from tests.support.programs import ROOT


def test_the_first_steps_work_on_the_lowest_versions(tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    lowest = [re.sub(r">=([^,]*).*", r"==\1", each) for each in declared]
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    run(sys.executable, "-m", "pip", "--python", tmp_path / "bin/python", "install", ROOT, *lowest)
    try_first_steps(tmp_path / "bin/sysevent-monitor")
