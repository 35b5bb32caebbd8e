"""The platform's refusals, in its own words where they are known."""

from monitor.simulator.wire import Reply, Request, envelope, failure, html_reply, json_reply
from monitor.util.clock import Seconds, Timestamp

_CANCELLED = "Transaction cancelled: maximum execution time exceeded"
_SEE_LOGS = "Check logs for error trace or enable glide.rest.debug property to verify REST request processing"


def invalid_table(table: str) -> Reply:
    return failure(400, f"Invalid table {table}")


def unknown_uri() -> Reply:
    return failure(400, "Requested URI does not represent any resource")


def bad_limit() -> Reply:
    return failure(
        400, "Invalid value given for sysparm_limit", "sysparm_limit value must be a positive integer"
    )


def bad_having(arguments: int) -> Reply:
    return failure(400, f"Invalid HAVING clause: wrong number of arguments; Expected 4 but got {arguments}")


def pagination_too_long() -> Reply:
    detail = "The requested query is too long to build the response pagination header URLs."
    return failure(400, "Pagination not supported", detail)


def not_authenticated(message: str = "User is not authenticated", *, mfa: bool = False) -> Reply:
    headers = {"WWW-Authenticate": 'Basic realm="Service-now"'} | ({"X-MFA_TOKEN": "invalid"} if mfa else {})
    return failure(401, message, "Required to provide Auth information", headers)


def token_refused() -> Reply:
    return json_reply(401, {"error_description": "access_denied", "error": "server_error"})


def not_authorized(detail: str = "Failed API level ACL Validation") -> Reply:
    return failure(403, "User Not Authorized", detail)


def missing_scope() -> Reply:
    return not_authorized("Missing required api access scope")


def field_refused() -> Reply:
    detail = "Field(s) present in the query do not have permission to be read"
    return failure(403, "Insufficient rights to query records", detail)


def no_record() -> Reply:
    return failure(404, "No Record found", "Record doesn't exist or ACL restricts the record retrieval")


def bad_method(method: str) -> Reply:
    return failure(405, "Method not Supported", f"{method} method not supported for API")


def bad_accept() -> Reply:
    return failure(406, "Not Acceptable", "The Accept header names no supported media type")


def bad_content_type() -> Reply:
    return failure(415, "Invalid content-type", "The Content-Type header names no supported media type")


def url_too_long(status: int = 414) -> Reply:
    return html_reply(status, f"{status} Request-URI Too Large")


def rate_limited(limit: int, now: Timestamp, wait: Seconds) -> Reply:
    headers = {
        "Retry-After": str(int(wait)),
        "X-RateLimit-Limit": str(limit),
        "X-RateLimit-Reset": str(int(now + wait)),
        "X-RateLimit-Rule": "5" * 32,
    }
    detail = f"Rate limit of {limit} requests per hour for Table API exceeded"
    return failure(429, "Rate limit exceeded", detail, headers)


def overflow(status: int, body: str) -> Reply:
    """A request that was never run: 202 when its session's queue is full, 429 when the semaphores' is."""
    if body == "json":
        return failure(status, "Too many requests are waiting")
    return html_reply(status, "Too many requests are waiting") if body == "html" else Reply(status, b"", {})


def cancelled(request: Request, form: str) -> Reply:
    error = envelope(_CANCELLED, f"{_CANCELLED} {_SEE_LOGS}")
    if form == "500":
        return json_reply(500, error)
    reply = json_reply(
        200, {"result": [""] if request.api == "stats" else [{"sys_id": "1" * 32}, ""]} | error
    )
    if form == "broken_json":
        reply.body = reply.body.replace(b'""],', b'""', 1)
    return reply


def not_simulated(what: str) -> Reply:
    """For what the platform can do and the simulator cannot: a guess would pass for the truth."""
    return failure(501, f"The simulator does not evaluate {what}")
