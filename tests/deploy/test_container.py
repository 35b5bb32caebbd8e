"""The Dockerfile's own steps and entry point, run in a folder that stands for /. No image is built."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import eventually
from tests.support.deploy import run
from tests.support.programs import ROOT, free_port
from tests.support.simulator import PASSWORD, USERNAME

pytestmark = pytest.mark.slow

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def stages(dockerfile, root):
    """Each stage's instructions, with the image's own folders moved under the root."""
    text = re.sub(r"(?<=[ =])/(?=src|opt/|var/)", f"{root}/", dockerfile.replace("\\\n", ""))
    return [re.findall(r"(?m)^([A-Z]+) (.*)$", stage) for stage in text.split("FROM ")[1:]]


def copy_context(target):
    first, *rest = (line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#")
    assert first == "*"
    left_out = shutil.ignore_patterns(*(line.removeprefix("**/") for line in rest if line[0] != "!"))
    for name in (line[1:] for line in rest if line[0] == "!"):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=left_out)
        else:
            shutil.copy(ROOT / name, target / name)


def build(dockerfile, root):
    """This Python stands in for the base image's. A stage's files are gone unless the next copies them."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    env["PIP_COMPILE"] = "false"  # most of the time would go on modules that are never imported
    earlier = root.with_name("earlier")
    for number, stage in enumerate(stages(dockerfile, root)):
        if number:
            root.rename(earlier)
        root.mkdir()
        folder = root
        for instruction, rest in stage:
            if instruction == "WORKDIR":
                (folder := Path(rest)).mkdir(parents=True, exist_ok=True)
            elif instruction == "RUN":
                owner = rest if os.geteuid() == 0 else re.sub(r" -[og] \d+", "", rest)  # only root can give
                run("sh", "-c", owner, cwd=folder, env=env)
            elif (instruction, rest) == ("COPY", ". ."):
                copy_context(folder)
            elif instruction == "COPY":
                _, source, target = rest.split()
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                (earlier / Path(source).relative_to(root)).rename(target)


def files_outside(root, volume):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*") if not path.is_relative_to(volume)}


def start_and_stop(dockerfile, root, url):
    """With three variables and no file, as the docs have it, but on loopback."""
    image = dict(stages(dockerfile, root)[-1])
    assert re.fullmatch(r"[1-9]\d*:\d+", image["USER"]), "it runs as root"
    env = dict(pair.split("=") for pair in image["ENV"].replace(":$PATH", "").split())
    assert env["SYSEVENT_LISTEN"] == f"0.0.0.0:{image['EXPOSE']}"
    port = str(free_port())
    env |= {"SYSEVENT_LISTEN": f"127.0.0.1:{port}", "HOME": str(root), "TMPDIR": str(root)}
    env |= {"SYSEVENT_URL": url, "SYSEVENT_USERNAME": USERNAME, "SYSEVENT_PASSWORD": PASSWORD}
    env["PYTHONPYCACHEPREFIX"] = str(root.with_name("compiled"))
    inside = {"cwd": image["WORKDIR"], "env": env}
    entry = json.loads(image["ENTRYPOINT"])
    health = json.loads(image["HEALTHCHECK"].partition("CMD ")[2].replace(image["EXPOSE"], port))

    def is_healthy():
        return subprocess.run(health, capture_output=True, **inside).returncode == 0

    before = files_outside(root, image["VOLUME"])
    assert not is_healthy()
    process = subprocess.Popen([*entry, *json.loads(image["CMD"])], **inside)
    try:
        eventually(lambda: process.poll() is not None or is_healthy(), timeout=60)
        assert process.poll() is None, "it did not start"
        eventually(lambda: "queue_delayed" in run(*entry, "alerts", "list", **inside))
        process.terminate()
        assert process.wait(10) == 0
    finally:
        process.kill()
        process.wait()
    assert files_outside(root, image["VOLUME"]) == before, "it wrote outside its volume"
    run("python", "-c", "import psycopg", **inside)


def test_the_steps_give_a_daemon_that_writes_only_to_its_volume(tmp_path, instance_url):
    """The broken twins share the test, since the install is slow."""
    root = tmp_path / "image"
    build(DOCKERFILE, root)
    start_and_stop(DOCKERFILE, root, instance_url)

    for old, new, complaint in (
        ("USER 10001:10001", "USER 0:0", "runs as root"),
        ('CMD ["run"]', 'CMD ["serve"]', "did not start"),
        ("WORKDIR /var/lib/sysevent-monitor", "WORKDIR /opt/sysevent-monitor", "wrote outside"),
    ):
        with pytest.raises(AssertionError, match=complaint):
            start_and_stop(DOCKERFILE.replace(old, new), root, instance_url)


def test_a_broken_step_fails_the_build(tmp_path):
    with pytest.raises(AssertionError, match="no such option"):
        build(DOCKERFILE.replace("--no-cache-dir", "--no-cache-folder"), tmp_path / "image")
