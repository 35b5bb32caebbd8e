"""Runs a week through `step`, the database and the outbox, and judges it from each recipient's side."""

import logging
import re
import tempfile
import threading
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from monitor.analysis.rollup import Rollup
from monitor.config.settings import Settings
from monitor.daemon.digests import write_digests
from monitor.incidents.digest import times_due
from monitor.incidents.step import step
from monitor.model.health import ProcessHealth
from monitor.notify.channel import DeliveryError, Receipt
from monitor.notify.templates import load_templates
from monitor.notify.worker import OutboxWorker
from monitor.rules.loading import load_rules
from monitor.service.details import read_log
from monitor.service.runtime import Setup
from monitor.store import alerts, incidents, outbox, silences, state
from monitor.store.leases import Leases
from monitor.store.opening import open_database
from monitor.util import grouped
from tests.scorecard.weeks import INSTANCES, WEEKLY, ZONE, Week
from tests.support.daemon import instance_at
from tests.support.simulator import ManualClock

_MAIL = {"type": "email", "host": "127.0.0.1", "from": "monitor@example.com", "to": ["someone@example.com"]}
SETTINGS = Settings.model_validate(
    {
        "instances": {name: instance_at("https://never-called.invalid") for name in INSTANCES},
        "timezone": ZONE.key,
        "external_url": "https://monitor.example.com",
        "channels": {
            "ops": _MAIL | {"exclude": {"event": "hr.*", "severity": "warning"}},
            "pager": _MAIL | {"min_severity": "critical"},
            "hr": _MAIL | {"match": {"event": "hr.*"}},
        },
    }
)
SETUP = Setup(SETTINGS, load_rules(SETTINGS), load_templates(SETTINGS))
_ON_HEALTH = ("queue_stalled", "queue_delayed", "processor_down")


def takes(channel, alert):
    """What the three channels are meant to get, worked out apart from the product's routing."""
    blamed = [each.event or "" for each in alert.diagnosis.causes] or [alert.blamed]
    of_hr = [name.startswith("hr.") for name in blamed]
    is_critical = alert.severity == "critical"
    return {"ops": is_critical or not all(of_hr), "pager": is_critical, "hr": any(of_hr)}[channel]


class Inbox:
    """A channel that keeps what it is sent, and that fails now and then while the mail server is unwell."""

    def __init__(self, week, clock):
        self._week, self._clock, self.arrived = week, clock, []

    def send(self, notice, _recipients):
        if any(self._clock() in span for span in self._week.mail_down) and self._week.dice.random() < 0.7:
            raise DeliveryError("the server is down")
        self.arrived.append(notice)
        return Receipt()


class Run:
    """One week. `broken` lists each invariant that did not hold, and `counts` what they were tried on."""

    def __init__(self, seed, database):
        self.week, self.broken, self.counts = Week(seed), [], Counter()
        self._database, self._clock = database, ManualClock()
        self._inboxes = {name: Inbox(self.week, self._clock) for name in SETTINGS.channels}
        self._rollups = {name: Rollup([], ZONE) for name in INSTANCES}
        self._last = {name: {} for name in SETTINGS.channels}  # by incident, the last notice written
        self._heard = defaultdict(set)  # by channel, the alerts
        self._untrue = Counter()  # for how many checks each last word has been untrue
        with database.writing() as connection:
            for each in self.week.silences:
                silences.add(connection, each)
            self._stored = {name: state.load(connection, name, 0, 0) for name in INSTANCES}
        self._states, self._digests_due = dict(self._stored), None

    def live(self):
        for slot in self.week.slots:
            self._clock.now = slot
            seen = {name: self.week.snapshot(name, slot) for name in INSTANCES}
            if not any(slot in span for span in self.week.stopped):
                for name in self.week.dice.sample(INSTANCES, 2):
                    self._judge(name, slot, seen[name], self._check(name, slot, seen[name]))
                self._deliver(slot)
        for channel, inbox in self._inboxes.items():
            self._judge_arrivals(channel, inbox.arrived)
        self._judge_pages()

    def _check(self, name, slot, snapshot):
        """Goes through the database, as after a restart, when anything changed, and now and then besides."""
        before = replace(self._states[name], hours=self._rollups[name].hours)
        after, notices = step(before, snapshot, SETUP.rules, SETTINGS, slot, slot)
        self._rollups[name].add(slot, snapshot, SETTINGS.interval)
        changes = [
            [(a.id, a.state, a.held, a.is_matching) for a in each.open_alerts] for each in (before, after)
        ]
        merges = any(each.merged_into for each in after.incidents)
        if notices or merges or changes[0] != changes[1] or self.week.dice.random() < 0.05:
            with self._database.writing() as connection:
                _, notices = state.save(connection, self._stored[name], after, notices, slot)
                outbox.enqueue(connection, notices)
                self._stored[name] = state.load(connection, name, slot, slot)
            after = replace(self._stored[name], snapshot=snapshot, last_seen=after.last_seen)
        self._states[name] = after
        return notices

    def _deliver(self, slot):
        with self._database.writing() as connection:
            if self._digests_due != (due := times_due(SETTINGS, slot)):
                self._digests_due = due
                write_digests(connection, SETUP, slot)
            busy = outbox.channels_with_work(connection)
        for name in sorted(busy):
            OutboxWorker(
                name=name,
                channel=self._inboxes[name],
                channels={name: SETTINGS.channels[name]},
                others_are_checking=lambda _: False,
                database=self._database,
                leases=Leases(self._database, self._clock, "us"),
                clock=self._clock,
                health=ProcessHealth(),
                stopping=threading.Event(),
                is_reloaded=lambda: False,
            ).deliver()

    def _require(self, holds, invariant, detail):
        self.counts[invariant] += 1
        if not holds:
            time = datetime.fromtimestamp(self._clock(), ZONE)
            self.broken.append((invariant, f"{time:%a %H:%M} {detail}"))

    def _is_silenced(self, alert):
        in_force = (each for each in self.week.silences if each.starts_at <= self._clock() < each.ends_at)
        return any(alert.all_labels.get(k) in v for each in in_force for k, v in each.matchers.items())

    def _judge(self, name, slot, snapshot, notices):
        now = self._states[name]
        firing = {alert.id: alert for alert in now.open_alerts if alert.state == "firing"}
        own = {each.id: [firing[key] for key in each.alerts if key in firing] for each in now.incidents}
        for notice in notices:
            self._heard[notice.channel].update(alert.id for alert in notice.alerts)
            for incident in notice.incidents:
                self._last[notice.channel][name, incident.id] = notice
                self._judge_notice(notice, incident, own.get(incident.id, []), firing.values(), snapshot)
        for channel, last in self._last.items():
            for key, notice in list(last.items()):
                if key[0] == name:
                    self._judge_last_word(channel, key, notice, own)
            for incident_id, held in own.items():
                for alert in (each for each in held if each.is_matching and takes(channel, each)):
                    self._judge_alert(channel, alert, last.get((name, incident_id)))

    def _judge_notice(self, notice, incident, held, firing, snapshot):
        what = f"{notice.reason} to {notice.channel} of incident {incident.id}"
        if notice.reason != "resolved":
            self._require(any(each.is_matching for each in held), "not firing once clear", what)
            self._require(
                not all(map(self._is_silenced, notice.alerts)) or notice.reason == "eased",
                "quiet under a silence",
                what,
            )
            return
        is_bad = any(each.is_matching for each in held)
        if any(alert.rule in _ON_HEALTH for alert in notice.alerts):
            is_bad |= (snapshot.queue_values(incident.queue)["oldest_wait"] or 0) > 300
            is_bad |= any(
                each.rule in _ON_HEALTH and each.labels["queue"] == incident.queue for each in firing
            )
        self._require(not is_bad, "not over while bad", what)

    def _judge_alert(self, channel, alert, last):
        what = f"{alert.rule} {alert.id} to {channel}"
        is_known = last is not None and last.reason not in ("resolved", "usual")
        if self._is_silenced(alert):
            self._require(alert.held.startswith("silence"), "a reason for each silence", what)
        elif alert.severity == "critical":
            self._require(is_known and alert.id in self._heard[channel], "critical at once", what)
        elif WEEKLY in alert.all_blamed:
            self._require(is_known, "a weekly batch is news", what)
        else:
            self._require(is_known or alert.held.startswith("usual"), "a reason for each silence", what)

    def _judge_last_word(self, channel, key, notice, own):
        last = self._last[channel]
        if key[1] not in own and notice.reason != "resolved":
            with self._database.reading() as connection:
                into = key[0], incidents.get(connection, key[1]).id
            if into != key:  # its story goes on in the incident that took it in
                rival = last.get(into)
                is_newer = rival and (rival.reason != "resolved", rival.created_at) > (
                    True,
                    notice.created_at,
                )
                last[into] = rival if is_newer else notice
                del last[key]
                return
        held = own.get(key[1], [])
        said = [each for each in notice.alerts if notice.reason not in ("resolved", "usual")]
        is_true = notice.reason == "resolved" or bool(held)
        if any(each.rule in _ON_HEALTH for each in said):
            is_true &= any(each.is_matching for each in held)
        if said and said[0].severity == "critical" and not self._is_silenced(said[0]):
            is_true &= any(each.severity == "critical" for each in held)
        self._untrue[channel, key] = 0 if is_true else self._untrue[channel, key] + 1
        self._require(
            self._untrue[channel, key] <= 2, "the last word is true", f"{notice.reason} to {channel} of {key}"
        )
        if notice.reason == "resolved" and not held:
            del last[key]

    def _judge_arrivals(self, channel, arrived):
        news = [(each.id, notice) for notice in arrived if not notice.is_digest for each in notice.incidents]
        for incident_id, own in grouped(news, lambda pair: pair[0]).items():
            times, what = [notice.created_at for _, notice in own], f"incident {incident_id} to {channel}"
            self._require(times == sorted(times), "in order", what)
            drafts = [SETUP.templates.draft(notice) for _, notice in own]
            alone = {each.subject.partition("] ")[2] for each in drafts if len(each.view.incidents) == 1}
            self._require(len(alone) <= 1, "one subject", what)
            for draft in drafts:
                is_short = len(draft.text.splitlines()) <= 25 and not re.search(r"\w_\w+ [<>]=? ", draft.text)
                self._require(is_short, "25 lines, and no condition", what)
        days = [
            (datetime.fromtimestamp(each.created_at, ZONE) - timedelta(hours=9)).date()
            for each in arrived
            if each.is_digest
        ]
        self._require(len(days) == len(set(days)), "one digest a day", channel)
        self.counts[f"mails to {channel}"] += len(arrived)

    def _judge_pages(self):
        """Each notice is in its incident's history with its reason, and the history is in time order."""
        arrived = [each for inbox in self._inboxes.values() for each in inbox.arrived if not each.is_digest]
        with self._database.reading() as connection:
            find = partial(incidents.get, connection)
            owed = Counter(key for each in arrived for key in {find(one.id).id for one in each.incidents})
            for incident in incidents.find(connection):
                log = read_log(connection, [alerts.get(connection, key) for key in incident.alerts], incident)
                sent = [each for each in log if each.kind == "sent" and not each.text.startswith("Digest")]
                is_whole = len(sent) == owed[incident.id] and all(each.text for each in log)
                times = [each.at for each in log]
                self._require(is_whole and times == sorted(times), "on the page", f"incident {incident.id}")


def judge_week(seed):
    """Returns the invariants that were broken, and how often each was tried."""
    logging.disable()  # the failed deliveries
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(open_database(f"sqlite:///{folder}/db")) as database,
        ):
            run = Run(seed, database)
            run.live()
    finally:
        logging.disable(logging.NOTSET)
    return [(invariant, f"seed {seed}, {detail}") for invariant, detail in run.broken], run.counts
