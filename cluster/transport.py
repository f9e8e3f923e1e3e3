"""HTTP to the API server: credentials, throttling and errors."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
from yarl import URL

from cluster.backoff import backoff
from cluster.credentials import Credentials
from cluster.errors import ApiError, Unreachable, error_for

_THROTTLED_TRIES = 8
_LONGEST_RETRY_AFTER = 30
ORDINARY = aiohttp.ClientTimeout(total=65, sock_connect=10)


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compression costs both sides more than it saves inside a cluster.
            headers={"User-Agent": "tidegate", "Accept": "application/json", "Accept-Encoding": "identity"},
        )

    async def aclose(self) -> None:
        await self._session.close()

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
        """A successful response. Only 401 and 429 are retried here: both mean that nothing was done."""
        given = {name: value for name, value in query.items() if value not in ("", None)}
        target = f"{path}?{urlencode(given)}" if given else path
        for attempt in itertools.count(1):
            access = await self.credentials.current()
            headers = {"Content-Type": content_type}
            if access.authorization:
                headers["Authorization"] = access.authorization
            try:
                async with self._session.request(
                    method,
                    URL(access.host + target, encoded=True),
                    data=body,
                    headers=headers,
                    ssl=access.tls,
                    server_hostname=access.server_name,
                    proxy=access.proxy,
                    timeout=timeout,
                    allow_redirects=False,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    refusal = _refusal(response.status, await response.read())
            except (aiohttp.ClientError, TimeoutError) as error:
                cause = str(error) or "timed out"
                raise Unreachable(f"no answer from the API server at {access.host}: {cause}") from error
            if refusal.code == 401 and attempt == 1:
                self.credentials.expire()
            elif refusal.code == 429 and attempt < _THROTTLED_TRIES:
                asked = response.headers.get("Retry-After", "")
                pause = min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
                await asyncio.sleep(pause + backoff(attempt, 0.1, 5))
            else:
                raise refusal


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        status = {"message": body[:200].decode(errors="replace").strip()}
    return error_for(code, status)
