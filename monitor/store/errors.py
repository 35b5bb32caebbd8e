"""The store's exceptions."""


class StoreError(Exception):
    """The database is full, locked, away or damaged. The text holds no secret."""


class LeaseLostError(Exception):
    """Another replica has taken over the work, so this one's result must not be written."""
