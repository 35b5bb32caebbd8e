"""Keeps this version's database and interface, for later versions' tests: python -m scripts.keep_release"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from monitor import __version__
from tests.released import interface
from tests.store.test_released import KEPT, RULES, shown
from tests.support.cli import cli
from tests.support.receivers import Answer
from tests.support.simulator import event
from tests.support.watch import SLOT, watching


def live_through_incidents(watch):
    """Leaves a resolved alert, a failed check, and a firing alert whose notice is still waiting."""
    watch.configure(RULES)
    watch.instance.add("ecc_queue", agent="mid1")
    watch.instance.insert("sysevent", [event("通知.送信", state="error", created=watch.clock() - 30)])
    watch.pile_up()
    watch.turn()
    cli("alerts", "reset", 1, "--config", watch.config)
    cli("silences", "add", "queue=text_*", "--for", "300d", "--comment", "Re-index", "--config", watch.config)
    watch.drain()
    watch.instance.faults.inject("bad_gateway")
    watch.turn(SLOT)
    watch.turn(SLOT)
    watch.hook.usual = Answer(503)
    watch.pile_up("mail")
    watch.turn(SLOT)


def main():
    with tempfile.TemporaryDirectory() as folder, watching(Path(folder)) as watch:
        live_through_incidents(watch)
        with closing(sqlite3.connect(Path(folder, "monitor.db"))) as connection:
            (KEPT / f"{__version__}.sql").write_text("\n".join(connection.iterdump()) + "\n", "utf-8")
        (KEPT / f"{__version__}.json").write_text(json.dumps(shown(watch), indent=1) + "\n", "utf-8")
    with tempfile.TemporaryDirectory() as folder:
        lines = sorted(interface.describe(Path(folder)))
    (interface.KEPT / f"{__version__}.txt").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
