"""Whether each route has a provider, which can express every step."""

from collections.abc import Iterator, Sized

import msgspec

from rules.api.shared_routing import RoutingSpec
from rules.api.spec import SUBSET_LABELS, RolloutSpec, Step, TrafficRouting
from rules.findings import Finding, Path, error, shown, warning
from rules.routing import ROUTE_KINDS, RouteTarget, providers_of, route_kind_of
from rules.routing.base import Abilities
from rules.routing.grpc import GrpcRoute
from rules.routing.ingress import INGRESS_CLASSES
from rules.routing.ingress_classes import AWS_ALB
from rules.validation.paths import matches_of, plan_path, routings_of, steps_of
from rules.validation.requests import check_method, check_mirror
from rules.validation.sticky import check_router

_OR_SWITCH = "or route by Gateway API or Istio"
_CLASS_TYPES = (*INGRESS_CLASSES, AWS_ALB)
_CUSTOM_KINDS = [
    kind for kind in ROUTE_KINDS if any(kind.named_in(TrafficRouting(custom_network_refs=[kind.ref_to("")])))
]


def check_providers(spec: RoutingSpec, target: RouteTarget) -> Iterator[Finding]:
    for path, routing in routings_of(spec):
        yield from _check_known(path, routing)
    for path, step in steps_of(spec):
        yield from check_mirror((*path, "mirror"), step)
        for at, match in matches_of(path, step):
            yield from check_method((*at, "method"), match.method) if match.method else ()
    # A VirtualService and its DestinationRule share one declaration.
    declared = list(dict.fromkeys(provider.abilities for provider in providers_of(target)))
    for abilities in declared:
        for path, step in steps_of(spec):
            yield from _check_expressible(path, step, abilities)
        yield from check_router(spec, abilities) if isinstance(spec, RolloutSpec) else ()
        path, routing = routings_of(spec)[0]
        if 0 <= routing.grace_period_seconds < abilities.advised_grace_seconds:
            message = (
                f"may be too short for {abilities.name} to register the new pods before they get requests; "
                f"write {abilities.advised_grace_seconds} or more"
            )
            yield warning((*path, "gracePeriodSeconds"), routing.grace_period_seconds, message)
    if isinstance(spec, RolloutSpec) and target.subsets and declared:
        yield from _check_subsets(spec, target, declared)


def _check_known(path: Path, routing: TrafficRouting) -> Iterator[Finding]:
    if routing.ingress and (name := routing.ingress.class_type) and name not in _CLASS_TYPES:
        message = f"is not a known ingress class; write one of {', '.join(_CLASS_TYPES)}"
        yield error((*path, "ingress", "classType"), name, message)
    if (refs := routing.custom_network_refs) is None:
        return
    path, seen = (*path, "customNetworkRefs"), set()
    if gateway := routing.gateway:
        seen = {("HTTPRoute", gateway.http_route_name), ("GRPCRoute", gateway.grpc_route_name)}
    for index, ref in enumerate(refs):
        if (kind := route_kind_of(ref)) not in _CUSTOM_KINDS or kind is None:
            known = " or ".join(f"{kind.kind} of {kind.api_version}" for kind in reversed(_CUSTOM_KINDS))
            message = f"of {shown(ref.api_version)} has no built-in provider; use a {known}"
            yield error((*path, index, "kind"), ref.kind, message)
        elif ref.api_version not in (kind.api_version, *kind.other_versions):
            message = f"is not a version of {kind.kind}; write {kind.api_version}"
            yield error((*path, index, "apiVersion"), ref.api_version, message)
        elif (ref.kind, ref.name) in seen:
            yield error((*path, index, "name"), ref.name, "is listed twice; keep one")
        seen.add((ref.kind, ref.name))
    if not routing.ingress and not routing.gateway and all(ref.kind == "DestinationRule" for ref in refs):
        yield error(path, None, "has nothing that routes requests; add a VirtualService")


def _check_expressible(path: Path, step: Step, abilities: Abilities) -> Iterator[Finding]:
    name = abilities.name
    conditions: list[Path] = []
    for at, match in matches_of(path, step):
        parts: dict[str, Sized] = {
            "path": [match.path] if match.path else [],
            "method": [match.method] if match.method else [],
            "headers": match.headers,
            "queryParams": match.query_params,
        }
        for part, items in parts.items():
            if items and part not in abilities.matches:
                cure = f"match on {' or '.join(abilities.matches)}" if abilities.matches else "use traffic"
                cure += ", or route by a GRPCRoute alone" if part == "method" else _other_route(name)
                value = msgspec.to_builtins(match)[part]
                yield error((*at, part), value, f"cannot be expressed by {name}; {cure}")
            else:
                conditions += [(*at, part, index) for index in range(len(items))]
        for index, header in enumerate(match.headers):
            if header.name == abilities.cookie_header and header.is_regex:
                message = f"cannot be expressed by {name} for a cookie; write Exact"
                yield error((*at, "headers", index, "type"), header.type, message)
            elif abilities.drops and (fault := abilities.drops(header)):
                yield error((*at, "headers", index, fault[0]), getattr(header, fault[0]), fault[1])
    if abilities.one_condition_only and len(conditions) > 1:
        message = (
            f"{len(conditions)} conditions cannot be expressed by {name}; keep one in the step, {_OR_SWITCH}"
        )
        yield error(conditions[1], None, message)
    if step.mirror is not None and not abilities.mirrors:
        cure = "remove the step, or route by Gateway API, Istio or a TraefikService"
        yield error((*path, "mirror"), step.mirror, f"cannot be expressed by {name}; {cure}")
    for action, value in msgspec.to_builtins(step.request_header_modifier or {}).items():
        if action not in abilities.modifiers:
            message = f"cannot be expressed by {name}; remove it, {_OR_SWITCH}"
            yield error((*path, "requestHeaderModifier", action), value, message)


def _other_route(name: str) -> str:
    return "" if name == GrpcRoute.abilities.name else f", {_OR_SWITCH}"


def _check_subsets(spec: RolloutSpec, target: RouteTarget, declared: list[Abilities]) -> Iterator[Finding]:
    """With no canary Service, only a subset can tell the new pods from the old."""
    kinds = {provider.ref.kind for provider in providers_of(target)}
    if unable := [abilities.name for abilities in declared if not abilities.subsets]:
        fault = f"leaves {unable[0]} no second Service to send requests to; remove it"
    elif spec.is_blue_green:
        fault = "is not supported with blueGreen, which cannot label the new pods; remove it"
    elif "DestinationRule" not in kinds:
        fault = "needs a subset for the new pods; add the Service's DestinationRule to customNetworkRefs"
    elif not SUBSET_LABELS.items() <= spec.canary_pod_metadata.labels.items():
        fault = (
            f"needs a label on the new pods; add {shown(SUBSET_LABELS)} to patchPodTemplateMetadata.labels"
        )
    else:
        return
    yield error((*plan_path(spec), "disableGenerateCanaryService"), True, fault)
