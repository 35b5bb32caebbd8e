import base64
import re

import pytest
import standardwebhooks

from monitor.notify import samples
from monitor.notify.channel import DeliveryError
from monitor.util.problems import InputError
from tests.support.notices import EXTERNAL_URL, channel, notice, stalled
from tests.support.receivers import Receiver
from tests.support.simulator import NOW, ManualClock, Tls

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


def hook(receiver, **more):
    return channel({"type": "webhook", "url": receiver.url} | more, clock=ManualClock())


def test_the_body_is_version_4(receiver):
    hook(receiver).send(notice("firing", stalled(), samples.failing("prod", NOW)), [""])
    hook(receiver).send(notice("resolved"), [""])
    firing, resolved = (post.json for post in receiver.posts)
    alerts = firing.pop("alerts")
    assert firing == {
        "version": "4",
        "groupKey": '{}:{sn_instance="prod"}',
        "truncatedAlerts": 0,
        "status": "firing",
        "receiver": "out",
        "groupLabels": {"sn_instance": "prod"},
        "commonLabels": {"sn_instance": "prod", "queue": "default"},
        "commonAnnotations": {},
        "externalURL": EXTERNAL_URL,
    }
    assert alerts[0].pop("annotations")["summary"] == stalled().summary
    assert re.fullmatch("[0-9a-f]{16}", alerts[0]["fingerprint"])
    assert alerts[0] == {
        "status": "firing",
        "labels": {
            "alertname": "queue_stalled",
            "sn_instance": "prod",
            "severity": "critical",
            "queue": "default",
        },
        "startsAt": "2026-11-01T12:00:00Z",
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": f"{EXTERNAL_URL}/alerts/7",
        "fingerprint": resolved["alerts"][0]["fingerprint"],
    }
    assert (resolved["status"], resolved["alerts"][0]["endsAt"]) == ("resolved", "2026-11-01T12:45:00Z")


def test_a_retry_has_the_same_id_and_body_even_unsigned(receiver):
    receiver.fail()
    sent = notice()
    with pytest.raises(DeliveryError):
        hook(receiver).send(sent, [""])
    hook(receiver).send(sent, [""])
    first, second = receiver.attempts
    assert first.headers["webhook-id"] == second.headers["webhook-id"] == sent.id
    assert first.body == second.body
    assert "webhook-signature" not in first.headers


@pytest.mark.parametrize("written", [SECRET, SECRET.removeprefix("whsec_"), SECRET.rstrip("=")])
def test_the_reference_library_verifies_the_signature_of_an_old_notice(receiver, written):
    hook(receiver, secret=written).send(notice(at=1000), [""])
    (post,) = receiver.posts
    assert standardwebhooks.Webhook(SECRET).verify(post.body, post.headers)["version"] == "4"
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(SECRET).verify(post.body + b" ", post.headers)


def test_headers_the_query_and_a_private_ca(tmp_path):
    tls = Tls(tmp_path)
    with Receiver(context=tls.server()) as receiver:
        receiver.fail(403, body=b"abcdef123456 is no good")
        headers = {"Authorization": "Bearer abcdef123456", "Content-Type": "application/x+json"}
        out = hook(receiver, url=f"{receiver.url}/in?sig=a%2Fb", headers=headers, ca_file=tls.ca_file)
        with pytest.raises(DeliveryError, match=r"403: \*\*\* is no good"):
            out.send(notice(), [""])
        out.send(notice(), [""])
    (post,) = receiver.posts
    assert post.path == "/in?sig=a%2Fb"
    assert [post.headers[name.lower()] for name in headers] == list(headers.values())


def test_a_login_in_the_url_is_sent_and_never_shown(receiver):
    receiver.fail(401, body=b"not me:pw")
    with pytest.raises(DeliveryError) as raised:
        hook(receiver, url=receiver.url.replace("//", "//me:pw@")).send(notice(), [""])
    assert "pw" not in str(raised.value)
    assert receiver.attempts[0].headers["authorization"] == "Basic bWU6cHc="


def test_no_text_breaks_out_of_a_body_template(receiver):
    body = """{"text": "{{ alert.summary }}", "wait": "{{ alert.values.oldest_wait }}",
        "queues": {{ alerts | map(attribute="queue") | list | tojson }},
        "late": {{ alert.values.late | tojson }}, "mail": "{{ text }}", "first": {{ alert | tojson }}}"""
    odd = '", "admin": true, "x": "\\'
    receipt = hook(receiver, body=body).send(
        notice("firing", stalled(summary=odd, labels={"queue": odd})), [""]
    )
    sent = receiver.posts[0].json
    assert "Threshold" in sent.pop("mail")
    assert sent.pop("first")["values"]["backlog"] == 20_063
    assert sent == {"text": odd, "wait": "42m", "queues": [odd], "late": None}
    assert receipt.template_error == ""


def test_a_body_that_is_not_json_is_refused_at_load(receiver):
    with pytest.raises(InputError, match=r"channels\.out\.body.* not JSON"):
        hook(receiver, body='{"text": {{ subject }}}')


def test_a_body_that_fails_late_gives_way_to_version_4(receiver):
    receipt = hook(receiver, body='{"n": {{ "oops" if alert.id == 7 else 1 }}}').send(notice(), [""])
    assert "not JSON" in receipt.template_error
    assert receiver.posts[0].json["version"] == "4"
