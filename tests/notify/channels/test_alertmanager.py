import time
from datetime import datetime

import pytest

from monitor.notify import samples
from monitor.notify.channel import DeliveryError
from tests.support.alertmanager import alertmanager
from tests.support.notices import channel, notice, stalled
from tests.support.programs import free_port
from tests.support.receivers import Receiver
from tests.support.simulator import NOW, ManualClock


def test_a_real_one_keeps_it_firing_across_a_restart_and_resolves_it(tmp_path, receiver):
    port, now = free_port(), time.time()
    out = channel({"type": "alertmanager", "url": f"http://127.0.0.1:{port}"})
    alert = stalled(fired_at=now - 600, labels={"queue": "default", "assigned_to.name": "キュー"})
    with alertmanager(tmp_path, port, receiver) as firing:
        out.send(notice("firing", alert, at=now), [""])
        theirs = receiver.wait_for(1)[0].json
        (before,) = firing()
        # Without an end from us, it would take the alert for resolved after its own time-out of a second.
        assert datetime.fromisoformat(before["endsAt"]).timestamp() > now + 3000
        assert before["labels"]["assigned_to_name"] == "キュー"
    with pytest.raises(DeliveryError):
        out.send(notice("reminder", alert, at=now), [""])
    with alertmanager(tmp_path, port, receiver) as firing:
        assert firing() == []
        out.send(notice("reminder", alert, at=now), [""])
        assert firing()[0]["startsAt"] == before["startsAt"]
        receiver.wait_for(2)
        out.send(notice("resolved", alert, at=time.time()), [""])
        assert [post.json["status"] for post in receiver.wait_for(3)] == ["firing", "firing", "resolved"]
        assert firing() == []

        for start in (0, 256):
            out.send(
                notice("firing", *samples.storm(samples.stalled("prod", now))[start : start + 256]), [""]
            )
        assert len(firing()) == 500

    with Receiver() as own:  # our webhook has the shape of the one that it has just sent
        channel({"type": "webhook", "url": own.url}).send(notice(), [""])
    ours = own.posts[0].json
    assert ours.keys() == theirs.keys() - {"notification_reason"}
    assert ours["alerts"][0].keys() == theirs["alerts"][0].keys()


@pytest.mark.parametrize(("interval", "ends"), [("15m", "14:00"), ("1s", "13:04")])
def test_it_outlives_four_intervals_from_the_attempt(receiver, interval, ends):
    out = channel(
        {"type": "alertmanager", "url": receiver.url}, clock=ManualClock(NOW + 3600), interval=interval
    )
    out.send(notice(), [""])
    (sent,) = receiver.posts[0].json
    assert (sent["startsAt"], sent["endsAt"]) == ("2026-11-01T12:00:00Z", f"2026-11-01T{ends}:00Z")


@pytest.mark.parametrize(
    ("resolved_at", "ends"), [(NOW - 60, "12:00"), (NOW + 60, "12:01"), (NOW + 900, "12:05")]
)
def test_the_end_lies_between_the_start_and_now(receiver, resolved_at, ends):
    out = channel({"type": "alertmanager", "url": receiver.url}, clock=ManualClock(NOW + 300))
    out.send(notice("resolved", at=resolved_at), [""])
    assert receiver.posts[0].json[0]["endsAt"] == f"2026-11-01T{ends}:00Z"


def test_every_replica_is_told_and_one_is_enough(receiver):
    with Receiver() as other:
        out = channel({"type": "alertmanager", "url": [f"{receiver.url}/am/", f"{other.url}/api/v2/alerts"]})
        receiver.fail(503)
        assert out.send(notice(), [""]).detail.startswith("taken by 1 of 2")
        assert (receiver.attempts[0].path, other.posts[0].path) == ("/am/api/v2/alerts", "/api/v2/alerts")
        receiver.fail(404)
        other.fail(503)
        with pytest.raises(DeliveryError) as raised:
            out.send(notice(), [""])
    assert not raised.value.permanent
