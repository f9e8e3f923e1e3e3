"""What stands around each workload: from watches for the controller, and from lists for a command."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from cluster.api import Api
from cluster.cache import Cache
from cluster.errors import ApiError
from cluster.informer import Informer, Key
from cluster.resources import NAMESPACES, ROLLOUT_POLICIES, ROLLOUTS, SERVICES, Resource, resource_for
from controller.rollouts.routing.reading import ROUTE_RESOURCES, list_related
from controller.rollouts.workloads import WORKLOAD_RESOURCES, claims_of
from rules.kube.objects import Json, mapping_at, name_of
from rules.kube.volumes import has_single_writer_claim
from rules.protect import facts
from rules.protect.choice import Choice, choose
from rules.protect.facts import Pairs, WorkloadFacts
from rules.protect.shapes import Around, Protection, protection_of, rollout_name
from rules.routing.base import Provider, RelatedKind
from rules.routing.policies import ACCESS_POLICIES

# Namespace, kind and name.
WorkloadKey = tuple[str, str, str]
RIVALS = [
    resource_for("rollouts.kruise.io/v1beta1", "Rollout"),
    resource_for("argoproj.io/v1alpha1", "Rollout"),
    resource_for("flagger.app/v1beta1", "Canary"),
]
# Labelling a namespace asks for the same lists once for each workload.
_LISTS_SECONDS = 5.0


class _Listed(Api):
    def __init__(self, api: Api, known: Mapping[Resource, Mapping[Key, Json]]) -> None:
        self.api, self.known = api, known

    async def list(self, resource: Resource, namespace: str = "", **options: Any) -> Sequence[Json]:
        return await self.api.list(resource, namespace, **options)

    async def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        if resource in self.known:
            return self.known[resource].get((namespace, name))
        return await self.api.find(resource, namespace, name)


class Survey:
    def __init__(self, cache: Cache) -> None:
        def following(resource: Resource, transform: Callable[[Json], Any], terms: Any) -> Informer[Any]:
            informer = cache.informer(resource, transform, optional=True)
            informer.index("term", lambda key, value: [(key[0], term) for term in terms(value)])
            return informer

        self.namespaces: Informer[str] = cache.informer(NAMESPACES, lambda obj: facts.word_of(obj) or None)
        self.policies: Informer[Json] = cache.informer(
            ROLLOUT_POLICIES, lambda obj: {"spec": mapping_at(obj, "spec")}, optional=True
        )
        self.workloads: dict[str, Informer[WorkloadFacts]] = {
            kind: following(resource, facts.workload_facts, lambda each: [None, *each.pod_labels])
            for kind, resource in WORKLOAD_RESOURCES.items()
        }
        self.services: Informer[facts.ServiceFacts] = following(
            SERVICES, facts.service_facts, lambda each: [each.selector, each.mark]
        )
        # How many Services select by each set of keys. One label may be in every selector of a namespace.
        self._selector_keys = Counter[tuple[str, ...]]()
        self.services.subscribe(self._count_selector_keys)
        self.routes: list[Informer[facts.RouteFacts]] = [
            following(resource, facts.route_facts, lambda each: each.names)
            for resource in dict.fromkeys(ROUTE_RESOURCES.values())
        ]
        self.rollouts: list[Informer[facts.RolloutFacts]] = [
            following(resource, facts.rollout_facts, lambda each: [each.workload, each.service])
            for resource in (ROLLOUTS, *RIVALS)
        ]
        self._lists: dict[tuple[RelatedKind, str], Sequence[Json]] = {}
        self._listing = asyncio.Lock()

    @property
    def informers(self) -> list[Informer[Any]]:
        return [
            self.namespaces,
            self.policies,
            *self.workloads.values(),
            self.services,
            *self.routes,
            *self.rollouts,
        ]

    async def load(self, api: Api, namespace: Json) -> tuple[Api, list[str]]:
        """In place of the watches. Gives an API that answers from what was listed, and the kinds refused."""
        forbidden, known = [], {}
        for informer in self.informers:
            resource, found = informer.resource, [namespace]
            try:
                if informer is not self.namespaces:
                    where = "" if informer is self.policies else name_of(namespace)
                    found = list(await api.list(resource, where, optional=True))
            except ApiError:
                forbidden.append(f"{resource.plural}.{resource.group}".rstrip("."))
            else:
                keyed = {(obj["metadata"].get("namespace", ""), name_of(obj)): obj for obj in found}
                informer.update({key: informer.transformed(key, obj) for key, obj in keyed.items()})
                known[resource] = keyed
        return _Listed(api, known), forbidden

    def workloads_with(self, namespace: str, labels: Pairs = ()) -> list[WorkloadKey]:
        """Those whose pods have all of these labels."""
        found = []
        for kind, informer in self.workloads.items():
            terms = [(namespace, each) for each in labels or [None]]
            narrowest = informer.keys_by("term", min(terms, key=partial(informer.count_by, "term")))
            fitting = (key for key in narrowest if set(labels) <= set(informer.items[key].pod_labels))
            found += [(namespace, kind, key[1]) for key in fitting]
        return sorted(found)

    def workload(self, key: WorkloadKey) -> WorkloadFacts | None:
        return self.workloads[key[1]].get((key[0], key[2]))

    def choice(self, key: WorkloadKey, workload: WorkloadFacts, *, default: str = "") -> Choice:
        """`default` stands in for a label that the namespace lacks."""
        rollouts = _under(self.rollouts, key[0], key[1:])
        return choose(workload, self.namespaces.get(("", key[0])) or default, self.named_policies, rollouts)

    @property
    def named_policies(self) -> dict[str, Json]:
        return {name: policy for (_, name), policy in self.policies.items.items()}

    async def protection(
        self, api: Api, key: WorkloadKey, workload: WorkloadFacts, policy: str
    ) -> Protection:
        namespace, routes, sharers = key[0], dict[str, list[Json]](), {}
        for service, selector in self._services_of(namespace, workload).items():
            others = (each for each in self.workloads_with(namespace, selector) if selector and each != key)
            claims = (each.subject for each in _under(self.rollouts, namespace, service) if not each.is_made)
            sharers[service] = [
                *(f"{each[1]} {each[2]}" for each in others if not self._is_canary(each)),
                *claims,
            ]
            named = (
                (informer.resource, route)
                for informer in self.routes
                for route in sorted(informer.keys_by("term", (namespace, service)))
            )
            routes[service] = list(
                filter(None, [await api.find(kind, *route) for kind, route in list(named)])
            )
        kinds = {route["kind"] for found in routes.values() for route in found}
        related = await self._related(
            api, namespace, [each for each in ROUTE_RESOURCES if each.kind in kinds]
        )
        why_alone = await self._why_alone(api, key, workload)
        around = Around(namespace, routes, sharers, related, why_alone, partial(self._is_taken, namespace))
        return protection_of(workload, around, policy, self.policies.get(("", policy)))

    async def whole(self, api: Api, key: WorkloadKey) -> Json | None:
        return await api.find(WORKLOAD_RESOURCES[key[1]], key[0], key[2])

    async def _why_alone(self, api: Api, key: WorkloadKey, workload: WorkloadFacts) -> str:
        if workload.recreates:
            return "its strategy is Recreate"
        whole = await self.whole(api, key) if workload.has_claims else None
        is_alone = whole and has_single_writer_claim(whole, await claims_of(api, whole))
        return "its volume takes one writer" if is_alone else ""

    def _is_taken(self, namespace: str, kind: str, name: str) -> bool:
        if kind in self.workloads:
            return self.workload(key := (namespace, kind, name)) is not None and not self._is_canary(key)
        if kind == SERVICES.kind:
            return self.services.get((namespace, name)) is not None
        routes = (each.get((namespace, name)) for each in self.routes if each.resource.kind == kind)
        return any(route and not route.is_copy for route in routes)

    def _is_canary(self, key: WorkloadKey) -> bool:
        workload = self.workload(key)
        return workload is not None and workload.is_canary

    def selectors_of(self, namespace: str, workload: WorkloadFacts) -> list[Pairs]:
        return list(filter(None, self._services_of(namespace, workload).values()))

    def _services_of(self, namespace: str, workload: WorkloadFacts) -> dict[str, Pairs]:
        """A marked one counts whatever it selects: its selector may be moving with the pods' labels."""
        labels, mark = set(workload.pod_labels), rollout_name(workload.kind, workload.name)
        values = dict(labels)
        fitting = (keys for keys in self._selector_keys if all(key in values for key in keys))
        terms = [mark, *(tuple((key, values[key]) for key in keys) for keys in fitting)]
        near = {name for term in terms for name in self.services.keys_by("term", (namespace, term))}
        services = ((name[1], self.services.items[name]) for name in near)
        return {name: each.selector for name, each in services if each.mark == mark or each.selects(labels)}

    def _count_selector_keys(self, _: Key, *states: facts.ServiceFacts | None) -> None:
        for change, service in zip((-1, 1), states, strict=True):
            if service and (keys := tuple(key for key, _ in service.selector)):
                self._selector_keys[keys] += change
                if not self._selector_keys[keys]:
                    del self._selector_keys[keys]

    def forget_lists(self) -> None:
        self._lists = {}

    async def _related(self, api: Api, namespace: str, kinds: Sequence[type[Provider]]) -> list[Json]:
        related = {each for kind in kinds for each in (*kind.related, *kind.rarely_related, *ACCESS_POLICIES)}
        if not related:
            return []
        # In turn, or each worker would make the same lists.
        async with self._listing:
            lists = [await self._listed(api, each, namespace * each.namespaced) for each in related]
        return [obj for found in lists for obj in found]

    async def _listed(self, api: Api, kind: RelatedKind, namespace: str) -> Sequence[Json]:
        if (kept := self._lists.get((kind, namespace))) is None:
            kept = self._lists[kind, namespace] = await list_related(api, kind, namespace)
            asyncio.get_running_loop().call_later(_LISTS_SECONDS, self._lists.pop, (kind, namespace), None)
        return kept


def _under(
    informers: Iterable[Informer[facts.RolloutFacts]], namespace: str, term: object
) -> list[facts.RolloutFacts]:
    return [each for informer in informers for each in informer.by("term", (namespace, term))]
