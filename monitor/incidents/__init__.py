"""Incidents, and what each recipient is told of them. Pure: no I/O."""
