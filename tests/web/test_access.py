"""Who gets the pages, and who may change something."""

import asyncio
import gzip
import re
import subprocess
import sys

import httpx
import pytest

from monitor.web import rendering
from monitor.web.server import create_app

pytestmark = pytest.mark.slow

PROBES = ("/metrics", "/healthz", "/readyz")
PAGES = ("/", "/alerts", "/rules", "/silences", "/timeline", "/static/pages.css")


def statuses(watched, paths, **options):
    return {watched.http.get(path, **options).status_code for path in paths}


def as_if_on_every_interface(watched, path, host="127.0.0.1", **options):
    """In memory: nothing listens."""

    async def get():
        transport = httpx.ASGITransport(create_app(watched.runtime, "0.0.0.0"))
        async with httpx.AsyncClient(transport=transport, base_url=watched.url) as client:
            return (await client.get(path, headers={"Host": host}, **options)).status_code

    return asyncio.run(get())


def test_pages_are_served_only_under_our_own_names(watched):
    for host in ("localhost:9863", "LOCALHOST", "[::1]:9863", "127.0.0.1"):
        assert statuses(watched, PAGES, headers={"Host": host}) == {200}
    for host in ("monitor.example.com", "localhost.example.com", "192.0.2.1", "[", "localhost:x"):
        assert statuses(watched, PAGES, headers={"Host": host}) == {403}
        assert statuses(watched, PROBES, headers={"Host": host}) == {200}
    watched.reload(external_url="https://Monitor.example.com")
    assert statuses(watched, PAGES, headers={"Host": "monitor.example.com"}) == {200}


def test_off_loopback_only_the_probes_answer_until_there_is_a_password(watched):
    assert {as_if_on_every_interface(watched, path) for path in PROBES} == {200}
    assert {as_if_on_every_interface(watched, path) for path in PAGES} == {403}
    watched.reload(web_password="sesame")
    assert as_if_on_every_interface(watched, "/") == 401
    assert as_if_on_every_interface(watched, "/", "192.0.2.1:9863", auth=("me", "sesame")) == 200
    assert as_if_on_every_interface(watched, "/", "monitor.example.com", auth=("me", "sesame")) == 200
    assert as_if_on_every_interface(watched, "/", "monitor.example.com") == 401


def test_a_password_holds_on_loopback_too_and_follows_a_reload(watched):
    watched.reload(web_password="pä:ss")
    assert statuses(watched, PAGES) == statuses(watched, PAGES, auth=("me", "pä")) == {401}
    assert statuses(watched, ["/"], headers={"Authorization": "Basic A"}) == {401}
    assert watched.http.post("/silences", data={"rule": "*"}).headers["WWW-Authenticate"].startswith("Basic")
    assert statuses(watched, PAGES, auth=("", "pä:ss")) == statuses(watched, PROBES) == {200}
    watched.reload(web_password="another")
    assert statuses(watched, PAGES, auth=("", "pä:ss")) == {401}


def test_another_site_can_link_to_a_page_but_change_and_fetch_nothing(held_up):
    path = f"/alerts/{held_up.alert('queue_delayed').id}"
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": held_up.url},
        {"Origin": "https://other.example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Referer": "https://other.example.com/"},
    ):
        assert held_up.http.post(f"{path}/reset", headers=headers).status_code == 403, headers
    assert held_up.http.get(f"{path}/reset").status_code == 404
    assert held_up.alert("queue_delayed").reset_at is None

    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert statuses(held_up, [path], headers=foreign | {"Sec-Fetch-Dest": "document"}) == {200}
    assert statuses(held_up, ["/totals"], headers=foreign | {"Sec-Fetch-Dest": "image"}) == {403}
    assert held_up.http.post(f"{path}/reset", headers={"Origin": held_up.url}).status_code == 303
    assert held_up.alert("queue_delayed").reset_at == held_up.clock()


@pytest.mark.parametrize("passed_on", ["", "/ops/events"])
def test_behind_an_ingress_every_link_has_its_prefix(held_up, passed_on):
    held_up.reload(external_url="https://example.com/ops/events/")
    for path in ("/", "/alerts/", "/alerts/1", "/rules", "/silences", "/timeline?queue=default"):
        page = held_up.http.get(passed_on + path)
        links = re.findall(r'(?:href|src|action)="(/[^"]*)"', page.text)
        assert page.status_code == 200
        assert links
        assert all(link.startswith("/ops/events/") for link in links)
    assert statuses(held_up, [passed_on + path for path in (*PAGES, *PROBES)]) == {200}
    done = held_up.http.post(f"{passed_on}/alerts/1/reset", headers={"Origin": "https://example.com"})
    assert done.headers["Location"] == "/ops/events/alerts/1"


def test_every_reply_carries_the_policy(watched):
    for path in (*PAGES, "/nowhere", "/?period=x"):
        policy = watched.http.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'; script-src 'self';" in policy
    assert watched.http.get("/").headers["Cache-Control"] == "no-store"


def test_plotly_comes_from_its_wheel_compressed_and_cacheable(watched):
    with watched.http.stream("GET", rendering.static_address(rendering.PLOTLY)) as reply:
        packed = b"".join(reply.iter_raw())
    assert gzip.decompress(packed) == rendering.static_files()[rendering.PLOTLY].read_bytes()
    assert "immutable" in reply.headers["Cache-Control"]
    assert watched.http.get("/static/base.html").status_code == 404

    program = "import sys, monitor.web.server as w; w.rendering.static_files(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "plotly" not in loaded.stdout.split()
