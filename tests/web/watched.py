"""The real pages on a real socket, over a simulated instance whose checks a test makes itself."""

import re
from contextlib import ExitStack, contextmanager
from html import unescape

import httpx

from monitor.config.settings import Settings
from monitor.daemon.service import started
from monitor.notify.templates import load_templates
from monitor.rules.loading import load_rules
from monitor.service.runtime import Setup
from monitor.simulator import Instance, serve
from monitor.store import alerts
from tests.support.daemon import instance_at
from tests.support.simulator import NODES, NOW, ManualClock, add_healthy_jobs, event

SLOW = "vendor.ticket.sync"
SCRIPT = "</script><script>alert(1)</script><img src=x onerror=alert(2)>'\""
FORMULA = '=HYPERLINK("x")'
MARKUP = "<b>node</b> %{x} $a$ &amp;"


def text_of(html):
    return " ".join(unescape(re.sub(r"<script.*?</script>|<[^>]*>", " ", html, flags=re.DOTALL)).split())


class Watched:
    def __init__(self, stack, folder, settings):
        self.clock = ManualClock()
        self.instance = Instance(self.clock)
        add_healthy_jobs(self.instance)
        self.instance.insert("sysevent", [event(state="processed", created=NOW - 5)])
        self.instance_url = stack.enter_context(serve(self.instance)).url
        self._folder = folder
        self._settings = {"instances": {"prod": instance_at(self.instance_url)}, "listen": "127.0.0.1:0"}
        self._settings |= {"database": f"sqlite:///{folder / 'monitor.db'}"} | settings
        daemon = stack.enter_context(started(self._setup, self.clock))
        stack.callback(daemon.runtime.close)
        self.url, self.runtime = daemon.url, daemon.runtime
        self.http = stack.enter_context(
            httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)
        )
        self._checker = daemon.loop.checker

    def check(self, after=0, instance="prod"):
        self.clock.advance(after)
        self.runtime.health.note_progress()
        self._checker.check(instance)

    def reload(self, *rules, **settings):
        """Each rule is the inside of a flow mapping."""
        if rules:
            settings["rules"] = [self._folder / "rules.yaml"]
            settings["rules"][0].write_text("rules:\n" + "".join(f"  - {{{rule}}}\n" for rule in rules))
        self._settings |= settings
        self.runtime.replace_setup(self._setup())

    def alert(self, rule):
        with self.runtime.database.reading() as connection:
            return next(alert for alert in alerts.find(connection) if alert.rule == rule)

    def text(self, path, status=200):
        """What a person reads on the page."""
        reply = self.http.get(path)
        assert reply.status_code == status, reply.text
        return text_of(reply.text)

    def hold_up_the_queue(self):
        """A slow handler on the first node, with late, failed, claimed and oddly named events around it."""
        now = self.clock()
        done = {"state": "processed", "created": now - 880}
        rows = [event(SLOW, **done, delay=100 * turn, duration=99) for turn in range(8)]
        rows += [event(**done, delay=400 + 20 * turn, claimed_by=NODES[1]) for turn in range(20)]
        rows += [
            event(SCRIPT, **done, delay=50, duration=40, claimed_by=MARKUP),
            event(FORMULA, state="error", created=now - 500, duration=20, claimed_by=NODES[1]),
            event("held.event", state="queued", created=now - 210, sys_updated_on=now - 200),
            event("copied.event", state="transferred", created=now - 300),
        ]
        self.instance.insert("sysevent", rows + [event(SCRIPT, created=now - 400) for _ in range(5)])

    def _setup(self):
        settings = Settings.model_validate(self._settings)
        return Setup(settings, load_rules(settings), load_templates(settings))


@contextmanager
def watching(folder, **settings):
    with ExitStack() as stack:
        yield Watched(stack, folder, settings)
