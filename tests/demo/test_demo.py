import os
import re
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.daemon import COMMAND, samples
from tests.support.receivers import Receiver

pytestmark = pytest.mark.slow


def test_the_demo_tells_one_incident_and_ignores_the_users_own_settings(tmp_path):
    with Receiver() as outsider:
        (tmp_path / ".env").write_text(f"SYSEVENT_HEARTBEAT_URL={outsider.url}\n")
        env = os.environ | {"SYSEVENT_CHANNELS__HOOK__URL": outsider.url, "HTTP_PROXY": outsider.url}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([COMMAND, "demo", "--port", "0"], cwd=tmp_path, env=env, **pipes) as demo:
            try:
                told = ""
                while "Ctrl-C" not in told:
                    line = demo.stdout.readline()
                    assert line, told + demo.stderr.read()
                    told += line
                metrics = httpx.get(re.search(r"\S+/metrics", told)[0], trust_env=False)
                mail = httpx.get(re.search(r"WARNING.*?(\S+/mail/\d+)", told, re.DOTALL)[1], trust_env=False)
                demo.send_signal(signal.SIGINT)
                _, errors = demo.communicate(timeout=20)
            finally:
                demo.kill()

    assert (demo.returncode, errors, outsider.attempts) == (0, "", [])
    # The demo runs on the time of day, so a digest may fall due meanwhile.
    steps = re.findall(r"^\d\d:\d\d  (?!check|incident +recovering|mail +\[DIGEST)(\w+)", told, re.MULTILINE)
    assert steps == ["trouble", "incident", "webhook", "mail", "fixed", "incident", "webhook", "mail"]
    assert "All data is simulated" in told
    assert samples(metrics.text)["sysevent_up", "demo"] == 1
    assert "relationship.rollup" in mail.text
    assert not Path(re.search(r"--config (\S+)", told)[1]).parent.exists()
