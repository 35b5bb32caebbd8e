"""Bad replies by name, and the means to aim them at chosen requests."""

import functools
import json
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from email.utils import formatdate
from typing import Any, TypeAlias

from monitor.simulator import failures
from monitor.simulator.wire import JSON, Manner, Reply, Request, failure, html_reply, json_reply

# Given a request and a way to run it. A fault that never calls the second leaves the request unrun.
Fault: TypeAlias = Callable[[Request, Callable[[], Reply]], Reply]


def _instead(make: Callable[..., Reply], *arguments: Any, **options: Any) -> Fault:
    return lambda request, run: make(*arguments, **options)


def _cancelled(form: str) -> Fault:
    return lambda request, run: failures.cancelled(request, form)


def _sent(manner: Manner) -> Fault:
    return lambda request, run: replace(run(), manner=manner)


def _rewritten(rewrite: Callable[[bytes], bytes]) -> Fault:
    def fault(request: Request, run: Callable[[], Reply]) -> Reply:
        reply = run()
        return replace(reply, body=rewrite(reply.body))

    return fault


def _swap_result_type(body: bytes) -> bytes:
    is_list = body.startswith(b'{"result":[')
    return json.dumps({"result": {} if is_list else []}).encode()


def _rate_limited_until(request: Request, run: Callable[[], Reply]) -> Reply:
    reply = failures.rate_limited(100, request.time, 60)
    reply.headers["Retry-After"] = formatdate(request.time + 60, usegmt=True)
    return reply


def _hibernating() -> Reply:
    reply = html_reply(200, "Hibernating Instance")
    return replace(reply, body=reply.body.replace(b"<body>", b'<body class="instance-hibernating-page">'))


def _gzipped(body: Callable[[], bytes]) -> Fault:
    return lambda request, run: Reply(200, body(), {"Content-Type": JSON, "Content-Encoding": "gzip"})


@functools.cache
def _bomb() -> bytes:
    """About a megabyte that unpacks to valid JSON of a gibibyte."""
    start, blanks, end = b'{"result":[', b" " * 2**20, b"]}"
    packer = zlib.compressobj(9, wbits=31)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(blanks) + packer.flush(zlib.Z_FULL_FLUSH)  # stands alone, so it can repeat
    tail = (packer.compress(end) + packer.flush())[:-8]
    checksum = zlib.crc32(start)
    for _ in range(1024):
        checksum = zlib.crc32(blanks, checksum)
    trailer = (zlib.crc32(end, checksum), len(start) + 1024 * len(blanks) + len(end))
    return head + block * 1024 + tail + b"".join(number.to_bytes(4, "little") for number in trailer)


BAD_REPLIES: dict[str, Fault] = {
    "session_overflow": _instead(failures.overflow, 202, "empty"),
    "redirect": lambda request, run: html_reply(302, "Found", {"Location": f"{request.origin}/login_sso.do"}),
    "invalid_table": lambda request, run: failures.invalid_table(request.table),
    "unknown_uri": _instead(failures.unknown_uri),
    "bad_limit": _instead(failures.bad_limit),
    "bad_having": _instead(failures.bad_having, 1),
    "pagination_too_long": _instead(failures.pagination_too_long),
    "unauthenticated": _instead(failures.not_authenticated),
    "unauthenticated_old_wording": _instead(failures.not_authenticated, "User Not Authenticated"),
    "mfa_required": _instead(failures.not_authenticated, mfa=True),
    "token_refused": _instead(failures.token_refused),
    "api_acl": _instead(failures.not_authorized),
    "field_acl": _instead(failures.field_refused),
    "ip_rule": _instead(html_reply, 403, "Access restricted"),
    "oauth_scope": _instead(failures.missing_scope),
    "table_closed": _instead(failures.not_authorized, "The table does not allow access by web services"),
    "no_record": _instead(failures.no_record),
    "bad_method": lambda request, run: failures.bad_method(request.method),
    "bad_accept": _instead(failures.bad_accept),
    "url_too_long": _instead(failures.url_too_long),
    "bad_content_type": _instead(failures.bad_content_type),
    "rate_limited": lambda request, run: failures.rate_limited(100, request.time, 60),
    "rate_limited_until_date": _rate_limited_until,
    "semaphores_full": _instead(failures.overflow, 429, "empty"),
    "cancelled_beside_result": _cancelled("error_beside_result"),
    "cancelled_broken_json": _cancelled("broken_json"),
    "cancelled_500": _cancelled("500"),
    "internal_error": _instead(failure, 500, "java.lang.NullPointerException"),
    "load_balancer_timeout": _instead(html_reply, 500, "500 Internal Server Error"),
    "bad_gateway": _instead(html_reply, 502, "502 Bad Gateway"),
    "unavailable": _instead(html_reply, 503, "503 Service Unavailable"),
    "hibernating": _instead(_hibernating),
    "login_page": _instead(html_reply, 200, "Sign in"),
    "empty_body": _instead(Reply, 200),
    "null_body": _instead(json_reply, 200, None),
    "list_body": _instead(json_reply, 200, []),
    "no_result": _instead(json_reply, 200, {}),
    "null_result": _instead(json_reply, 200, {"result": None}),
    "string_among_rows": _instead(json_reply, 200, {"result": [""]}),
    "wrong_result_type": _rewritten(_swap_result_type),
    "malformed_json": _rewritten(lambda body: body.replace(b":", b"", 1)),
    "truncated_json": _rewritten(lambda body: body[: len(body) // 2]),
    "not_utf8": _rewritten(lambda body: b'{"result":"\xff\xfe'),
    "deep_json": _instead(Reply, 200, b'{"result":' + b"[" * 100_000 + b"]" * 100_000 + b"}"),
    "bad_gzip": _gzipped(lambda: b'{"result":[]}'),
    "gzip_bomb": _gzipped(_bomb),
    "cut_short": _sent("cut"),
    "dripping": _sent("drip"),
    "dripping_headers": _sent("drip_headers"),
    "endless": _instead(Reply, 200, b'{"result":[', manner="endless"),
    "no_answer": _instead(Reply, 0, manner="hang"),
    "connection_closed": _instead(Reply, 0, manner="close"),
    "connection_reset": _instead(Reply, 0, manner="reset"),
    "reset_after_running": _sent("reset"),
}


@dataclass
class Aim:
    name: str
    fault: Fault
    when: Callable[[Request], bool] | None
    skip: int
    times: int | None
    hits: int = 0


class Faults:
    def __init__(self) -> None:
        self._aims: list[Aim] = []
        self._lock = threading.Lock()

    def inject(
        self,
        fault: str | Reply | Fault,
        *,
        nth: int = 1,
        when: Callable[[Request], bool] | None = None,
        times: int | None = 1,
    ) -> Aim:
        """Spoil `times` requests (None: until cleared), from the `nth` next one for which `when` is true."""
        if isinstance(fault, str):
            aim = Aim(fault, BAD_REPLIES[fault], when, nth - 1, times)
        else:
            own = _instead(replace, fault) if isinstance(fault, Reply) else fault
            aim = Aim("custom", own, when, nth - 1, times)
        with self._lock:
            self._aims.append(aim)
        return aim

    def clear(self) -> None:
        with self._lock:
            self._aims.clear()

    def take(self, request: Request) -> Aim | None:
        """The first aim that is due. Every aim counts the request, whichever of them hits it."""
        with self._lock:
            taken = None
            for aim in self._aims:
                if aim.hits == aim.times or (aim.when and not aim.when(request)):
                    continue
                if aim.skip:
                    aim.skip -= 1
                elif taken is None:
                    aim.hits += 1
                    taken = aim
            return taken
