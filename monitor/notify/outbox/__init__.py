"""Delivers the stored notices: `worker` sends, `throttle` says when, and `reports` tells of failures."""
