"""The few objects that bear on a write, so that no review reads a whole namespace.

Watches keep a sketch of each object. A sketch only chooses what is read, and all that is judged is read live.
"""

import asyncio
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from cluster.api import Api
from cluster.cache import Cache
from cluster.informer import Informer
from cluster.resources import ROLLOUTS, SERVICES, Resource, resource_for
from rules.kube import rbac
from rules.kube.clues import label_words
from rules.kube.objects import Json, labels_of, mapping_at, name_of
from rules.marks import ROLLOUT_LABEL, label_value, may_be_shortened, own_selector
from rules.protect.renames import is_up
from rules.routing import ROUTE_KINDS
from rules.routing.backends import backends_of
from rules.workloads import WORKLOAD_KINDS
from rules.workloads.stable_template import noted_stable

T = TypeVar("T")
# Labels as `key=value`, which many objects share.
Terms: TypeAlias = tuple[str, ...]

WORKLOADS = [resource_for(kind.api_version, name) for name, kind in WORKLOAD_KINDS.items()]
ROUTES = list(dict.fromkeys(resource_for(each.api_version, each.kind) for each in ROUTE_KINDS))
# Beyond this many of a kind, one list is cheaper.
_MOST_READS = 24


def terms_of(labels: Mapping[str, str]) -> Terms:
    return tuple(map(sys.intern, label_words(labels)))


def pod_terms_of(workload: Json) -> Terms:
    return terms_of(labels_of(mapping_at(workload, "spec", "template")))


class WorkloadSketch(NamedTuple):
    pod_labels: Terms
    # Without its expressions, so it may select too much.
    selector: Terms
    mark: str
    # That of its stable pods.
    account: str
    is_up: bool

    def is_selected_by(self, selectors: Iterable[Terms]) -> bool:
        return any(map(set(self.pod_labels).issuperset, selectors))


def _of_workload(workload: Json) -> WorkloadSketch:
    stable = noted_stable(workload)
    return WorkloadSketch(
        pod_terms_of(workload),
        terms_of(mapping_at(workload, "spec", "selector", "matchLabels")),
        labels_of(workload).get(ROLLOUT_LABEL, ""),
        sys.intern(rbac.account_of(workload | (stable.data if stable else {})).name),
        is_up(workload),
    )


class Sketches(Generic[T]):
    """Without a cache, or until a kind's first list has come, that kind is listed instead."""

    def __init__(
        self, api: Api, cache: Cache | None, resources: Sequence[Resource], sketch: Callable[[Json], T]
    ) -> None:
        self._api, self._resources, self._sketch = api, resources, sketch
        self.informers: dict[Resource, Informer[T]] = (
            {each: cache.informer(each, sketch, optional=True) for each in resources} if cache else {}
        )
        for informer in self.informers.values():
            informer.index("namespace", lambda key, _: [key[0]])

    def may_have(self, namespace: str, fits: Callable[[T], object]) -> bool:
        """It makes no request."""
        known = (self._known(resource, namespace) for resource in self._resources)
        return any(each is None or any(map(fits, each.values())) for each in known)

    async def where(self, namespace: str, fits: Callable[[T], object], *, unseen: bool = False) -> list[Json]:
        """With `unseen`, also those made a moment ago, at the cost of a list of names."""
        reads = (self._candidates(resource, namespace, fits, unseen) for resource in self._resources)
        found = await asyncio.gather(*reads) if self.informers else [await each for each in reads]
        return [obj for each in found for obj in each if obj and fits(self._sketch(obj))]

    async def _candidates(
        self, resource: Resource, namespace: str, fits: Callable[[T], object], unseen: bool
    ) -> Sequence[Json | None]:
        if (known := self._known(resource, namespace)) is not None:
            names = {name for name, sketch in known.items() if fits(sketch)}
            if unseen:
                names |= await self._api.names(resource, namespace) - known.keys()
            if len(names) <= _MOST_READS:
                return await asyncio.gather(*(self._api.find(resource, namespace, n) for n in sorted(names)))
        return await self._api.list(resource, namespace, optional=True)

    def _known(self, resource: Resource, namespace: str) -> dict[str, T] | None:
        informer = self.informers.get(resource)
        if not (informer and informer.synced.is_set() and informer.knows(namespace)):
            return None
        return {key[1]: informer.items[key] for key in informer.keys_by("namespace", namespace)}


class Nearby:
    def __init__(self, api: Api, cache: Cache | None = None) -> None:
        self.workloads = Sketches(api, cache, WORKLOADS, _of_workload)
        self._services = Sketches(api, cache, [SERVICES], lambda each: terms_of(own_selector(each)))
        self.routes = Sketches(api, cache, ROUTES, lambda each: tuple(b.service for b in backends_of(each)))

    @property
    def informers(self) -> list[Informer[WorkloadSketch] | Informer[Terms]]:
        of_others = (*self._services.informers.values(), *self.routes.informers.values())
        return [*self.workloads.informers.values(), *of_others]

    async def services_of(
        self, namespace: str, workloads: Iterable[Json], *, unseen: bool = False
    ) -> list[Json]:
        """Those that select their pods. Of several workloads, there may be more."""
        labels = {term for each in workloads for term in pod_terms_of(each)}
        return await self._services.where(
            namespace, lambda selector: selector and labels.issuperset(selector), unseen=unseen
        )

    async def routes_to(self, namespace: str, services: set[str]) -> list[Json]:
        return await self.routes.where(namespace, services.intersection)


async def rollouts_marked(api: Api, namespace: str, marks: Iterable[str]) -> list[Json]:
    """The Rollouts that these labels stand for, read live."""
    wanted = set(filter(None, marks))
    if len(wanted) <= _MOST_READS:
        found = [each for mark in sorted(wanted) if (each := await api.find(ROLLOUTS, namespace, mark))]
        if not any(map(may_be_shortened, wanted.difference(map(name_of, found)))):
            return found
    rollouts = await api.list(ROLLOUTS, namespace, optional=True)
    return [each for each in rollouts if label_value(name_of(each)) in wanted]
