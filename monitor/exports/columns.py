"""The columns that are read, and the headings under which an export may hold them."""

import re
import unicodedata
from collections.abc import Sequence

# In the order of `EventRow`'s fields. No other column is ever looked at.
_LABELS = {
    "sys_id": "sysid",
    "name": "eventname 名前 イベント名",
    "state": "status ステータス 状態 状況",
    "queue": "キュー",
    "claimed_by": "要求元",
    "process_on": "処理日時",
    "sys_created_on": "created createdon 作成日時 作成日 作成",
    "processed": "処理済み 処理済",
    "processing_duration": "処理期間 処理時間",
    "sys_updated_on": "updated updatedon 更新日時 更新日 更新",
}
COLUMNS = tuple(_LABELS)
_BY_HEADING = {
    heading: column
    for column, labels in _LABELS.items()
    for heading in (column.replace("_", ""), *labels.split())
}
_ECC_QUEUE = {"agent", "topic", "エージェント", "トピック"}  # that table also has name, queue and processed


def places(header: Sequence[object]) -> dict[str, int]:
    """Where each known column stands in a row of headings."""
    found: dict[str, int] = {}
    for place, heading in enumerate(header):
        if column := _BY_HEADING.get(_plain(heading)):
            found.setdefault(column, place)
    return found


def is_header(row: Sequence[object]) -> bool:
    return len(places(row)) >= 2


def why_unusable(header: Sequence[object]) -> str:
    """Why events cannot be read from under these headings; empty if they can."""
    found = places(header)
    lacking = [column for column in ("name", "processed") if column not in found]
    if "sys_created_on" not in found and "process_on" not in found:
        lacking.append("sys_created_on")
    if lacking:
        return f"This is not a usable export of sysevent: it has no column {' or '.join(lacking)}."
    if not _ECC_QUEUE.isdisjoint(map(_plain, header)):
        return "This is an export of ecc_queue, not of sysevent."
    return ""


def _plain(heading: object) -> str:
    text = unicodedata.normalize("NFKC", str(heading)).casefold().strip().removeprefix("sysevent.")
    return re.sub(r"\(.*\)|[\W_]", "", text[:100])
