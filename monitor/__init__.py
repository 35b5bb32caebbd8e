"""Watches ServiceNow's system-event queues from outside."""

__version__ = "0.3.0"
