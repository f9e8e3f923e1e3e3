"""The two listening ports: TLS for admissions, plain HTTP for metrics."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, Router
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tidegate.errors import Failure
from webhook.callers import CLIENT_CERTIFICATE

# The API server drops an idle connection after 90 s. Outlasting that means it never sends a review down a
# connection that we are closing.
KEEP_ALIVE_SECONDS = 300


def bind(host: str, port: int, flag: str) -> socket.socket:
    """Claims the port now, so that a clash is reported at once. It accepts nothing until served."""
    try:
        if host:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        else:
            family, address = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET, ("", port)
        claimed = socket.socket(family)
        claimed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            claimed.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        claimed.bind(address)
    except OSError as error:
        raise Failure(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another with {flag}."
        ) from error
    return claimed


def health_routes(is_ready: Callable[[], bool]) -> list[Route]:
    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok")

    async def readyz(_: Request) -> Response:
        return PlainTextResponse("ok") if is_ready() else PlainTextResponse("not ready", 503)

    return [Route("/healthz", healthz), Route("/readyz", readyz)]


def metrics_route() -> Route:
    async def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return Route("/metrics", metrics)


class _JoinedWrites:
    """uvicorn writes an answer's head and body apart, which costs both ends a second packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            self._head += data
            self._flush()
        else:
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        data, self._head = self._head, b""
        if data and not self.is_closing():
            self._transport.write(data)

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)


class _Connection(HttpToolsProtocol):
    """uvicorn does not show the application a client's certificate."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _JoinedWrites(transport))
        self.app_state = {CLIENT_CERTIFICATE: transport.get_extra_info("peercert")}


class Listener(uvicorn.Server):
    """While it drains it goes on answering, and each answer closes its connection."""

    def __init__(self, routes: Sequence[BaseRoute], tls: ssl.SSLContext | None = None) -> None:
        config = uvicorn.Config(
            Router(routes),
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=10,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        super().__init__(config)

    def stop(self, drain: float = 0) -> None:
        self.config.timeout_lame_duck = round(drain)
        self.should_exit = True

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process has several things to stop, in order, so signals are not one listener's to take."""
        yield
