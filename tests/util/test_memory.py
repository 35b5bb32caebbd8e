from dataclasses import dataclass

from monitor.util.memory import Memory, MemoryKey


@dataclass
class Ids:
    newest: str = ""


KEY = MemoryKey("ids", Ids)


def test_a_value_that_was_read_is_not_kept_in_a_cache():
    memory = Memory()
    memory.remember(KEY, Ids("9d385017c611228701d22104cc95c371"))
    first, second = (memory.recall(KEY).newest for _ in range(2))
    assert first == second
    assert first is not second


def test_a_stored_null_is_logged_as_damaged(caplog):
    assert Memory(lambda _: "null").recall(KEY) == Ids()
    assert caplog.messages == ["The stored record `ids` is damaged, so it is not used"]
