"""Rules run over time, with no instance: on made-up measures, or on stored snapshots."""
