"""The Rollout that a protected workload gets. Its shape chooses how it is released."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Final

import msgspec

from rules.api.policy import MADE_PREFIX, PROTECTS_LABEL, lent_to, style_in
from rules.api.spec import API_VERSION, KIND, RolloutSpec, canary_name, canary_service_name
from rules.kube.objects import Json, dig, name_of
from rules.marks import label_value
from rules.protect.facts import WorkloadFacts
from rules.protect.routes import Split, find_split

_SHORT_KINDS: Final = {"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds"}


class Shape(StrEnum):
    TRAFFIC = "CanaryWithTraffic"
    POD_COUNT = "CanaryByPodCount"
    REPLACED = "Replaced"
    ONE_POD_FIRST = "OnePodFirst"


@dataclass(frozen=True)
class Around:
    """What is known of a workload's namespace."""

    namespace: str
    # By each Service that selects its pods: the routes that may name it, and who else stands behind it.
    routes: Mapping[str, Sequence[Json]] = field(default_factory=dict)
    sharers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The objects that bear on those routes.
    related: Sequence[Json] = ()
    # Why its pods cannot run beside others of their kind, if they cannot.
    runs_alone: str = ""
    # Whether one of the user's own objects has this kind and name.
    is_taken: Callable[[str, str], bool] = field(default=lambda _kind, _name: False)


@dataclass(frozen=True)
class Protection:
    shape: Shape
    reason: str
    rollout: Json
    unprotected: list[str]


def rollout_name(kind: str, workload: str) -> str:
    """Not the workload's own, which a chart may come to use for a Rollout."""
    return label_value(f"{MADE_PREFIX}{_SHORT_KINDS.get(kind, kind.lower())}.{workload}")


def protection_of(
    workload: WorkloadFacts, around: Around, policy_name: str, policy: Json | None
) -> Protection:
    name = rollout_name(workload.kind, workload.name)
    spec: Json = {
        "workloadRef": {"apiVersion": "apps/v1", "kind": workload.kind, "name": workload.name},
        "policy": policy_name,
    }
    if workload.helm_release:
        spec["group"] = workload.helm_release
    around = replace(around, runs_alone=_why_alone(workload, around, policy))
    can_split = workload.kind == "Deployment" and not around.runs_alone
    split = _split(name, spec, around, policy) if can_split else Split(None, [])
    shape, reason = _shape(workload, around, split)
    if split.routing:
        spec["strategy"] = {style_in(policy): {"trafficRoutings": [msgspec.to_builtins(split.routing)]}}
    elif shape is Shape.REPLACED:
        spec["replace"] = True
    metadata = {"name": name, "namespace": around.namespace, "labels": {PROTECTS_LABEL: workload.kind}}
    rollout = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}
    if dig(policy, "spec", "strategy", style_in(policy), "sticky") is None:
        return Protection(shape, reason, rollout, split.faults)
    if split.routing:
        return Protection(
            shape, f"{reason}, and a cookie keeps each client on one side", rollout, split.faults
        )
    gap = "its policy's sticky needs a route that is split, so a client may meet both versions"
    return Protection(shape, reason, rollout, [*split.faults, *[gap] * bool(around.routes)])


def _why_alone(workload: WorkloadFacts, around: Around, policy: Json | None) -> str:
    if dig(policy, "spec", "replace"):
        return "its policy says so"
    if workload.has_one_pod and workload.forbids_surge:
        return "it has one pod, and its maxSurge allows no second"
    if around.is_taken("Deployment", name := canary_name(workload.name)):
        return f"Deployment {name} has the name that its canary would need"
    return around.runs_alone


def _why_whole(service: str, around: Around) -> str:
    """Why a Service is not split."""
    if not around.routes[service]:
        return ""
    if others := around.sharers.get(service):
        return f"{others[0]} uses it too"
    ingresses = (each for each in around.routes[service] if each["kind"] == "Ingress")
    needed = [
        ("Service", canary_service_name(service)),
        *(("Ingress", canary_name(name_of(each))) for each in ingresses),
    ]
    taken = (" ".join(each) for each in needed if around.is_taken(*each))
    return next((f"{each} has the canary's name" for each in taken), "")


def _split(name: str, own: Json, around: Around, policy: Json | None) -> Split:
    routed: Json = own | {"strategy": {style_in(policy): {"trafficRoutings": [{}]}}}
    spec = msgspec.convert(lent_to(routed, policy), RolloutSpec)
    whole = {service: why for service in around.routes if (why := _why_whole(service, around))}
    usable = {service: routes for service, routes in around.routes.items() if service not in whole}
    split = find_split(name, usable, around.related, spec)
    faults = [f"Service {service} is not split: {why}" for service, why in whole.items()]
    return Split(split.routing, [*split.faults, *faults])


def _shape(workload: WorkloadFacts, around: Around, split: Split) -> tuple[Shape, str]:
    if workload.kind != "Deployment":
        return Shape.ONE_POD_FIRST, f"it is a {workload.kind}"
    if around.runs_alone:
        return Shape.REPLACED, around.runs_alone
    if split.routing:
        return Shape.TRAFFIC, f"a route leads to its Service {split.routing.service}"
    if workload.has_one_pod:
        return Shape.REPLACED, "it has one pod, and no route that can be split"
    if workload.elects_a_leader:
        return Shape.REPLACED, "its pods elect a leader, and a standby would prove nothing"
    return Shape.POD_COUNT, "it has several pods, and no route that can be split"
