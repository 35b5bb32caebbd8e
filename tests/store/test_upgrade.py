"""Alerts that 0.2.0 left open become incidents, and carry on without a repeat."""

import json
import sqlite3
import zlib
from base64 import b64encode
from contextlib import closing

import pytest

from monitor.store import incidents
from tests.store.test_released import KEPT, as_json
from tests.support.receivers import Mailbox
from tests.support.watch import PILED_UP, SLOT, watching

pytestmark = pytest.mark.slow

OPS = [["mail", "ops@example.com"]]


def packed(record):
    return b"\1" + zlib.compress(json.dumps(record).encode())


def stored_by_the_release(folder, alert_id, told, thread):
    """The kept database, in which people know of one alert, and a notice is set aside."""
    with closing(sqlite3.connect(folder / "monitor.db")) as connection, connection:
        connection.executescript((KEPT / "0.2.0.sql").read_text("utf-8"))
        record = as_json(
            connection.execute("SELECT record FROM alerts WHERE id = ?", [alert_id]).fetchone()[0]
        )
        record |= {"told": told, "thread": record["thread"] | {"key": "sysevent-old-1"} | thread}
        connection.execute("UPDATE alerts SET record = ? WHERE id = ?", [packed(record), alert_id])
        aside = as_json(connection.execute("SELECT record FROM notices").fetchone()[0]) | {"id": "aside"}
        connection.execute(
            "INSERT INTO memory VALUES ('gathering', 'aside', ?)", [b64encode(packed(aside)).decode()]
        )


@pytest.mark.parametrize(("told", "thread"), [(OPS, {}), ([], {"joined": OPS})])
def test_an_open_alert_is_not_told_again_and_ends_in_its_thread(tmp_path, told, thread):
    stored_by_the_release(tmp_path, 3, told, thread)
    with watching(tmp_path) as watch, Mailbox() as mailbox:
        hook = {"type": "webhook", "url": watch.hook.url}
        watch.configure([PILED_UP], channels={"mail": mailbox.settings(), "hook": hook})
        found = [(each.queue, each.state, each.alerts) for each in watch.read(incidents.find)]
        assert found == [("mail", "open", (3,)), ("default", "closed", (1,))]
        watch.pile_up("mail")
        watch.turn(4 * SLOT)
        assert mailbox.mails == []
        assert "aside" in [post.headers["webhook-id"] for post in watch.hook.posts]
        watch.drain()
        watch.turn(SLOT)
        [mail] = mailbox.mails
    assert (mail.subject, mail.message["References"]) == (
        "[RESOLVED] prod: piled_up in mail",
        "<sysevent-old-1@alert.invalid>",
    )


def test_an_end_that_was_still_owed_is_told_once(tmp_path):
    stored_by_the_release(tmp_path, 1, [], {"owed_end": OPS})
    with watching(tmp_path) as watch, Mailbox() as mailbox:
        watch.configure([PILED_UP], channels={"mail": mailbox.settings()})
        watch.turn(4 * SLOT)
        watch.turn(SLOT)
        ends = [mail.subject for mail in mailbox.mails if mail.subject.startswith("[RESOLVED]")]
    assert ends == ["[RESOLVED] prod: piled_up in default"]
