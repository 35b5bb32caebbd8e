import httpx
import pytest

from monitor.simulator.wire import json_reply
from tests.support.connection import connect, error_of
from tests.support.simulator import API_KEY, CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME, Tls

CLIENT = {"type": "oauth", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
USER = {"username": USERNAME, "password": PASSWORD}


@pytest.fixture
def sn():
    with connect() as connection:
        yield connection


def ask(client):
    return client.count("sysevent", "")


def grants(sn):
    forms = [httpx.QueryParams(r.body.decode()) for r in sn.instance.requests if r.path == "/oauth_token.do"]
    return [form["grant_type"] for form in forms]


@pytest.mark.parametrize("auth", [CLIENT, CLIENT | USER, {"type": "api_key", "key": API_KEY}])
def test_each_way_of_logging_in(sn, auth):
    client = sn.new_client(auth)
    assert ask(client) == ask(client) == 0
    assert sn.instance.requests[-1].user == USERNAME
    assert len(grants(sn)) == (auth["type"] == "oauth")


@pytest.mark.parametrize(
    ("auth", "words"),
    [
        (CLIENT | {"client_secret": "wrong-secret"}, "client.credential.grant_type.enabled"),
        (CLIENT | USER | {"password": "wrong-secret"}, "ropc"),
        (CLIENT | {"refresh_token": "wrong-secret"}, "new refresh_token"),
        ({"type": "api_key", "key": "wrong-secret"}, "access policies"),
    ],
)
def test_a_refusal_is_tried_once_and_says_what_to_check(sn, auth, words):
    client = sn.new_client(auth)
    for _ in range(3):
        error = error_of(ask, client)
        assert (error.failure.kind, words in error.failure.mend) == ("login", True)
        assert "wrong-secret" not in str(error)
    assert sn.instance.request_count == 1


@pytest.mark.parametrize("early", ["remaining", "full"])
def test_a_token_is_renewed_without_looping(sn, early):
    sn.instance.switches.early_expires_in = early
    client = sn.new_client(CLIENT)
    for step in [0, 1760, *[5] * 20]:
        sn.clock.advance(step)
        assert ask(client) == 0
    assert (sn.instance.accounts.tokens_issued, len(grants(sn))) == (2, 3)


@pytest.mark.parametrize("repeated", [True, False])
def test_the_refresh_token_spares_the_password_until_it_is_revoked(sn, repeated):
    sn.instance.switches.refresh_reply_has_refresh_token = repeated
    client = sn.new_client(CLIENT | USER)
    for _ in range(3):
        ask(client)
        sn.clock.advance(2000)
    sn.instance.accounts.revoke_tokens(refresh_too=True)
    ask(client)
    assert grants(sn) == ["password", "refresh_token", "refresh_token", "refresh_token", "password"]


def test_a_configured_refresh_token(sn):
    form = CLIENT | USER | {"grant_type": "password"}
    token = httpx.post(f"{sn.url}/oauth_token.do", data=form).json()["refresh_token"]
    assert ask(sn.new_client(CLIENT | {"refresh_token": token})) == 0
    assert grants(sn)[1:] == ["refresh_token"]


def test_a_revoked_token_is_renewed_once_even_for_a_write(sn):
    client = sn.new_client(CLIENT)
    ask(client)
    sn.instance.accounts.revoke_tokens()
    client.create("incident", {})
    assert sn.instance.count("incident") == 1
    aim = sn.instance.faults.inject("unauthenticated", when=lambda request: bool(request.api), times=None)
    assert error_of(ask, client).failure.kind == "login"
    assert aim.hits == 2


@pytest.mark.parametrize(
    "fault", ["bad_gateway", "hibernating", "null_body", json_reply(200, {"access_token": "a\nb"})]
)
def test_trouble_at_the_token_endpoint_is_not_a_refusal(sn, fault):
    client = sn.new_client(CLIENT | USER)
    sn.instance.faults.inject(fault)
    assert error_of(ask, client).failure.kind in ("network", "bad_reply")
    assert ask(client) == 0


def test_mutual_tls(tmp_path):
    tls = Tls(tmp_path)
    with connect(tls.server(mutual=True)) as sn:
        assert error_of(ask, sn.new_client(ca_file=tls.ca_file)).failure.kind == "network"
        settings = {"auth": {"type": "mtls"}, "ca_file": tls.ca_file, "cert_file": tls.client_file}
        assert ask(sn.new_client(**settings)) == 0
        assert "authorization" not in sn.instance.requests[-1].headers
        sn.instance.accounts.certificates.clear()
        assert "client certificate" in error_of(ask, sn.new_client(**settings)).failure.text
