"""The `sysevent-monitor` command."""
