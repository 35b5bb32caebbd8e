from urllib.parse import parse_qs, urlsplit

import pytest

from monitor.config.urls import instance_url
from monitor.model.measures import MEASURES
from monitor.model.snapshot import TableQuestion
from monitor.queries import links
from monitor.queries.lint import flaws
from tests.support.connection import connect
from tests.support.simulator import NOW, add_healthy_jobs, event

SINCE = NOW - 900


@pytest.fixture(scope="module")
def sn():
    with connect() as connection:
        add_healthy_jobs(connection.instance)
        rows = [
            event("mail.waiting", created=NOW - 600),
            event("mail.spelt", queue="DEFAULT", created=NOW - 500),
            event("job.claimed", state="queued.1", created=NOW - 400),
            event("mail.future", process_on=NOW + 600),
            event("odd^NQname", queue="a^b"),
            event("mail.failed", state="error", created=NOW - 300),
            event("job.slow", state="processed", created=NOW - 200, duration=90),
            event("old.failed", state="error", created=NOW - 9000),
        ]
        connection.instance.insert("sysevent", rows)
        yield connection


def shown(sn, link):
    address = urlsplit(link)
    table, query = address.path[1:].removesuffix("_list.do"), parse_qs(address.query)["sysparm_query"][0]
    return [row["name"] for row in sn.client.rows(table, query, fields=["name"], limit=99).rows]


def link_for(grounds, queue="default", event=None, globs=()):
    return links.event_list(
        "https://x", queue=queue, event=event, event_globs=globs, grounds=grounds, since=SINCE
    )


@pytest.mark.parametrize(
    ("link", "names"),
    [
        (link_for({"oldest_wait", "idle_for"}), ["mail.waiting", "mail.spelt", "job.claimed"]),
        (link_for({"backlog"}, globs=["*.waiting", "job.c?aimed"]), ["mail.waiting", "job.claimed"]),
        (link_for({"backlog"}, queue="a^b", event="odd^NQname"), ["odd^NQname"]),
        (link_for({"backlog"}, queue=None, globs=["odd*"]), ["odd^NQname"]),
        (link_for({"oldest_claim", "jobs_missing"}), ["job.claimed"]),
        (link_for({"error_ratio"}), ["mail.failed"]),
        (link_for({"max_duration"}), ["job.slow", "mail.failed"]),
        (link_for({"jobs_failing"}), ["events process 0"] * 3),
        (link_for({"jobs_missing"}, queue="text_index"), ["text index events process"]),
    ],
    ids=range(9),
)
def test_a_list_shows_what_the_alert_is_about(sn, link, names):
    assert shown(sn, link) == names


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_has_a_sound_list(measure):
    assert flaws(link_for({measure}, globs=["a*", "*"])) == []


def test_a_table_rules_list_keeps_its_filter_group_and_period(sn):
    question = TableQuestion(
        table="sysevent", query="state=error^NQstate=ready^ORDERBYname", within=900, by=("queue",)
    )
    link = links.table_list("https://x", question, {"queue": "", "team": "ops"}, SINCE)
    assert shown(sn, link) == ["mail.future", "mail.failed", "mail.waiting"]


def test_a_record():
    assert links.record("https://x", "sysevent", "a&b") == "https://x/sysevent.do?sys_id=a%26b"


def test_links_keep_a_gateways_path():
    url = instance_url("https://gateway.example.com/snow-gw/nav_to.do?uri=incident.do")
    assert links.rows(url, "sysevent", "").startswith("https://gateway.example.com/snow-gw/sysevent_list.do?")
    assert links.record(url, "sysevent", "1") == "https://gateway.example.com/snow-gw/sysevent.do?sys_id=1"
