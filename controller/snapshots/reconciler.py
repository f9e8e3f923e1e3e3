"""Keeps each copy for as long as a pod or a kept revision needs it, and no longer."""

import asyncio
import time
from collections.abc import AsyncIterator, Hashable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import structlog
from prometheus_client import Gauge

from cluster.api import Api
from cluster.cache import Cache
from cluster.events import Recorder
from cluster.informer import Key
from cluster.queue import WorkQueue
from cluster.resources import CONTROLLER_REVISIONS, PODS, REPLICA_SETS, Resource
from controller.reload.copies import COPY_WRITES, CopyStore
from controller.reload.workloads import SOURCE_RESOURCES, resource_of
from rules.config.kinds import KINDS
from rules.config.snapshots.copies import Unavailable
from rules.config.snapshots.dependents import Dependent, copies_needed_by, read_dependent
from rules.config.sources import SECRET, Source, is_secret, read_source
from rules.kube.objects import Json, name_of, namespace_of

CopyKey: TypeAlias = tuple[str, str]
"""Namespace and id."""

WORKLOADS = [resource_of(kind) for kind in KINDS if not kind.custom]
# Makers come before what they make, so lists in this order do not miss a copy as it is handed down.
DEPENDENTS = [*reversed(WORKLOADS), CONTROLLER_REVISIONS, REPLICA_SETS, PODS]
_RETRY_SECONDS = 30
# A census is used for this many times as long as it took, which bounds the share of time spent on them.
_CENSUS_LIFE = 5
# How long an apply may take to bring the rest of its objects.
APPLY_SECONDS = 10
_LIVE_PODS = Gauge(
    "tidegate_snapshot_live_pods", "Running pods that read a live source in place of its copy."
)
log = structlog.get_logger()


async def each_of(api: Api, resources: Sequence[Resource], namespace: str = "") -> AsyncIterator[Json]:
    for resource in resources:
        async for page in api.pages(resource, namespace):
            for obj in page["items"]:
                yield obj


class _Census(NamedTuple):
    """The copies that a namespace needs, from live lists. One serves all that are due when it begins."""

    start: float
    expiry: float
    needed: set[str]


class Snapshots:
    """`grace` covers the time between the making of a copy and the storing of the workload that needs it."""

    def __init__(self, cache: Cache, store: CopyStore, recorder: Recorder, grace: float) -> None:
        self.queue = WorkQueue[CopyKey]("snapshots", self._reconcile)
        self.informers = {
            resource: cache.informer(resource, self._reduce, indexes={"needs": _needs})
            for resource in DEPENDENTS
        }
        self._store = store
        self._recorder = recorder
        self._grace = grace
        self._unneeded_since: dict[CopyKey, float] = {}
        self._censuses: dict[str, _Census] = {}
        self._counting = asyncio.Lock()
        self._revoked_since: dict[CopyKey, float] = {}
        for informer in self.informers.values():
            informer.subscribe(self._dependent_changed)
        for kind, sources in store.sources.informers.items():
            sources.subscribe(partial(self._source_changed, kind))
        pods = self.informers[PODS]
        _LIVE_PODS.set_function(lambda: sum(bool(pod.active and pod.live) for pod in pods.items.values()))

    def _reduce(self, obj: Json) -> Dependent | None:
        return (
            read_dependent(obj, self._store.options)
            if self._store.options.covers(namespace_of(obj))
            else None
        )

    def _dependents(self, key: CopyKey) -> list[Dependent]:
        return [each for informer in self.informers.values() for each in informer.by("needs", key)]

    def _dependent_changed(self, key: Key, old: Dependent | None, new: Dependent | None) -> None:
        for dependent in filter(None, (old, new)):
            for copy_id in dependent.copy_ids:
                self.queue.add((key[0], copy_id))

    def _source_changed(self, kind: str, key: Key, old: Source | None, new: Source | None) -> None:
        changed = f"{kind}/{key[1]}"
        if (old and old.is_copy) or (new and new.is_copy):
            self.queue.add((key[0], changed))
        for name in self._store.sources.names(key[0], kind) if new is None and kind == SECRET else ():
            if name.startswith(f"{key[1]}-tg-"):
                self.queue.add((key[0], f"{kind}/{name}"))
        for dependent in self._dependents((key[0], changed)):
            self._dependent_changed(key, None, dependent)

    async def _reconcile(self, key: CopyKey) -> float | None:
        if (wait := await self._revoke(key)) is not None:
            return wait
        if not (dependents := self._dependents(key)):
            return await self._collect(key)
        self._unneeded_since.pop(key, None)
        # A copy that only old revisions need is not made again: it may have given way under a quota.
        users = [
            (each, copy) for each in dependents for copy in each.copies if each.active and copy.id == key[1]
        ]
        if not users:
            return None
        found = await self._store.ensure(key[0], users[0][1])
        for dependent, copy in users:
            if copy.source in dependent.live:
                message = (
                    f"Pod {name_of(dependent.subject)} reads the live {copy.source}, not its copy: "
                    "Tidegate did not answer when it was created, or had no copy that it may use. "
                    "Delete it to try again."
                )
                self._recorder.record(dependent.subject, "SnapshotMissed", message, warning=True, once=True)
            elif isinstance(found, Unavailable) and not dependent.is_pod:
                self._recorder.record(
                    dependent.subject, "SnapshotUnavailable", str(found), warning=True, once=True
                )
        return _RETRY_SECONDS if isinstance(found, Unavailable) and not found.source_changed else None

    async def _revoke(self, key: CopyKey) -> float | None:
        """Deletes the copy of a deleted Secret, once it is clear that this is no pruning or replacement."""
        (namespace, copy_id), store = key, self._store
        is_watched = is_secret(copy_id) and SECRET in store.sources.informers
        stored = store.sources.cached(namespace, [copy_id])[copy_id] if is_watched else None
        naming = [each for each in self._dependents(key) if not each.is_pod]
        source = next((copy.source for each in naming for copy in each.copies if copy.id == copy_id), None)
        source = source or copy_id.rpartition("-tg-")[0]
        if not (stored and stored.is_copy and await store.is_revoked(namespace, source, stored)):
            self._revoked_since.pop(key, None)
            return None
        now, wait = time.monotonic(), min(APPLY_SECONDS, self._grace)
        if (remaining := self._revoked_since.setdefault(key, now) + wait - now) > 0:
            return remaining
        await self.delete(key)
        for each in store.workloads.naming(namespace, source):
            message = f"{source} was deleted, and so are its copies. New pods read the live Secret."
            self._recorder.record(each.subject, "SnapshotRevoked", message, warning=True, once=True)
        return wait

    async def delete(self, key: CopyKey) -> None:
        (namespace, copy_id), api = key, self._store.api
        kind, _, name = copy_id.partition("/")
        stored = await api.find(SOURCE_RESOURCES[kind], namespace, name)
        if stored and read_source(stored, self._store.options).is_copy:
            await api.delete(SOURCE_RESOURCES[kind], namespace, name, uid=stored["metadata"]["uid"])
            COPY_WRITES.labels("deleted").inc()
            log.info("copy deleted", namespace=namespace, name=name)

    async def _collect(self, key: CopyKey) -> float | None:
        namespace, copy_id = key
        kind, _, name = copy_id.partition("/")
        informer = self._store.sources.informers.get(kind)
        if informer is None or not ((cached := informer.get((namespace, name))) and cached.is_copy):
            self._unneeded_since.pop(key, None)
            return None
        now = time.monotonic()
        if (due := self._unneeded_since.setdefault(key, now) + self._grace) > now:
            return due - now
        # A cache that is behind must not cost a pod its config.
        census = await self._census(namespace)
        if census.start < due:
            return max(0, census.expiry - time.monotonic())
        if copy_id in census.needed or self._dependents(key):
            return self._grace
        await self.delete(key)
        return None

    async def _census(self, namespace: str) -> _Census:
        async with self._counting:
            start = time.monotonic()
            if (census := self._censuses.get(namespace)) is None or start >= census.expiry:
                objects = each_of(self._store.api, DEPENDENTS, namespace)
                needed = {copy_id async for obj in objects for copy_id in copies_needed_by(obj)}
                end = time.monotonic()
                life = _CENSUS_LIFE * (end - start)
                census = self._censuses[namespace] = _Census(start, end + life, needed)
                asyncio.get_running_loop().call_later(life, self._censuses.pop, namespace, None)
            return census


def _needs(dependent: Dependent) -> list[Hashable]:
    """A source is indexed too: when it gets its old content back, a lost copy can be made again."""
    return [
        (dependent.namespace, each)
        for each in dependent.copy_ids.union(one.source for one in dependent.copies)
    ]
