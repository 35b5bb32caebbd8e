"""Days of checks of one queue, through `step` with the built-in rules."""

from monitor.analysis.backtest import Replay
from monitor.config.settings import Settings
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Snapshot
from monitor.notify.templates import load_templates
from monitor.rules.loading import load_rules
from tests.support.simulator import NOW

SLOT, HOUR, DAY = 900, 3600, 86400
START = NOW // DAY * DAY
MAIL = {"type": "email", "host": "127.0.0.1", "sender": "monitor@example.com", "to": ["ops@example.com"]}
HOOK = {"type": "webhook", "url": "http://127.0.0.1/hook"}


def flood(name="batch", wait=400, backlog=600):
    ran = {"finished": 100, "timed": 100, "busy_time": 280 if backlog > 5 else 1, "idle_for": 1}
    return {name: Tally(backlog=backlog, oldest_wait=wait, created=backlog, **ran)}


def failing(errors=20, name="push"):
    return {name: Tally(created=200, finished=200, errors=errors, idle_for=1)}


def slow(wait=0, name="sync"):
    figures = {"finished": 9, "timed": 9, "busy_time": 890, "max_duration": 99, "idle_for": 1}
    return {name: Tally(backlog=30 if wait else 0, oldest_wait=wait, **figures)}


class Days:
    """Checks of one queue. Time passes in long steps while nothing happens."""

    def __init__(self, channels=None, **settings):
        self.settings = Settings.model_validate(
            {"channels": channels or {"mail": MAIL, "hook": HOOK}} | settings
        )
        self.silences, self.notices, self.slot = [], [], START
        self.replay = Replay(load_rules(self.settings), "prod", self.settings, self.silences)

    def check(self, *checks, channel="mail"):
        """Gives what the channel heard at each."""
        heard = []
        for events in checks:
            snapshot = Snapshot(
                time=self.slot, window=SLOT, events={"default": events}, facts={"default": QueueFacts(jobs=2)}
            )
            notices = self.replay.feed(self.slot, events if isinstance(events, Snapshot) else snapshot)
            self.notices += notices
            own = [each for each in notices if each.channel == channel]
            heard.append(" ".join("worse" if each.worse else each.reason for each in own))
            self.slot += SLOT
        return heard

    def at(self, day, hour):
        self.slot = START + day * DAY + hour * HOUR
        return self

    def nights(self, count, *checks):
        for day in range(count):
            self.at(day, 2).check(*checks or (flood(), flood()), {})
            self.at(day, 9).check({})
        return self.at(count, 2)

    def mails(self):
        return [each for each in self.notices if each.channel == "mail"]

    def drafts(self):
        return list(map(load_templates(self.settings).draft, self.mails()))

    def last_text(self):
        return self.drafts()[-1].text
