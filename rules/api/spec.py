"""The spec of a Rollout, field for field as Kruise's v1beta1.

The CRD's schema is generated from these types. They fix shapes only, and every field has a default:
the API server stops at a schema error, whereas validation reports every fault at once, with its cure.
"""

# ruff: noqa: RUF012 - msgspec gives each Struct its own copy of an empty default

import hashlib
import re
from typing import Annotated, Final

import msgspec
from msgspec import field

from rules.api.analysis import Analysis
from rules.api.part import Part, about
from rules.kube.merge_patch import merged
from rules.kube.objects import Json, mapping_at

GROUP: Final = "tidegate.dev"
VERSION: Final = "v1alpha1"
API_VERSION: Final = f"{GROUP}/{VERSION}"
KIND: Final = "Rollout"
PLURAL: Final = "rollouts"

DEFAULT_GRACE_SECONDS: Final = 3
DEFAULT_ROLLBACK_REVISIONS: Final = 3
MAX_ROLLBACK_REVISIONS: Final = 10
# Istio's canary subset selects pods by this label, as it does with Kruise.
SUBSET_LABELS: Final = {"istio.service.tag": "gray"}


def percent(value: object) -> int | None:
    """20 for "20%"; None for anything that is not a whole percentage."""
    if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9]{1,9}%", value):
        return int(value[:-1])
    return None


def scaled(value: int | str | None, total: int) -> int:
    """A count, or a percentage of `total` rounded up."""
    if isinstance(value, int):
        return value
    return -(-(percent(value) or 0) * total // 100)


def canary_name(name: str, limit: int = 253) -> str:
    """The name of the canary of any object but a Service. Where it has to be cut, a digest keeps it apart."""
    if len(whole := f"{name}-canary") <= limit:
        return whole
    ending = f"-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}-canary"
    return name[: limit - len(ending)].rstrip("-.") + ending


def canary_service_name(service: str) -> str:
    return canary_name(service, 63)


class ObjectRef(Part):
    api_version: Annotated[str, about("The object's API group and version, such as apps/v1.")] = ""
    kind: Annotated[str, about("The object's kind.")] = ""
    name: Annotated[str, about("The object's name, in the Rollout's namespace.")] = ""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def key(self) -> tuple[str, str, str]:
        """The same in every version of the kind."""
        return self.group, self.kind, self.name


class PathMatch(Part):
    type: Annotated[str, about("Exact, PathPrefix (the default) or RegularExpression.")] = "PathPrefix"
    value: Annotated[str, about("The path, or an RE2 expression. Defaults to /.")] = "/"


class ValueMatch(Part):
    type: Annotated[str, about("Exact (the default) or RegularExpression.")] = "Exact"
    name: Annotated[str, about("The name of the header or query parameter.")] = ""
    value: Annotated[str, about("Its value, or an RE2 expression.")] = ""

    @property
    def is_regex(self) -> bool:
        return self.type == "RegularExpression"


class MethodMatch(Part):
    service: Annotated[str, about("The gRPC service's full name. Leave it out for any.")] = ""
    method: Annotated[str, about("The gRPC method's name. Leave it out for any.")] = ""

    def __str__(self) -> str:
        return f"{self.service or '*'}/{self.method or '*'}"


class Match(Part):
    path: Annotated[PathMatch | None, about("The request's path must match.")] = None
    method: Annotated[MethodMatch | None, about("The gRPC call must match. For a GRPCRoute.")] = None
    headers: Annotated[list[ValueMatch], about("Headers that must all match. At most 16.")] = []
    query_params: Annotated[list[ValueMatch], about("Query parameters that must all match. At most 16.")] = []


class Header(Part):
    name: Annotated[str, about("The header's name.")] = ""
    value: Annotated[str, about("The header's value.")] = ""


class HeaderModifier(Part):
    set: Annotated[list[Header], about("Headers to overwrite.")] = []
    add: Annotated[list[Header], about("Headers to append to.")] = []
    remove: Annotated[list[str], about("Names of headers to remove.")] = []


class Pause(Part):
    duration: Annotated[
        int | None, about("Seconds to wait; 0 goes on at once. Leave it out to wait for approval.")
    ] = None


class Step(Part):
    replicas: Annotated[
        int | str | None,
        about('Required. New pods: a count, or a share of the workload such as "20%", rounded up.'),
    ] = None
    # A bare number is let through the schema, so that validation can say what to write instead.
    traffic: Annotated[
        int | str | None,
        about('The share of requests for the new pods, such as "20%". Needs routing.'),
    ] = None
    matches: Annotated[
        list[Match], about("Requests that fit any of these go to the new pods. Needs routing. At most 16.")
    ] = []
    mirror: Annotated[
        int | str | None,
        about('The share of requests, such as "10%", to copy to the new pods. Writes too.'),
    ] = None
    request_header_modifier: Annotated[
        HeaderModifier | None, about("Changes the headers of requests sent to the new pods.")
    ] = None
    pause: Annotated[
        Pause, about("What ends the step. With no duration, the release waits for approval.")
    ] = field(default_factory=Pause)

    @property
    def weight(self) -> int | None:
        """The canary's percentage of traffic; None if the step sets none, or has matches, which win."""
        return None if self.matches else percent(self.traffic)

    @property
    def mirror_percent(self) -> int:
        return percent(self.mirror) or 0

    @property
    def routes_traffic(self) -> bool:
        return self.traffic is not None or bool(self.matches) or self.mirror is not None

    @property
    def has_two_sides(self) -> bool:
        """Whether chance decides where a request goes."""
        return 0 < (self.weight or 0) < 100

    def pods(self, workload_replicas: int) -> int:
        """How many new pods the step runs: at least one, and no more than the workload has."""
        return max(1, min(scaled(self.replicas, workload_replicas), workload_replicas))


class IngressRouting(Part):
    class_type: Annotated[
        str, about("nginx (the default), higress, mse, aliyun-alb, aws-alb, or one that has a script.")
    ] = ""
    name: Annotated[str, about("The Ingress that sends requests to the Service.")] = ""


class GatewayRouting(Part):
    http_route_name: Annotated[str, about("The HTTPRoute that sends requests to the Service.")] = ""
    grpc_route_name: Annotated[str, about("The GRPCRoute that sends calls to the Service.")] = ""


class TrafficRouting(Part):
    service: Annotated[str, about("Required. The Service that selects the workload's pods.")] = ""
    grace_period_seconds: Annotated[
        int, about("Seconds that proxies get to follow each change. Defaults to 3.")
    ] = DEFAULT_GRACE_SECONDS
    ingress: Annotated[IngressRouting | None, about("Route by an Ingress.")] = None
    gateway: Annotated[GatewayRouting | None, about("Route by Gateway API.")] = None
    custom_network_refs: Annotated[
        list[ObjectRef] | None,
        about("Route by Istio's or Traefik's kinds, further Gateway API routes, or scripted kinds."),
    ] = None


class PodMetadata(Part):
    labels: Annotated[dict[str, str], about("Labels to set on the canary pods.")] = {}
    annotations: Annotated[dict[str, str], about("Annotations to set on the canary pods.")] = {}


class Sticky(Part):
    cookie_name: Annotated[str, about("Defaults to tidegate- and a digest of the Service's name.")] = ""
    max_age_seconds: Annotated[int, about("The cookie's lifetime. Defaults to 14400.")] = 14_400
    domain: Annotated[str, about("The cookie's Domain, for an app on several hosts.")] = ""
    same_site: Annotated[str, about("The cookie's SameSite: Strict, Lax or None.")] = ""
    secure: Annotated[bool, about("Send the cookie over HTTPS only.")] = False


class Plan(Part):
    """What the canary and blue-green styles have in common."""

    steps: Annotated[list[Step], about("The steps of a release, in order: 1 to 50.")] = []
    traffic_routings: Annotated[
        list[TrafficRouting], about("Where requests are split. At most one entry.")
    ] = []
    sticky: Annotated[
        Sticky | None, about("Keep each client on one side of a split, by a cookie. {} is enough.")
    ] = None
    failure_threshold: Annotated[
        int | str | None, about("How many of a step's new pods may stay unready: a count or a percentage.")
    ] = None
    traffic_routing_ref: Annotated[
        str, about("A standalone TrafficRouting, which other Rollouts may name too.")
    ] = ""
    disable_generate_canary_service: Annotated[
        bool, about("Make no canary Service, and split by Istio subsets of the stable one.")
    ] = False


class Canary(Plan):
    enable_extra_workload_for_canary: Annotated[
        bool, about("Run the new pods in a Deployment of their own. Tidegate always does; false warns.")
    ] = False
    patch_pod_template_metadata: Annotated[
        PodMetadata | None, about("Labels and annotations for the canary pods alone.")
    ] = None


class Strategy(Part):
    paused: Annotated[bool, about("Hold a release where it is.")] = False
    canary: Annotated[Canary | None, about("Release in growing steps. Set this or blueGreen.")] = None
    blue_green: Annotated[
        Plan | None, about("Switch all traffic to the new pods before the old ones are replaced.")
    ] = None


class RollbackWindow(Part):
    revisions: Annotated[
        int, about("How many earlier stable revisions are returned to with no steps: 0 to 10. Defaults to 3.")
    ] = DEFAULT_ROLLBACK_REVISIONS


class RolloutSpec(Part):
    workload_ref: Annotated[ObjectRef, about("Required. The Deployment, StatefulSet or DaemonSet.")] = field(
        default_factory=ObjectRef
    )
    strategy: Annotated[Strategy, about("Required. How a change is released.")] = field(
        default_factory=Strategy
    )
    policy: Annotated[str, about("A RolloutPolicy, from which it takes whatever it leaves out.")] = ""
    group: Annotated[
        str, about("Rollouts with the same group that change together are promoted or aborted together.")
    ] = ""
    after: Annotated[list[str], about("Rollouts whose releases end before this one starts. At most 20.")] = []
    replace: Annotated[
        bool,
        about(
            "Run no canary: replace a Deployment's pods, judge them, and put the old ones back if they fail."
        ),
    ] = False
    disabled: Annotated[bool, about("End any release and stop holding changes.")] = False
    progress_deadline_seconds: Annotated[
        int, about("Abort if a step's pods are not ready within this time. Defaults to 600.")
    ] = 600
    analysis: Annotated[
        Analysis | None, about("Checks that abort a bad release. {} judges by the pods alone.")
    ] = None
    rollback_window: Annotated[
        RollbackWindow | None, about("Release a return to a recent stable revision at once.")
    ] = None
    undo_on_persistent_data: Annotated[
        bool, about("Undo a failed release even after its new image has run on a persistent volume.")
    ] = False

    @property
    def rollback_revisions(self) -> int:
        return (self.rollback_window or RollbackWindow()).revisions

    @property
    def is_blue_green(self) -> bool:
        return self.strategy.canary is None and self.strategy.blue_green is not None

    @property
    def plan(self) -> Plan:
        return self.strategy.canary or self.strategy.blue_green or Plan()

    @property
    def steps(self) -> list[Step]:
        return self.plan.steps

    @property
    def routing(self) -> TrafficRouting | None:
        return next(iter(self.plan.traffic_routings), None)

    @property
    def stable_service(self) -> str | None:
        return self.routing.service if self.routing else None

    @property
    def canary_service(self) -> str | None:
        """The Service that routes send canary traffic to: the stable one where subsets do the split."""
        if self.routing is None or self.plan.disable_generate_canary_service:
            return self.stable_service
        return canary_service_name(self.routing.service)

    @property
    def canary_pod_metadata(self) -> PodMetadata:
        return (self.strategy.canary and self.strategy.canary.patch_pod_template_metadata) or PodMetadata()

    def ready_pods_needed(self, pods: int) -> int:
        """How many of a step's `pods` must be ready. Never none: they are about to get requests."""
        return max(1, pods - scaled(self.plan.failure_threshold, pods))


def with_lent(own: Json, lent: Json) -> Json:
    """A spec on top of what its policy lends it. A list is taken whole from one or the other."""
    return merged(lent, own) if lent else own


def spec_of(rollout: Json, lent: Json | None = None) -> RolloutSpec:
    """Raises msgspec.ValidationError for a field of the wrong type, which the CRD's schema keeps out."""
    own = mapping_at(rollout, "spec")
    lent = (lent or mapping_at(rollout, "status", "policy", "spec")) if own.get("policy") else {}
    return msgspec.convert(with_lent(own, lent), RolloutSpec)
