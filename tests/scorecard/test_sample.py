"""A few of the scorecard's instances and weeks. `make scorecard` runs them all."""

import pytest

from tests.scorecard.causes import score_world
from tests.scorecard.changes import score_changes
from tests.scorecard.notices import judge_week


@pytest.mark.parametrize("seed", [1, 4, 7, 10, 13])
def test_with_two_calm_hours_the_planted_causes_are_named(seed):
    scores = score_world(seed, incidents=2)
    assert [(each.outcome, each.detail) for each in scores if each.outcome != "right"] == []
    assert [each.judge for each in scores] == ["daemon", "analyze"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 4])
def test_the_notices_of_a_random_week_keep_the_invariants(seed):
    broken, counts = judge_week(seed)
    assert broken == []
    assert min(counts[name] for name in ("critical at once", "not over while bad", "in order")) > 10


@pytest.mark.slow
def test_planted_changes_are_found_and_a_quiet_week_has_none():
    for planted, false in score_changes(seed=2).values():
        assert ([is_found for _, is_found, _ in planted], false) == ([True] * 3, [])
