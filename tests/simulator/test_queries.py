"""What an encoded query selects, through both APIs, wrong answers included."""

import pytest

from monitor.simulator.dates import write
from tests.support.simulator import NOW, event

EVERY = "abcd"


@pytest.fixture
def select(instance, table, stats):
    """The names of the rows that a query picks, once the Aggregate API has counted the same."""
    instance.insert(
        "sysevent",
        [
            event("a", created=NOW - 60, parm1="x^y"),
            event("b", created=NOW - 600, queue="Text_Index", state="processed", delay=400, duration=2),
            event("c", created=NOW - 86400, queue="flow", state="error", delay=7300, parm1="50%"),
            event("d", created=NOW, state=None, process_on=None, parm1="it's"),
        ],
    )

    def select(query):
        rows = table(query=query, fields="name").json()["result"]
        assert stats(query=query).json()["result"]["stats"]["count"] == str(len(rows))
        return "".join(sorted(row["name"] for row in rows))

    return select


def check(select, cases):
    assert {query: select(query) for query in cases} == cases


def test_operators(select):
    cases = {
        "": EVERY,
        "state=ready": "a",
        "stateINready, error": "ac",
        "queueSTARTSWITHtext": "b",
        "queueENDSWITHlow": "c",
        "queueLIKE_": "b",
        "parm1CONTAINS%": "c",
        "parm1=it's": "d",
        "queueISEMPTY": "ad",
        "queueISEMPTYSTRING": "ad",
        "queueISNOTEMPTY": "bc",
        "queueANYTHING": EVERY,
        "processing_duration>=2000": "b",
        "processing_durationBETWEEN100@2000": "bc",
        "process_onSAMEASsys_created_on": "abc",
        "processedSAMEASprocess_on@day": "bc",
        "processedGT_FIELDprocess_on": "bc",
        "process_onMORETHANprocessed@hour@before@2": "c",
        "processedLESSTHANprocess_on@hour@after@1": "b",
    }
    check(select, cases)


def test_structure(select):
    cases = {
        "name=a^ORname=b^state=processed": "b",
        "name=a^NQname=b^state=error": "a",
        "name=a^NQ": "a",
        "name=a^NQ^sys_created_on>2020-01-01 00:00:00": EVERY,
        "nameINa,b^EQ^state=ready": "a",
        "ORDERBYname^state=ready": "a",
        "ORname=a": "a",
        "NQname=a": "a",
        "GOTOname=a^GROUPBYstate^": "a",
        "parm1=x^^y": "a",
        "name=a^^state=ready": "",
        "parm1STARTSWITHx^^^state=ready": "a",
    }
    check(select, cases)


def test_terms_that_the_platform_cannot_follow_are_dropped(select):
    dropped = [
        *("stat=ready", "State=ready", "state = ready", "ORDERBYnothing", "queue.name=x"),
        *("stateNOTLIKEready", "stateLIKE", "stateSTARTSWITH", "stateNOT IN"),
        *("processing_durationBETWEEN5", "sys_created_onONToday"),
        *("sys_created_on<javascript:gs.secondsAgo(5)", "sys_created_on<javascript:gs.minutesAgo(1)+1"),
        f"sys_created_on<javascript:gs.minutesAgo({10**23})",
    ]
    check(select, dict.fromkeys(dropped, EVERY))


def test_terms_that_match_nothing(select):
    empty = [
        *("state<>ready", "stateIN", "queueEMPTYSTRING", "stateVALCHANGES", "stateCHANGESTOready"),
        *("processing_duration=long", "processing_durationLIKE2"),
        *(f"sys_created_onRELATIVEGT@{unit}@ago@900" for unit in ("second", "day", "week")),
        *(f"process_onMORETHANprocessed@{unit}@before@0" for unit in ("minute", "second", "dayofweek")),
    ]
    check(select, dict.fromkeys(empty, ""))


def test_negations_leave_out_empty_fields(select):
    cases = {
        "state!=ready": "bc",
        "stateNOT INprocessed,error": "a",
        "stateNOT INprocessed,error^ORstateISEMPTY": "ad",
        "queueNOT LIKEflow": "b",
        "processedNSAMEASprocess_on": "bc",
        "queue=": "ad",
        "queue=NULL": "ad",
        "queue!=": "bc",
    }
    check(select, cases)


def test_case_and_blanks_in_values_are_ignored(select):
    check(select, {"queue=TEXT_INDEX": "b", "queueINtext_index": "b", "state= ready ": "a"})


def test_dates(select):
    cases = {
        "sys_created_on>=2026-11-01 11:59:00": "ad",
        "sys_created_on>2026-11-01 11:59:00": "d",
        "process_on>yesterday": EVERY,
        "process_on<yesterday": "",
        "process_on=2026-13-01 00:00:00": "",
        "sys_created_onRELATIVEGT@minute@ago@10": "ad",
        "sys_created_onRELATIVEGE@minute@ago@10": "abd",
        "sys_created_onRELATIVELT@dayofweek@ahead@1": EVERY,
        "sys_created_on>=javascript:gs.minutesAgo(1)": "ad",
        "sys_created_on>javascript:gs.minutesAgoEnd(1)": "d",
        "sys_created_on>=javascript:gs.beginningOfLast15Minutes()": "abd",
        "sys_created_on=javascript:gs.nowNoTZ()": "d",
        "sys_created_onONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()": "abd",
        "sys_created_onNOTONToday@javascript:gs.daysAgoStart(0)@javascript:gs.daysAgoEnd(0)": "c",
    }
    check(select, cases)


def test_the_users_zone_moves_scripts_and_not_literals(instance, select):
    instance.switches.user_zone = "Australia/Sydney"
    cases = {
        "sys_created_on=2026-11-01 12:00:00": "d",
        "sys_created_on=javascript:gs.dateGenerate('2026-11-01','12:00:00')": "",
        "sys_created_on=javascript:gs.dateGenerate('2026-11-01','23:00:00')": "d",
    }
    check(select, cases)


def test_literals_in_another_zone(instance, select):
    instance.switches.literal_zone = "Asia/Tokyo"
    check(select, {"sys_created_on=2026-11-01 12:00:00": "", "sys_created_on=2026-11-01 21:00:00": "d"})


@pytest.mark.parametrize(
    ("switch", "value", "query", "before", "after"),
    [
        ("returns_no_rows", True, "stat=ready^NQname=a", EVERY, ""),
        ("invalid_or_term", "matches_all", "stat=ready^ORname=a", "a", EVERY),
        ("emptied_part", "ignored", "stat=ready^NQname=a", EVERY, "a"),
        ("missing_fields", {"sysevent.state"}, "state=ready", "a", EVERY),
        ("blind_tables", {"sysevent"}, "", EVERY, ""),
        ("query_range", {"sysevent.processed": "dropped"}, "processed>2026-11-01^nameINb,c", "b", "bc"),
        ("query_range", {"sysevent.*": "empty"}, "stateSTARTSWITHr", "a", ""),
        ("query_range", {"sysevent.*": "403"}, "state=ready^queueISEMPTY", "a", "a"),
    ],
)
def test_switches_change_a_running_instance(instance, select, switch, value, query, before, after):
    assert select(query) == before
    setattr(instance.switches, switch, value)
    assert select(query) == after


@pytest.mark.parametrize("query", ["process_on<2026-11-01", "ORDERBYprocess_on", "parm1=x"])
def test_refused_fields(instance, table, query):
    instance.switches.query_range["sysevent.process_on"] = "403"
    instance.switches.unreadable_fields.add("sysevent.parm1")
    reply = table(query=query)
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        403,
        "Insufficient rights to query records",
    )


def test_booleans_and_dot_walks(instance, table):
    for name, automatic in (("one", True), ("two", False), ("three", None)):
        queue = instance.add("sysevent_queue", queue=name, automatic_processing=automatic)
        instance.add("sysevent_queue_config", queue_ref=queue)

    def queues(query):
        rows = table("sysevent_queue_config", query=query, fields="queue_ref.queue").json()["result"]
        return {row["queue_ref.queue"] for row in rows}

    assert queues("queue_ref.queue=ONE") == queues("queue_ref.automatic_processing=1") == {"one"}
    assert queues("queue_ref.automatic_processing!=true") == {"two", "three"}
    assert queues("queue_ref.automatic_processing=yes") == {"two", "three"}


def test_long_queries_are_evaluated(select):
    cuts = [write(NOW - 30 * step) for step in range(80)]
    assert select("^".join(f"process_on<{cut}^ORprocessed>={cut}" for cut in cuts)) == "bc"
    assert select("^OR".join(["name=a"] * 600)) == "a"


def test_what_is_not_simulated_is_refused_and_not_guessed(table):
    assert table(query="user_idDYNAMIC90d1921e5f510100a9ad2572f2b477fe").status_code == 501
