import httpx
import pytest

from monitor.simulator import Instance, serve
from tests.support.simulator import PASSWORD, USERNAME, ManualClock, Tls


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def instance(clock):
    instance = Instance(clock)
    yield instance
    instance.close()


@pytest.fixture
def server(instance):
    with serve(instance) as server:
        yield server


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return Tls(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def trust(tls):
    """Building a context for every client would take most of these tests' time."""
    return tls.client()


@pytest.fixture
def http(server, trust):
    with httpx.Client(base_url=server.url, auth=(USERNAME, PASSWORD), verify=trust, trust_env=False) as http:
        yield http


@pytest.fixture
def table(http):
    return lambda name="sysevent", **params: http.get(f"/api/now/table/{name}", params=_prefixed(params))


@pytest.fixture
def stats(http):
    return lambda name="sysevent", **params: http.get(
        f"/api/now/stats/{name}", params=_prefixed({"count": "true"} | params)
    )


def _prefixed(params):
    return {f"sysparm_{name}": value for name, value in params.items()}
