"""A real Alertmanager on loopback."""

import json
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.daemon import eventually
from tests.support.programs import require


@contextmanager
def alertmanager(folder, port, hook):
    """Gives a function that lists its firing alerts, or None while it does not answer."""
    route = {"receiver": "hook", "group_wait": "0s", "group_interval": "200ms"}
    receivers = [{"name": "hook", "webhook_configs": [{"url": hook.url}]}]
    config = {"global": {"resolve_timeout": "1s"}, "route": route, "receivers": receivers}
    (folder / "am.yml").write_text(json.dumps(config))
    command = [require("prometheus-alertmanager"), "--config.file=am.yml", "--storage.path=data"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]

    def firing():
        try:
            return api.get("/api/v2/alerts").json()
        except httpx.TransportError:
            return None

    with (
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as api,
    ):
        try:
            eventually(lambda: firing() is not None)
            yield firing
        finally:
            process.kill()
