import httpx
import pytest

from monitor.simulator import serve
from tests.support.simulator import API_KEY, CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME

PATH = "/api/now/table/sysevent"
PASSWORD_GRANT = {"grant_type": "password", "username": USERNAME, "password": PASSWORD}
REFUSED = {"error_description": "access_denied", "error": "server_error"}


@pytest.fixture
def ask_token(http):
    client = {"grant_type": "client_credentials", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    return lambda **form: http.post("/oauth_token.do", data=client | form, auth=None).json()


@pytest.fixture
def status_with(http):
    def status_with(token):
        return http.get(
            PATH, auth=None, headers={"Authorization": f"Bearer {token['access_token']}"}
        ).status_code

    return status_with


def test_a_wrong_password(http):
    reply = http.get(PATH, auth=(USERNAME, "wrong"))
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, 'Basic realm="Service-now"')
    assert "JSESSIONID" in reply.cookies
    assert "X-Is-Logged-In" not in reply.headers
    assert http.get(PATH).headers["X-Is-Logged-In"] == "true"


def test_five_failures_in_a_row_lock_the_account_for_fifteen_minutes(instance, clock, http):
    def right_password_after(failures):
        for _ in range(failures):
            http.get(PATH, auth=(USERNAME, "wrong"))
        return http.get(PATH).status_code

    assert [right_password_after(failures) for failures in (4, 4, 5)] == [200, 200, 401]
    assert (instance.accounts.failed_logins, instance.accounts.lock_outs) == (14, 1)
    clock.advance(899)
    assert right_password_after(0) == 401
    clock.advance(1)
    assert right_password_after(0) == 200


def test_basic_can_be_restricted(instance, http):
    instance.switches.basic_allowed = False
    assert http.get(PATH).status_code == 401
    instance.switches.mfa_required = True
    assert http.get(PATH).headers["X-MFA_TOKEN"] == "invalid"


def test_an_api_key(http):
    replies = [http.get(PATH, auth=None, headers={"x-sn-apikey": key}) for key in (API_KEY, "wrong")]
    assert [reply.status_code for reply in replies] == [200, 401]


def test_asking_early_gives_the_same_token(instance, clock, ask_token, status_with):
    token = ask_token()
    assert (token["expires_in"], "refresh_token" in token, status_with(token)) == (1799, False, 200)
    clock.advance(1000)
    assert ask_token() == token | {"expires_in": 799}
    instance.switches.early_expires_in = "full"
    assert ask_token() == token
    clock.advance(800)
    assert (status_with(token), status_with(ask_token())) == (401, 200)


def test_refresh_tokens_are_not_rotated(instance, clock, ask_token, status_with):
    first = ask_token(**PASSWORD_GRANT)
    refresh = {"grant_type": "refresh_token", "refresh_token": first["refresh_token"]}
    clock.advance(1800)
    second = ask_token(**refresh)
    assert (status_with(first), status_with(second), second["refresh_token"]) == (
        401,
        200,
        first["refresh_token"],
    )
    instance.switches.refresh_reply_has_refresh_token = False
    assert "refresh_token" not in ask_token(**refresh)
    instance.accounts.revoke_tokens(refresh_too=True)
    assert (status_with(second), ask_token(**refresh)) == (401, REFUSED)


def test_every_refused_grant_looks_the_same(instance, http, ask_token):
    as_json = {"grant_type": "client_credentials", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    assert http.post("/oauth_token.do", json=as_json, auth=None).json() == REFUSED
    assert ask_token(client_secret="wrong") == ask_token(**PASSWORD_GRANT | {"password": "wrong"}) == REFUSED
    instance.switches.grants.remove("client_credentials")
    assert ask_token() == REFUSED


def test_a_token_without_the_scope(instance, ask_token, status_with):
    instance.switches.oauth_scope_allowed = False
    assert status_with(ask_token()) == 403


def test_mutual_tls(instance, tls):
    with serve(instance, tls.server(mutual=True)) as server:
        url = server.url + PATH
        with pytest.raises(httpx.TransportError):
            httpx.get(url, verify=tls.client(), trust_env=False)
        assert httpx.get(url, verify=tls.client(mutual=True), trust_env=False).status_code == 200
        instance.accounts.certificates.clear()
        assert httpx.get(url, verify=tls.client(mutual=True), trust_env=False).status_code == 401
