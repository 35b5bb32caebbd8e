"""`python -m monitor` is the `sysevent-monitor` command."""

from monitor.cli.app import main

main()
