"""A release, as `changes`, its page and the digest tell it."""

import pytest
from sqlalchemy import delete, update

from monitor.analysis.rollup import Rollup
from monitor.incidents.changes import news_of
from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from monitor.store import rollups
from monitor.store.changes import find_changes, find_lasting
from monitor.store.tables import event_rollups
from monitor.util.clock import rfc3339
from monitor.util.locale import UTC_ZONE
from monitor.util.times import Period
from tests.support.cli import cli
from tests.support.notices import texts_in
from tests.support.receivers import Mailbox, Receiver
from tests.support.simulator import NOW, event
from tests.web.watched import SCRIPT, watching

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86400
RELEASE = NOW - 2 * HOUR


def store_hours(runtime, since, until, events_at):
    """`events_at` gives the tallies, by queue and name, of the hour that ends at a time."""
    rollup = Rollup([], UTC_ZONE)
    for end in range(int(since) + HOUR, int(until) + 1, HOUR):
        rollup.add(end, Snapshot(time=end, window=HOUR, events=events_at(end)), HOUR)
    with runtime.database.writing() as connection:
        rollups.save(connection, "prod", rollup, [])


def store(runtime, since, until, slow=4, release=RELEASE):
    """From the release on, one event is 40 times slower and another comes 21,000 times a day."""

    def events_at(end):
        events = {"login": Tally(finished=900, busy_time=300)}
        events["hr.case.sync"] = Tally(finished=43, busy_time=43 * (slow if end > release else 0.1))
        events |= {SCRIPT: Tally(finished=875, busy_time=35)} if end > release else {}
        return {"default": events}

    store_hours(runtime, since, until, events_at)


def test_the_command_lists_the_changes_with_the_largest_effect_first(watch):
    def changes(*options):
        return cli(
            "changes",
            "--config",
            watch.config,
            "--since",
            rfc3339(RELEASE),
            "--until",
            rfc3339(NOW),
            *options,
        )

    nothing = changes()
    assert (nothing.status, "No change was found" in nothing.out) == (3, False)
    store(watch.runtime, NOW - 8 * DAY, NOW)
    slower, new = changes("--json").json["instances"][0]["changes"]
    assert {key: slower[key] for key in ("queue", "event", "kind", "before", "after")} == {
        "queue": "default",
        "event": "hr.case.sync",
        "kind": "slower",
        "before": {"per_hour": 43, "avg_duration": 0.1},
        "after": {"per_hour": 43, "avg_duration": 4},
    }
    assert (new["kind"], new["before"]) == ("new", {"per_hour": 0, "avg_duration": None})
    assert "100ms -> 4s" in changes("--event", "HR.*").out
    assert "No change was found." in changes("--event", "login").out
    assert "No event on record matches lgin." in changes("--event", "lgin").out
    assert "Choose a longer period." in changes("--since", rfc3339(NOW - 1800)).out
    assert "Counts were compared for 0% of the hours" in changes("--baseline", "3h").out
    assert [changes("--baseline", text).status for text in ("soon", "100d")] == [2, 2]


def store_days(runtime, queues):
    """Eight days up to now. `queues` gives each queue's counts by name, before the last day and on it."""

    def events_at(end):
        return {
            queue: {name: Tally(finished=n, busy_time=n / 5) for name, n in counts.items()}
            for queue, counts in queues(end > NOW - DAY).items()
        }

    store_hours(runtime, NOW - 8 * DAY - HOUR, NOW, events_at)


def of_the_last_day(runtime, *events):
    """What the command finds, and what the digest would say."""
    with runtime.database.reading() as connection:
        found = find_changes(connection, "prod", Period(NOW - DAY, NOW), 7 * DAY, events, UTC_ZONE)
        news = news_of("prod", find_lasting(connection, "prod", NOW, UTC_ZONE), NOW)
    return found, [each.alert.summary for each in news]


def test_counts_that_moved_together_are_named_and_listed_on_request(watch):
    store_days(watch.runtime, lambda after: {"default": {f"e{n}": 5000 if after else 500 for n in range(6)}})
    found, _ = of_the_last_day(watch.runtime)
    assert (found.changes, found.problems[0].endswith("e0, e1, e2, e3, e4, ….")) == ([], True)
    assert [each.kind for each in of_the_last_day(watch.runtime, "e0")[0].changes] == ["more"]


def test_an_event_that_waits_in_a_stalled_queue_has_not_stopped(watch):
    store_days(watch.runtime, lambda after: {"default": {"login": 900, "hr.sync": 0 if after else 500}})
    assert "hr.sync has stopped" in of_the_last_day(watch.runtime)[1][0]
    watch.instance.insert("sysevent", [event("hr.sync", created=NOW - DAY)])
    watch.turn()
    found, told = of_the_last_day(watch.runtime)
    assert (found.changes, told) == ([], [])
    assert found.problems == ["These ran less often because they still wait in their queue: hr.sync."]


def test_the_digest_tells_a_move_to_another_queue_as_one(watch):
    def queues(after):
        return {"default": {"login": 900, "hr.sync": 500 * (not after)}, "hr": {"hr.sync": 500 * after}}

    store_days(watch.runtime, queues)
    [told] = of_the_last_day(watch.runtime)[1]
    assert told.startswith("hr.sync has moved to queue hr, at 12,000 a day.")


def test_hours_without_names_are_not_called_unchanged(watch):
    store(watch.runtime, NOW - 8 * DAY, NOW, slow=0.1, release=NOW)
    with watch.runtime.database.writing() as connection:
        connection.execute(delete(event_rollups).filter_by(event="login"))
        connection.execute(update(event_rollups).values(event=""))
    result = cli("changes", "--config", watch.config, "--since", rfc3339(RELEASE), "--until", rfc3339(NOW))
    assert (result.status, "No change was found" in result.out) == (3, False)


def test_the_page_shows_them_as_text(tmp_path):
    with watching(tmp_path) as watched:
        assert "No whole hour of the period is on record." in watched.text("/changes")
        store(watched.runtime, NOW - 8 * DAY, NOW)
        text = watched.text("/changes?period=2h")
        assert text.index("Slower hr.case.sync") < text.index(f"New {SCRIPT}")
        assert "The week before" in watched.text("/changes?baseline=x", 400)


def test_the_digest_tells_each_change_once_to_those_who_take_it_and_names_the_edit(watch):
    edit = {"sys_updated_by": "j.smith", "sys_updated_on": RELEASE + 600, "active": True}
    watch.instance.add("sysevent_script_action", event_name="hr.case.sync", name="Sync the case", **edit)
    morning = NOW // DAY * DAY + 9 * HOUR
    with Mailbox() as mailbox, Receiver() as chat:
        hr = mailbox.settings(match={"event": "hr.*"})
        watch.configure(channels={"hr": hr, "chat": {"type": "slack", "url": chat.url}})
        watch.turn()
        store(watch.runtime, NOW - 8 * DAY, NOW - HOUR)
        for day in range(1, 12):
            since, slow = (NOW if day == 1 else morning + (day - 1) * DAY), 4 if day < 10 else 0.1
            store(watch.runtime, since, morning + day * DAY - HOUR, slow)
            watch.turn(morning + day * DAY - watch.clock(), crank=watch.replica(str(day)))
    release, fix = (mail for mail in mailbox.mails if "DIGEST" in mail.subject)
    assert release.subject == "[DIGEST] prod: 1 change"
    assert "hr.case.sync is slower: a run takes 4s, against 100ms before." in release.text
    assert "“Sync the case”: last changed by j.smith" in release.text
    assert ("is faster" in fix.text, "j.smith" in fix.text) == (True, False)
    assert sum("is new, at 21,000 a day" in " ".join(texts_in(post.json)) for post in chat.posts) == 1
