"""Questions about the past, with no I/O: timelines, backtests and rule tests."""
