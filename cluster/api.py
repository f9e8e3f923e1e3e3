"""The Kubernetes API on raw JSON. Generated models are slow, and drop the fields that they do not know."""

import asyncio
import contextlib
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Self, TypeAlias

import aiohttp
import msgspec

from cluster.credentials import Credentials
from cluster.discovery import Discovery
from cluster.errors import Forbidden, Gone, NotFound, NotLeading, error_for
from cluster.resources import EVENTS, OWN_ACCESS_REVIEWS, PODS, Resource, is_namespaced
from cluster.scope import ListedNamespace
from cluster.transport import Transport

Json: TypeAlias = dict[str, Any]

# Pages are sized in bytes, so that neither memory nor a pause of the event loop grows with objects' size.
_PAGE_BYTES = 2**18
_FIRST_PAGE, _LARGEST_PAGE = 10, 500
# A quiet cluster sends not even bookmarks. So the server is asked to end each watch sooner than this, and a
# longer silence is a dead connection.
WATCH_SILENCE = 75.0
_EVICTION_SECONDS = 2


@dataclass(frozen=True)
class Api:
    transport: Transport
    discovery: Discovery
    field_manager: str = "tidegate"
    may_write: Callable[[], bool] = lambda: True
    only: Sequence[ListedNamespace] = ()

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(cls, kubeconfig: str = "", context: str = "") -> AsyncIterator[Self]:
        credentials = Credentials(kubeconfig, context)
        access = await credentials.current()
        async with contextlib.aclosing(Transport(credentials, access)) as transport:
            yield cls(transport, Discovery(transport))

    @property
    def outage_time(self) -> datetime | None:
        """When this process last found the API server down."""
        return self.transport.outage_time

    def managed_by(self, field_manager: str) -> Self:
        return replace(self, field_manager=field_manager)

    def fenced(self, may_write: Callable[[], bool]) -> Self:
        """The same API, raising NotLeading on a write whenever `may_write` says no."""
        return replace(self, may_write=may_write)

    def confined_to(self, namespaces: Iterable[str]) -> Self:
        """The same API, whose lists and informers of every namespace cover these alone, if any are given."""
        return replace(self, only=tuple(map(ListedNamespace, sorted(set(namespaces)))))

    def listed_namespaces(self, resource: Resource, namespace: str) -> Sequence[ListedNamespace]:
        """Those over which a list or watch must be spread. With none, it is made as it was asked for."""
        return self.only if not namespace and is_namespaced(resource.group, resource.plural) else ()

    async def default_namespace(self) -> str:
        return (await self.transport.credentials.current()).namespace

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        content_type: str = "application/json",
    ) -> Json:
        if method != "GET" and not self.may_write():
            raise NotLeading(f"{method} {path} withheld: this process does not hold the Lease")
        data = None if body is None else msgspec.json.encode(body)
        answer: Json = msgspec.json.decode(
            await self.transport.read(method, path, query or {}, data, content_type)
        )
        return answer

    async def get(self, resource: Resource, namespace: str, name: str) -> Json:
        return await self.request("GET", _object_path(resource, namespace, name))

    async def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        """As `get`, with None for a missing object or a kind that is not installed."""
        try:
            return await self.get(resource, namespace, name)
        except NotFound:
            return None

    async def find_version(self, resource: Resource, namespace: str, name: str) -> str | None:
        """The resource version that `find` would show. The server sends only the metadata."""
        try:
            return await self._version(_object_path(resource, namespace, name), {}, "PartialObjectMetadata")
        except NotFound:
            return None

    async def latest_version(self, resource: Resource, namespace: str, fields: str) -> str:
        """The resource version that a list would have now."""
        query = {"fieldSelector": fields, "limit": 1}
        return await self._version(resource.path(namespace), query, "PartialObjectMetadataList")

    async def names(self, resource: Resource, namespace: str) -> set[str]:
        """From the table that kubectl shows, which is the least that a server will send of each object."""
        accept = "application/json;as=Table;g=meta.k8s.io;v=v1"
        body = await self.transport.read(
            "GET", resource.path(namespace), {"includeObject": "None"}, accept=accept
        )
        return {row["cells"][0] for row in msgspec.json.decode(body).get("rows") or ()}

    async def _version(self, path: str, query: Json, form: str) -> str:
        accept = f"application/json;as={form};g=meta.k8s.io;v=v1, application/json"
        body = await self.transport.read("GET", path, query, accept=accept)
        return str(msgspec.json.decode(body)["metadata"]["resourceVersion"])

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        whole: bool = False,
    ) -> AsyncIterator[Json]:
        """Raises Gone if the list outlasts etcd's history. With `whole` it is one page, which cannot."""
        pages = partial(self._pages, resource, labels=labels, fields=fields, whole=whole)
        listed = [each.name for each in self.listed_namespaces(resource, namespace)]
        for name in listed or [namespace]:
            try:
                async for page in pages(name):
                    yield page
            except Forbidden:
                # A deleted namespace takes its Roles with it. Each account that writes may record Events.
                if not listed or await self.may("create", EVENTS, name):
                    raise

    async def may(self, verb: str, resource: Resource, namespace: str = "") -> bool:
        """Without a namespace: in all of them, or in any to which this API is confined."""
        for name in [each.name for each in self.listed_namespaces(resource, namespace)] or [namespace]:
            asked = {"namespace": name, "verb": verb, "group": resource.group, "resource": resource.plural}
            review = {"metadata": {}, "spec": {"resourceAttributes": asked}}
            if (await self.create(OWN_ACCESS_REVIEWS, review))["status"]["allowed"]:
                return True
        return False

    async def _pages(
        self, resource: Resource, namespace: str, *, labels: str, fields: str, whole: bool
    ) -> AsyncIterator[Json]:
        query: Json = {
            "labelSelector": labels,
            "fieldSelector": fields,
            "limit": None if whole else _FIRST_PAGE,
        }
        while True:
            body = await self.transport.read("GET", resource.path(namespace), query)
            page = msgspec.json.decode(body)
            page["items"] = page.get("items") or []
            for item in page["items"]:
                # Items of built-in lists come without their type.
                item.update(apiVersion=resource.api_version, kind=resource.kind)
            fitting = _PAGE_BYTES * max(len(page["items"]), 1) // len(body)
            token = page["metadata"].get("continue")
            yield page
            if not token:
                return
            query |= {"continue": token, "limit": max(1, min(fitting, _LARGEST_PAGE))}

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        optional: bool = False,
    ) -> Sequence[Json]:
        """With `optional`, a kind whose CRD is missing counts as empty."""
        pages = partial(self.pages, resource, namespace, labels=labels, fields=fields)
        try:
            return [item async for page in pages() for item in page["items"]]
        except Gone:
            return [item async for page in pages(whole=True) for item in page["items"]]
        except NotFound:
            if not optional:
                raise
            return []

    async def watch(
        self,
        resource: Resource,
        namespace: str,
        version: str,
        *,
        labels: str = "",
        fields: str = "",
    ) -> AsyncGenerator[tuple[str, Json], None]:
        """Event types and objects after `version`, until the server ends the watch. ERROR events raise."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": max(1, int(WATCH_SILENCE * random.uniform(0.5, 0.75))),
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=WATCH_SILENCE)
        async with self.transport.open("GET", resource.path(namespace), query, timeout=timeout) as response:
            # aiohttp's own line reader refuses lines as long as a large object.
            unread = bytearray()
            async for chunk in response.content.iter_any():
                unread += chunk
                if b"\n" not in chunk:
                    continue
                *lines, unread = unread.split(b"\n")
                for line in filter(None, lines):
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise error_for(event["object"].get("code", 500), event["object"])
                    yield event["type"], event["object"]

    async def create(self, resource: Resource, obj: Json, *, dry_run: bool = False) -> Json:
        path = resource.path(obj["metadata"].get("namespace", ""))
        return await self._write("POST", resource, obj, path, _typed(resource, obj), dry_run)

    async def replace(
        self, resource: Resource, obj: Json, *, subresource: str = "", dry_run: bool = False
    ) -> Json:
        path = _object_path(
            resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"], subresource
        )
        return await self._write("PUT", resource, obj, path, _typed(resource, obj), dry_run)

    async def merge_patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Json,
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Json:
        """With `metadata.resourceVersion` in the patch, it raises Conflict if the object has changed."""
        path = _object_path(resource, namespace, name, subresource)
        base = {"metadata": patch.get("metadata", {}) | {"namespace": namespace, "name": name}}
        return await self._write("PATCH", resource, base, path, patch, dry_run)

    async def _write(
        self, method: str, resource: Resource, base: Json, path: str, body: Json, dry_run: bool
    ) -> Json:
        """`resource` and `base`, the object that is written over, are for a cache to follow the write."""
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return await self.request(method, path, body, self._options(dry_run), form)

    async def apply(self, resource: Resource, obj: Json) -> Json:
        """Server-side apply."""
        path = _object_path(resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
        query = self._options() | {"force": "true"}
        return await self.request("PATCH", path, _typed(resource, obj), query, "application/apply-patch+yaml")

    async def delete(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        *,
        uid: str | None = None,
        version: str | None = None,
        propagation: str = "Background",
        grace_seconds: int | None = None,
    ) -> bool:
        """False if it was gone already. Raises Conflict if `uid` or `version` is no longer the object's."""
        options = {
            "preconditions": {"uid": uid, "resourceVersion": version},
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_seconds,
        }
        try:
            await self.request("DELETE", _object_path(resource, namespace, name), options)
        except NotFound:
            return False
        return True

    async def evict(self, pod: Json) -> None:
        """Does nothing if a disruption budget forbids it."""
        metadata = pod["metadata"]
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata["name"]},
            "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
        }
        # A budget says no with a 429, which the transport would wait out while other work queues.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EVICTION_SECONDS):
                await self.request(
                    "POST", PODS.path(metadata["namespace"], metadata["name"], "eviction"), eviction
                )

    def _options(self, dry_run: bool = False) -> Json:
        return {"fieldManager": self.field_manager, "dryRun": "All" if dry_run else None}


@lru_cache(1024)
def _object_path(resource: Resource, namespace: str, name: str, subresource: str = "") -> str:
    # Without a name the URL would be the whole collection's, and a DELETE would empty it.
    if not name or "/" in name or "%" in name:
        raise NotFound(404, {"message": f"{resource.plural} {name!r} not found"})
    return resource.path(namespace, name, subresource)


def _typed(resource: Resource, obj: Json) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind, **obj}
