import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from monitor.store import memory
from monitor.store.opening import open_database
from monitor.util.memory import MemoryKey


def test_many_writers_wait_their_turn_for_longer_than_another_process_would_be_given(tmp_path, monkeypatch):
    def write(number):
        with database.writing() as connection:
            memory.within(connection, "test").remember(MemoryKey(str(number), int), number)
            threading.Event().wait(0.005)
        return number

    monkeypatch.setattr("monitor.store.database._LOCK_WAIT", 0.01)
    with closing(open_database(f"sqlite:///{tmp_path / 'm.db'}")) as database, ThreadPoolExecutor(50) as pool:
        assert list(pool.map(write, range(50))) == list(range(50))


def test_sqlites_writer_does_not_wait_behind_the_readers(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.store.database._POOL_WAIT", 0.01)
    with closing(open_database(f"sqlite:///{tmp_path / 'm.db'}")) as database:
        with ExitStack() as readers:
            for _ in range(15):  # the whole pool
                readers.enter_context(database.reading())
            with database.writing() as connection:
                memory.within(connection, "prod").remember(MemoryKey("written", bool), True)
        assert memory.stored(database, "prod").recall(MemoryKey("written", bool))
