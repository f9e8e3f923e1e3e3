"""Finding the Service and the routes by which a workload's requests can be split."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from rules.api.spec import IngressRouting, RolloutSpec, TrafficRouting
from rules.findings import errors_in
from rules.kube.objects import Json, is_deleted, name_of, namespace_of
from rules.routing import ROUTE_KINDS, Provider, RouteTarget, providers_of
from rules.routing.ingress import CanaryIngress
from rules.routing.ingress_classes import AWS_ALB, AWS_CONTROLLERS, class_type_of, controller_of
from rules.routing.policies import escaped_policies
from rules.routing.trial import route_fault, step_faults
from rules.validation.routing import check_providers


class Split(NamedTuple):
    routing: TrafficRouting | None
    # Why each route that leads to the pods, but is left out, cannot carry the steps.
    faults: list[str]


def find_split(
    rollout: str, routes: Mapping[str, Sequence[Json]], related: Sequence[Json], spec: RolloutSpec
) -> Split:
    """`routes` are those that may name each Service. The Service with the most usable ones is chosen."""
    splits = [_split_of(rollout, service, routes[service], related, spec) for service in sorted(routes)]
    best = max(splits, key=lambda each: len(providers_of(RouteTarget(routing=each.routing))), default=None)
    if best is None:
        return Split(None, [])
    others = [
        f"the routes of Service {each.routing.service} lead to the stable pods alone: one Service is split"
        for each in splits
        if each.routing and each is not best
    ]
    return Split(best.routing, [*(fault for each in splits for fault in each.faults), *others])


def _split_of(
    rollout: str, service: str, routes: Sequence[Json], related: Sequence[Json], spec: RolloutSpec
) -> Split:
    routing, faults = TrafficRouting(service=service), []
    for route in routes:
        alone = TrafficRouting(service=service)
        _add(alone, route, related)
        target = RouteTarget(namespace_of(route), rollout, alone)
        (provider,) = providers_of(target)
        if provider.defines_subset or not provider.names_stable(route):
            continue
        if fault := _fault_of(provider, route, related, spec):
            faults.append(fault)
        elif alone.ingress and routing.ingress:
            faults.append(f"{provider} leads to the stable pods alone: one Ingress is split")
        else:
            _add(routing, route, related)
            advised = provider.abilities.advised_grace_seconds
            routing.grace_period_seconds = max(routing.grace_period_seconds, advised)
    return Split(routing if providers_of(RouteTarget(routing=routing)) else None, faults)


def _add(routing: TrafficRouting, route: Json, related: Sequence[Json]) -> None:
    if route["kind"] == CanaryIngress.kind:
        routing.ingress = IngressRouting(class_type=_class_type(route, related), name=name_of(route))
    else:
        next(kind for kind in ROUTE_KINDS if kind.kind == route["kind"]).add_to(routing, name_of(route))


def _class_type(ingress: Json, related: Sequence[Json]) -> str:
    controller = controller_of(ingress, related) or ""
    return AWS_ALB if controller in AWS_CONTROLLERS else class_type_of(controller) or ""


def _fault_of(provider: Provider, route: Json, related: Sequence[Json], spec: RolloutSpec) -> str:
    target = provider.target
    assert target.routing is not None
    if target.routing.ingress and not target.routing.ingress.class_type:
        return f"{provider} is not of a class that is known to split requests"
    if errors := errors_in(list(check_providers(_routed(spec, target.routing), target))):
        return f"{provider} cannot carry the policy's {errors[0]}"
    if is_deleted(route):
        return f"{provider} is being deleted"
    faults = chain(step_faults(provider, route, related, spec), escaped_policies(related, target))
    return route_fault(provider, route, related) or next(filter(None, faults), "")


def _routed(spec: RolloutSpec, routing: TrafficRouting) -> RolloutSpec:
    plan = replace(spec.plan, traffic_routings=[routing])
    style = "canary" if spec.strategy.canary else "blue_green"
    return replace(spec, strategy=replace(spec.strategy, **{style: plan}))
