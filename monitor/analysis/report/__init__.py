"""The report on a period: what started on time, how full the processors were, and what went wrong."""
