import pytest

from monitor.notify import samples
from monitor.notify.channel import DeliveryError
from tests.support.notices import channel, notice, stalled, texts_in
from tests.support.simulator import NOW


def message(receiver, kind, *alerts):
    channel({"type": kind, "url": receiver.url}).send(notice("firing", *alerts), [""])
    return receiver.posts[-1].json


def test_slack_makes_no_mention_or_link_of_outside_text(receiver):
    odd = "<!channel> @here <https://example.org|here> a&b 'c'"
    sent = message(
        receiver, "slack", stalled(labels={"queue": odd}, summary=odd, link="https://example.com/?a|b>c")
    )
    words = "\n".join(texts_in(sent))
    assert "&lt;!channel&gt; @here &lt;https://example.org|here&gt; a&amp;b 'c'" in words
    assert "<!" not in words
    assert "<https://example.com/?a%7Cb&gt;c|Open in ServiceNow>" in words
    assert all(block["text"]["verbatim"] for block in sent["blocks"] if block["type"] == "section")


def test_slack_stays_within_its_limits_on_blocks(receiver):
    long = {"summary": "&" * 5000, "link": "https://example.com/" + "a" * 4000}
    sent = message(receiver, "slack", *(stalled(rule=f"rule_{n}", **long) for n in range(500)))
    assert len(sent["blocks"]) <= 50
    assert max(map(len, texts_in(sent))) <= 3000
    assert "499 more" in sent["blocks"][-2]["text"]["text"]


@pytest.mark.parametrize(
    ("status", "body", "final"),
    [
        (400, b"invalid_payload", True),
        (404, b"channel_not_found", True),
        (410, b"channel_is_archived", True),
        (404, b"no_service", False),
        (403, b"<html>Blocked by the company's proxy</html>", False),
    ],
)
def test_slack_is_given_up_on_by_its_own_word_only(receiver, status, body, final):
    receiver.fail(status, body=body)
    with pytest.raises(DeliveryError) as raised:
        message(receiver, "slack")
    assert raised.value.permanent is final


def test_teams_has_as_much_room_for_japanese_as_its_bytes_need(receiver):
    sent = message(receiver, "teams", *(stalled(rule=f"rule_{n}", summary="遅" * 500) for n in range(4)))
    assert "".join(texts_in(sent)).count("遅") == 2000
    assert len(receiver.posts[0].body) < 28_000


def test_teams_gets_an_adaptive_card_in_the_workflow_envelope(receiver):
    sent = message(receiver, "teams", stalled(), samples.failing("prod", NOW))
    (attachment,) = sent["attachments"]
    assert (sent["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    card = attachment["content"]
    (title,) = card["body"][0]["inlines"]
    assert (card["type"], card["version"], title["color"]) == ("AdaptiveCard", "1.2", "Attention")
    assert title["text"].startswith("[CRITICAL] prod: ")
    actions = [action for element in card["body"] for action in element.get("actions", ())]
    assert actions[0] == {"type": "Action.OpenUrl", "title": "Open in ServiceNow", "url": stalled().link}


@pytest.mark.parametrize(
    ("odd", "shown"),
    [
        ("[a](https://example.org) **b** <at>all</at>", "[a](https://example.org) **b** <at>all</at>"),
        ("{{DATE(2020-01-01T00:00:00Z)}}", "{ {DATE(2020-01-01T00:00:00Z)}}"),
    ],
)
def test_teams_gets_outside_text_only_where_it_reads_no_markup(receiver, odd, shown):
    body = message(receiver, "teams", stalled(summary=odd))["attachments"][0]["content"]["body"]
    assert {element["type"] for element in body} == {"RichTextBlock", "ActionSet"}
    assert body[1]["inlines"] == [{"type": "TextRun", "text": f"{shown}. It began at 2026-11-01 12:00 UTC."}]


def test_a_storm_names_the_worst_first(receiver):
    sent = message(receiver, "slack", *(samples.failing("prod", NOW, number) for number in range(1, 13)))
    words = "\n".join(texts_in(sent))
    assert "*prod: event_errors in default (integration.sync.012)*" in words
    assert words.index("87 of 120") < words.index("80 of 120")


def test_a_preview_shows_japanese_as_it_is():
    out = channel({"type": "slack", "url": "http://127.0.0.1:1"})
    assert "遅延" in out.preview(notice("firing", stalled(summary="遅延")))
