"""Warns of a write that takes a protected namespace's pods from its routes. It never denies."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cluster.api import Api
from cluster.errors import Forbidden
from cluster.resources import NAMESPACES, NETWORK_POLICIES, PODS, SERVICES
from rules.analysis.endpoints import INSTALLED
from rules.api.policy import PROTECT
from rules.kube.network_policies import Client
from rules.kube.objects import Json, dig, is_deleted, labels_of, mapping_at, name_of, namespace_of
from rules.marks import CANARY_LABEL, own_selector
from rules.validation import breakage
from rules.validation.breakage import Served
from webhook.hooks import Hook
from webhook.nearby import WORKLOADS, Nearby, terms_of
from webhook.review import Review, Verdict

PROTECTED: Json = {
    "matchExpressions": [
        {"key": PROTECT, "operator": "Exists"},
        {"key": PROTECT, "operator": "NotIn", "values": ["false", ""]},
    ]
}
# A namespace is emptied kind by kind, and such a review has no name.
BY_NAME = {"by-name": "request.operation != 'DELETE' || (has(request.name) && request.name != '')"}
# Kubernetes' controllers collect garbage and scale, and read no warning.
BY_A_USER = BY_NAME | {
    "by-a-user": "!request.userInfo.username.matches('^system:(serviceaccount:kube-system:|kube-)')"
}
_TO_ZERO = {"to-zero": "object.?spec.?replicas.orValue(0) == 0 && oldObject.?spec.?replicas.orValue(0) != 0"}
_CHANGES = {"changes": "request.operation != 'UPDATE' || object.spec != oldObject.spec"}
_SCALED = [each for each in WORKLOADS if each.kind != "DaemonSet"]
_PROXIES = [*(each.selector for each in INSTALLED.values()), "istio=ingressgateway"]
_MOST_WARNINGS = 5


def _standing(objects: Iterable[Json | None]) -> list[Json]:
    return [each for each in objects if each and not is_deleted(each)]


@dataclass(frozen=True)
class Breakage:
    api: Api
    nearby: Nearby

    def hooks(self) -> list[Hook]:
        scales = [replace(each, plural=f"{each.plural}/scale") for each in _SCALED]
        no_canary = {"matchExpressions": [{"key": CANARY_LABEL, "operator": "DoesNotExist"}]}
        return [
            Hook(
                name,
                handle,
                resources,
                mutating=False,
                operations=operations,
                timeout=3,
                conditions=BY_A_USER | conditions,
                namespace_selector=PROTECTED,
                object_selector=no_canary,
            )
            for name, handle, resources, operations, conditions in (
                ("service-deleted", self._of_service, [SERVICES], ["DELETE"], {}),
                ("scaled-to-zero", self._of_scaling, [*_SCALED, *scales], ["UPDATE"], _TO_ZERO),
                (
                    "proxy-cut-off",
                    self._of_policy,
                    [NETWORK_POLICIES],
                    ["CREATE", "UPDATE", "DELETE"],
                    _CHANGES,
                ),
            )
        ]

    async def _of_service(self, review: Review) -> Verdict:
        name = name_of(review.old_object)
        served = Served(_standing(await self.nearby.routes_to(review.namespace, {name})))
        return await self._verdict(review, breakage.of_deletion(name, served))

    async def _of_scaling(self, review: Review) -> Verdict:
        namespace, plural = review.namespace, dig(review.resource, "resource")
        resource = next(each for each in _SCALED if each.plural == plural)
        own = _standing([await self.api.find(resource, namespace, review.name)])
        served = await self._serving(namespace, own)
        selectors = [terms_of(own_selector(one)) for each in own for one in served.routed_services(each)]
        others = await self.nearby.workloads.where(namespace, lambda each: each.is_selected_by(selectors))
        served = replace(served, workloads=_standing(others))
        return await self._verdict(
            review, (text for each in own for text in breakage.of_scaling_to_zero(each, served))
        )

    async def _of_policy(self, review: Review) -> Verdict:
        namespace, written = review.namespace, list(filter(None, [review.old_object, review.object]))
        if not self.nearby.routes.may_have(namespace, bool):
            return await self._verdict(review, ())
        selectors = [terms_of(mapping_at(each, "spec", "podSelector", "matchLabels")) for each in written]
        selected = await self.nearby.workloads.where(namespace, lambda each: each.is_selected_by(selectors))
        served = await self._serving(namespace, _standing(selected))
        if not served.routes:
            return await self._verdict(review, ())
        before, proxies = await asyncio.gather(
            self.api.list(NETWORK_POLICIES, namespace), self._proxies(namespace)
        )
        name = name_of(written[0])
        after = [*(each for each in before if name_of(each) != name), *filter(None, [review.object])]
        return await self._verdict(
            review, breakage.of_policies(before, after, replace(served, proxies=proxies))
        )

    async def _verdict(self, review: Review, messages: Iterable[str]) -> Verdict:
        warnings = list(dict.fromkeys(messages))[:_MOST_WARNINGS]
        if not warnings or is_deleted(await self.api.find(NAMESPACES, "", review.namespace)):
            return Verdict("passed", "no route loses its pods")
        return Verdict("warned", "; ".join(warnings), warnings=warnings)

    async def _serving(self, namespace: str, workloads: list[Json]) -> Served:
        """These workloads, with the Services and routes that lead to them."""
        services = await self.nearby.services_of(namespace, workloads)
        routes = await self.nearby.routes_to(namespace, set(map(name_of, services)))
        return Served(_standing(routes), services, workloads)

    async def _proxies(self, namespace: str) -> dict[str, Client]:
        """One pod of each sort in each namespace. A name tells only of that namespace."""
        found = dict[str, Client]()
        with contextlib.suppress(Forbidden):
            lists = (self.api.list(PODS, labels=each, fields="status.phase=Running") for each in _PROXIES)
            for pods in await asyncio.gather(*lists):
                for home, pod in {namespace_of(each): each for each in pods}.items():
                    around = labels_of(await self.api.find(NAMESPACES, "", home))
                    name = f"{labels_of(pod).get('app.kubernetes.io/name', 'the gateway')} in {home}"
                    found[name] = Client(
                        home == namespace, around, labels_of(pod), dig(pod, "status", "podIP")
                    )
        return found
