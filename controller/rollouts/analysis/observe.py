"""Reading what the checks judge."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cluster.api import Api
from cluster.errors import ApiError
from cluster.resources import PODS, SERVICES, resource_for
from controller.rollouts.related import related
from controller.rollouts.routing.reading import ROUTE_RESOURCES
from controller.rollouts.workloads import find_workload, pods_of_release, revision_objects_of
from rules.analysis.subject import Subject
from rules.api.analysis import Check
from rules.api.spec import spec_of
from rules.kube.clues import label_words
from rules.kube.objects import Json, is_deleted, labels_of, mapping_at, name_of, namespace_of
from rules.kube.pods import has_ended
from rules.kube.selectors import selector_text
from rules.release.model.observed import Observed, route_target_of, target_of
from rules.routing import providers_of, route_kind_of

_COUNTED_ROUTES = [
    resource
    for resource in dict.fromkeys(ROUTE_RESOURCES.values())
    if resource.kind in ("Ingress", "IngressRoute", "TraefikService", "HTTPRoute", "GRPCRoute")
]


async def observe_subject(api: Api, rollout: Json, checks: Sequence[Check]) -> Subject:
    now, routing = datetime.now(UTC), target_of(rollout).routing or spec_of(rollout).routing
    seen = Observed(rollout, workload=await find_workload(api, rollout))
    service = await api.find(SERVICES, seen.namespace, routing.service) if routing else None
    seen.revision_objects = await revision_objects_of(api, seen.workload)
    seen.pods = await pods_of_release(api, seen)
    subject = Subject.of(rollout, seen.pods, seen.revisions, service, [], now)
    subject = replace(subject, workload=seen.workload or {})
    if not any(check.compare and check.compare.preset for check in checks):
        return subject
    if subject.is_split:
        return replace(subject, routes=await _split_routes(api, rollout))
    # Behind a shared TrafficRouting the Service is pinned, so it counts none of the canary's requests.
    if subject.release and subject.release.shared_routing:
        return subject
    services = await _own_services(api, seen)
    return replace(subject, services=services, routes=await _routes_to(api, seen.namespace, services))


async def _split_routes(api: Api, rollout: Json) -> list[Json]:
    routes = list[Json]()
    for provider in providers_of(route_target_of(rollout)):
        ref = provider.ref
        resource = resource_for(ref.api_version, ref.kind) if route_kind_of(ref) else None
        routes.append((resource and await api.find(resource, namespace_of(rollout), ref.name)) or {})
    return routes


async def _own_services(api: Api, seen: Observed) -> list[Json]:
    """Not those that lead to other pods as well, whose failures would be laid at this release's door."""
    own, services = set(map(name_of, seen.pods)), []
    words = (word for pod in seen.pods for word in label_words(labels_of(pod)))
    for service in await related(api, SERVICES, seen.namespace, [seen.mark, *words]):
        selector = mapping_at(service, "spec", "selector")
        if selector and any(selector.items() <= labels_of(pod).items() for pod in seen.pods):
            pods = await api.list(PODS, seen.namespace, labels=selector_text({"matchLabels": selector}))
            if all(name_of(pod) in own or has_ended(pod) or is_deleted(pod) for pod in pods):
                services.append(service)
    return sorted(services, key=name_of)


async def _routes_to(api: Api, namespace: str, services: list[Json]) -> list[Json]:
    routes = list[Json]()
    for resource in _COUNTED_ROUTES if services else ():
        with contextlib.suppress(ApiError):
            routes += await related(api, resource, namespace, map(name_of, services))
    return sorted(routes, key=name_of)
