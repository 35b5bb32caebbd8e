"""A sample export to try `analyze` on: a morning of the simulator's events, with a slow handler in it."""

import csv
import io
from contextlib import closing

from monitor.exports.sheet import COLUMNS
from monitor.queries.query import literal
from monitor.servicenow.api.events import TIMES
from monitor.simulator import Instance, Platform, incidents
from monitor.util.clock import DAY, HOUR, Timestamp


def sample_export(now: Timestamp) -> bytes:
    """Yesterday from 08:00 to 12:00 UTC, as the address from `analyze --export-link` would export it."""
    start = (now // DAY - 1) * DAY + 8 * HOUR
    with closing(Instance(lambda: start)) as instance:
        platform = Platform(instance, seed=1)
        platform.start(incidents.slow_handler(), at=start + HOUR, lasting=HOUR)
        platform.advance(start + 4 * HOUR)
        rows = instance.rows("sysevent")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(COLUMNS)
    for row in sorted(rows, key=lambda row: row["sys_created_on"]):
        writer.writerow(literal(row[name]) if name in TIMES and row[name] else row[name] for name in COLUMNS)
    return text.getvalue().encode()
