"""Tries `demo`, `check` and `analyze` on an installed command, with nothing but the standard library.

Usage: python tests/deploy/first_steps.py [COMMAND]
"""

import json
import re
import subprocess
import sys
import tempfile
import urllib.request


def try_first_steps(command):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = {"cwd": folder, "stdout": subprocess.PIPE, "encoding": "utf-8", "errors": "replace"}
        subprocess.run([command, "--help"], check=True, **options)  # which loads every command
        with subprocess.Popen([command, "demo", "--port", "0"], **options) as demo:
            try:
                said = read_until(demo, "--config")
                url, config = re.search(r"Pages +(\S+)", said)[1], re.search(r"--config (.*)", said)[1]
                for path in ("", "metrics", "alerts/1", "report"):
                    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                    assert direct.open(url + path, timeout=60).status == 200
                checked = subprocess.run([command, "check", "--json", "--config", config], **options)
                assert json.loads(checked.stdout)["instances"][0]["status"] == "ok", checked.stdout
            finally:
                stop(demo)
        subprocess.run([command, "demo", "--export", "sample.csv"], check=True, **options)
        analyzed = subprocess.run([command, "analyze", "sample.csv", "--json"], check=True, **options)
        assert json.loads(analyzed.stdout)["incidents"]


def read_until(process, text):
    said = ""
    for line in process.stdout:
        said += line
        if text in line:
            return said
    raise AssertionError(f"The demo ended early:\n{said}")


def stop(process):
    if sys.platform == "win32":  # the command is a launcher there, and Python is its child
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], check=False)
    process.terminate()


if __name__ == "__main__":
    try_first_steps(sys.argv[1] if sys.argv[1:] else "sysevent-monitor")
