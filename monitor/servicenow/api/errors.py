"""The one way in which a request to an instance fails."""

from monitor.model.snapshot import Failure, FailureKind
from monitor.util.clock import Seconds

UNREACHABLE = ("network", "login", "throttled")  # the next request would fare no better


class ReadError(Exception):
    """`status` is the reply's, if one came; `retry_after` is how long until it is worth asking again.

    `cut_off` means that no whole reply came: the request failed, or the reply was too slow or too large.
    """

    def __init__(
        self,
        failure: Failure,
        status: int | None = None,
        retry_after: Seconds | None = None,
        *,
        cut_off: bool = False,
    ) -> None:
        super().__init__(str(failure))
        self.failure = failure
        self.status = status
        self.retry_after = retry_after
        self.cut_off = cut_off

    @property
    def is_refusal(self) -> bool:
        """Whether the instance will not answer this question, or answers another. It may answer others."""
        return self.failure.kind in ("forbidden", "missing", "unproven")

    @property
    def is_strain(self) -> bool:
        """Whether the question may have been too much for the instance."""
        return self.cut_off or self.failure.kind in ("throttled", "cancelled", "network")

    @property
    def halts(self) -> bool:
        """Whether a check should ask nothing more."""
        return self.is_strain or self.failure.kind == "login"

    @property
    def is_garbled(self) -> bool:
        """Whether the instance answered with something unusable, which may happen once or always."""
        return self.failure.kind == ("network" if self.status == 500 else "bad_reply") and not self.cut_off

    @classmethod
    def of(cls, kind: FailureKind, text: str, mend: str = "") -> "ReadError":
        return cls(Failure(kind, text, mend))
