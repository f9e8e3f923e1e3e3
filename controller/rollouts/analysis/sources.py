"""The endpoints that the operator has named. A Rollout chooses among them, and can reach nothing else."""

import asyncio
import contextlib
import math
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from time import monotonic
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from prometheus_client import Counter
from yarl import URL

from controller.rollouts.analysis.credentials import Credentials
from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.replies import Answer, datadog_values, prometheus_values
from controller.rollouts.analysis.sigv4 import CannotSign, Signer
from rules.analysis import datadog
from rules.analysis.hosted import Signing, is_hosted
from rules.analysis.web import is_plain_path
from rules.kube.objects import Json

TIMEOUT_SECONDS = 10
_LARGEST_REPLY = 2**20
_AT_ONCE = 16
# Thanos's parameter and VictoriaMetrics'. Prometheus ignores both.
_WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
_LONGEST_REST, _USUAL_REST = 3600, 10
# What AWS calls a refusal. Its message is never shown: it may quote the request, with the session's token.
_AWS_ERROR = re.compile(r"[A-Za-z]{1,60}(?=:|$)")

_QUERIES = Counter(
    "tidegate_source_queries_total",
    "Queries of metric sources: answered, denied, rate_limited or failed.",
    ["source", "outcome"],
)


class _Denied(SourceUnavailable):
    pass


class _RateLimited(SourceUnavailable):
    pass


class Sources:
    """Each source has its own connections, so a slow one keeps no other waiting.

    Credentials are in `<folder>/<source>/`.
    """

    def __init__(
        self, urls: Mapping[str, str], folder: Path, signing: Mapping[str, Signing] | None = None
    ) -> None:
        self._urls = urls
        self._credentials = {name: Credentials(folder / name) for name in urls}
        self._signers = {name: Signer(one) for name, one in (signing or {}).items()}
        # When each source that has spent its rate limit may be asked again.
        self._rests: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        self._sessions = {
            name: aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=_AT_ONCE),
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "tidegate"},
                # HTTPS_PROXY is meant for the clouds, and may not reach a source in the cluster.
                trust_env=is_hosted(url),
            )
            for name, url in self._urls.items()
        }
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    def has(self, name: str) -> bool:
        return name in self._urls

    async def query(self, name: str, query: str, time: datetime) -> list[float]:
        """The value of each series at that time."""
        form = {"query": query, "time": f"{time.timestamp():.3f}"} | _WHOLE_ANSWERS
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        with self._counted(name):
            body, cure = urlencode(form).encode(), "see its credentials"
            return await self._ask(name, "/api/v1/query", headers, body, prometheus_values, cure)

    async def scalars(self, name: str, request: Json) -> list[float]:
        """Datadog's value for each group. No other request carries its keys."""
        headers = {"Content-Type": "application/json"}
        with self._counted(name):
            for header, files in datadog.KEY_FILES.items():
                headers[header] = self._credentials[name].first_of(files)
                if not headers[header]:
                    raise _Denied(f"source {name} has no {files[0]}; put it in the Secret of sourceSecrets")
            body = msgspec.json.encode(request)
            cure = "its keys must be of that site, and the app-key needs the scope timeseries_query"
            return await self._ask(name, datadog.PATH, headers, body, datadog_values, cure)

    async def status_of(self, name: str, path: str, parameters: Mapping[str, str]) -> int:
        """The body is not read: it may hold what the Rollout's readers have no right to see."""
        if not is_plain_path(path):
            raise SourceUnavailable(f"the path may lead out of source {name}")
        url, (headers, tls) = self._url(name) + path, self._credentials[name].for_request()
        async with self._response(name, "GET", url, headers=headers, ssl=tls, params=parameters) as response:
            return response.status

    @contextlib.contextmanager
    def _counted(self, name: str) -> Iterator[None]:
        self._url(name)  # a Rollout's own text makes no label
        try:
            yield
        except SourceUnavailable as error:
            outcome = {_Denied: "denied", _RateLimited: "rate_limited"}.get(type(error), "failed")
            _QUERIES.labels(name, outcome).inc()
            raise
        _QUERIES.labels(name, "answered").inc()

    async def _ask(
        self,
        name: str,
        path: str,
        own_headers: dict[str, str],
        body: bytes,
        read: Callable[[Answer], list[float]],
        cure: str,
    ) -> list[float]:
        self._check_rest(name)
        url, (headers, tls) = URL(self._url(name) + path), self._credentials[name].for_request()
        headers = await self._signed(name, url, headers | own_headers, body)
        async with self._response(name, "POST", url, headers=headers, ssl=tls, data=body) as response:
            if rest := _rest_after(response):
                self._rests[name] = monotonic() + rest
            if response.status == 429:
                self._check_rest(name)
            if response.status in (401, 403):
                raise self._denial(name, response, cure)
            answer = Answer(name, response.status, bytearray(), headers)
            async for chunk in response.content.iter_chunked(2**16):
                answer.body += chunk
                if len(answer.body) > _LARGEST_REPLY:
                    raise SourceUnavailable(f"source {name} answered with over 1 MiB; aggregate the query")
        return read(answer)

    def _check_rest(self, name: str) -> None:
        if (left := self._rests.get(name, 0) - monotonic()) > 0:
            cure = "lengthen the checks' intervals, or have the limit raised"
            raise _RateLimited(f"source {name} is at its rate limit for {math.ceil(left)}s more; {cure}")

    def _denial(self, name: str, response: aiohttp.ClientResponse, cure: str) -> _Denied:
        what = f"HTTP {response.status}"
        if found := _AWS_ERROR.match(response.headers.get("x-amzn-ErrorType", "")):
            what, cure = f"{what}, {found[0]}", "name its region with --sigv4-sources"
        if signer := self._signers.get(name):
            signer.doubt()
            cure = "see its region, and that the role has aps:QueryMetrics"
        return _Denied(f"source {name} denied the query ({what}); {cure}")

    async def _signed(self, name: str, url: URL, headers: dict[str, str], body: bytes) -> dict[str, str]:
        if (signer := self._signers.get(name)) is None:
            return headers
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await signer.signed(str(url), headers, body)
        except TimeoutError:
            fault = f"AWS gave no credentials within {TIMEOUT_SECONDS}s"
        except CannotSign as error:
            fault = str(error)
        raise _Denied(f"the query of source {name} cannot be signed: {fault}")

    def _url(self, name: str) -> str:
        if name not in self._urls:
            known = ", ".join(self._urls) or "none"
            raise SourceUnavailable(f"there is no source {name}; --metric-sources names {known}")
        return self._urls[name]

    @contextlib.asynccontextmanager
    async def _response(
        self, name: str, method: str, url: str | URL, **content: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._sessions[name].request(
                method, url, allow_redirects=False, **content
            ) as response:
                yield response
        except TimeoutError:
            raise SourceUnavailable(f"source {name} did not answer within {TIMEOUT_SECONDS}s") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise SourceUnavailable(f"source {name} cannot be reached ({type(error).__name__})") from None


def _rest_after(response: aiohttp.ClientResponse) -> int:
    """The seconds for which a source wants no query, as Datadog's headers or HTTP's own give them."""
    headers = response.headers
    if response.status != 429 and headers.get("X-RateLimit-Remaining") != "0":
        return 0
    said = headers.get("X-RateLimit-Reset") or headers.get("Retry-After") or ""
    # Some gateways give a time of day under the same name.
    if re.fullmatch(r"[0-9]{1,5}", said):
        return min(max(int(said), 1), _LONGEST_REST)
    return _USUAL_REST if response.status == 429 else 0
