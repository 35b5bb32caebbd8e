import json

import pytest
from typer.testing import CliRunner

from monitor.cli.notify import app
from monitor.simulator import Instance, serve
from monitor.util.problems import InputError
from tests.support.cli import cli
from tests.support.receivers import Mailbox, Receiver
from tests.support.simulator import PASSWORD, USERNAME, ManualClock


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(channels, *arguments, url="http://127.0.0.1:1"):
        prod = {"url": url, "auth": {"type": "basic", "username": USERNAME, "password": PASSWORD}}
        config = tmp_path / "monitor.yaml"
        config.write_text(json.dumps({"instances": {"prod": prod}, "channels": channels}, indent=1))
        return CliRunner().invoke(app, [*arguments, "--config", str(config)], catch_exceptions=False)

    return invoke


def test_preview_shows_and_sends_nothing(run):
    with Receiver() as receiver:
        channels = {"hook": {"type": "webhook", "url": receiver.url}}
        assert run(channels, "preview").stdout.startswith("Subject: [CRITICAL] prod: queue_stalled")
        assert "500 alerts" in run(channels, "preview", "--sample", "storm", "--html").stdout
        assert (
            json.loads(run(channels, "preview", "hook", "--sample", "resolved").stdout)["status"]
            == "resolved"
        )
        with pytest.raises(InputError, match="Did you mean `hook`"):
            run(channels, "preview", "hok")
    assert receiver.attempts == []


def test_a_sample_digest_goes_only_to_people(run):
    with Mailbox() as mailbox, Receiver() as hook:
        channels = {"ops": mailbox.settings(), "hook": {"type": "webhook", "url": hook.url}}
        assert "(rising)" in run(channels, "preview", "--sample", "digest").stdout
        assert run(channels, "test", "--sample", "digest").exit_code == 0
        with pytest.raises(InputError, match="Only mail, Slack and Teams"):
            run(channels, "test", "hook", "--sample", "digest")
    assert ([mail.subject[:14] for mail in mailbox.mails], hook.attempts) == (["[TEST, DIGEST]"], [])


@pytest.mark.parametrize("sample", ["firing", "resolved", "storm"])
def test_a_test_is_marked_and_leaves_nothing_open(run, sample):
    instance = Instance(ManualClock())
    with Mailbox() as mailbox, Receiver() as pager, serve(instance) as server:
        channels = {
            "ops": mailbox.settings(),
            "pager": {"type": "pagerduty", "url": pager.url, "routing_key": "key"},
            "desk": {"type": "servicenow"},
        }
        result = run(channels, "test", "--sample", sample, url=server.url)
    assert result.exit_code == 0, result.output
    assert [mail.subject[:5] for mail in mailbox.mails] == ["[TEST"]
    trigger, resolve = (post.json for post in pager.posts)
    assert trigger["payload"]["summary"].startswith("[TEST]")
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])
    (record,) = instance.rows("incident")
    assert int(record["state"]) == 8


def test_a_failing_channel_gives_status_1_and_stops_no_other(run):
    with Mailbox() as mailbox, Receiver() as chat:
        chat.fail(404, body=b"no_service")
        result = run({"chat": {"type": "slack", "url": chat.url}, "ops": mailbox.settings()}, "test")
    assert (result.exit_code, len(mailbox.mails)) == (1, 1)
    assert "chat: firing notice failed" in result.stdout
    assert "no_service" in result.stdout


def test_a_secret_that_is_out_of_reach_stops_only_the_test_that_needs_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    instance = Instance(ManualClock())
    with Receiver() as hook, serve(instance) as server:
        channels = {
            "chat": {"type": "slack", "url": hook.url},
            "hook": {"type": "webhook", "url": hook.url, "secret_file": "gone"},
            "desk": {"type": "servicenow"},
        }
        config = {"instances": {"prod": server.url}, "channels": channels}
        (tmp_path / "monitor.yaml").write_text(json.dumps(config))
        assert cli("notify", "preview", *channels).status == 0
        results = [cli("notify", "test", name) for name in channels]
    assert [result.status for result in results] == [0, 2, 2]
    assert "gone. The file does not exist" in results[1].err
    assert "`instances.prod.auth.password` is missing" in results[2].err
    assert (len(hook.attempts), instance.request_count) == (1, 0)


def test_a_headers_value_can_come_from_a_file(run, tmp_path):
    (tmp_path / "token").write_text("Bearer abc\n")
    with Receiver() as hook:
        run(
            {"hook": {"type": "webhook", "url": hook.url, "headers": {"Authorization_file": "token"}}}, "test"
        )
    assert hook.posts[0].headers["authorization"] == "Bearer abc"
    assert all("test" in post.json["commonLabels"] for post in hook.posts)


MAIL = {"type": "email", "host": "smtp.example.com", "from": "monitor@example.com"}
HOOK = {"type": "webhook", "url": "http://127.0.0.1:1/"}


@pytest.mark.parametrize(
    ("section", "words"),
    [
        (MAIL | {"host": "smtp.example.com:587"}, "the port goes in"),
        (MAIL | {"password": "hush!"}, "no `username`"),
        (MAIL | {"username": "me", "password": "hush!", "tls": "none"}, "cannot be none with a login"),
        (HOOK | {"url": "example.com/hush!"}, "not a web address"),
        (HOOK | {"secret": "hush!"}, "whsec_"),
        (HOOK | {"headers": {"Webhook-Id": "hush!"}}, "set by the monitor"),
        (HOOK | {"body": '{"a": "{{ subjct }}"}'}, "Did you mean `subject`"),
        ({"type": "servicenow", "fields": {"correlation_id": "a"}}, "finds its records"),
        ({"type": "servicenow", "fields": {"category": "{{"}}, "channels.out.fields.category"),
    ],
)
def test_a_wrong_section_is_refused_with_its_line_and_without_its_secret(run, section, words):
    with pytest.raises(InputError, match=r"monitor\.yaml:\d+") as raised:
        run({"out": section}, "preview")
    assert words in str(raised.value)
    assert "hush!" not in str(raised.value)
