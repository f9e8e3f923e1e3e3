"""A local, indexed copy of one kind of object, in the form that one reader needs."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

import structlog
from msgspec import Struct, structs

from cluster.api import Json
from cluster.index import Index
from cluster.watch import Key as Key
from cluster.watch import Selection, Watch, Watches

T = TypeVar("T")
log = structlog.get_logger()


def without_managed_fields(obj: Json) -> Any:
    return obj | {
        "metadata": {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    }


def _sharing(old: T | None, new: T | None) -> T | None:
    """The indexes hold on to the old value's strings, so equal fields would otherwise be stored twice."""
    if not (isinstance(new, Struct) and type(old) is type(new)):
        return new
    fields = ((name, getattr(old, name)) for name in new.__struct_fields__)
    return structs.replace(new, **{name: value for name, value in fields if value == getattr(new, name)})


async def is_set_by(event: asyncio.Event, deadline: float) -> bool:
    if not event.is_set() and (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(left):
                await event.wait()
    return event.is_set()


class Informer(Generic[T]):
    """Holds what `transform` makes of each object, and nothing where it returns None.

    Other informers are given the same object, so `transform` must not change it. Subscribers hear of a key
    whenever its value changes, the first list included. With `optional`, a kind whose CRD is missing counts
    as empty and is picked up once it is installed.
    """

    def __init__(
        self,
        watches: Watches,
        selection: Selection,
        transform: Callable[[Json], T | None],
        indexes: Mapping[str, Callable[[T], Iterable[Hashable]]],
        *,
        optional: bool,
    ) -> None:
        self.selection, self.resource, self.optional = selection, selection.resource, optional
        self.synced = asyncio.Event()
        self.items: dict[Key, T] = {}
        self._watches = watches
        self._transform = transform
        self._indexes: dict[str, tuple[Callable[[Key, T], Iterable[Hashable]], Index[Key]]] = {}
        self._subscribers: list[Callable[[Key, T | None, T | None], None]] = []
        self._joined: dict[str, Watch] = {}
        self._syncing: asyncio.Task[None] | None = None
        self._started = 0.0
        for name, terms in indexes.items():
            self.index(name, partial(lambda terms, _key, value: terms(value), terms))

    def index(self, name: str, terms: Callable[[Key, T], Iterable[Hashable]]) -> None:
        self._indexes[name] = terms, Index()

    def subscribe(self, changed: Callable[[Key, T | None, T | None], None]) -> None:
        """`changed(key, old, new)` runs on the event loop, after the store has changed."""
        self._subscribers.append(changed)

    def get(self, key: Key) -> T | None:
        return self.items.get(key)

    def keys_by(self, index: str, value: Hashable) -> list[Key]:
        return list(self._indexes[index][1].get(value))

    def count_by(self, index: str, value: Hashable) -> int:
        return len(self._indexes[index][1].get(value))

    def by(self, index: str, value: Hashable) -> list[T]:
        return [self.items[key] for key in sorted(self.keys_by(index, value))]

    def knows(self, namespace: str) -> bool:
        """False while a listed namespace is forbidden: what the cache lacks there may well exist."""
        watch = self._joined.get(namespace)
        return not (watch and watch.listed) or (watch.shown and watch.since[self] is not None)

    async def has_listed(self, namespace: str, seconds: float) -> bool:
        """Waits for the first list, but only until `seconds` after the start: a right may be missing."""
        is_running = self._syncing and await is_set_by(self.synced, self._started + seconds)
        return bool(is_running and self.knows(namespace))

    def start(self) -> None:
        """Each start brings a new list, since another leader may have written in between."""
        if not self._syncing:
            self._joined, self._started = self._watches.join(self), time.monotonic()
            self._syncing = asyncio.create_task(self._sync())

    def stop(self) -> None:
        if self._syncing:
            self._syncing.cancel()
        for watch in self._joined.values():
            self._watches.leave(self, watch)
        self._joined, self._syncing = {}, None
        self.synced.clear()

    async def run(self) -> None:
        async with listed(self):
            await asyncio.Future()

    async def _sync(self) -> None:
        for watch in self._joined.values():
            while watch.since[self] is None and not watch.settled.is_set():
                await watch.settled.wait()
        self.synced.set()

    def transformed(self, key: Key, obj: Json) -> T | None:
        if self.selection.namespace not in ("", key[0]):
            return None
        try:
            value = self._transform(obj)
        except Exception:
            log.exception("object skipped", kind=self.resource.kind, namespace=key[0], name=key[1])
            return None
        # Keeping the equal old value lets a relist cost no second copy of the store.
        return old if (old := self.items.get(key)) == value else _sharing(old, value)

    def update(self, values: Mapping[Key, T | None], *, all_of: str | None = None) -> None:
        """With `all_of`, they are all that there is in that namespace, or in any if it is empty."""
        if all_of is not None:
            gone = (key for key in self.items.keys() - values.keys() if all_of in ("", key[0]))
            values = {**dict.fromkeys(gone), **values}
        changes = [(key, old, new) for key, new in values.items() if (old := self.items.get(key)) is not new]
        for key, old, new in changes:
            self._store(key, old, new)
        for key, old, new in changes:
            for changed in self._subscribers:
                try:
                    changed(key, old, new)
                except Exception:
                    log.exception(
                        "change not handled", kind=self.resource.kind, namespace=key[0], name=key[1]
                    )

    def _store(self, key: Key, old: T | None, new: T | None) -> None:
        if new is None:
            del self.items[key]
        else:
            self.items[key] = new
        for terms, index in self._indexes.values():
            before, after = self._indexed(terms, key, old), self._indexed(terms, key, new)
            for value in before - after:
                index.remove(value, key)
            for value in after - before:
                index.add(value, key)

    def _indexed(
        self, terms: Callable[[Key, T], Iterable[Hashable]], key: Key, value: T | None
    ) -> set[Hashable]:
        try:
            return set() if value is None else set(terms(key, value))
        except Exception:
            log.exception("object not indexed", kind=self.resource.kind, namespace=key[0], name=key[1])
            return set()


@contextlib.asynccontextmanager
async def listed(*informers: Informer[Any]) -> AsyncIterator[None]:
    """Runs them for the length of the block, which begins once each has its first list."""
    try:
        for informer in informers:
            informer.start()
        for informer in informers:
            await informer.synced.wait()
        yield
    finally:
        for informer in informers:
            informer.stop()
