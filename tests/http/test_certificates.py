"""Which servers are trusted: those that curl trusts with the same file, on every version of Python."""

import ssl
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from monitor.http.errors import HttpError
from monitor.http.session import Session
from tests.support.programs import require
from tests.support.receivers import Receiver


class Certificate:
    """As a company's own tools make them: no key identifiers or key usage, and nothing marked critical."""

    def __init__(self, name, issuer=None, *, ca=False, days=1, alternative_name=True):
        self.key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer = issuer or self
        builder = x509.CertificateBuilder(
            issuer.name,
            self.name,
            self.key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=9),
            now + timedelta(days=days),
        ).add_extension(x509.BasicConstraints(ca, None), critical=False)
        if alternative_name and not ca:
            builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        self.pem = builder.sign(issuer.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def server(self, folder):
        key = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / "server.pem").write_bytes(self.pem + key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        return context


ROOT = Certificate("Root", ca=True)
ISSUING = Certificate("Issuing", ROOT, ca=True)
SELF_SIGNED, ISSUED = Certificate("localhost"), Certificate("localhost", ISSUING)
# What the server shows, what ca_file holds, and the advice if that is refused.
CASES = {
    "constraints that are not critical": (Certificate("localhost", ROOT), ROOT, None),
    "only the issuing CA": (ISSUED, ISSUING, None),
    "only the server's own": (ISSUED, ISSUED, None),
    "self-signed": (SELF_SIGNED, SELF_SIGNED, None),
    "only a common name": (Certificate("localhost", ROOT, alternative_name=False), ROOT, None),
    "a missing intermediate": (ISSUED, ROOT, "intermediate CA"),
    "another CA": (SELF_SIGNED, ROOT, "Its issuer is not in"),
    "expired": (Certificate("localhost", ROOT, days=-1), ROOT, "renewed"),
    "another name": (Certificate("other.example.com", ROOT), ROOT, "Use a name"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_trusts_what_curl_trusts_and_never_advises_what_is_done(tmp_path, monkeypatch, case):
    monkeypatch.setenv("no_proxy", "*")
    shown, trusted, advice = CASES[case]
    ca_file = tmp_path / "ca.pem"
    ca_file.write_bytes(trusted.pem)
    with Receiver(context=shown.server(tmp_path)) as receiver:
        url = f"https://localhost:{receiver.port}"
        curl = [require("curl"), "--silent", "--cacert", ca_file, url]
        assert subprocess.run(curl, capture_output=True).returncode == (60 if advice else 0)
        with closing(Session(url, ca_file=ca_file)) as session:
            if advice:
                with pytest.raises(HttpError, match=advice) as raised:
                    session.request("GET", url)
                assert "set ca_file" not in str(raised.value)
            else:
                assert session.request("GET", url).status == 200
