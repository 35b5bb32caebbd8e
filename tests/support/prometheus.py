"""A real Prometheus that scrapes targets on loopback."""

import json
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.programs import free_port, require


@contextmanager
def prometheus(folder, *ports):
    """Gives a function from PromQL to its result, which is empty until the server is ready."""
    targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    config = {"global": {"scrape_interval": "1s"}}
    config["scrape_configs"] = [{"job_name": "sysevent-monitor", "static_configs": targets}]
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [require("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    process = subprocess.Popen([*command, f"--web.listen-address={address}", "--log.level=error"], cwd=folder)

    def query(expression):
        try:
            reply = http.get("/api/v1/query", params={"query": expression})
        except httpx.TransportError:
            return []
        return [] if reply.status_code == 503 else reply.raise_for_status().json()["data"]["result"]

    try:
        with httpx.Client(base_url=f"http://{address}", trust_env=False) as http:
            yield query
    finally:
        process.kill()
        process.wait()
