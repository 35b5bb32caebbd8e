"""Rule tests: made-up measures, and the alerts that they should raise."""
