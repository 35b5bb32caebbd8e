from monitor.analysis.suggestions import suggest
from monitor.model.snapshot import Snapshot


def test_an_outage_does_not_lengthen_for():
    slots = [*range(0, 50 * 900, 900), 50 * 900 + 3 * 86400]
    lines = suggest("prod", [(slot, Snapshot(time=slot, window=900)) for slot in slots])
    assert {line for line in lines if "for:" in line} == {"  for: 15m"}
