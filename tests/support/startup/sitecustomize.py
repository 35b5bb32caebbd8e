"""Runs as each Python that a test starts. Collecting garbage would take a fifth of a short process's time."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
