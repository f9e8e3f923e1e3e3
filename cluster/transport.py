"""HTTP to the API server: credentials, throttling and errors."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
from prometheus_client import Counter
from yarl import URL

from cluster.backoff import backoff
from cluster.credentials import Access, Credentials
from cluster.errors import ApiError, Unreachable, error_for
from cluster.pool import ShrinkingPool

_THROTTLED_TRIES = 8
_LONGEST_RETRY_AFTER = 30
# An API server that stops takes every watch with it, however soon it is back. Fewer may be lost connections.
_FAILURES_IN_AN_OUTAGE = 8
# What a load balancer answers in place of an API server that is down.
_NOT_SERVING = (502, 503)
ORDINARY = aiohttp.ClientTimeout(total=65, sock_connect=10)
_REQUESTS = Counter(
    "tidegate_api_requests_total", "Requests that the API server answered.", ["verb", "resource", "code"]
)
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_RESOURCE_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)(/.+)?")


class Transport:
    def __init__(self, credentials: Credentials, access: Access) -> None:
        self.credentials, self._host = credentials, access.host
        self._outage_end: datetime | None = None
        self._failures_in_a_row = 0
        self._no_answer: tuple[type[Exception], ...] = (aiohttp.ClientError, OSError)
        # A connection's buffers keep the size of the largest reply that it has carried. So the many
        # watches, which hold theirs for good, never get one that has carried a list.
        self._session, self._watch_session = self._new_session(access.proxy), self._new_session(access.proxy)

    def _new_session(self, proxy: str | None) -> aiohttp.ClientSession:
        pool: dict[str, Any] = {"limit": 0, "keepalive_timeout": 60}
        if proxy and proxy.startswith("socks5://"):
            import aiohttp_socks as socks  # few clusters need it

            connector: aiohttp.TCPConnector = socks.ProxyConnector.from_url(proxy, **pool)
            self._no_answer += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError)
            proxy = None
        else:
            connector = ShrinkingPool(**pool)
        return aiohttp.ClientSession(
            connector=connector,
            proxy=proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compression costs both sides more than it saves inside a cluster.
            headers={"User-Agent": "tidegate", "Accept-Encoding": "identity"},
        )

    @property
    def is_down(self) -> bool:
        return self._failures_in_a_row >= _FAILURES_IN_AN_OUTAGE

    @property
    def outage_time(self) -> datetime | None:
        """The latest moment at which the API server had been answering no request at all."""
        return datetime.now(UTC) if self.is_down else self._outage_end

    async def aclose(self) -> None:
        await self._session.close()
        await self._watch_session.close()

    async def read(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: bytes | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> bytes:
        """The body of a successful response."""
        response = await self._accepted(method, path, query, body, content_type, ORDINARY, accept)
        try:
            return await response.read()
        except self._no_answer as error:
            raise self._unreachable(error) from error

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: bytes | None = None,
        content_type: str = "application/json",
        timeout: aiohttp.ClientTimeout = ORDINARY,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, for its headers or as a stream."""
        async with await self._accepted(method, path, query, body, content_type, timeout) as response:
            try:
                yield response
            except self._no_answer as error:
                raise self._unreachable(error) from error

    async def _accepted(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: bytes | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
        accept: str = "application/json",
    ) -> aiohttp.ClientResponse:
        """Only 401 and 429 are retried here: both mean that nothing was done."""
        given = {name: value for name, value in query.items() if value not in ("", None)}
        target, attempt = f"{path}?{urlencode(given)}" if given else path, 0
        session = self._watch_session if "watch" in given else self._session
        while True:
            access, attempt = await self.credentials.current(), attempt + 1
            try:
                response = await session.request(
                    method,
                    URL(access.host + target, encoded=True),
                    data=body,
                    headers=[("Content-Type", content_type), ("Accept", accept), *access.headers],
                    ssl=access.tls,
                    server_hostname=access.server_name,
                    timeout=timeout,
                    allow_redirects=False,
                )
                _counter(method, path, "watch" in given, response.status).inc()
                self._note(answered=response.status not in _NOT_SERVING)
                if response.status < 300:
                    return response
                refusal = _refusal(response.status, await response.read())
            except self._no_answer as error:
                raise self._unreachable(error) from error
            if refusal.code == 401 and attempt == 1:
                self.credentials.expire()
            elif refusal.code == 429 and attempt < _THROTTLED_TRIES:
                asked = response.headers.get("Retry-After", "")
                pause = min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
                await asyncio.sleep(pause + backoff(attempt, 0.1, 5))
            else:
                raise refusal

    def _unreachable(self, error: Exception) -> Unreachable:
        self._note(answered=False)
        return Unreachable(f"no answer from the API server at {self._host}: {_cause(error)}")

    def _note(self, *, answered: bool) -> None:
        self._outage_end = self.outage_time
        self._failures_in_a_row = 0 if answered else self._failures_in_a_row + 1


@lru_cache(1024)
def _counter(method: str, path: str, is_watch: bool, code: int) -> Counter:
    """By verb and resource, as the audit log names them."""
    resource, name = found.groups() if (found := _RESOURCE_PATH.fullmatch(path)) else ("", "")
    if method == "GET" and name is None:
        return _REQUESTS.labels("watch" if is_watch else "list", resource, code)
    return _REQUESTS.labels(_VERBS[method], resource, code)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        # Its own text has the proxy's URL, which may hold a password.
        return f"the proxy answered {error.status} {error.message}"
    # aiohttp quotes the TLS context, which says nothing.
    return re.sub(r" ssl:<[^>]*>", "", str(error)) or "timed out"


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        status = {"message": body[:200].decode(errors="replace").strip()}
    return error_for(code, status)
