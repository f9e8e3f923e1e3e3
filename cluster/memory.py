"""The API over one namespace in memory, for `plan` and for tests. Nothing here ever waits."""

from collections.abc import Coroutine, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import count
from typing import Any, Self, TypeVar

from cluster.api import Api, Json
from cluster.errors import NotFound
from cluster.resources import Resource
from rules.kube.merge_patch import merged
from rules.kube.objects import clone, is_deleted, labels_of, name_of
from rules.kube.selectors import parse_selector, selects
from rules.kube.timestamps import timestamp

T = TypeVar("T")
_selector = lru_cache(256)(parse_selector)


class Objects:
    """What an API server stores, by kind and name, and its clock. No controller runs."""

    def __init__(self, namespace: str) -> None:
        self.namespace, self.now = namespace, datetime(2030, 1, 1, tzinfo=UTC)
        self.objects: dict[tuple[str, str], Json] = {}
        self._serial = count()

    def get(self, kind: str, name: str) -> Json | None:
        return self.objects.get((kind, name))

    def all(self, kind: str) -> list[Json]:
        return [obj for key, obj in self.objects.items() if key[0] == kind]

    def create(self, obj: Json) -> Json:
        obj, number = clone(obj), next(self._serial)
        metadata = obj["metadata"]
        key = obj["kind"], metadata.setdefault("name", f"{metadata.get('generateName')}{number}")
        assert key not in self.objects, f"{key} exists"
        self.now += timedelta(microseconds=1)
        metadata |= {
            "uid": f"u{number}",
            "namespace": self.namespace,
            "generation": 1,
            "resourceVersion": "1",
        }
        metadata["creationTimestamp"] = timestamp(self.now, micro=True)
        self.objects[key] = obj
        return obj

    def store(self, obj: Json) -> Json:
        obj, key = clone(obj), (obj["kind"], name_of(obj))
        before = self.objects[key]
        obj["metadata"]["generation"] = before["metadata"]["generation"] + (
            obj.get("spec") != before.get("spec")
        )
        self.objects[key] = obj
        if is_deleted(obj) and not obj["metadata"].get("finalizers"):
            del self.objects[key]
        return obj

    def delete(self, kind: str, name: str) -> None:
        if (obj := self.get(kind, name)) and obj["metadata"].get("finalizers"):
            obj["metadata"]["deletionTimestamp"] = self.now.isoformat()
        else:
            self.objects.pop((kind, name), None)

    def evict(self, pod: Json) -> None:
        self.delete("Pod", name_of(pod))


class MemoryApi(Api):
    """As much of the API as the release driver uses. What it returns is not a copy."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects

    @property
    def outage_time(self) -> datetime | None:
        return None

    def managed_by(self, field_manager: str) -> Self:
        return self

    async def get(self, resource: Resource, namespace: str, name: str, **_: Any) -> Json:
        if (found := await self.find(resource, namespace, name)) is None:
            raise NotFound(404, {})
        return found

    async def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        return self.objects.get(resource.kind, name)

    async def list(
        self, resource: Resource, namespace: str = "", *, labels: str = "", **_: Any
    ) -> Sequence[Json]:
        selector = _selector(labels)
        return [
            obj for obj in self.objects.all(resource.kind) if not labels or selects(selector, labels_of(obj))
        ]

    async def create(self, resource: Resource, obj: Json, **_: Any) -> Json:
        return self.objects.create(obj)

    async def replace(self, resource: Resource, obj: Json, **_: Any) -> Json:
        return self.objects.store(obj)

    async def merge_patch(self, resource: Resource, namespace: str, name: str, patch: Json, **_: Any) -> Json:
        return self.objects.store(merged(self.objects.get(resource.kind, name) or {}, patch))

    async def delete(self, resource: Resource, namespace: str, name: str, **_: Any) -> bool:
        was_there = self.objects.get(resource.kind, name) is not None
        self.objects.delete(resource.kind, name)
        return was_there

    async def evict(self, pod: Json) -> None:
        self.objects.evict(pod)


def at_once(work: Coroutine[Any, Any, T]) -> T:
    """The result of work that awaits nothing but a MemoryApi, and so needs no event loop."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("it waits for something that is not in memory")
