"""The one way in which a request to an instance fails."""

from monitor.model.snapshot import Failure, FailureKind
from monitor.util.clock import Seconds

UNREACHABLE = ("network", "login", "throttled")  # the next request would fare no better


class ReadError(Exception):
    """`status` is the reply's, if one came; `retry_after` is how long until it is worth asking again."""

    def __init__(
        self, failure: Failure, status: int | None = None, retry_after: Seconds | None = None
    ) -> None:
        super().__init__(str(failure))
        self.failure = failure
        self.status = status
        self.retry_after = retry_after

    @classmethod
    def of(cls, kind: FailureKind, text: str, mend: str = "") -> "ReadError":
        return cls(Failure(kind, text, mend))
