"""All of the monitor's state, in SQLite or PostgreSQL."""
