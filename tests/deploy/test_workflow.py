import re
import shutil
import tomllib

import pytest

from tests.support.deploy import documents, run, spoil
from tests.support.programs import ROOT, require


@pytest.fixture
def workflow(tmp_path):
    return shutil.copy(ROOT / ".github/workflows/ci.yml", tmp_path / "ci.yml")


def check(workflow):
    run(require("actionlint"), workflow)
    job = documents(workflow.read_text())[0]["jobs"]["test"]
    classifiers = "\n".join(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["classifiers"])
    assert job["strategy"]["matrix"]["python"] == re.findall(r"Python :: (3\.\d+)", classifiers), "versions"
    assert job["steps"][-1] == {"run": ".ci/run"}, "script"


def test_the_workflow_runs_the_script_on_each_supported_python(workflow):
    check(workflow)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("matrix.python", "matrix.pyton", "pyton"), (', "3.14"', "", "versions"), (".ci/run", "true", "script")],
)
def test_a_broken_workflow_is_noticed(workflow, old, new, complaint):
    spoil(workflow, old, new)
    with pytest.raises(AssertionError, match=complaint):
        check(workflow)
