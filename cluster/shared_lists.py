"""One live list for all who ask meanwhile: for each, the API server goes through the whole namespace."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from cluster.api import Api, Json
from cluster.resources import Resource
from rules.kube.objects import labels_of
from rules.kube.selectors import selector_text, selects

# How long a list that hangs may hold up the next.
_PATIENCE_SECONDS = 1.0
# A kind, a namespace and the key of a label.
_Scope = tuple[Resource, str, str]


@dataclass
class _Round:
    selectors: list[Json]
    values: set[str]
    answer: asyncio.Task[Sequence[Json]]
    has_begun: bool = False


class SharedLists:
    """Nobody is answered from a list that began before they asked."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._latest: dict[_Scope, _Round] = {}

    async def list(
        self, resource: Resource, namespace: str, selector: Json, key: str, values: Sequence[str]
    ) -> Sequence[Json]:
        """`selector` matches nothing unless the label `key` has one of `values`."""
        scope = resource, namespace, key
        joined = self._latest.get(scope)
        if joined is None or joined.has_begun:
            joined = self._latest[scope] = _Round([], set(), asyncio.create_task(self._ask(scope, joined)))
        joined.selectors.append(selector)
        joined.values.update(values)
        return [obj for obj in await asyncio.shield(joined.answer) if selects(selector, labels_of(obj))]

    async def _ask(self, scope: _Scope, before: _Round | None) -> Sequence[Json]:
        (resource, namespace, key), own = scope, self._latest[scope]
        try:
            if before:
                await asyncio.wait([before.answer], timeout=_PATIENCE_SECONDS)
            own.has_begun, selector = True, own.selectors[0]
            if len(own.selectors) > 1:
                selector = {
                    "matchExpressions": [{"key": key, "operator": "In", "values": sorted(own.values)}]
                }
            return await self._api.list(resource, namespace, labels=selector_text(selector))
        finally:
            if self._latest.get(scope) is own:
                del self._latest[scope]
