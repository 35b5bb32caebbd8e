"""The unit under a booted systemd, and the image as built from the Dockerfile: `make deploy-test`.

It needs root, debootstrap, systemd-nspawn and buildah, and takes minutes. Both run on a minimal Debian 12, so
the image has Debian's Python and not the version that the Dockerfile names.
"""

import json
import os
import re
import shutil
import ssl
import tempfile
from pathlib import Path

import pytest

from tests.manual.manual import PAGES, blocks
from tests.support.deploy import flooded_instance, run
from tests.support.programs import ROOT, require
from tests.support.simulator import PASSWORD, USERNAME

PACKAGES = "systemd,systemd-sysv,dbus,python3,python3-venv,python3-pip,ca-certificates,procps"
CHECKS_UNIT = """\
[Unit]
After=multi-user.target
[Service]
Type=oneshot
ExecStart=/opt/sysevent-monitor/bin/python /src/tests/deploy/booted_steps.py
ExecStopPost=systemctl --no-block exit 0
StandardOutput=file:/seen.json
StandardError=file:/errors.txt
TimeoutStartSec=10min
"""


@pytest.fixture(scope="module")
def folder():
    if os.geteuid():
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:  # /tmp may forbid device files
        yield Path(name)


@pytest.fixture(scope="module")
def source(folder):
    for name in run(require("git"), "ls-files", "-z", cwd=ROOT).strip("\0").split("\0"):
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name)
    return folder / "source"


@pytest.fixture(scope="module")
def debian(folder):
    root = folder / "debian"
    run(require("debootstrap"), "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
    (root / "usr/local/bin/python").symlink_to("/usr/bin/python3")
    # Behind a company's proxy, pip needs the authorities that this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/host-ca.pem")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/host-ca.pem\n")
    return root


@pytest.fixture(scope="module")
def seen(folder, debian, source):
    """What booted_steps.py saw on a machine that was set up by the manual's own commands."""
    root = folder / "machine"
    run("cp", "-a", debian, root)
    shutil.copytree(source, root / "src")
    steps = next(each for page in PAGES.values() for each in blocks(page, "sh") if "useradd" in each)
    installing = steps.partition("\n\n")[0]
    (root / "etc/systemd/system/steps.service").write_text(CHECKS_UNIT)
    script = f"cd /src\n{installing}\nsystemctl add-wants default.target steps.service"
    nspawn = (require("systemd-nspawn"), "--quiet", "--directory", root, "--register=no", "--keep-unit")
    run(*nspawn, "--pipe", "/bin/sh", "-ec", script)
    run(*nspawn, "--boot", "--private-network", "--console=read-only")
    assert (root / "errors.txt").read_text() == ""
    return json.loads((root / "seen.json").read_text())


def test_the_unit_becomes_ready_reloads_is_restarted_by_its_watchdog_and_stops(seen):
    assert (seen["doctor"], seen["started"], seen["reloaded"]) == (0, "active", True)
    assert (seen["restarts"], seen["stopped"]) == ("1", "success")


def test_the_journal_knows_a_warning_from_a_routine_line(seen):
    assert "Alert firing" in seen["warnings"]
    assert "Checked" not in seen["warnings"]


def test_arguments_reach_a_command_as_typed(seen):
    assert seen["comment"] == "$HOME ${USER} $$ 100%n \\n"


def test_a_command_reads_beside_the_configuration_and_writes_where_it_was_typed(seen):
    assert (seen["lint"], seen["missing"], seen["written"]) == (0, 2, ["incident.html"])


def test_the_image_builds_and_checks_an_instance_as_its_own_user(folder, debian, source):
    storage = ("--storage-driver=vfs", f"--root={folder / 'images'}", f"--runroot={folder / 'run'}")

    def buildah(*arguments):
        return run(require("buildah"), *storage, *arguments).strip()

    base = buildah("from", "scratch")
    buildah("add", base, debian, "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/usr/sbin", base)
    name = re.search(r"FROM (\S+)", (source / "Dockerfile").read_text())[1]
    buildah("commit", "--rm", base, f"docker.io/library/{name}")
    buildah("build", "--isolation=chroot", "--pull-never", "--format=docker", "--tag=monitor", source)
    container = buildah("from", "--pull-never", "monitor")
    with flooded_instance() as url:
        login = {"URL": url, "USERNAME": USERNAME, "PASSWORD": PASSWORD}
        variables = [f"--env=SYSEVENT_{key}={value}" for key, value in login.items()]
        script = "id -u && sysevent-monitor run --once && sysevent-monitor alerts list"
        printed = buildah("run", "--isolation=chroot", *variables, container, "sh", "-c", script)
    assert printed.startswith("10001\n")
    assert "queue_delayed" in printed
