"""The endpoints that the operator has named. A Rollout chooses among them, and can reach nothing else."""

import asyncio
import contextlib
import functools
import math
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from time import monotonic
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from prometheus_client import Counter
from yarl import URL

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
# What Prometheus's engine remarks on a query. Any other warning is the storage's.
_NOTICE = re.compile(r"PromQL (info|warning)|\d+ more (\w+ )?annotations omitted")
_TLS_FILES = ("ca.crt", "tls.crt", "tls.key")
_LONGEST_REST, _USUAL_REST = 3600, 10
# What AWS calls a refusal. Its message is never shown: it may quote the request, with the session's token.
_AWS_ERROR = re.compile(r"[A-Za-z]{1,60}(?=:|$)")

_QUERIES = Counter(
    "tidegate_source_queries_total",
    "Queries of metric sources: answered, denied, rate_limited or failed.",
    ["source", "outcome"],
)


class SourceUnavailable(Exception):
    """The message goes into users' status, so it holds no URL and no credential."""


class _Denied(SourceUnavailable):
    pass


class _RateLimited(SourceUnavailable):
    pass


@dataclass
class _Answer:
    source: str
    status: int
    body: bytearray
    # Those of the request.
    headers: Mapping[str, str]

    def refusal(self, error: str) -> SourceUnavailable:
        """A server may quote the request in its error."""
        for word in re.findall(r"\S{8,}", " ".join(self.headers.values())):
            error = error.replace(word, "(hidden)")
        return SourceUnavailable(f"source {self.source} refused the query: {error or self.status}")

    @contextlib.contextmanager
    def read_as(self, vendor: str) -> Iterator[None]:
        try:
            yield
        except (msgspec.DecodeError, LookupError, TypeError, ValueError):
            what = f"something other than {vendor}'s numbers" if self.status == 200 else f"HTTP {self.status}"
            raise SourceUnavailable(f"source {self.source} answered {what}") from None


class _Data(msgspec.Struct, rename="camel"):
    result_type: str = ""
    result: list[Any] = []


class _Reply(msgspec.Struct, rename="camel"):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    # VictoriaMetrics says it so; Thanos and Prometheus's remote read, by a warning.
    is_partial: bool = False

    @property
    def is_whole(self) -> bool:
        return not self.is_partial and all(map(_NOTICE.match, self.warnings or ()))


def _prometheus_values(answer: _Answer) -> list[float]:
    with answer.read_as("Prometheus"):
        reply = msgspec.json.decode(answer.body, type=_Reply)
        if reply.status != "success" or reply.data is None:
            raise answer.refusal(reply.error)
        if not reply.is_whole:
            # The warnings name the source's stores by their addresses.
            cure = "see which of its stores is down"
            raise SourceUnavailable(f"source {answer.source} gave a partial answer; {cure}")
        if reply.data.result_type == "scalar":
            return [float(reply.data.result[1])]
        return [float(series["value"][1]) for series in reply.data.result]


def _datadog_values(answer: _Answer) -> list[float]:
    with answer.read_as("Datadog"):
        reply = msgspec.json.decode(answer.body, type=datadog.Reply)
        if reply.error or answer.status != 200:
            raise answer.refusal(reply.error)
        return reply.values()


class Sources:
    """Each source has its own connections, so a slow one keeps no other waiting.

    Credentials are read from `<folder>/<source>/` for each request, so that they can be rotated.
    """

    def __init__(
        self, urls: Mapping[str, str], folder: Path, signing: Mapping[str, Signing] | None = None
    ) -> None:
        self._urls = urls
        self._folder = folder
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
            return await self._ask(name, "/api/v1/query", headers, body, _prometheus_values, cure)

    async def scalars(self, name: str, request: Json) -> list[float]:
        """Datadog's value for each group. No other request carries its keys."""
        headers = {"Content-Type": "application/json"}
        with self._counted(name):
            for header, files in datadog.KEY_FILES.items():
                with _reading_credentials(name):
                    headers[header] = next(filter(None, (self._text(name, file) for file in files)), "")
                if not headers[header]:
                    raise _Denied(f"source {name} has no {files[0]}; put it in the Secret of sourceSecrets")
            body = msgspec.json.encode(request)
            cure = "its keys must be of that site, and the app-key needs the scope timeseries_query"
            return await self._ask(name, datadog.PATH, headers, body, _datadog_values, cure)

    async def status_of(self, name: str, path: str, parameters: Mapping[str, str]) -> int:
        """The body is not read: it may hold what the Rollout's readers have no right to see."""
        if not is_plain_path(path):
            raise SourceUnavailable(f"the path may lead out of source {name}")
        url, (headers, tls) = self._url(name) + path, self._credentials(name)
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
        read: Callable[[_Answer], list[float]],
        cure: str,
    ) -> list[float]:
        self._check_rest(name)
        url, (headers, tls) = URL(self._url(name) + path), self._credentials(name)
        headers = await self._signed(name, url, headers | own_headers, body)
        async with self._response(name, "POST", url, headers=headers, ssl=tls, data=body) as response:
            if rest := _rest_after(response):
                self._rests[name] = monotonic() + rest
            if response.status == 429:
                self._check_rest(name)
            if response.status in (401, 403):
                raise self._denial(name, response, cure)
            answer = _Answer(name, response.status, bytearray(), headers)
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

    def _text(self, name: str, file: str) -> str:
        path = self._folder / name / file
        return path.read_text("utf-8-sig").strip() if path.exists() else ""

    def _credentials(self, name: str) -> tuple[dict[str, str], ssl.SSLContext | bool]:
        with _reading_credentials(name):
            lines = [line.split(":", 1) for line in self._text(name, "headers").splitlines() if line.strip()]
            headers = {key.strip(): value.strip() for key, value in lines}
            if token := self._text(name, "token"):
                headers["Authorization"] = f"Bearer {token}"
            files = tuple(self._text(name, file) for file in _TLS_FILES)
            return headers, _tls(self._folder / name, files) if any(files) else True


@contextlib.contextmanager
def _reading_credentials(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cure = "headers takes `Name: value` lines, and certificates are PEM"
        raise SourceUnavailable(
            f"the credentials of source {name} cannot be read ({type(error).__name__}); {cure}"
        ) from None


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


@functools.lru_cache(maxsize=32)
def _tls(folder: Path, files: tuple[str, ...]) -> ssl.SSLContext:
    """One context for one content, because connections are reused only under the same one."""
    authority, certificate, _ = files
    context = ssl.create_default_context(cadata=authority or None)
    if certificate:
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key", password="")
    return context
