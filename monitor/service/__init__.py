"""What commands, pages and the daemon share: the loaded set-up, a check and reading a timeline."""
