"""What protection needs to know of each object. It is kept for every one in the cluster, so it is small."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from rules.api.policy import PROTECT, is_made
from rules.api.status import status_of
from rules.changes import service_change, waits_for
from rules.gate import recreates
from rules.kube.containers import main_containers
from rules.kube.helm import release_of
from rules.kube.objects import (
    MANAGED_BY,
    Json,
    annotations_of,
    dig,
    is_deleted,
    labels_of,
    mapping_at,
    mappings_at,
    name_of,
)
from rules.kube.volumes import claim_names
from rules.marks import CANARY_LABEL, ROLLOUT_LABEL, own_selector
from rules.routing.ingress_classes import class_name_of
from rules.routing.state import state_of
from rules.workloads import InPlaceKind, kind_of

Pairs = tuple[tuple[str, str], ...]
_ELECTION: Final = re.compile(r"-{1,2}(enable-)?leader-?elect(?!(ion)?=false)")
_ELECTION_VARIABLE: Final = re.compile(
    r"(?<!DISABLE_)LEADER_?ELECT(ION)?(_ENABLED?)?=true|DISABLE_LEADER_ELECTION=false", re.I
)


class WorkloadFacts(NamedTuple):
    kind: str
    name: str
    # Its own `tidegate.dev/protect`.
    word: str
    controller: str
    pod_labels: Pairs
    has_one_pod: bool
    elects_a_leader: bool
    is_canary: bool
    recreates: bool
    has_claims: bool
    forbids_surge: bool
    is_on_delete: bool
    helm_release: str


class ServiceFacts(NamedTuple):
    selector: Pairs
    # Of the Rollout in whose care it is.
    mark: str

    def selects(self, labels: set[tuple[str, str]]) -> bool:
        return bool(self.selector) and labels.issuperset(self.selector)


class RouteFacts(NamedTuple):
    # Every word of its spec that may be a Service's name.
    names: frozenset[str]
    # Whether a release made it.
    is_copy: bool
    # These two only tell that it has changed.
    generation: int
    ingress_class: str


class RolloutFacts(NamedTuple):
    """Of Tidegate's Rollout, or of another tool's object that releases a workload."""

    workload: tuple[str, str]
    subject: str
    service: str
    is_made: bool
    # Whatever bears on the upkeep of one that Tidegate made.
    state: tuple[object, ...]


def word_of(obj: Json) -> str:
    return str(annotations_of(obj).get(PROTECT) or labels_of(obj).get(PROTECT) or "").strip()


def workload_facts(workload: Json) -> WorkloadFacts | None:
    if is_deleted(workload):
        return None
    template = mapping_at(workload, "spec", "template")
    owners = (each for each in mappings_at(workload, "metadata", "ownerReferences") if each.get("controller"))
    arguments = (
        str(argument)
        for container in main_containers(template)
        for argument in (*container.get("command", ()), *container.get("args", ()))
    )
    variables = (
        f"{variable.get('name')}={variable.get('value')}"
        for container in main_containers(template)
        for variable in mappings_at(container, "env")
    )
    kind = kind_of(workload)
    return WorkloadFacts(
        workload["kind"],
        name_of(workload),
        word_of(workload),
        next((f"{each['kind']} {each['name']}" for each in owners), ""),
        tuple(sorted(labels_of(template).items())),
        mapping_at(workload, "spec").get("replicas", 1) <= 1,
        any(map(_ELECTION.match, arguments))
        or any(_ELECTION_VARIABLE.search(each) for each in variables if "elect" in each.lower()),
        CANARY_LABEL in labels_of(workload),
        recreates(workload),
        bool(claim_names(workload)),
        dig(workload, "spec", "strategy", "rollingUpdate", "maxSurge") in (0, "0%"),
        isinstance(kind, InPlaceKind) and kind.is_on_delete(workload),
        _helm_release(workload),
    )


def _helm_release(workload: Json) -> str:
    """A chart that another tool has rendered lacks the annotation."""
    labels = labels_of(workload)
    rendered = labels.get(MANAGED_BY) == "Helm" and labels.get("app.kubernetes.io/instance")
    return str(release_of(workload) or rendered or "")


def service_facts(service: Json) -> ServiceFacts | None:
    if is_deleted(service) or CANARY_LABEL in labels_of(service):
        return None
    change, mark = service_change(service), waits_for(service) or labels_of(service).get(ROLLOUT_LABEL, "")
    selector = change.serving.selector if change else own_selector(service)
    return ServiceFacts(tuple(sorted(selector.items())), mark)


def route_facts(route: Json) -> RouteFacts:
    names = frozenset(_names_in(route.get("spec")))
    return RouteFacts(
        names, state_of(route) is not None, route["metadata"].get("generation", 0), class_name_of(route)
    )


def _names_in(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from (name for key, item in value.items() for name in _names_in(item, key))
    elif isinstance(value, list):
        yield from (name for item in value for name in _names_in(item))
    elif isinstance(value, str) and key in ("name", "host"):
        yield value.partition(".")[0]


def rollout_facts(obj: Json) -> RolloutFacts:
    ref = mapping_at(obj, "spec", "workloadRef") or mapping_at(obj, "spec", "targetRef")
    plans = (mapping_at(obj, "spec", "strategy", style) for style in ("canary", "blueGreen"))
    routings = [routing for plan in plans for routing in mappings_at(plan, "trafficRoutings")]
    state: tuple[object, ...] = ()
    if is_made(obj):
        status = status_of(obj)
        blocked = status.blocker and status.blocker.reason
        state = dig(obj, "metadata", "generation"), status.phase, blocked, status.release is None
        state += (tuple(dig(obj, "metadata", "finalizers") or ()),)
    return RolloutFacts(
        (str(ref.get("kind")), str(ref.get("name"))),
        f"{obj['kind']} {name_of(obj)} of {obj['apiVersion'].partition('/')[0]}",
        str(routings[0].get("service", "")) if routings else "",
        is_made(obj),
        state,
    )
