"""ConfigMaps and Secrets by id, with live reads for when their informers may be behind."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Generic, TypeAlias, TypeVar

from prometheus_client import Counter

from cluster.api import Json
from cluster.cache import Cache
from cluster.errors import ClusterError, Unreachable
from cluster.resources import Resource
from cluster.watch import Key, key_of

T = TypeVar("T")
_Address: TypeAlias = tuple[str, str]

_READ_SECONDS = 10
# Below this size, the whole object costs no more to read than its metadata.
_LARGE_BYTES = 2**14
_LIVE_READS = Counter("tidegate_live_reads_total", "Reads that went past the cache, by result.", ["result"])
_READ, _FAILED = _LIVE_READS.labels("ok"), _LIVE_READS.labels("failed")


class SourceReader(Generic[T]):
    """An object's id is `kind/name`, with the kind as named in `resources`."""

    def __init__(
        self, cache: Cache, resources: Mapping[str, Resource], transform: Callable[[Json], T | None]
    ) -> None:
        self.informers = {
            kind: cache.informer(resource, partial(self._watched, kind))
            for kind, resource in resources.items()
        }
        self._api = cache.live
        self._transform = transform
        # Each version is kept with its own value, so the pair is true however far behind the watch is.
        self._large: dict[tuple[str, Key], tuple[str, T]] = {}
        self._under_way: dict[_Address, asyncio.Task[T | ClusterError | None]] = {}
        self._next: dict[_Address, asyncio.Task[T | ClusterError | None]] = {}
        for kind, informer in self.informers.items():
            informer.index("namespace", lambda key, _: [key[0]])
            informer.subscribe(partial(self._forget_if_gone, kind))

    def names(self, namespace: str, kind: str) -> Collection[str]:
        informer = self.informers.get(kind)
        return [name for _, name in informer.keys_by("namespace", namespace)] if informer else ()

    def cached(self, namespace: str, ids: Collection[str]) -> dict[str, T | None]:
        if ids and not all(informer.knows(namespace) for informer in self.informers.values()):
            raise Unreachable(f"Tidegate has no Role in namespace {namespace}; run `helm upgrade` again")
        split = ((each, *each.split("/", 1)) for each in ids)
        return {each: self.informers[kind].get((namespace, name)) for each, kind, name in split}

    async def live(self, namespace: str, ids: Collection[str]) -> dict[str, T | None]:
        """Each object as it was at some moment after this call."""
        found = await self.live_within(_READ_SECONDS, namespace, ids)
        if unread := sorted(set(ids) - found.keys()):
            raise Unreachable(f"could not read {', '.join(unread)} in {namespace}")
        return found

    async def live_within(
        self, seconds: float | None, namespace: str, ids: Collection[str]
    ) -> dict[str, T | None]:
        """As `live`, leaving out what was refused or came too late."""
        reads = {each: self._next_read((namespace, each)) for each in ids}
        if reads:
            await asyncio.wait(reads.values(), timeout=seconds)
        answers = {each: read.result() for each, read in reads.items() if read.done()}
        found = {each: answer for each, answer in answers.items() if not isinstance(answer, ClusterError)}
        _READ.inc(len(found))
        if failed := len(reads) - len(found):
            _FAILED.inc(failed)
        return found

    def _next_read(self, address: _Address) -> asyncio.Task[T | ClusterError | None]:
        """Callers share a read that has not begun. One already under way may hold older content."""
        if address not in self._next:
            self._next[address] = asyncio.create_task(self._read(address))
        return self._next[address]

    async def _read(self, address: _Address) -> T | ClusterError | None:
        if earlier := self._under_way.get(address):
            await asyncio.wait([earlier], timeout=_READ_SECONDS)
        own = self._under_way[address] = self._next.pop(address)
        kind, _, name = address[1].partition("/")
        try:
            return await self._current(kind, (address[0], name))
        except ClusterError as error:
            return ClusterError(str(error))
        finally:
            if self._under_way.get(address) is own:
                del self._under_way[address]

    async def _current(self, kind: str, key: Key) -> T | None:
        resource = self.informers[kind].resource
        if known := self._large.get((kind, key)):
            version, value = known
            if await self._api.find_version(resource, *key) == version:
                return value
        obj = await self._api.find(resource, *key)
        return None if obj is None else self._transform(obj)

    def _watched(self, kind: str, obj: Json) -> T | None:
        value, key = self._transform(obj), key_of(obj)
        if value is not None and _data_bytes(obj) >= _LARGE_BYTES:
            self._large[kind, key] = obj["metadata"]["resourceVersion"], value
        else:
            self._large.pop((kind, key), None)
        return value

    def _forget_if_gone(self, kind: str, key: Key, _old: T | None, new: T | None) -> None:
        if new is None:
            self._large.pop((kind, key), None)


def _data_bytes(obj: Json) -> int:
    return sum(
        len(value or "") for field in ("data", "binaryData") for value in (obj.get(field) or {}).values()
    )
