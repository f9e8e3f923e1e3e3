"""What is judged: which pods, Service and workload stand for the canary just now, and which for stable."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import filterfalse
from typing import Self

from rules.api.analysis import Check
from rules.api.spec import RolloutSpec, canary_service_name, spec_of
from rules.api.status import Release, status_of
from rules.api.sticky import cookie_of
from rules.kube.objects import Json, is_deleted, is_ready, labels_of, mappings_at, name_of, namespace_of
from rules.kube.pods import has_ended, is_disrupted
from rules.marks import CANARY_LABEL, REVISION_LABEL, label_value, revision_of
from rules.release.model.context import ROLL_TASKS, STEP_TASKS, Task
from rules.release.model.observed import target_of
from rules.release.pods import style_of
from rules.release.status.verdicts import judged_release
from rules.workloads import Revision, kind_named


@dataclass(frozen=True)
class Side:
    is_canary: bool
    workload: str
    service: str
    pods: list[Json]
    # The value of the label by which the workload's controller tells revisions apart.
    revision: str
    # Those that Kubernetes has given up, such as the evicted. They are not among `pods`.
    ended: list[Json]

    @property
    def name(self) -> str:
        return "canary" if self.is_canary else "stable"


@dataclass(frozen=True)
class Subject:
    rollout: Json
    spec: RolloutSpec
    release: Release | None
    canary: Side
    stable: Side
    # The Service's.
    ports: list[Json]
    # Read only for presets. One that is missing, or that a script splits, is empty.
    routes: Sequence[Json]
    now: datetime
    workload: Json = field(default_factory=dict)
    # Where no route is split: the Services that select these pods and no others. `routes` lead to them.
    services: Sequence[Json] = ()
    # The check that is being measured.
    check: Check = field(default_factory=Check)

    @classmethod
    def of(
        cls,
        rollout: Json,
        pods: list[Json],
        revisions: list[Revision],
        service: Json | None,
        routes: Sequence[Json],
        now: datetime,
    ) -> Self:
        """`pods` are the workload's and the canary's."""
        spec, target = spec_of(rollout), target_of(rollout)
        release, mark = judged_release(spec, status_of(rollout)), label_value(name_of(rollout))
        present = [pod for pod in pods if has_ended(pod) or not (is_deleted(pod) or is_disrupted(pod))]
        own = [pod for pod in present if CANARY_LABEL not in labels_of(pod)]
        kind, new = kind_named(target.kind), list[Json]()
        if release:
            canary_labels = {CANARY_LABEL: mark, REVISION_LABEL: release.revision_label}.items()
            promoted = {one.hash for one in revisions if revision_of(one.data) == release.revision}
            new = [pod for pod in present if canary_labels <= labels_of(pod).items()]
            new += [pod for pod in own if kind.hash_of_pod(pod) in promoted]
            own = [pod for pod in own if kind.hash_of_pod(pod) not in promoted]
            # The selector may find a hook's pods too, or another workload's.
            known = {release.stable_revision, *(one.hash for one in revisions)}
            own = [pod for pod in own if not revisions or kind.hash_of_pod(pod) in known]
            # What an earlier, rejected revision left behind excuses nothing.
            own = [
                pod for pod in own if not has_ended(pod) or kind.hash_of_pod(pod) == release.stable_revision
            ]

        def side(is_canary: bool, workload: str, service: str, pods: list[Json]) -> Side:
            live, ended = list(filterfalse(has_ended, pods)), list(filter(has_ended, pods))
            return Side(is_canary, workload, service, live, next(map(kind.hash_of_pod, live), ""), ended)

        # Pods that are replaced with no canary answer behind the user's own Service.
        routing, has_own = target.routing or spec.routing, target.routing and not target.subsets
        stable_service = routing.service if routing else ""
        canary_service = canary_service_name(stable_service) if has_own else stable_service
        runner = style_of(release, target.kind).runner(target.workload)
        return cls(
            rollout,
            spec,
            release,
            side(True, runner, canary_service, new),
            side(False, target.workload, stable_service, own),
            mappings_at(service, "spec", "ports"),
            routes,
            now,
        )

    @property
    def namespace(self) -> str:
        return namespace_of(self.rollout)

    @property
    def interval(self) -> float:
        assert self.spec.analysis is not None
        return self.spec.analysis.seconds_of(self.check)

    @property
    def is_split(self) -> bool:
        """Whether the Rollout's own routes choose between the sides."""
        return (self.release or self.spec).routing is not None

    def side(self, like: Side) -> Side:
        return self.canary if like.is_canary else self.stable

    def by_service(self) -> list[Self]:
        """Itself, as it is seen through each Service that leads to its pods."""
        if self.is_split:
            return [self]
        return [
            replace(
                self,
                canary=replace(self.canary, service=name_of(service)),
                stable=replace(self.stable, service=name_of(service)),
                ports=mappings_at(service, "spec", "ports"),
            )
            for service in self.services
        ]

    @property
    def canary_is_ready(self) -> bool:
        release = self.release
        if release is None or release.task == Task.PIN or release.unready_start_time:
            return False
        return any(map(is_ready, self.canary.pods))

    @property
    def canary_is_exposed(self) -> bool:
        """Whether users' requests can reach the new pods."""
        if (release := self.release) is None or not any(map(is_ready, self.canary.pods)):
            return False
        # Until its partners have the shared Secret too, requests fail whatever the new pods do.
        if release.together and release.together.switching:
            return False
        # Subsets keep requests from the canary with no pin.
        awaits_route = release.task in STEP_TASKS and bool(release.step and release.step.routes_traffic)
        awaits_route &= release.routing is not None
        return bool(release.routed) or (self.service_is_shared and not awaits_route)

    @property
    def service_is_shared(self) -> bool:
        """Whether the stable Service leads to new pods too."""
        return self.release is not None and not self.release.pinned

    @property
    def workload_is_shared(self) -> bool:
        release = self.release
        return release is not None and (
            release.task in (Task.RESUME, *ROLL_TASKS) or self.canary.workload == self.stable.workload
        )

    @property
    def stable_is_idle(self) -> bool:
        routed = self.release and self.release.routed
        return not self.stable.pods or bool(routed and routed.weight == 100)

    @property
    def is_behind_router(self) -> bool:
        """Whether, at this step, the new pods get only what a router picks for them. That may be nothing."""
        release = self.release
        if not (release and release.task in STEP_TASKS and release.routed and release.routed.routes_traffic):
            return False
        return release.routed.weight != 100 and (release.pinned or self.has_subsets)

    @property
    def is_sticky(self) -> bool:
        """Whether the route chooses a side for each client, and not for each request."""
        return bool(self.release and (step := self.release.carried) and cookie_of(step))

    @property
    def has_subsets(self) -> bool:
        return target_of(self.rollout).subsets

    @property
    def stable_share(self) -> float:
        """Of the requests that are spread over both sides' pods."""
        new, old = (sum(map(is_ready, side.pods)) for side in (self.canary, self.stable))
        return 0.0 if self.stable_is_idle else old / max(new + old, 1)

    def since(self, start: datetime | None) -> float:
        return (self.now - start).total_seconds() if start else 0.0
