"""No name that an instance gives may keep its check, and so its alerts, out of the store."""

import random
from dataclasses import replace

from tests.support.simulator import NOW, event
from tests.support.watch import watching

LONG = "".join(chr(code) for code in random.Random(1).sample(range(0x4E00, 0x9F00), 3000))
NAMES = ["キュー", "a\0b", "a?b", "aXb", f"{LONG}1", f"{LONG}2"]


def test_odd_names_of_queues_and_events_block_nothing(tmp_path, database_url):
    def with_half_a_surrogate_pair(request, run):
        reply = run()
        return replace(reply, body=reply.body.replace(b"aXb", rb"a\ud800b"))

    with watching(tmp_path) as watch:
        watch.write(database=database_url)
        crank = watch.replica("other")
        watch.break_down(with_half_a_surrogate_pair)
        for name in NAMES:
            done = event(name, state="processed", queue=name, created=NOW - 60)
            watch.instance.insert("sysevent", [done, event(name, queue=name, created=NOW - 10)])
        watch.turn(crank=crank)
    firing = {each["labels"].get("queue") for post in watch.hook.posts for each in post.json["alerts"]}
    assert firing >= {"キュー", "a?b", f"{LONG}1", f"{LONG}2"}
    assert {name for name, _ in watch.heard()} == {"piled_up"}
