"""Reads the Services and routes of a Rollout or TrafficRouting, and the objects around them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from cluster.api import Api
from cluster.errors import ApiError
from cluster.resources import ENDPOINT_SLICES, SERVICES, Resource, resource_for
from controller.rollouts.related import related
from controller.rollouts.routing.scripts import answered_routes, unlisted_route
from rules.api.spec import canary_service_name, spec_of
from rules.kube.objects import Json, name_of
from rules.release.model.observed import SERVICE_NAME_LABEL, Observed, ObservedTraffic, route_target_of
from rules.release.model.routes import Route
from rules.routing import ROUTE_KINDS, Provider, providers_of
from rules.routing.aws import BINDINGS
from rules.routing.base import CopiedRoute, RelatedKind
from rules.routing.policies import ACCESS_POLICIES, POD_POLICIES
from rules.routing.scripted import ScriptedRoute
from scripting.library import SCRIPTS_OFF, ScriptLibrary

ROUTE_RESOURCES = {kind: resource_for(kind.api_version, kind.kind) for kind in ROUTE_KINDS}
POLICY_RESOURCES = [resource_for(kind.api_version, kind.kind) for kind in ACCESS_POLICIES]
POD_POLICY_RESOURCES = [resource_for(kind.api_version, kind.kind) for kind in POD_POLICIES]
TARGET_GROUP_BINDINGS = resource_for(BINDINGS.api_version, BINDINGS.kind)


async def read_traffic(api: Api, seen: ObservedTraffic, scripts: ScriptLibrary = SCRIPTS_OFF) -> None:
    """The Services and the routes. Raises ScriptsRunning."""
    owner, target = seen.owner, route_target_of(seen.owner)

    async def read(provider: Provider) -> Route:
        ref = provider.ref
        if isinstance(provider, ScriptedRoute) and not scripts.current().allows(ref):
            return await unlisted_route(api, owner, provider)
        resource, namespace = resource_for(ref.api_version, ref.kind), provider.target.namespace
        live = await api.find(resource, namespace, ref.name)
        if not isinstance(provider, CopiedRoute):
            return Route(provider, live)
        found = {name: await api.find(resource, namespace, name) for name in provider.copy_names}
        name = provider.copy_name(found)
        return Route(provider, live, found[name], copy_name=name)

    if target.stable:
        seen.service = await api.find(SERVICES, target.namespace, target.stable)
        seen.named_canary_service = await api.find(
            SERVICES, target.namespace, canary_service_name(target.stable)
        )
    seen.routes = await answered_routes(scripts, owner, [await read(each) for each in providers_of(target)])


async def read_endpoints(api: Api, seen: ObservedTraffic) -> None:
    if names := ",".join(name_of(each) for each in (seen.service, seen.canary_service) if each):
        labels = f"{SERVICE_NAME_LABEL} in ({names})"
        seen.endpoint_slices = list(await api.list(ENDPOINT_SLICES, seen.namespace, labels=labels))
    if any(route.registers_slowly for route in seen.routes):
        # Without them, the grace period is all that a release has to go by.
        with contextlib.suppress(ApiError):
            bindings = await api.list(TARGET_GROUP_BINDINGS, seen.namespace, optional=True)
            seen.routes = [replace(route, bindings=bindings) for route in seen.routes]


async def read_policies(api: Api, seen: ObservedTraffic) -> None:
    await _add_policies(api, seen, POLICY_RESOURCES if seen.routes else ())


async def _add_policies(api: Api, seen: ObservedTraffic, resources: Sequence[Resource]) -> None:
    for resource in resources:
        try:
            seen.policies += await api.list(resource, seen.namespace, optional=True)
        except ApiError as error:
            seen.unread_policies = str(error)


async def read_related(api: Api, seen: ObservedTraffic) -> None:
    if isinstance(seen, Observed) and spec_of(seen.rollout).canary_pod_metadata.labels:
        await _add_policies(api, seen, POD_POLICY_RESOURCES)
    found = list[Json]()
    kinds = ((*route.provider.related, *route.provider.further_kinds(route.live)) for route in seen.routes)
    for kind in dict.fromkeys(chain(*kinds)):
        found += await list_related(api, kind, seen.namespace, route_target_of(seen.owner).stable)
    seen.routes = [replace(route, related=found) for route in seen.routes]


async def list_related(api: Api, kind: RelatedKind, namespace: str, stable: str = "") -> Sequence[Json]:
    """Given the `stable` Service, it may leave out what does not name that."""
    resource, namespace = resource_for(kind.api_version, kind.kind), namespace if kind.namespaced else ""
    try:
        if kind.naming_stable and stable:
            return await related(api, resource, namespace, [stable])
        return await api.list(resource, namespace, labels=kind.labels)
    except ApiError:
        # A kind that is not installed, or that Tidegate may not read, must not stop a release.
        return ()
