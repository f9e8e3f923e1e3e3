"""Kept connections to an API server that is named by its address, as it is in a pod.

There is no name to resolve and no proxy, and the reply is read whole. That leaves little but httptools'
parser, which costs far less than a request through aiohttp.
"""

import asyncio
import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple, Self, cast

import httptools
from yarl import URL

from cluster.credentials import Access

# The API server gives up on a request after 60 s, and on an idle connection after 90.
CONNECT_SECONDS, REPLY_SECONDS = 10, 65
_REPEATABLE = ("GET", "PUT", "DELETE")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    async def read(self) -> bytes:
        return self.body


class _Connection(asyncio.BufferedProtocol):
    """Carries one request at a time. After any failure it is closed, so no reply can reach the next."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._last_used = self._loop.time()

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    async def exchange(self, request: bytes) -> Reply:
        self._reply, self._last_used = self._loop.create_future(), self._loop.time()
        try:
            self._transport.write(request)
            return await self._reply
        except BaseException:
            self.close()
            raise
        finally:
            self._reply = None

    def close(self) -> None:
        self._transport.abort()

    def _expire(self) -> None:
        """One timer ends both a request that gets no reply and a connection that is not used."""
        if (left := self._last_used + REPLY_SECONDS - self._loop.time()) > 0:
            self._timer = self._loop.call_later(left, self._expire)
        else:
            self._fail(TimeoutError())

    def _fail(self, error: Exception) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)
        self.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = self._loop.call_later(REPLY_SECONDS, self._expire)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._headers and not (exc or self._headers.keys() & {b"content-length", b"transfer-encoding"}):
            self.on_message_complete()
        self._fail(exc or ConnectionResetError("it closed the connection"))

    def get_buffer(self, sizehint: int) -> memoryview:
        """Left to itself, the event loop would allocate 256 KB for every read."""
        self._buffer = memoryview(bytearray(max(sizehint, 2**12)))
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = self._buffer[:nbytes]
        del self._buffer
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(OSError("its reply is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        headers, body, self._headers, self._body = self._headers, self._body, {}, []
        if (status := self._parser.get_status_code()) < 200:
            return
        if self._reply and not self._reply.done():
            asked = {"Retry-After": headers.get(b"retry-after", b"").decode("latin-1")}
            self._reply.set_result(Reply(status, asked, b"".join(body)))
            if self._parser.should_keep_alive():
                return
        self.close()


class Direct:
    def __init__(self, headers: Mapping[str, str]) -> None:
        self._common = headers
        self._access: Access | None = None
        self._url, self._prefix, self._head = URL(), "", ""
        self._idle: list[_Connection] = []

    @classmethod
    def reaching(cls, access: Access, headers: Mapping[str, str]) -> Self | None:
        """None where aiohttp is needed."""
        try:
            url = URL(access.host)
            ipaddress.ip_address(url.host or "")
        except ValueError:
            return None
        return cls(headers) if url.scheme == "https" and not (access.proxy or url.user) else None

    async def request(
        self, method: str, headers: Mapping[str, str], body: bytes | None, access: Access, target: str
    ) -> Reply:
        """`target` is encoded already. Raises OSError if no whole reply comes."""
        if access is not self._access:
            self._adopt(access)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        length = "" if body is None else f"Content-Length: {len(body)}\r\n"
        start = f"{method} {self._prefix}{target} HTTP/1.1\r\n"
        request = f"{start}{self._head}{lines}{length}\r\n".encode() + (body or b"")
        if kept := self._kept():
            try:
                return await self._over(kept, access, request)
            except ConnectionError:
                # The server may have closed it just as it was taken.
                if method not in _REPEATABLE:
                    raise
        return await self._over(await self._connect(access), access, request)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _adopt(self, access: Access) -> None:
        url = URL(access.host, encoded=True)
        fields = [("Host", url.raw_authority), *self._common.items(), *access.headers]
        if any(_CONTROL.search(name + value) for name, value in fields):
            raise OSError("the token or the user to impersonate has a control character; mend the kubeconfig")
        # A connection keeps the client certificate with which it was made.
        if self._access and access.tls is not self._access.tls:
            self.close()
        self._access, self._url, self._prefix = access, url, url.raw_path.rstrip("/")
        self._head = "".join(f"{name}: {value}\r\n" for name, value in fields)

    def _kept(self) -> _Connection | None:
        while self._idle and not self._idle[0].is_open:
            del self._idle[0]
        while self._idle:
            if (connection := self._idle.pop()).is_open:
                return connection
        return None

    async def _connect(self, access: Access) -> _Connection:
        host, port = self._url.host or "", self._url.port or 443
        async with asyncio.timeout(CONNECT_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                _Connection, host, port, ssl=access.tls, server_hostname=access.server_name or host
            )
        return connection

    async def _over(self, connection: _Connection, access: Access, request: bytes) -> Reply:
        reply = await connection.exchange(request)
        if self._access and access.tls is self._access.tls:
            self._idle.append(connection)
        else:
            connection.close()
        return reply
