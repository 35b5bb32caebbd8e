"""ServiceNow's own client reads the simulator. That checks envelopes, paging and logins, not meanings."""

import pytest
from pysnc import ServiceNowClient
from pysnc.auth import ServiceNowClientCredentialsFlow, ServiceNowPasswordGrantFlow
from pysnc.exceptions import AuthenticationException

from monitor.simulator import serve
from tests.support.simulator import CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME, event

LOGINS = {
    "basic": lambda: (USERNAME, PASSWORD),
    "password grant": lambda: ServiceNowPasswordGrantFlow(USERNAME, PASSWORD, CLIENT_ID, CLIENT_SECRET),
    "client credentials": lambda: ServiceNowClientCredentialsFlow(CLIENT_ID, CLIENT_SECRET),
}


@pytest.fixture
def url(instance, tls, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tls.ca_file))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(instance, tls.server()) as server:
        yield server.url


@pytest.mark.parametrize("login", LOGINS)
def test_it_pages_through_a_query(instance, url, login):
    instance.insert("sysevent", (event(f"e{n}", state="error" if n % 2 else "ready") for n in range(500)))
    events = ServiceNowClient(url, LOGINS[login]()).GlideRecord("sysevent", batch_size=100)
    events.add_query("state", "error")
    events.query()
    assert sorted(row.get_value("name") for row in events) == sorted(f"e{n}" for n in range(1, 500, 2))
    assert sum(request.table == "sysevent" for request in instance.requests) == 3
    assert instance.sessions.opened == 1


def test_it_writes_an_incident(instance, url):
    incident = ServiceNowClient(url, (USERNAME, PASSWORD)).GlideRecord("incident")
    incident.initialize()
    incident.short_description = "Events are late"
    sys_id = str(incident.insert())
    incident.work_notes = "Recovered"
    incident.update()
    assert instance.count("incident", short_description="Events are late") == 1
    assert instance.work_notes(sys_id) == ["Recovered"]


def test_it_recognises_a_wrong_password(url):
    with pytest.raises(AuthenticationException):
        ServiceNowClient(url, (USERNAME, "wrong")).GlideRecord("sysevent").query()
