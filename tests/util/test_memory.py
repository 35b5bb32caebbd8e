from monitor.util.memory import Memory, MemoryKey

KEY = MemoryKey("ids", dict[str, str])


def test_a_value_that_was_read_is_not_kept_in_a_cache():
    memory = Memory()
    memory.remember(KEY, {"newest": "9d385017c611228701d22104cc95c371"})
    first, second = (memory.recall(KEY)["newest"] for _ in range(2))
    assert first == second
    assert first is not second
