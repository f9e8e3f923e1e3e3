"""The pin that keeps the user's Service on the stable pods, and the canary Service that leads to the new."""

from typing import Final

from rules.api.spec import canary_service_name
from rules.kube.objects import (
    Json,
    clone,
    is_deleted,
    labels_of,
    mapping_at,
    mappings_at,
    name_of,
    namespace_of,
    picked,
)
from rules.marks import ROLLOUT_LABEL, pin_of, pinned, unpinned
from rules.release.model.actions import POD_POLL_SECONDS, Create, NextAction, Update, Wait
from rules.release.model.context import ReleaseContext
from rules.release.model.field_owners import with_receipt
from rules.release.model.observed import ObservedTraffic
from rules.release.model.routes import name_taken
from rules.release.pods import pods_of
from rules.release.pods.canary_objects import canary_metadata
from rules.release.traffic.moves import for_new_pods
from rules.release.traffic.pins import services_kept
from rules.routing.services import endpoint_group_request, proxy_settings
from rules.routing.target import owner_named_by

_SHARED_FIELDS: Final = (
    "sessionAffinity",
    "sessionAffinityConfig",
    "trafficDistribution",
    "publishNotReadyAddresses",
)


def service_obstacle(seen: ObservedTraffic, name: str, *, pins: bool = True) -> Wait | None:
    service = seen.service
    if service is None or is_deleted(service):
        return Wait(f"Service {name} does not exist; create it", blocked="ServiceNotFound")
    if pins and seen.named_canary_service and not seen.canary_service:
        return Wait(name_taken("Service", name, seen.owner["kind"]), blocked="NameTaken")
    if pins and not seen.marked(service) and (pin := pin_of(service)):
        holder = labels_of(service).get(ROLLOUT_LABEL)
        cure = f"wait for {owner_named_by(holder)}" if holder else "remove that key from its selector"
        return Wait(f"Service {name} already selects a {min(pin)}; {cure}", blocked="ServicePinned")
    return None


def pin_kept(context: ReleaseContext) -> NextAction:
    return services_kept(context)


def with_pin(seen: ObservedTraffic, pin: dict[str, str] | None) -> Update | None:
    """For a TrafficRouting. Somebody else's pin is left alone."""
    if (service := seen.service) is None or (pin_of(service) and not seen.marked(service)):
        return None
    if pin:
        desired = pinned(service, seen.mark, pin)
    else:
        desired = unpinned(service) if seen.marked(service) else service
    return None if desired == service else Update(with_receipt(service, desired, [seen.mark]))


def canary_service_kept(context: ReleaseContext) -> NextAction:
    seen = context.seen
    # No route is to name it in a release with no steps, which has not checked that the name is free either.
    if not context.can_pin or seen.service is None or context.release.direct:
        return None
    revision = context.release.revision
    service = for_new_pods(context, seen.service)
    selector = pods_of(context).selector(service)
    live = seen.canary_service
    desired = canary_service(service, live, canary_metadata(seen, service, revision), selector)
    if live is None:
        return Create(desired)
    if is_deleted(live):
        return Wait(f"waiting for the old Service {name_of(live)} to go", POD_POLL_SECONDS)
    return None if desired == live else Update(desired)


def canary_service(service: Json, live: Json | None, metadata: Json, selector: dict[str, str]) -> Json:
    """The canary Service as it should be. `metadata` is for one that does not exist yet."""
    return _following(live or _new(service, metadata), service, selector)


def _new(service: Json, metadata: Json) -> Json:
    """Always ClusterIP: a release must open no port on the nodes, and order no load balancer."""
    metadata = metadata | {"name": canary_service_name(name_of(service)), "namespace": namespace_of(service)}
    if annotations := endpoint_group_request(service):
        metadata["annotations"] = metadata.get("annotations", {}) | annotations
    spec = {"type": "ClusterIP", **picked(service["spec"], "ipFamilies", "ipFamilyPolicy")}
    if service["spec"].get("clusterIP") == "None":
        spec["clusterIP"] = "None"
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def _following(canary: Json, service: Json, selector: dict[str, str]) -> Json:
    """`canary` with the stable Service's settings. What a policy engine has added to it stays."""
    result = clone(canary)
    for part, entries in proxy_settings(service).items():
        if entries:
            result["metadata"][part] = mapping_at(canary, "metadata", part) | entries
    result["spec"] |= picked(service["spec"], *_SHARED_FIELDS) | {"selector": selector}
    if _ports(canary) != _ports(service):
        result["spec"]["ports"] = _ports(service)
    return result


def _ports(service: Json) -> list[Json]:
    return [
        picked(port, "name", "protocol", "appProtocol", "port", "targetPort")
        for port in mappings_at(service, "spec", "ports")
    ]
