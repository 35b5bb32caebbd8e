"""What people hear of an incident, and why."""

from dataclasses import replace

import pytest

from monitor.alerts.alert import Diagnosis
from monitor.causes.advice import for_event, over
from monitor.incidents.incident import Acknowledgement
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot
from monitor.notify.templates import load_templates
from tests.support.days import MAIL, SLOT, START, Days, failing, flood, slow


def without_jobs(wait=0, **facts):
    events = {"default": {"any": Tally(backlog=30, oldest_wait=wait, finished=5, idle_for=1)}}
    return Snapshot(time=0, window=SLOT, events=events, facts={"default": QueueFacts(**facts)})


def one_job_down(wait=0):
    return without_jobs(wait, jobs=2, jobs_failing=1)


def acknowledge(days, note=""):
    state, taken = days.replay.state, Acknowledgement(by="Kim", at=days.slot, note=note)
    days.replay.state = replace(state, incidents=[replace(i, acknowledged=taken) for i in state.incidents])


def test_an_incident_is_told_at_its_start_when_it_gets_worse_and_when_it_is_over():
    days = Days()
    heard = days.check(slow(), slow(400), slow(1300), slow(2200), slow(400), {})
    assert heard == ["firing", "worse", "", "worse", "", "resolved"]
    assert [mail.why for mail in days.mails()][1:3] == [
        "The whole queue has run late.",
        "queue_stalled is now firing.",
    ]
    assert [draft.subject for draft in days.drafts()] == [
        f"[{tag}] prod: event_slow in default (sync)"
        for tag in ("WARNING", "WARNING", "CRITICAL", "RESOLVED")
    ]
    [incident] = days.replay.incidents
    assert (incident.state, incident.severity, incident.alerts, incident.end) == (
        "recovering",
        "critical",
        (1, 2, 3),
        None,
    )
    assert not any(days.check(*[{}] * 9))
    [incident] = days.replay.incidents
    assert (incident.state, incident.start, incident.end) == ("closed", START, START + 5 * SLOT)
    assert [cause.key for cause in incident.causes] == ["slow_handler sync"]
    assert sum(len(each.alerts) for each in days.notices if each.channel == "hook") == 6


def test_a_mail_opens_with_the_harm_and_gives_one_figure_for_the_wait():
    days = Days(external_url="https://monitor.example.com")
    days.check({"batch": replace(flood(wait=540)["batch"], claimed_wait=2340, late=70)})
    lines = days.last_text().splitlines()
    assert lines[0] == (
        "Queue default is stalled: it is 39m late, with a backlog of 600. "
        "It began at 2026-10-31 23:21 UTC. About 70 events started late."
    )
    heads = [line.partition(":")[0] for line in lines if line.startswith(("Cause", "First", "Incident"))]
    assert heads == ["Cause", "First step", "Incident 1"]
    assert " 9m" not in days.last_text()
    assert ">" not in days.last_text()


def test_a_cause_that_has_ended_is_marked_and_gets_no_step():
    days = Days()
    days.check(flood())
    causes = [over(for_event("flood", "old", "Old.")), for_event("flood", "new", "New.")]
    [mail] = days.mails()
    both = replace(mail, alerts=(replace(mail.alerts[0], diagnosis=Diagnosis().with_causes(causes)),))
    text = load_templates(days.settings).draft(both).text
    assert "Cause, now ended: Old.\nCause: New.\nFirst step: Stop the import" in text
    assert "Nothing for now" not in text


def test_a_users_own_summary_is_in_the_mail(tmp_path):
    (tmp_path / "own.yaml").write_text("rules: [{name: queue_delayed, summary: Call the night desk}]")
    days = Days(rules=[tmp_path / "own.yaml"])
    days.check(flood())
    assert days.last_text().splitlines()[1] == "Call the night desk."


def test_with_the_digest_off_people_hear_what_machines_do():
    days = Days(digest="off").nights(5)
    days.check(slow(), slow(400), slow(2200), *[{}] * 10)
    mail, hook = (
        [(n.reason, n.alerts) for n in days.notices if n.channel == name] for name in ("mail", "hook")
    )
    assert mail == hook
    assert max(len(draft.text.splitlines()) for draft in days.drafts()) <= 25


def test_a_critical_alert_is_told_at_once_though_an_earlier_one_has_just_ended():
    assert Days().check(slow(2200), slow(400), slow(2200), slow(2200)) == ["firing", "", "worse", ""]


def test_the_end_of_a_critical_alert_is_told_at_the_next_check_if_the_incident_goes_on():
    days = Days()
    assert days.check(slow(2200), *[slow()] * 4) == ["firing", "", "eased", "", ""]
    assert days.drafts()[-1].subject.startswith("[UPDATE]")
    assert days.last_text().startswith("queue_stalled has ended, but the incident is not over.")


def test_a_queue_that_has_caught_up_gets_an_update_only_if_it_goes_on_starting_events_late():
    caught_up = {"batch": Tally(created=50, finished=50, late=20, idle_for=1)}
    assert Days().check(flood(wait=2200), caught_up, caught_up, {}) == ["firing", "", "", "resolved"]
    assert Days().check(flood(wait=2200), *[caught_up] * 3) == ["firing", "", "", "eased"]


def test_nothing_is_resolved_while_the_queue_is_late():
    days = Days({"mail": MAIL, "pager": MAIL | {"min_severity": "critical"}})
    checks = one_job_down(), one_job_down(), one_job_down(2200), flood(wait=900), flood(wait=800), {}
    assert days.check(*checks, channel="pager") == ["", "", "firing", "", "eased", "resolved"]
    assert [each.reason for each in days.mails()].index("resolved") == len(days.mails()) - 1


def test_a_delay_that_is_still_pending_keeps_the_incident_open(tmp_path):
    (tmp_path / "own.yaml").write_text("rules: [{name: queue_delayed, for: 1h}]")
    days = Days(rules=[tmp_path / "own.yaml"])
    assert days.check(one_job_down(), one_job_down(), *[flood()] * 4, {}) == [
        "",
        "firing",
        *[""] * 4,
        "resolved",
    ]


@pytest.mark.parametrize(
    ("wait", "facts", "rules"),
    [
        (360, {"jobs": 0, "jobs_missing": 2}, ["queue_stalled"]),
        (360, {"jobs": 2, "jobs_failing": 2}, ["queue_stalled"]),
        (360, {"jobs": 1, "jobs_failing": 1, "jobs_missing": 1}, ["queue_stalled"]),
        (360, {"jobs": 1, "jobs_missing": 1}, ["queue_delayed"]),
        (360, {"jobs": 0}, ["queue_delayed"]),  # its jobs are not known
        (200, {"jobs": 0, "jobs_missing": 2}, []),
    ],
)
def test_a_queue_with_no_working_job_and_a_late_event_is_critical_at_the_first_check(wait, facts, rules):
    days = Days()
    days.check(without_jobs(wait, **facts))
    assert [alert.rule for mail in days.mails() for alert in mail.alerts] == rules


@pytest.mark.parametrize("change", ["exclude: {event: stranded}", "by: [queue, event]", "by: [event]"])
def test_queue_stalled_can_still_select_events_and_then_knows_the_queues_jobs(tmp_path, change):
    (tmp_path / "own.yaml").write_text(f"rules: [{{name: queue_stalled, {change}}}]")
    days = Days(rules=[tmp_path / "own.yaml"])
    days.check(without_jobs(360, jobs=2), without_jobs(360, jobs_missing=2))
    assert [each.fired_at for each in days.replay.alerts if each.rule == "queue_stalled"] == [START + SLOT]


def test_a_stall_that_grows_is_told_at_each_doubling_and_at_most_hourly():
    heard = Days().check(*(flood(wait=1900 + number * SLOT) for number in range(15)))
    assert [number for number, each in enumerate(heard) if each] == [0, 4, 11]


def test_counts_that_double_are_news_unless_only_the_first_window_was_short():
    assert Days().check(*[failing()] * 6, failing(80), failing(80))[1:] == [*[""] * 5, "worse", ""]
    assert not any(Days().check(failing(12), *[failing(45)] * 8)[1:])


def test_figures_from_an_earlier_check_are_dated_and_those_of_a_slow_check_are_not():
    days = Days()
    days.check(flood(wait=2200))
    slow_check = replace(days.mails()[0], created_at=START + 600)
    assert "As of" not in load_templates(days.settings).draft(slow_check).text
    days.check(*[failed_snapshot(0, SLOT, Failure("network", "Down."))] * 16)
    assert days.last_text().startswith("As of 2026-11-01 00:00 UTC: Queue default is stalled")


def test_an_alert_that_matches_again_after_the_all_clear_is_told_again_in_its_incident():
    days = Days()
    assert days.check(slow(400), {}, {}, slow(), {}, slow()) == ["firing", "resolved", "", "firing", "", ""]
    assert len(days.replay.incidents) == 1


def test_an_event_is_an_incident_of_its_own_until_it_is_blamed():
    days = Days()
    checks = flood(), flood() | failing(name="other"), flood("other") | {"x": Tally()}
    assert days.check(*checks, {}) == ["firing", "firing", "new_cause", "resolved"]
    first, second, third, _ = (mail.incidents[0] for mail in days.mails())
    assert first.id == third.id != second.id
    assert third.threads == first.threads + second.threads
    assert [each.alerts for each in days.replay.incidents] == [(1, 2)]
    assert days.replay.alerts[0].culprits == {"batch", "other"}


def test_an_event_that_has_been_slow_for_days_does_not_keep_the_queues_incident_open():
    days = Days()
    days.check(*[slow()] * 100)
    assert days.check(slow(400), slow()) == ["firing", "resolved"]
    assert [each.state for each in days.replay.incidents] == ["open", "closed"]


def test_a_teams_channel_hears_that_its_event_stalled_the_queue_and_of_nothing_else():
    days = Days({"mail": MAIL, "hr": MAIL | {"match": {"event": "hr.*"}}})
    heard = days.check(flood(), {}, failing(), flood("hr.import", wait=2200), {}, channel="hr")
    assert heard == ["", "", "", "firing", "resolved"]


def test_a_storm_of_incidents_is_one_short_mail_and_a_critical_one_keeps_its_own():
    days = Days()
    many = {name: tally for n in range(300) for name, tally in failing(name=f"e{n}").items()}
    days.check(many | flood(wait=2200, backlog=900_000))
    assert [len(mail.incidents) for mail in days.mails()] == [1, 300]
    assert len(days.last_text().splitlines()) <= 25


def test_an_acknowledgement_stops_reminders_until_it_gets_worse_and_later_notices_carry_it():
    days, day = Days(), [flood()] * 100
    days.check(flood())
    acknowledge(days, "The vendor is on it")
    assert set(days.check(*day)) == {"", "digest"}
    assert not any(each.reason == "reminder" for each in days.notices), "not to machines either"
    assert days.check(*[flood(wait=2200)] * 17) == ["worse", *[""] * 15, "reminder"]
    acknowledge(days, "Still on it")
    assert days.check(*[flood(wait=2200)] * 17, {}) == [*[""] * 14, "digest", "", "", "resolved"]
    notes = [
        draft.text.partition("Acknowledged by Kim at")[2].splitlines()[0] for draft in days.drafts()[-4:]
    ]
    assert [each.partition("UTC: ")[2] for each in notes] == ["The vendor is on it"] * 2 + ["Still on it"] * 2
