"""Whether a reply is an answer and, if not, the error that says what a person can do about it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from monitor.http.session import Reply
from monitor.model.message import joined, message
from monitor.model.snapshot import Failure, FailureKind
from monitor.util.clock import Seconds
from monitor.util.text import printable

REFUSALS = ("forbidden", "missing", "unproven")  # these concern one question, and do not pass by themselves
UNREACHABLE = ("network", "login", "throttled")  # the next request would fare no better
_QUOTA: Seconds = 58  # the platform cancels at 60 s, and does not always say so
_NOT_PASSED_ON = (407, 502, 503)  # by a proxy or gateway. After a 504 the query was, and took too long
_CANCELLED = (b"Transaction cancelled", b"maximum execution time exceeded")


class ReadError(Exception):
    """A failed request, with the status of any reply and how long to wait before asking again.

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
        return self.failure.kind in REFUSALS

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


@contextmanager
def ignoring(*kinds: str) -> Iterator[None]:
    """Ends the block at a `ReadError` of one of these kinds. Any other is raised."""
    try:
        yield
    except ReadError as error:
        if error.failure.kind not in kinds:
            raise


@dataclass(frozen=True)
class Target:
    """What was asked for, in the terms that a message needs."""

    api: str  # "Table", "Aggregate" or "OAuth"
    table: str = ""
    writing: bool = False
    fields: tuple[str, ...] = ()  # those that the request filters or groups by

    @property
    def title(self) -> str:
        if self.table:
            return message("the %(api)s API request for %(table)s", api=self.api, table=self.table)
        return message("the %(api)s API request", api=self.api)


def parse(reply: Reply) -> dict[str, Any]:
    """The body as a JSON object; empty if it is anything else."""
    try:
        body = json.loads(reply.body)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def result_of(reply: Reply, target: Target, secrets: Iterable[str]) -> Any:
    """The `result` of a successful reply. Anything short of that raises, so it is never taken for zero."""
    body = parse(reply)
    succeeded = reply.status == 200 or (target.writing and reply.status == 201)
    if succeeded and "result" in body and "error" not in body and body.get("status") != "failure":
        return body["result"]
    raise ReadError(explain(reply, body, target, secrets), reply.status)


def explain(reply: Reply, body: dict[str, Any], target: Target, secrets: Iterable[str]) -> Failure:
    said = _said(body, secrets)
    status = f"HTTP {reply.status}: {said}" if said else f"HTTP {reply.status}"
    if _was_cancelled(reply, body):
        mend = message("Its database is slow, or the query reads too many rows for the transaction quota.")
        text = message("The instance cancelled %(target)s (%(status)s).", target=target.title, status=status)
        return Failure("cancelled", text, mend)
    if reply.status in (202, 429):
        mend = message("Its REST semaphores or the account's session are busy.")
        if "x-ratelimit-rule" in reply.headers or "retry-after" in reply.headers:
            mend = message("Raise the account's limit under System Web Services > REST > Rate Limit Rules.")
        text = message("The instance is too busy or limits requests (%(status)s).", status=status)
        return Failure("throttled", text, mend)
    if reply.status == 403:
        text = message("The instance refused %(target)s (%(status)s).", target=target.title, status=status)
        return Failure("forbidden", text, _to_open(target, said))
    if reply.status in (400, 404) and (missing := _missing(reply.status, said, target)):
        what, mend = missing
        text = message("The instance has no %(what)s (%(status)s).", what=what, status=status)
        return Failure("missing", text, mend)
    if reply.status >= 500 or reply.status in (407, 408):
        text = message(
            "The instance or a gateway failed on %(target)s (%(status)s).",
            target=target.title,
            status=status,
        )
        return Failure("network", text, costly=reply.status not in _NOT_PASSED_ON)
    if reply.status == 200 and not said:
        return _not_an_answer(reply, target)
    mend = ""
    if 300 <= reply.status < 400:
        mend = message(
            "Redirects are not followed: set url to the instance itself, and exempt /api from single sign-on."
        )
    elif reply.status == 414:
        mend = message("The query is too long for a URL: shorten it.")
    text = message("The instance did not answer %(target)s (%(status)s).", target=target.title, status=status)
    return Failure("bad_reply", text, mend)


def _was_cancelled(reply: Reply, body: dict[str, Any]) -> bool:
    if reply.status not in (200, 500):
        return False
    partial = "result" in body and "error" in body  # whatever the account's language
    return partial or reply.elapsed >= _QUOTA or any(words in reply.body for words in _CANCELLED)


def _missing(status: int, said: str, target: Target) -> tuple[str, str] | None:
    """What does not exist and the mend, if that is what the reply means."""
    words, table = said.lower(), target.table
    if not said or not table:
        return None  # not the platform's own refusal
    if "invalid field" in words:
        return message("such field in %(table)s", table=table), message("Check the spelling of the field.")
    if "does not represent any resource" in words:
        mend = message("Check url, and that the property glide.rest.apis.disabled does not list that API.")
        return message("%(api)s API at this address", api=target.api), mend
    if "invalid table" in words or table in words.split():
        mend = message("Not every release has every table. In a rule, give the table's name, not its label.")
        return message("table %(table)s", table=table), mend
    if status == 404:
        mend = message("The record does not exist, or an ACL hides it.")
        return message("such record in %(table)s", table=table), mend
    return None


def _to_open(target: Target, said: str) -> str:
    words, table = said.lower(), target.table
    if not said:
        return message(
            "Allow this machine's address in the instance's IP address access control, and in any proxy."
        )
    if "scope" in words:
        return message(
            "Give the OAuth application an auth scope that covers the %(api)s API.", api=target.api
        )
    if "field(s)" in words or "insufficient rights" in words:
        fields = [f"{table}.{name}" for name in target.fields]
        if_hidden = field_acl(fields or [message("the fields of %(table)s in use", table=table)])
        return joined([range_acl(table), message("If that is not enough:"), if_hidden])
    if "web service" in words:
        return message("Turn on 'Allow access to this table via web services' for %(table)s.", table=table)
    return message(
        "Grant the account's role %(acl)s on %(table)s. If the %(api)s API's own ACL is active, the "
        "account also needs the role snc_platform_rest_api_access.",
        acl=message("create and write ACLs")
        if target.writing
        else message("a read ACL with no condition or script"),
        table=table,
        api=target.api,
    )


def _not_an_answer(reply: Reply, target: Target) -> Failure:
    if b"hibernating" in reply.body[:100_000].lower():
        text = message("The instance is hibernating.")
        return Failure("bad_reply", text, message("Wake it on the developer site."))
    if reply.body.lstrip().startswith(b"<"):
        mend = message(
            "Check that url is the instance, and that no sign-on page or proxy stands in front of /api."
        )
        text = message("The reply to %(target)s is a web page, not JSON.", target=target.title)
        return Failure("bad_reply", text, mend)
    text = message("The reply to %(target)s is not whole JSON with a result.", target=target.title)
    return Failure("bad_reply", text, costly=True)


def _said(body: dict[str, Any], secrets: Iterable[str]) -> str:
    """The platform's own words, made fit to show."""
    error = body.get("error")
    pieces = [error.get("message"), error.get("detail")] if isinstance(error, dict) else [error]
    texts = [piece for piece in pieces if piece and isinstance(piece, str)]
    text = texts[-1] if len(texts) == 2 and texts[0] in texts[1] else "; ".join(texts)
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return printable(text[:200]).strip(" .")


# The three things that an account may have to be granted, each in the words that every message uses.


def table_acl(*tables: str) -> str:
    return message(
        "Grant the account's role a read ACL on %(table)s, with no condition or script.",
        table=", ".join(tables),
    )


def field_acl(columns: Iterable[str]) -> str:
    """`columns` are written `table.field`."""
    return message(
        "Grant the account's role a read ACL on %(columns)s. A field's first ACL hides it from everyone "
        "else, so also list the roles that read it today.",
        columns=", ".join(columns),
    )


def range_acl(*tables: str) -> str:
    return message(
        "Grant the account's role conditional_table_query_range on %(table)s, and add the role to any "
        "query_range ACL that the compared fields have.",
        table=", ".join(tables),
    )
