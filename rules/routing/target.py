"""What a router is told of the Rollout or TrafficRouting whose requests it splits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Final

from rules.api import shared_routing
from rules.api.spec import KIND, RolloutSpec, TrafficRouting, canary_service_name
from rules.kube.objects import Json, annotations_of, name_of, namespace_of, uid_of
from rules.marks import label_value

# On the owner: the names of the rules that a step with matches may copy, separated by commas.
COPY_RULES_ANNOTATION: Final = "tidegate.dev/copy-named-rules"
# No Rollout can have such a name, so a TrafficRouting's marks are never taken for a Rollout's.
_SHARED_PREFIX: Final = f"{shared_routing.KIND}_"


@dataclass(frozen=True)
class RouteTarget:
    namespace: str = ""
    # Stands for the owner in a route's state: a Rollout's name, or a TrafficRouting's mark.
    name: str = ""
    routing: TrafficRouting | None = None
    # Istio's subsets tell the pods apart, and there is no canary Service.
    subsets: bool = False
    # The owner's.
    annotations: Mapping[str, str] = field(default_factory=dict)
    # Of the Rollout with which the copy of a route is to be collected.
    uid: str = ""
    # Whether the spec asks for it. Only validation is told: a release's steps bring their cookie.
    sticky: bool = False

    @property
    def mark(self) -> str:
        """The owner's label on what it touches."""
        return label_value(self.name)

    @property
    def stable(self) -> str:
        return self.routing.service if self.routing else ""

    @property
    def canary(self) -> str:
        return self.stable if self.subsets or not self.routing else canary_service_name(self.stable)

    @property
    def owner_kind(self) -> str:
        return _kind_of(self.name)

    @property
    def chooser(self) -> str:
        """What the owner's spec calls the part that chooses requests."""
        return "strategy" if is_shared_mark(self.name) else "step"


def route_target(owner: Json, routing: TrafficRouting | None, *, subsets: bool = False) -> RouteTarget:
    """`owner` is a Rollout or a TrafficRouting."""
    name, uid = name_of(owner), uid_of(owner)
    if shared_routing.is_traffic_routing(owner):
        name, uid = shared_mark(name), ""
    return RouteTarget(namespace_of(owner), name, routing, subsets, annotations_of(owner), uid)


def written_target(owner: Json, spec: shared_routing.RoutingSpec) -> RouteTarget:
    """The routes that its spec names."""
    if not isinstance(spec, RolloutSpec):
        return route_target(owner, spec.routing)
    target = route_target(owner, spec.routing, subsets=spec.plan.disable_generate_canary_service)
    return replace(target, sticky=True) if spec.plan.sticky else target


def shared_mark(name: str) -> str:
    """The mark of the TrafficRouting of this name."""
    return label_value(_SHARED_PREFIX + name)


def is_shared_mark(mark: str) -> bool:
    return mark.startswith(_SHARED_PREFIX)


def owner_named_by(mark: str) -> str:
    return f"{_kind_of(mark)} {mark.removeprefix(_SHARED_PREFIX)}"


def _kind_of(mark: str) -> str:
    return shared_routing.KIND if is_shared_mark(mark) else KIND
