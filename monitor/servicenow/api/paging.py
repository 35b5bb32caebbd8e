"""Reads many rows, a page at a time, without losing or doubling one.

Each page starts after the last row of the one before, in an order made unique by sys_id. Offsets alone would
skip rows, because the set changes while it is read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from monitor.model.message import message
from monitor.queries.query import bounded, escape
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.servicenow.api.results import hidden_rows, number_in, require_fields, time_in

PAGE_SIZE = 1000
_MOST_EMPTY_PAGES = 20


@dataclass(frozen=True)
class Order:
    field: str  # a date-time or a number that is never empty among the rows read
    descending: bool = False

    def __str__(self) -> str:
        return f"ORDERBY{'DESC' if self.descending else ''}{self.field}^ORDERBYsys_id"

    def after(self, row: Row) -> str:
        sign, value = "<" if self.descending else ">", row[self.field].replace(",", "")
        return f"{self.field}{sign}={value}^{self.field}{sign}{value}^ORsys_id>{escape(row['sys_id'])}"

    def check(self, table: str, rows: Sequence[Row]) -> None:
        """An ACL can make the platform ignore a sort or a bound, and then pages overlap and leave gaps."""
        keys = [(self._rank(row[self.field]), row["sys_id"].lower()) for row in rows]
        plain = [key for key in keys if key[1].isalnum()]  # databases differ on how punctuation sorts
        ranks = [rank for rank, _ in keys]
        if ranks != sorted(ranks) or plain != sorted(plain) or len(set(keys)) < len(keys):
            mend = message(
                "Grant the account's role query_range on %(table)s.%(field)s and %(table)s.sys_id.",
                table=table,
                field=self.field,
            )
            raise ReadError.of(
                "unproven",
                message("The instance did not sort %(table)s by %(field)s.", table=table, field=self.field),
                mend,
            )

    def _rank(self, text: str) -> float:
        value = (time_in if ":" in text else number_in)(text, self.field) or 0
        return -value if self.descending else value


def pages(
    client: Client, table: str, query: str, *, fields: Sequence[str], order: Order, expected: int, limit: int
) -> Iterator[Sequence[Row]]:
    """Up to `limit` rows. Knowing how many are `expected` spares the instance a count for each page."""
    last: list[Row] = []
    read = offset = empty_pages = 0
    counting = False
    while read < limit and empty_pages < _MOST_EMPTY_PAGES:
        size = PAGE_SIZE if counting else min(PAGE_SIZE, limit - read)
        rest = f"{bounded(query, *map(order.after, last))}^{order}"
        page = client.rows(table, rest, fields=fields, limit=size, offset=offset, count=counting)
        require_fields(table, page.rows, ["sys_id", order.field])
        order.check(table, [*last, *page.rows])
        yield page.rows[: limit - read]
        read += len(page.rows)
        if len(page.rows) < size:  # the end, or rows that an ACL removed: only a count can tell
            if read >= expected or (counting and page.total is None and not page.rows):
                return
            if page.total is not None and page.total <= offset + size:
                return
            counting = True
        if page.rows:
            last, offset, empty_pages = [page.rows[-1]], 0, 0
        else:
            offset, empty_pages = offset + size, empty_pages + 1
    if read < limit:
        raise hidden_rows(table)
