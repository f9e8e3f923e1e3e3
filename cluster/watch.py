"""One list and watch for each kind and scope, shared by its informers. It keeps no object."""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeAlias

import structlog
from prometheus_client import Counter

from cluster.api import Api, Json
from cluster.backoff import backoff
from cluster.errors import ApiError, ClusterError, Forbidden, Gone, NotFound
from cluster.resources import Resource
from cluster.scope import Feed, ListedNamespace

Key: TypeAlias = tuple[str, str]
"""Namespace (empty for cluster-scoped kinds) and name."""

_HEALTHY_SECONDS = 30
# A first list that has waited so long for the others of its namespace is made again.
_STALE_SECONDS = 60
_LISTS_AT_ONCE, _TURN_SECONDS = 3, 1.0
# These say nothing against the resource version, and a full list would only add to the server's trouble.
_PASSING_REFUSALS = (401, 403, 429, 502, 503)
_LISTS = Counter(
    "tidegate_lists_total", "Full lists of a resource: for a new reader, or after a lost watch.", ["resource"]
)
_CHECKS = Counter(
    "tidegate_version_checks_total",
    "Checks, after a broken or silent watch, of whether etcd was restored: current or restored.",
    ["result"],
)
log = structlog.get_logger()


def key_of(obj: Json) -> Key:
    return sys.intern(obj["metadata"].get("namespace", "")), obj["metadata"]["name"]


@dataclass(frozen=True)
class Selection:
    resource: Resource
    namespace: str = ""
    labels: str = ""
    fields: str = ""


class Follower(Protocol):
    selection: Selection
    optional: bool

    def transformed(self, key: Key, obj: Json) -> Any: ...

    def update(self, values: Mapping[Key, Any], *, all_of: str | None = None) -> None: ...


@dataclass
class _Turns:
    """The listed namespaces take turns: hundreds of lists at once would hold up admissions."""

    large_lists: "_LargeLists"
    watches: list["Watch"] = field(default_factory=list)
    listing: asyncio.Lock = field(default_factory=asyncio.Lock)
    polling: asyncio.Lock = field(default_factory=asyncio.Lock)
    kind_is_missing: bool = False


class _LargeLists:
    """A few at a time: each takes a connection, which keeps buffers as large as its largest reply."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_LISTS_AT_ONCE)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """A list that hangs, or is long, soon gives its place up."""
        await self._places.acquire()
        with contextlib.ExitStack() as place:
            place.callback(self._places.release)
            place.callback(asyncio.get_running_loop().call_later(_TURN_SECONDS, place.close).cancel)
            yield


class Watches:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._large_lists = _LargeLists()
        self._running: dict[Selection, tuple[Watch, asyncio.Task[None]]] = {}

    def join(self, follower: Follower) -> dict[str, "Watch"]:
        """By namespace: if the API is confined, each is watched by itself."""
        asked, turns, joined = follower.selection, _Turns(self._large_lists), {}
        if (everywhere := replace(asked, namespace="")) in self._running:
            asked = everywhere
        spread = self.api.listed_namespaces(asked.resource, asked.namespace)
        listed = {each.name: each for each in spread}
        for name in listed or [asked.namespace]:
            if (selection := replace(asked, namespace=name)) not in self._running:
                watch = Watch(self.api, selection, listed.get(name), turns)
                self._running[selection] = watch, asyncio.create_task(watch.run())
            joined[name] = self._running[selection][0]
            joined[name].add(follower)
        return joined

    def leave(self, follower: Follower, watch: "Watch") -> None:
        del watch.since[follower]
        if not watch.since:
            self._running.pop(watch.selection)[1].cancel()
            if watch.listed:
                watch.listed.forget(watch)


class Watch(Feed):
    """A follower that comes late gets a list of its own, and then the events that are later than that."""

    def __init__(self, api: Api, selection: Selection, listed: ListedNamespace | None, turns: _Turns) -> None:
        super().__init__()
        self.selection, self.listed = selection, listed
        # The version up to which each follower has been given a list; None while it waits for one.
        self.since: dict[Follower, int | None] = {}
        self._api, self._turns, self._resource = api, turns, selection.resource
        self._version = ""
        # Whether the last watch showed that the API server is at `_version` or beyond.
        self._is_confirmed = False
        self._waiting: asyncio.Timeout | None = None
        turns.watches.append(self)

    def add(self, follower: Follower) -> None:
        self.since[follower] = None
        if self.shown:
            self.settled.clear()
        elif self.listed:
            self.listed.expect(self)
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def run(self) -> None:
        failures = 0
        while True:
            if self.listed and self.listed.refuses(self):
                await self.listed.wait_to_retry()
            started = time.monotonic()
            try:
                if not self._version or await self._may_be_restored():
                    await self._list_for_all()
                while self._version and (newcomers := self._newcomers()):
                    await self._list_for(newcomers[0])
                if not self._newcomers():
                    async with self._until_one_joins():
                        await (self._watch() if self._version else self._wait_for_kind())
                if time.monotonic() - started > _HEALTHY_SECONDS or self._newcomers() or not self._version:
                    failures = 0
                    continue
            except ClusterError as error:
                if isinstance(error, ApiError) and error.code not in _PASSING_REFUSALS:
                    self._version = ""
                if not (isinstance(error, NotFound) and self._is_optional()):
                    self._interrupted(error)
            except Exception:
                self._version = ""
                log.exception("watch failed", resource=self._resource.plural)
            failures = 1 if time.monotonic() - started > _HEALTHY_SECONDS else failures + 1
            await asyncio.sleep(backoff(failures, 0.2, 10))

    def _newcomers(self) -> list[Follower]:
        return [follower for follower, since in self.since.items() if since is None]

    def _is_optional(self) -> bool:
        return all(follower.optional for follower in self.since)

    @contextlib.asynccontextmanager
    async def _until_one_joins(self, seconds: float | None = None) -> AsyncIterator[None]:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds) as self._waiting:
                    yield
        finally:
            self._waiting = None

    async def _may_be_restored(self) -> bool:
        """After etcd is restored, a watch from a version that is now in the future waits there in silence."""
        if self._is_confirmed:
            return False
        try:
            asked = self.selection
            latest = await self._api.latest_version(self._resource, asked.namespace, asked.fields)
        except ClusterError:
            # A restored history may pass our version before we can ask again. The list costs nothing extra:
            # an API server that has restarted refuses earlier versions anyway.
            if self._api.transport.is_down:
                self._version = ""
            raise
        if went_back := int(latest) < int(self._version):
            log.warning("the cluster went back to an earlier version", resource=self._resource.plural)
        _CHECKS.labels("restored" if went_back else "current").inc()
        return went_back

    def _interrupted(self, error: ClusterError) -> None:
        if self.listed and isinstance(error, Forbidden):
            # The namespace may have been deleted, and be another one when its Role is back.
            self._version, self.shown = "", False
            if not self.listed.refused(self):
                return
        elif not self.settled.is_set():
            # Whoever needs this kind still waits for it, and the other kinds need not, in any namespace.
            for waiting in self._turns.watches:
                if (
                    waiting.listed
                    and not waiting.settled.is_set()
                    and not waiting.listed.has_list_of(waiting)
                ):
                    waiting.listed.forget(waiting)
        report = log.info if isinstance(error, Gone) else log.warning
        report("watch interrupted", resource=self._resource.plural, error=str(error))

    async def _wait_for_kind(self) -> None:
        async with self._turns.polling:
            if self._turns.kind_is_missing:
                await self._api.discovery.wait_for(self._resource)

    def _turn_to_list(self, namespace: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._turns.listing if namespace or self.selection.fields else self._turns.large_lists.turn()

    async def _list_for_all(self) -> None:
        self._version = ""
        try:
            async with self._turn_to_list(self.selection.namespace):
                lists, version = await self._list(self.selection.namespace, list(self.since))
        except NotFound:
            if not self._is_optional():
                raise
            lists, version = {follower: {} for follower in self.since}, ""
        self._turns.kind_is_missing = not version
        show = partial(self._show, lists, version, 0)
        if self.listed:
            self.listed.allowed(self)
        if self.shown or not self.listed:
            show()
        elif self.since.keys() <= lists.keys():
            async with self._until_one_joins(_STALE_SECONDS):
                await self.listed.show_with_the_others(self, show)

    async def _list_for(self, newcomer: Follower) -> None:
        """The watch stands still meanwhile, so the list cannot be older than an event that has passed."""
        namespace = newcomer.selection.namespace
        alike = [each for each in self._newcomers() if each.selection.namespace == namespace]
        async with self._turn_to_list(namespace or self.selection.namespace):
            lists, version = await self._list(namespace or self.selection.namespace, alike)
        self._show(lists, self._version, int(version))

    async def _list(
        self, namespace: str, followers: Sequence[Follower], *, whole: bool = False
    ) -> tuple[dict[Follower, dict[Key, Any]], str]:
        lists: dict[Follower, dict[Key, Any]] = {follower: {} for follower in followers}
        labels, fields = self.selection.labels, self.selection.fields
        try:
            async for page in self._api.pages(
                self._resource, namespace, labels=labels, fields=fields, whole=whole
            ):
                for obj in page.pop("items"):
                    key = key_of(obj)
                    for follower, values in lists.items():
                        if (value := follower.transformed(key, obj)) is not None:
                            values[key] = value
        except Gone:
            if whole:
                raise
            log.info(
                "list outlasted its continue token; listing in one piece", resource=self._resource.plural
            )
            lists.clear()
            return await self._list(namespace, followers, whole=True)
        _LISTS.labels(self._resource.plural).inc()
        return lists, page["metadata"]["resourceVersion"]

    def _show(self, lists: Mapping[Follower, Mapping[Key, Any]], version: str, since: int) -> None:
        for follower, values in lists.items():
            if follower in self.since:
                self.since[follower] = since
                follower.update(values, all_of=self.selection.namespace)
        self._version, self.shown = version, True
        self.settled.set()
        if self._newcomers():
            self.settled.clear()

    async def _watch(self) -> None:
        asked, start, self._is_confirmed = self.selection, self._version, False
        events = self._api.watch(
            self._resource, asked.namespace, start, labels=asked.labels, fields=asked.fields
        )
        async with contextlib.aclosing(events):
            async for kind, obj in events:
                self._version = obj["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    self._pass_on(key_of(obj), None if kind == "DELETED" else obj)
        self._is_confirmed = self._version != start

    def _pass_on(self, key: Key, obj: Json | None) -> None:
        for follower, since in list(self.since.items()):
            if since == 0 or (since and since < int(self._version)):
                follower.update({key: obj and follower.transformed(key, obj)})
