"""What a measure declares holds wherever it is used, so that a new one cannot read as 0 by oversight."""

from dataclasses import fields
from typing import get_args

import pytest

from monitor.analysis.rule_tests import GivenMeasures
from monitor.model.measures import MEASURES, QueueFacts, Read, Tally, measures_from
from monitor.model.snapshot import Snapshot
from monitor.model.tallying import sweep
from monitor.servicenow.api.events import COLUMNS
from monitor.store import tables

EACH_MEASURE = pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)


def blanks(snapshot):
    return {name for name, value in snapshot.queue_values("default").items() if value is None}


@EACH_MEASURE
def test_it_has_one_source(measure):
    assert (measure.read is None) == bool(measure.derived_from)
    assert set(measure.derived_from) <= MEASURES.keys()
    assert set(measure.columns) <= set(COLUMNS)
    assert measure.name in tables.queue_samples.c


@EACH_MEASURE
def test_a_rule_test_can_give_it_or_what_it_is_worked_out_from(measure):
    own_fields = {each.name for kind in (Tally, QueueFacts) for each in fields(kind)}
    assert measure.name in GivenMeasures.model_fields if measure.name in own_fields else measure.value


@pytest.mark.parametrize("read", get_args(Read))
def test_a_failed_read_leaves_its_measures_and_those_derived_from_them_unknown(read):
    snapshot = Snapshot(
        time=0, window=900, facts={"default": QueueFacts(jobs=1)}, unknown=frozenset(measures_from(read))
    )
    own = {each.name for each in MEASURES.values() if each.read == read}
    derived = {each.name for each in MEASURES.values() if own & set(each.derived_from)}
    assert own
    assert blanks(snapshot) >= own | derived


@pytest.mark.parametrize(
    ("column", "lost"),
    [
        ("processing_duration", {"avg_duration", "max_duration", "busy_time"}),
        ("processed", {"late", "late_ratio", "max_delay"}),
        ("process_on", {"backlog", "waiting", "oldest_wait", "longest_wait", "late", "late_ratio"}),
        ("state", {"claimed", "waiting", "oldest_claim", "errors", "error_ratio"}),
    ],
)
def test_a_missing_column_makes_its_measures_absent_and_not_zero(column, lost):
    [whole], [without] = (sweep([], [900], 900, late_after=300, missing=each) for each in ([], [column]))
    assert blanks(without) - blanks(whole) >= lost
    assert "finished" not in blanks(without)
