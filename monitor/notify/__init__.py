"""Delivery: the outbox worker, rendering and the channels."""
