"""Which certificates are trusted, and why one was refused."""

import ssl
import threading
from functools import lru_cache
from pathlib import Path

import httpx

from monitor.http.errors import HttpError
from monitor.model.message import message

# OpenSSL's X509_V_ERR codes. A wrong signature, 7, usually means another CA of the same name.
_UNKNOWN_ISSUER, _OUT_OF_DATE, _WRONG_NAME = (2, 7, 18, 19, 20, 21), (9, 10), (62, 64)


def untrusted(host: str, error: ssl.SSLCertVerificationError, ca_file: Path | None) -> HttpError:
    """Says why a server's certificate was refused, with the advice that fits that reason."""
    if error.verify_code in _WRONG_NAME:
        mend = message("Use a name that the certificate is for.")
    elif error.verify_code in _OUT_OF_DATE:
        mend = message("Have it or its CA renewed, or check this machine's clock.")
    elif error.verify_code not in _UNKNOWN_ISSUER:
        mend = message("Have it issued anew.")
    elif ca_file:
        mend = message(
            "Its issuer is not in %(ca_file)s. Add that CA, and any intermediate CA, to the file.",
            ca_file=str(ca_file),
        )
    else:
        mend = message("If a private CA or a proxy issued it, set ca_file.")
    text = message(
        "The certificate of %(host)s is not trusted: %(reason)s.",
        host=host,
        reason=error.verify_message.rstrip("."),
    )
    return HttpError("tls", text, mend)


def tls_context(
    ca_file: Path | None = None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext:
    """The system's trust store, plus a private CA and a client certificate. Shared: do not change it."""
    changed = []
    for file in filter(None, (ca_file, cert_file, key_file)):
        try:
            changed.append(file.stat().st_mtime_ns)
        except OSError as error:
            text = message("Cannot read %(file)s: %(reason)s.", file=str(file), reason=str(error.strerror))
            raise HttpError("setup", text) from None
    with _loading:
        return _load_context(ca_file, cert_file, key_file, (ssl.get_default_verify_paths(), *changed))


_loading = threading.Lock()  # or every worker loads its own trust store at start-up


@lru_cache(maxsize=32)
def _load_context(
    ca_file: Path | None, cert_file: Path | None, key_file: Path | None, version: object
) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not context.cert_store_stats()["x509"] and not ssl.get_default_verify_paths().capath:
        context = httpx.create_ssl_context(trust_env=False)  # no system store: use the bundled one
    # As curl verifies. Python's own flags changed in 3.13, which refuses many companies' CAs.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError:
        text = message("Cannot read a PEM certificate from ca_file %(ca_file)s.", ca_file=str(ca_file))
        raise HttpError("setup", text) from None
    try:
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")  # or OpenSSL asks at the terminal
    except OSError:
        mend = message(
            "cert_file and key_file must be readable PEM files that match, and the key not encrypted."
        )
        text = message("Cannot use the client certificate %(cert_file)s.", cert_file=str(cert_file))
        raise HttpError("setup", text, mend) from None
    return context
