"""A few of the scorecard's instances, one for each kind of traffic. `make scorecard` runs them all."""

import pytest

from tests.scorecard.causes import score_world


@pytest.mark.parametrize("seed", [1, 4, 7, 10, 13])
def test_with_two_calm_hours_the_planted_causes_are_named(seed):
    scores = score_world(seed, incidents=2)
    assert [(each.outcome, each.detail) for each in scores if each.outcome != "right"] == []
    assert [each.judge for each in scores] == ["daemon", "analyze"] * 2
