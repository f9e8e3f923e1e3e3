"""A Rollout or TrafficRouting against the objects around it.

Only a second claim on the same object is an error. All else is a warning,
so that the order of applies never matters.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rules.api.policy import is_made
from rules.api.shared_routing import RoutingSpec
from rules.api.spec import API_VERSION, ObjectRef, RolloutSpec, percent
from rules.findings import Finding, Path, error, shown, warning
from rules.gate import recreates
from rules.kube.objects import Json, containers_of, dig, mapping_at, name_of
from rules.routing import ROUTE_KINDS, Provider, providers_of, route_kind_of, scripted_in
from rules.routing.base import RelatedKind
from rules.routing.policies import POD_POLICIES, escaped_by_labels, escaped_policies
from rules.routing.scripted import with_scripts
from rules.routing.scripts.calls import NO_SCRIPTS, Scripts, is_scriptable
from rules.routing.services import canary_service_lacks
from rules.routing.target import written_target
from rules.routing.trial import route_fault, step_faults
from rules.validation.budgets import check_budgets
from rules.validation.paths import WORKLOAD, plan_path, routings_of, routings_path, steps_of
from rules.validation.shape import routing_spec_of
from rules.validation.tidegate import is_name
from rules.workloads import kind_of

Key = tuple[str, str, str]
# Release tools add these to a Service's selector for a while.
_REVISION_LABELS = ("pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash")


@dataclass(frozen=True)
class Neighbours:
    """What is known of a Rollout's namespace."""

    # None for an object that is known not to exist; no entry for one that nothing is known of.
    objects: Mapping[Key, Json | None] = field(default_factory=dict)
    # Tidegate's and Kruise's.
    rollouts: Sequence[Json] = ()
    looked: str = "in this namespace"
    # Objects of the kinds that the Rollout's providers call related.
    related: Sequence[Json] = ()
    scripts: Scripts = NO_SCRIPTS
    # None if nothing is known of them.
    traffic_routings: Sequence[Json] | None = None
    # The workload's PersistentVolumeClaims, as far as they are known.
    claims: Sequence[Json] = ()
    # The RolloutPolicies by name. None if nothing is known of them.
    policies: Mapping[str, Json] | None = None

    def get(self, ref: ObjectRef) -> Json | None:
        return self.objects.get(ref.key)

    def check_exists(self, path: Path, ref: ObjectRef) -> Iterator[Finding]:
        if self.objects.get(ref.key, {}) is None:
            yield warning(path, ref.name, f"names no {ref.kind} {self.looked}; create it, or mend the name")


def service_ref(name: str) -> ObjectRef:
    return ObjectRef("v1", "Service", name)


def references_of(spec: RoutingSpec) -> list[tuple[Path, ObjectRef]]:
    """The objects that a spec claims, each with the field that names it."""
    found = [((*WORKLOAD, "name"), spec.workload_ref)] if isinstance(spec, RolloutSpec) else []
    for path, routing in routings_of(spec):
        found.append(((*path, "service"), service_ref(routing.service)))
        found += [((*path, *at), ref) for kind in reversed(ROUTE_KINDS) for at, ref in kind.named_in(routing)]
        found += [((*path, *at), ref) for at, ref in scripted_in(routing)]
    return [(path, ref) for path, ref in found if is_name(ref.name)]


def further_kinds(obj: Json, objects: Mapping[Key, Json | None]) -> list[RelatedKind]:
    """The related kinds that few need. Which routes do is known once `objects` have been looked up."""
    if obj["apiVersion"] != API_VERSION:
        return []
    spec = routing_spec_of(obj)
    providers = providers_of(written_target(obj, spec))
    kinds = [kind for each in providers for kind in each.further_kinds(objects.get(each.ref.key))]
    kinds += POD_POLICIES if isinstance(spec, RolloutSpec) and spec.canary_pod_metadata.labels else ()
    return list(dict.fromkeys(kinds))


def unprobed_workload(obj: Json, objects: Mapping[Key, Json | None]) -> Json | None:
    """That of a Rollout with no routes, if it is to be warned of should a Service select it."""
    spec = routing_spec_of(obj)
    workload = (
        objects.get(spec.workload_ref.key) if isinstance(spec, RolloutSpec) and not spec.routing else None
    )
    return workload if workload and any(_check_probe((), workload)) else None


def check_neighbours(
    obj: Json, spec: RoutingSpec, neighbours: Neighbours, *, try_steps: bool
) -> Iterator[Finding]:
    yield from check_conflicts(obj, spec, neighbours.rollouts)
    target, is_ours = written_target(obj, spec), obj["apiVersion"] == API_VERSION
    workload = neighbours.get(spec.workload_ref) if isinstance(spec, RolloutSpec) else None
    providers = {each.ref.key: with_scripts(each, neighbours.scripts) for each in providers_of(target)}
    for path, ref in references_of(spec):
        yield from neighbours.check_exists(path, ref)
        if (found := neighbours.get(ref)) is None:
            continue
        if isinstance(spec, RolloutSpec) and ref is spec.workload_ref:
            if spec.routing or spec.plan.traffic_routing_ref or _has_service(found, neighbours.related):
                yield from _check_probe(path, found)
            yield from _check_recreate(path, found, spec) if is_ours else ()
        elif ref.kind == "Service":
            yield from check_selects(path, found, dig(workload, "spec", "template"))
            if is_ours and (fault := kind_of(workload).check(workload or {}, ref.name)):
                yield warning(path, ref.name, fault)
        elif provider := providers.get(ref.key):
            yield from _check_route(path, provider, found, neighbours.related, spec, try_steps)
    if is_ours and providers:
        service = neighbours.get(service_ref(target.stable)) or {}
        lacks = canary_service_lacks(service, neighbours.related, target)
        for message in (*escaped_policies(neighbours.related, target), *lacks):
            yield warning((*routings_path(spec), 0, "service"), None, message)
    if isinstance(spec, RolloutSpec):
        for message in escaped_by_labels(neighbours.related, workload, spec) if is_ours else ():
            yield warning((*plan_path(spec), "patchPodTemplateMetadata", "labels"), None, message)
        yield from _check_load(spec, workload)
        yield from check_budgets(spec, workload, neighbours.related) if is_ours else ()


def check_conflicts(obj: Json, spec: RoutingSpec, others: Sequence[Json]) -> Iterator[Finding]:
    """`others` are Rollouts or TrafficRoutings, and may have an earlier state of `obj` among them."""
    for other in (each for each in others if not is_made(each)):
        is_same_api = other["apiVersion"] == obj["apiVersion"]
        if is_same_api and (other["kind"], name_of(other)) == (obj["kind"], name_of(obj)):
            continue
        theirs = routing_spec_of(other)
        claimed = {ref.key for _, ref in references_of(theirs)}
        owner = f"{other['kind']} {shown(name_of(other))}" + (
            "" if is_same_api else f" of {other['apiVersion']}"
        )
        shares_routes = obj["apiVersion"] == other["apiVersion"] == API_VERSION and (
            written_target(obj, spec).stable != written_target(other, theirs).stable
        )
        for path, ref in references_of(spec):
            if ref.key not in claimed:
                continue
            if shares_routes and route_kind_of(ref):
                continue
            if shares_routes and is_scriptable(ref):
                message = f"is also used by {owner}, and a script makes one split at a time"
                yield warning(path, ref.name, f"{message}; their releases will take turns")
                continue
            cure, is_refused = (
                f"name a {ref.kind} in one place, and share it with trafficRoutingRef",
                is_same_api,
            )
            if isinstance(spec, RolloutSpec) and isinstance(theirs, RolloutSpec):
                cure = f"keep one Rollout for each {ref.kind}"
                # Kruise refuses only the very same workloadRef.
                is_refused &= obj["apiVersion"] == API_VERSION or ref == theirs.workload_ref
            yield (error if is_refused else warning)(path, ref.name, f"is already used by {owner}; {cure}")


def check_selects(path: Path, service: Json, template: object) -> Iterator[Finding]:
    selector, labels = mapping_at(service, "spec", "selector"), mapping_at(template, "metadata", "labels")
    unmet = {
        key: value
        for key, value in selector.items()
        if key not in _REVISION_LABELS and labels.get(key) != value
    }
    if not selector:
        yield warning(path, name_of(service), "has no selector, so it does not select the pods; give it one")
    elif template and unmet:
        message = f"does not select the pods, which lack {shown(unmet)}; mend its selector or their labels"
        yield warning(path, name_of(service), message)


def _has_service(workload: Json, related: Sequence[Json]) -> bool:
    template = mapping_at(workload, "spec", "template")
    return any(obj["kind"] == "Service" and not any(check_selects((), obj, template)) for obj in related)


def _check_probe(path: Path, workload: Json) -> Iterator[Finding]:
    pod = mapping_at(workload, "spec", "template", "spec")
    containers = containers_of(pod)
    if pod and not any("readinessProbe" in container for container in containers):
        message = "has no readinessProbe, so new pods get requests before they can serve them; add one"
        yield warning(path, name_of(workload), message)


def _check_recreate(path: Path, workload: Json, spec: RolloutSpec) -> Iterator[Finding]:
    if recreates(workload) and (spec.routing or spec.plan.traffic_routing_ref or spec.is_blue_green):
        message = (
            "has the strategy Recreate, so it gets no canary: the first step replaces all its pods, and no "
            "traffic is split. For a canary, use RollingUpdate"
        )
        yield warning(path, name_of(workload), message)


def _check_route(
    path: Path, provider: Provider, route: Json, related: Sequence[Json], spec: RoutingSpec, try_steps: bool
) -> Iterator[Finding]:
    if fault := route_fault(provider, route, related, in_full=try_steps):
        yield warning(path, None, fault)
        return
    yield from (warning(path, None, message) for message in provider.warnings(route, related))
    faults = (
        zip(steps_of(spec), step_faults(provider, route, related, spec), strict=True) if try_steps else ()
    )
    yield from (warning(at, None, fault) for (at, _), fault in faults if fault)


def _check_load(spec: RolloutSpec, workload: Json | None) -> Iterator[Finding]:
    total = mapping_at(workload, "spec").get("replicas", 1) if workload else None
    for path, step in steps_of(spec):
        share = (
            100 * step.pods(total) // total
            if isinstance(total, int) and total > 0
            else percent(step.replicas)
        )
        weight = step.weight or 0
        if step.replicas and share is not None and 2 * share < weight <= 100 and weight - share >= 20:
            message = (
                f"is far above the new pods' {share}% of the workload, and may overload them; add replicas"
            )
            yield warning((*path, "traffic"), step.traffic, message)
