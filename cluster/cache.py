"""The process's one cache: informers on shared watches, and the API with its reads answered from them."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from typing import Any, Self, TypeVar

from prometheus_client import Gauge

from cluster.api import Api, Json
from cluster.clues import CluedStore, topics_of_words
from cluster.errors import ApiError, Conflict, NotLeading
from cluster.informer import Informer, without_managed_fields
from cluster.queue import WorkQueue
from cluster.resources import Resource, is_namespaced
from cluster.shared_lists import SharedLists
from cluster.store import FIRST_LIST_SECONDS, Store, Topic, version_of
from cluster.watch import Key, Selection, Watches
from rules.kube.objects import labels_of, name_of, namespace_of
from rules.kube.selectors import parse_selector

T = TypeVar("T")
# A namespace's watches outlast their last reader by this much, in case another comes.
_UNUSED_SECONDS = 5.0
# Up to this many objects of a kind, keeping them all costs a few MB and spares each release a list.
_SMALL_NAMESPACE = 2000
_selector = lru_cache(1024)(parse_selector)
_WATCHES = Gauge(
    "tidegate_namespace_watches", "Watches of pods and their like, in namespaces with a release."
)


class _Reader:
    """One key of one queue, which is queued again when anything that it read changes.

    Each Rollout has one, with two dozen topics. So between readings they are kept in flat tuples.
    """

    __slots__ = ("_reading", "_stores", "_topics", "_wake")

    def __init__(self, queue: WorkQueue[Key], key: Key) -> None:
        self._wake = partial(queue.add, key)
        self._stores: tuple[Store[Any], ...] = ()
        self._topics: tuple[Topic, ...] = ()
        self._reading: dict[Topic, tuple[Topic, set[Store[Any]]]] = {}

    def begin(self) -> None:
        """A reading that failed leaves all that it and the one before it followed."""
        if self._reading:
            self._keep({*zip(self._stores, self._topics, strict=True), *self._read()})

    def follow(self, store: Store[Any], topics: Collection[Topic]) -> None:
        for topic in topics:
            # Most topics are followed in several kinds, which share the one tuple.
            topic, stores = self._reading.get(topic) or self._reading.setdefault(topic, (topic, set()))
            if store not in stores:
                stores.add(store)
                store.readers.add(topic, self._wake)

    def end(self) -> None:
        read = self._read()
        for store, topic in set(zip(self._stores, self._topics, strict=True)) - read:
            store.readers.remove(topic, self._wake)
        self._keep(read)

    def _read(self) -> set[tuple[Store[Any], Topic]]:
        return {(store, topic) for topic, stores in self._reading.values() for store in stores}

    def _keep(self, followed: set[tuple[Store[Any], Topic]]) -> None:
        known = {topic: topic for topic in self._topics}
        self._stores = tuple(store for store, _ in followed)
        self._topics, self._reading = tuple(known.get(topic, topic) for _, topic in followed), {}


class Cache:
    """However many informers follow a kind, it is watched once. `live` is the API behind it.

    An informer is started by whoever made it, and the stores by `run`. `by_namespace` are kinds too numerous
    to store everywhere: they get a store where they are read.
    """

    def __init__(self, api: Api) -> None:
        self.live = api
        self.shared_lists = SharedLists(api)
        self.by_namespace: Collection[Resource] = ()
        self._watches = Watches(api)
        self._stores: dict[tuple[Resource, str], Store[Any]] = {}
        self._readers: dict[tuple[WorkQueue[Key], Key], _Reader] = {}
        self._is_running = False

    def informer(
        self,
        resource: Resource,
        transform: Callable[[Json], T | None] = without_managed_fields,
        *,
        indexes: Mapping[str, Callable[[T], Iterable[Hashable]]] = {},
        namespace: str = "",
        name: str = "",
        labels: str = "",
        optional: bool = False,
    ) -> Informer[T]:
        selection = Selection(resource, namespace, labels, name and f"metadata.name={name}")
        return Informer(self._watches, selection, transform, indexes, optional=optional)

    def store(self, resource: Resource, namespace: str = "", **options: Any) -> Store[Any]:
        """The informer from which `api` answers for this kind. `options` are a `CluedStore`'s."""
        if (resource, namespace) not in self._stores:
            kind = CluedStore if options.get("clues") else Store
            self._stores[resource, namespace] = kind(self._watches, resource, namespace=namespace, **options)
        return self._stores[resource, namespace]

    async def run(self) -> None:
        _WATCHES.set_function(lambda: sum(bool(namespace) for _, namespace in self._stores))
        self._is_running, unread = True, set[tuple[Resource, str]]()
        try:
            for store in self._stores.values():
                store.start()
            while True:
                await asyncio.sleep(_UNUSED_SECONDS)
                unread = self._stop_if_still_unread(unread)
        finally:
            self._is_running = False
            for store in self._stores.values():
                store.stop()
            self._stores = {key: store for key, store in self._stores.items() if not store.namespace}

    def _stop_if_still_unread(self, before: set[tuple[Resource, str]]) -> set[tuple[Resource, str]]:
        """Of the namespaces' stores. Gives the others that nobody reads."""
        unread = {key for key, store in self._stores.items() if store.namespace and not store.readers}
        for key in before & unread:
            self._stores.pop(key).stop()
        return unread - before

    def api(self) -> "CachedApi":
        return CachedApi(**{each.name: getattr(self.live, each.name) for each in fields(Api)}, cache=self)

    @contextlib.contextmanager
    def reading(self, queue: WorkQueue[Key], key: Key) -> Iterator["CachedApi"]:
        """From now on, `key` is queued whenever something that was read in this block changes."""
        reader = self._readers.get((queue, key)) or self._readers.setdefault(
            (queue, key), _Reader(queue, key)
        )
        reader.begin()
        yield replace(self.api(), reader=reader)
        reader.end()

    def forget(self, queue: WorkQueue[Key], key: Key) -> None:
        with self.reading(queue, key):
            del self._readers[queue, key]

    def stores(self, resource: Resource, namespace: str) -> list[Store[Any]]:
        scopes = ("", namespace) if namespace else ("",)
        return [store for scope in scopes if (store := self._stores.get((resource, scope)))]

    def start_store(self, resource: Resource, namespace: str) -> Store[Any] | None:
        """The store of one namespace, if the kind is one of `by_namespace`."""
        if not (self._is_running and resource in self.by_namespace):
            return None
        store = self.store(resource, namespace, labels=None, keeps_up_to=_SMALL_NAMESPACE)
        store.start()
        return store


@dataclass(frozen=True, kw_only=True)
class CachedApi(Api):
    """`find` and `list` use the cache, but for `live_kinds`. A kind that has no store is read live too.

    A read may lack what others wrote a moment ago, but never what this process wrote or has already read.
    """

    cache: Cache
    reader: _Reader | None = None
    live_kinds: Collection[str] = ()
    starts_watches: bool = False

    def confirming(self, kinds: Collection[str]) -> Self:
        return replace(self, live_kinds=kinds)

    def watching(self) -> Self:
        """For a reader that will be back soon, and is worth the watches of its namespace."""
        return replace(self, starts_watches=True)

    async def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        if store := await self._store(resource, namespace, {}):
            if self.reader:
                self.reader.follow(store, [(namespace, name)])
            if (
                resource.kind not in self.live_kinds
                and (kept := await store.find((namespace, name))) is not None
            ):
                return next(iter(kept), None)
        if obj := await Api.find(self, resource, namespace, name):
            self._saw(resource, obj)
        return obj

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        optional: bool = False,
    ) -> Sequence[Json]:
        selector = _selector(labels)
        is_one_scope = namespace or not is_namespaced(resource.group, resource.plural)
        found = None
        if is_one_scope and not fields and (store := await self._store(resource, namespace, selector)):
            topics = store.topics_for(namespace, selector)
            if self.reader:
                self.reader.follow(store, topics)
            if resource.kind not in self.live_kinds:
                if (kept := await store.select(namespace, selector)) is not None:
                    return kept
            elif topics != [(namespace,)] and not optional:
                key, values = topics[0][1], [topic[2] for topic in topics]
                found = await self.cache.shared_lists.list(resource, namespace, selector, key, values)
        if found is None:
            found = await Api.list(self, resource, namespace, labels=labels, fields=fields, optional=optional)
        for obj in found:
            self._saw(resource, obj)
        return found

    async def by_clues(self, resource: Resource, namespace: str, words: Set[str]) -> Sequence[Json] | None:
        """The objects whose clues fit, or did a moment ago. None if it takes a list."""
        store = await self._store(resource, namespace, {})
        if not isinstance(store, CluedStore) or resource.kind in self.live_kinds:
            return None
        if self.reader:
            self.reader.follow(store, topics_of_words(namespace, words))
        if not await store.has_listed(namespace, FIRST_LIST_SECONDS):
            return None
        found = [await self.find(resource, *key) for key in store.keys_for(namespace, words)]
        return [obj for obj in found if obj]

    async def delete(self, resource: Resource, namespace: str, name: str, **options: Any) -> bool:
        key = namespace, name
        before = [(store, store.get(key)) for store in self.cache.stores(resource, namespace)]
        was_there = await Api.delete(self, resource, namespace, name, **options)
        for store, entry in before:
            if entry and store.get(key):
                store.expect(key, entry.version + 1, entry.labels)
        return was_there

    async def _store(self, resource: Resource, namespace: str, selector: Json) -> Store[Any] | None:
        for store in self.cache.stores(resource, namespace):
            # A watch of a namespace ends unless someone reads it, so a passing reader must not count.
            if store.can_select(selector) and not (
                store.namespace and self.reader and not self.starts_watches
            ):
                return store
        return self.cache.start_store(resource, namespace) if self.starts_watches else None

    def _saw(self, resource: Resource, obj: Json) -> None:
        for store in self.cache.stores(resource, namespace_of(obj)):
            store.saw(obj)

    async def _write(
        self, method: str, resource: Resource, base: Json, path: str, body: Json, dry_run: bool
    ) -> Json:
        writing = Api._write(self, method, resource, base, path, body, dry_run)
        if dry_run:
            return await writing
        try:
            stored = await writing
        except Exception as error:
            is_refusal = isinstance(error, NotLeading) or (isinstance(error, ApiError) and error.code < 500)
            # A conflict shows that the cache is behind, and a write with no answer may have been stored.
            if isinstance(error, Conflict) or not is_refusal:
                for store in self.cache.stores(resource, namespace_of(base)):
                    store.expect((namespace_of(base), name_of(base)), version_of(base) + 1, labels_of(base))
            raise
        self._saw(resource, stored)
        return stored
