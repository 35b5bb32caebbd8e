"""The data that every other package shares: events, measures, snapshots and process health."""
