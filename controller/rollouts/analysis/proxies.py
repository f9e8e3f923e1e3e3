"""Finds the proxies' pods and reads their metrics. Each answer serves all releases for a moment."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Sequence
from typing import Any, Self, TypeVar

import aiohttp
from prometheus_client import Counter

from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import ACCESS_REVIEWS, PODS
from controller.rollouts.analysis.errors import SourceUnavailable
from rules.analysis.endpoints import INSTALLED, PREFIXES, Endpoint, endpoint_of
from rules.analysis.exposition import Series, series_in

T = TypeVar("T")
TIMEOUT_SECONDS = 3
PAGE_SECONDS, _PODS_SECONDS, _RIGHTS_SECONDS = 0.9, 10.0, 300.0
_LARGEST_PAGE = 2**26
_SCRAPES = Counter("tidegate_proxy_scrapes_total", "Reads of proxies' own metrics.", ["proxy", "result"])


class Proxies:
    def __init__(self, api: Api, named: Sequence[tuple[str, str]] = ()) -> None:
        self._api, self._named = api, named
        self._recent: dict[Hashable, asyncio.Task[Any]] = {}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            # Pods that never answer must not use up the connections of others.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "tidegate", "Accept": "text/plain"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._recent:
            self._recent.popitem()[1].cancel()
        await self._session.close()

    async def endpoints(self, proxy: str) -> list[Endpoint]:
        if named := [Endpoint(url) for name, url in self._named if name == proxy]:
            return named
        try:
            return await self._shared(proxy, _PODS_SECONDS, lambda: self._found(proxy))
        except ClusterError as error:
            raise SourceUnavailable(f"the pods of {proxy} cannot be looked for: {error}") from None

    async def series(self, proxy: str, endpoint: Endpoint, words: Sequence[str]) -> dict[str, Series]:
        page = await self._shared((proxy, endpoint), PAGE_SECONDS, lambda: self._page(proxy, endpoint.url))
        return series_in(page, words)

    async def _found(self, proxy: str) -> list[Endpoint]:
        installed, found = INSTALLED[proxy], []
        for pod in await self._api.list(PODS, labels=installed.selector):
            if (endpoint := endpoint_of(pod, installed)) and await self._is_proxy(
                proxy, installed.user_of(pod)
            ):
                found.append(endpoint)
        return found

    async def _is_proxy(self, proxy: str, user: str) -> bool:
        async def asked() -> bool:
            # With no groups: what every account may do proves nothing.
            for right in INSTALLED[proxy].rights:
                review = {"metadata": {}, "spec": {"user": user, "resourceAttributes": right}}
                if (await self._api.create(ACCESS_REVIEWS, review))["status"]["allowed"]:
                    return True
            return False

        return await self._shared((proxy, user), _RIGHTS_SECONDS, asked)

    async def _page(self, proxy: str, url: str) -> bytes:
        page = bytearray()
        try:
            async with self._session.get(url, allow_redirects=False) as response:
                async for chunk in response.content.iter_chunked(2**18):
                    page += chunk
                    if len(page) > _LARGEST_PAGE:
                        break
            if response.status != 200:
                fault = f"it answered HTTP {response.status}"
            elif len(page) > _LARGEST_PAGE:
                fault = "they have over 64 MiB"
            else:
                fault = "" if PREFIXES[proxy] in page else "they are switched off"
        except TimeoutError:
            fault = f"no answer within {TIMEOUT_SECONDS}s; a NetworkPolicy may keep Tidegate out"
        except (aiohttp.ClientError, ValueError) as error:
            fault = type(error).__name__
        _SCRAPES.labels(proxy, "failed" if fault else "read").inc()
        if fault:
            raise SourceUnavailable(f"the metrics of {proxy} cannot be read ({fault})")
        return bytes(page)

    async def _shared(self, key: Hashable, seconds: float, work: Callable[[], Coroutine[None, None, T]]) -> T:
        def expire(task: asyncio.Task[T]) -> None:
            has_failed = task.cancelled() or task.exception()
            task.get_loop().call_later(PAGE_SECONDS if has_failed else seconds, self._recent.pop, key, None)

        if key not in self._recent:
            self._recent[key] = asyncio.create_task(work())
            self._recent[key].add_done_callback(expire)
        # One release's end must not cancel what others wait for.
        result: T = await asyncio.shield(self._recent[key])
        return result
