"""The objects that a decision rests on, and the facts that follow from them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Final

from rules.api.shared_routing import is_traffic_routing, shared_spec_of, shared_status_of
from rules.api.spec import RolloutSpec, Step, spec_of
from rules.api.status import TakenPolicy, Target, status_of
from rules.changes import waits_for
from rules.config.lacks import Lacks
from rules.kube.objects import (
    Json,
    dig,
    is_ready,
    labels_of,
    mapping_at,
    mappings_at,
    name_of,
    namespace_of,
)
from rules.kube.services import aim_of, has_a_port
from rules.marks import CANARY_LABEL, ROLLOUT_LABEL, TEMPLATE_HASH_LABEL, revision_of
from rules.release.model.members import Member
from rules.release.model.partners import Partner
from rules.release.model.routes import Route
from rules.routing import RouteTarget
from rules.routing.target import route_target
from rules.workloads import WORKLOAD_KINDS, Revision, kind_of

SERVICE_NAME_LABEL: Final = "kubernetes.io/service-name"


def target_in(spec: RolloutSpec) -> Target:
    reference = spec.workload_ref
    is_known = reference.group == "apps" and reference.kind in WORKLOAD_KINDS
    return Target(
        workload=reference.name if is_known else "",
        kind=reference.kind if is_known else Target().kind,
        routing=spec.routing,
        subsets=spec.routing is not None and spec.plan.disable_generate_canary_service,
        blue_green=spec.is_blue_green,
    )


def target_of(rollout: Json) -> Target:
    """What to observe: the objects of the open release, or else those that the spec names."""
    release = status_of(rollout).release
    return release.target if release else target_in(spec_of(rollout))


def route_target_of(owner: Json) -> RouteTarget:
    """The routes that a Rollout or TrafficRouting has in its care. After an edit, not yet the spec's."""
    if is_traffic_routing(owner):
        return route_target(owner, shared_status_of(owner).target or shared_spec_of(owner).routing)
    target = target_of(owner)
    return route_target(owner, target.routing, subsets=target.subsets)


def routed_by(owner: Json) -> Step | None:
    """What its routes are to carry: an empty step for no split, and None for a Rollout with no release."""
    if is_traffic_routing(owner):
        return shared_status_of(owner).routed or Step()
    release = status_of(owner).release
    return (release.carried or Step()) if release else None


def template_hash_of(obj: Json | None) -> str:
    return labels_of(obj).get(TEMPLATE_HASH_LABEL, "")


@dataclass(kw_only=True)
class ObservedTraffic(ABC):
    """The Services and routes of a Rollout or TrafficRouting, and the pods behind them."""

    # The stable pods and the canary's.
    pods: list[Json] = field(default_factory=list)
    service: Json | None = None
    # Whatever bears the canary Service's name, be it Tidegate's or not.
    named_canary_service: Json | None = None
    endpoint_slices: list[Json] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    # The namespace's access policies, and why some could not be read.
    policies: list[Json] = field(default_factory=list)
    unread_policies: str = ""
    # When this process last found the API server down.
    outage_time: datetime | None = None

    @property
    @abstractmethod
    def owner(self) -> Json: ...

    @cached_property
    def mark(self) -> str:
        return route_target(self.owner, None).mark

    @property
    def namespace(self) -> str:
        return namespace_of(self.owner)

    @property
    def canary_service(self) -> Json | None:
        return self.named_canary_service if self.made(self.named_canary_service) else None

    @property
    def has_leftovers(self) -> bool:
        traces = any(route.has_traces for route in self.routes)
        return bool(self.canary_service or self.marked(self.service) or traces)

    @property
    def other_services(self) -> list[Json]:
        """Those whose endpoints must follow too."""
        return []

    def made(self, obj: Json | None) -> bool:
        """Whether an object is one of the owner's canary objects."""
        return labels_of(obj).get(CANARY_LABEL) == self.mark

    def marked(self, obj: Json | None) -> bool:
        """Whether one of the user's objects is in the owner's care."""
        return labels_of(obj).get(ROLLOUT_LABEL) == self.mark

    def is_foreign(self, pod: Json) -> bool:
        """Whether one of `pods` is another owner's."""
        return False

    def endpoints_follow(self, service: Json) -> bool:
        """Whether the Service's ready endpoints are the ready pods that it selects, and no others of ours."""
        selector = mapping_at(service, "spec", "selector").items()
        serving = {
            dig(endpoint, "targetRef", "name")
            for endpoint_slice in self.endpoint_slices
            if labels_of(endpoint_slice).get(SERVICE_NAME_LABEL) == name_of(service)
            # A slice has no ports if its pods lack the Service's named port.
            if endpoint_slice.get("ports") or not dig(service, "spec", "ports")
            for endpoint in mappings_at(endpoint_slice, "endpoints")
            if dig(endpoint, "conditions", "ready") is not False
        }
        for pod in self.pods:
            selected = selector <= labels_of(pod).items()
            is_due = selected and is_ready(pod) and (has_a_port(service, pod) or not self.is_foreign(pod))
            if is_due and name_of(pod) not in serving:
                return False
            if not selected and name_of(pod) in serving:
                return False
        return True


@dataclass
class Observed(ObservedTraffic):
    rollout: Json
    # None also while it is being deleted.
    workload: Json | None = None
    # The ReplicaSets or ControllerRevisions that its selector finds, which may include the canary's.
    revision_objects: list[Json] = field(default_factory=list)
    # Whatever bears the canary's name, be it Tidegate's or not.
    named_canary: Json | None = None
    # The standalone TrafficRouting that the Rollout names.
    shared_routing: Json | None = None
    # The ControllerRevisions in which the stable templates are recorded.
    records: list[Json] = field(default_factory=list)
    # The Services that lead to its pods or bear its marks, and the pods that they select beyond `pods`.
    services: list[Json] = field(default_factory=list)
    other_pods: list[Json] = field(default_factory=list)
    # The routes whose change waits, and the Services that they name or are to name.
    waiting_routes: list[Json] = field(default_factory=list)
    backends: list[Json] = field(default_factory=list)
    # The PodDisruptionBudgets that may cover its pods, or that bear its marks.
    budgets: list[Json] = field(default_factory=list)
    autoscaler: Json | None = None
    policy: TakenPolicy | None = None
    # The PersistentVolumeClaims that a Deployment names, as far as they could be read.
    claims: list[Json] = field(default_factory=list)
    # The followed sources whose change reload has yet to put into the template.
    pending_config: list[str] = field(default_factory=list)
    # Under the label: the config that its template requires in vain, and who shares a Secret that changes.
    lacks: Lacks = field(default_factory=dict)
    partners: list[Partner] = field(default_factory=list)
    # A workload that still bears this Rollout's label though it now names another, with its pods.
    former: "Observed | None" = None
    # No held change ships as the Rollout goes: Tidegate is being uninstalled, or the status went with it.
    keeps_stable: bool = False
    # How long a pod with no preStop sleep is out of its Services before it is stopped; 0 for not at all.
    drain_seconds: int = 0
    # The Rollouts that its change is bound to, and those that they wait for.
    members: list[Member] = field(default_factory=list)
    # What `freeze_of` says of the namespace.
    freeze: str = ""
    # An older Rollout that names the same workload.
    older_rollout: str | None = None

    @property
    def owner(self) -> Json:
        return self.rollout

    @property
    def name(self) -> str:
        return name_of(self.rollout)

    @property
    def canary(self) -> Json | None:
        return self.named_canary if self.made(self.named_canary) else None

    @cached_property
    def canary_pods(self) -> list[Json]:
        return [pod for pod in self.pods if self.made(pod)]

    @cached_property
    def replicas(self) -> int:
        return kind_of(self.workload).counts(self.workload).desired

    @property
    def has_leftovers(self) -> bool:
        """A Service whose change waits may be pinned with no release."""
        is_pinned = any(self.marked(each) and not self.waits(each) for each in (self.service, *self.services))
        traces = any(route.has_traces for route in self.routes)
        return bool(self.canary or self.canary_service or is_pinned or traces)

    def waits(self, obj: Json | None) -> bool:
        return waits_for(obj) == self.mark

    @property
    def has_waiting_changes(self) -> bool:
        return bool(self.waiting_routes) or any(map(self.waits, self.services))

    @cached_property
    def all_pods(self) -> list[Json]:
        return list({name_of(pod): pod for pod in (*self.other_pods, *self.pods)}.values())

    @property
    def other_services(self) -> list[Json]:
        """A release that only adds pods waits for none, and none waits for a Service that cannot follow."""
        others = [each for each in self.services if name_of(each) != name_of(self.service)]
        if not (self.service or self.shared_routing or self.has_waiting_changes):
            return []
        own = [pod for pod in self.pods if not self.is_foreign(pod)]
        return [each for each in others if all(has_a_port(each, pod) for pod in aim_of(each).among(own))]

    def is_foreign(self, pod: Json) -> bool:
        """A Deployment's selector may find a hook's pods, a Job's, or another Deployment's."""
        return not self.made(pod) and kind_of(self.workload).hash_of_pod(pod) in self._foreign_hashes

    @cached_property
    def _foreign_hashes(self) -> set[str]:
        found = map(kind_of(self.workload).hash_of_pod, self.revision_objects)
        return {"", *found} - {each.hash for each in self.revisions}

    @cached_property
    def revision(self) -> str:
        """That of the workload's present template."""
        return revision_of(self.workload or {})

    @cached_property
    def revisions(self) -> list[Revision]:
        if self.workload is None:
            return []
        return kind_of(self.workload).revisions(self.workload, self.revision_objects, self.pods)

    @cached_property
    def by_revision(self) -> dict[str, Revision]:
        return {revision_of(each.data): each for each in reversed(self.revisions)}

    def has_pods_besides(self, revision: Revision) -> bool:
        return any(each.size and each is not revision for each in self.revisions)
