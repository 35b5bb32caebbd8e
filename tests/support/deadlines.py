"""Deadlines that pass when the test says so, and not after a time that a busy machine could miss."""

import threading
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def passing_on(event):
    class Timer(threading.Timer):
        def run(self):
            while not self.finished.wait(0.01):
                if event.is_set():
                    self.function()
                    return

    with patch("threading.Timer", Timer):
        yield
