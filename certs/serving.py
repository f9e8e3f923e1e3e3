"""A TLS context whose certificate can be replaced while it serves."""

import contextlib
import os
import ssl
import tempfile
from collections.abc import Iterator

import structlog
from prometheus_client import Gauge

from certs.issue import KeyPair

_EXPIRY = Gauge(
    "tidegate_certificate_expiry_timestamp_seconds", "When a certificate expires.", ["certificate"]
)
log = structlog.get_logger()


class ServingContext:
    """Loading a bad pair into a live context breaks it, so each pair gets its own, chosen per handshake."""

    def __init__(self) -> None:
        self.pair: KeyPair | None = None
        self.listening = self._current = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.listening.sni_callback = self._choose

    def use(self, pair: KeyPair) -> None:
        """Raises ssl.SSLError or ValueError, and keeps what it had, if the pair is unusable."""
        if pair == self.pair:
            return
        self._current, self.pair = server_context(pair), pair
        _EXPIRY.labels("serving").set(pair.expires.timestamp())
        log.info("certificate loaded", expires=pair.expires.isoformat())

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current


def server_context(pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _as_file(pair.certificate_pem + b"\n" + pair.key_pem) as path:
        context.load_cert_chain(path, password="")
    return context


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only from files. On Linux this one is in memory, and needs no writable disk."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("tls"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name
