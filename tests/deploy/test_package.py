"""The package as users install it: in an environment of its own, away from the checkout."""

import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import write_config
from tests.support.deploy import run, spoil
from tests.support.programs import ROOT, require
from tests.support.receivers import Mailbox

pytestmark = pytest.mark.slow

ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "SYSEVENT_"))}


def make_venv(venv):
    """It borrows this environment's dependencies. test_container.py installs them afresh."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))


def install(venv, *arguments):
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", *arguments)


def build_wheel(source):
    """By way of the source distribution, so that a file which either leaves out is missed."""
    run(sys.executable, "-m", "build", "--outdir", source / "dist", source)
    [wheel] = (source / "dist").glob("*.whl")
    return wheel


def repository_of_head(folder):
    """Not the checkout itself: on a shallow one, pip's partial clone makes git 2.39 fork without end."""
    git, archive = require("git"), folder.with_suffix(".tar")
    run(git, "archive", f"--output={archive}", "HEAD", cwd=ROOT)
    folder.mkdir()
    run("tar", "-xf", archive, cwd=folder)
    env = {"PATH": os.environ["PATH"], "EMAIL": "test@example.com"}  # without the developer's hooks or keys
    for step in (["init"], ["add", "."], ["-c", "user.name=test", "commit", "--message=HEAD"]):
        run(git, *step, cwd=folder, env=env)
    return folder


def use(venv, url):
    """Needs the rules, the templates, the runbooks and the migrations."""
    folder = Path(tempfile.mkdtemp(dir=venv.parent))

    def command(program, *arguments):
        return run(venv / "bin" / program, *arguments, cwd=folder, env=ENV)

    runbooks = Path(
        command("python", "-c", "from monitor.util.resources import RUNBOOKS as r; print(r)").strip()
    )
    assert runbooks.is_relative_to(venv)
    assert (runbooks / "queue_delayed.md").read_text()
    command("sysevent-monitor", "init")
    assert "instances:" in (folder / "monitor.yaml").read_text()
    with Mailbox() as mailbox:
        write_config(folder, url, channels={"ops": mailbox.settings()})
        assert "queue_stalled" in command("sysevent-monitor", "rules", "list")
        command("sysevent-monitor", "run", "--once")
    [mail] = mailbox.mails
    assert "queue_delayed" in mail.subject
    assert "cmdb.rollup" in mail.html


def test_a_wheel_and_a_git_install_work_and_one_without_its_rules_does_not(tmp_path, instance_url):
    """The git install sees only what is committed."""
    git, venv, source = require("git"), tmp_path / "venv", tmp_path / "source"
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    make_venv(venv)
    install(venv, build_wheel(source))
    use(venv, instance_url)

    install(venv, "--force-reinstall", f"git+{repository_of_head(tmp_path / 'head').as_uri()}")
    use(venv, instance_url)

    spoil(source / "pyproject.toml", '"rules" = "monitor/bundled/rules"\n', "")
    install(venv, "--force-reinstall", source)
    with pytest.raises(AssertionError, match=r"built_in\.yaml"):
        use(venv, instance_url)
