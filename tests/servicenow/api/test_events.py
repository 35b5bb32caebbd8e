import json
import sys

from monitor.servicenow.api.events import read_event


def test_rows_share_their_texts_without_interning_them():
    first, second = (read_event(json.loads('{"name": "x_acme.shared.once"}')) for _ in range(2))
    assert first.name is second.name
    assert sys.intern(json.loads('"x_acme.shared.once"')) is not first.name
