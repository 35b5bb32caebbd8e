"""The commands for a Windows laptop, on a Python that lacks what Python lacks there."""

import json
import subprocess
import sys

import pytest

from tests.support.daemon import write_config

pytestmark = pytest.mark.slow

SCRIPT = """
import os, signal, socket, sys, time, warnings
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"]))
del os.fork, os.getuid, os.geteuid, os.sysconf, os.uname, socket.AF_UNIX, time.tzset
del signal.SIGALRM, signal.SIGHUP, signal.SIGKILL, signal.SIGPIPE, signal.SIGUSR1
warnings.filterwarnings("error", category=EncodingWarning, module="monitor")  # it would be the code page
sys.stdout.reconfigure(encoding="cp1252")
from monitor.cli.app import main
main()
"""


def test_demo_check_and_analyze_need_nothing_of_unix(tmp_path, instance_url):
    def run(*arguments):
        command = [sys.executable, "-X", "warn_default_encoding", "-c", SCRIPT, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="cp1252")
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout

    run("demo", "--export", "sample.csv")
    assert json.loads(run("analyze", "sample.csv", "--json", "--output", "report.html"))["incidents"]
    write_config(tmp_path, instance_url)
    assert "queue_delayed" in run("check")
