"""Rules that load, but would never fire."""

import pytest

from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from tests.support.rules import rules_from


@pytest.fixture
def warnings(tmp_path):
    def warnings(line):
        path = tmp_path / "r.yaml"
        path.write_text(f"rules:\n- name: r\n  table: ecc_queue\n  when: count > 1\n  {line}\n", "utf-8")
        return "".join(map(str, load_rules(Settings(rules=[path])).warnings))

    return warnings


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("state='ready'", "quotes are part"),
        ('queue=input^state="ready"', "quotes are part"),
        ("state=“ready”", "quotes are part"),
        ("stateIN'ready',error", "quotes are part"),
        ("stateIN(ready,error)", "brackets are part"),
        ("queue=input state=ready", "another condition"),
        ("queue=input,state=ready", "another condition"),
        ("queue=input; state = ready", "another condition"),
        ("nameLIKEjob stateINready,error", "another condition"),
        ("queue=input＾state=ready", "look-alike"),
        ("name=Job #1^state=ready", "where a comment starts"),
        ("name=Job # 1^state=ready", "where a comment starts"),
    ],
)
def test_a_mistyped_query_loads_with_a_warning(warnings, query, said):
    assert said in warnings(f"query: {query}")


@pytest.mark.parametrize(
    "query",
    [
        "queue=input^state=ready   # from Copy query",
        "'name=Job #1^state=ready'",
        "name=Bob's job, part 2^stateINready,error",
        "sys_created_onONToday@javascript:gs.daysAgoStart(0)@javascript:gs.daysAgoEnd(0)",
        "sys_created_on>2026-01-01 00:00:00",
        "sourceLIKEhttps://example.com/?a=1",
    ],
)
def test_a_pasted_query_has_none(warnings, query):
    assert warnings(f"query: {query}") == ""


def test_a_summary_that_is_cut_short(warnings):
    assert "`summary` ends before" in warnings("summary: Agent #1 has {{ count }}")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (
            "name: queue_stalled, match: {queue: text_index}",
            "never fire: the `exclude` that the rule inherits",
        ),
        ("name: queue_stalled, match: {queue: text_index}, exclude: []", None),
        ("name: queue_stalled, match: {queue: 'text_*'}", None),
        ("name: event_slow, match: {event: 'a.b*'}, exclude: {event: 'a.*'}", "never fire"),
        ("name: event_slow, exclude: {queue: '*'}", "never fire"),
        ("name: event_slow, match: {event: 'a*'}, exclude: {event: 'a?'}", None),
        ("name: event_slow, match: {event: a}, exclude: {event: a, queue: q}", None),
        ("name: event_slow, match: {event: '.*'}", "only a dot"),
        ("name: event_slow, exclude: {queue: 'text_.*'}", "only a dot"),
        ("name: event_slow, match: {event: 'incident.* vendor.*'}", "commas between"),
        ("name: event_slow, match: {event: 'incident.*, Two Words'}", None),
    ],
)
def test_a_selection_that_leaves_nothing(tmp_path, keys, said):
    found = rules_from(tmp_path, keys).warnings
    assert [said in str(each) for each in found] == ([True] if said else [])
