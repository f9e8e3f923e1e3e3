"""What the release engine watches, and what it keeps of each kind."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from cluster.cache import Cache
from cluster.informer import Key
from cluster.resources import (
    AUTOSCALERS,
    CONTROLLER_REVISIONS,
    DISRUPTION_BUDGETS,
    ENDPOINT_SLICES,
    INGRESS_CLASSES,
    NAMESPACES,
    PODS,
    REPLICA_SETS,
    ROLLOUT_POLICIES,
    ROLLOUTS,
    SERVICES,
    TRAFFIC_ROUTINGS,
    Resource,
)
from cluster.store import Store
from controller.rollouts.related import CLUES
from controller.rollouts.routing.reading import POLICY_RESOURCES, ROUTE_RESOURCES, TARGET_GROUP_BINDINGS
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.api.shared_routing import SharedPhase, shared_by, shared_status_of
from rules.api.status import Phase, status_of
from rules.changes import WAITS_LABEL
from rules.config.protected import is_protected_by
from rules.config.references import references
from rules.config.state import decode_state
from rules.config.workload import state_text_of
from rules.kube.objects import Json, dig, labels_of, mapping_at, name_of, namespace_of
from rules.marks import CANARY_LABEL, RECORD_LABEL, ROLLOUT_LABEL, label_value
from rules.release.model.context import Ending
from rules.release.model.observed import target_of

MARKS = (ROLLOUT_LABEL, CANARY_LABEL, WAITS_LABEL)


class RolloutFacts(NamedTuple):
    mark: Key
    workload: tuple[str, str, str]
    shared_routing: str
    # To measure now, or what they have left in its status.
    has_checks: bool
    is_releasing: bool
    # The engine has written no status yet.
    is_new: bool
    # What the gauges count it as.
    counted: tuple[str, ...]


class Watches:
    """Pods and their like are watched only in a namespace that has a release."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        cache.by_namespace = PODS, REPLICA_SETS, CONTROLLER_REVISIONS, ENDPOINT_SLICES
        self.rollouts: Store[RolloutFacts] = cache.store(
            ROLLOUTS,
            keeps_up_to=math.inf,
            facts=_rollout_facts,
            indexes={
                "mark": lambda entry: [entry.facts.mark],
                "workload": lambda entry: [entry.facts.workload],
                "new": lambda entry: [entry.facts.mark[0]] if entry.facts.is_new else [],
                "counted": lambda entry: entry.facts.counted,
            },
        )
        self.traffic_routings = cache.store(
            TRAFFIC_ROUTINGS,
            keeps_up_to=math.inf,
            facts=lambda obj: shared_status_of(obj).phase or SharedPhase.INITIAL,
            indexes={"phase": lambda entry: [entry.facts]},
        )
        self.workloads = [
            cache.store(each, labels=MARKS, facts=_sources, indexes={"source": lambda entry: entry.facts})
            for each in WORKLOAD_RESOURCES.values()
        ]
        cache.store(CONTROLLER_REVISIONS, labels=[RECORD_LABEL], only=RECORD_LABEL)
        cache.store(AUTOSCALERS, clues=CLUES[AUTOSCALERS])
        cache.store(NAMESPACES, keeps_up_to=math.inf)
        cache.store(ROLLOUT_POLICIES, keeps_up_to=math.inf)
        cache.store(INGRESS_CLASSES, keeps_up_to=math.inf)
        for resource in (*POLICY_RESOURCES, TARGET_GROUP_BINDINGS):
            cache.store(resource)

    def markable(self, scripted: Iterable[Resource]) -> list[Store[Any]]:
        """The kinds on which a release leaves its marks."""
        kinds = dict.fromkeys([SERVICES, DISRUPTION_BUDGETS, *ROUTE_RESOURCES.values()])
        stores = [self.cache.store(kind, labels=MARKS, clues=CLUES[kind]) for kind in kinds]
        stores += [self.cache.store(kind, labels=MARKS) for kind in scripted]
        return [*self.workloads, *dict.fromkeys(stores)]


def _rollout_facts(rollout: Json) -> RolloutFacts:
    namespace, target, status = namespace_of(rollout), target_of(rollout), status_of(rollout)
    ready = status.condition("Ready")
    facts = {"blocked": status.blocker, "approval": ready and ready.reason == "WaitingForApproval"}
    facts["bypassed"] = ready and ready.reason == Ending.BYPASSED
    names_checks = dig(rollout, "spec", "analysis") is not None or status.policy
    return RolloutFacts(
        (namespace, label_value(name_of(rollout))),
        (target.kind, namespace, target.workload),
        shared_by(rollout),
        bool(status.analysis or status.check_run or (names_checks and (status.release or status.watch))),
        status.release is not None,
        not status.format_version,
        (status.phase or Phase.INITIAL, *(fact for fact, holds in facts.items() if holds)),
    )


def _sources(workload: Json) -> tuple[tuple[str, str], ...]:
    """The ConfigMaps and Secrets that a Rollout's workload follows or, if it is protected, uses."""
    mark = labels_of(workload).get(ROLLOUT_LABEL, "")
    state = decode_state(state_text_of(workload)) if mark else None
    used = references(mapping_at(workload, "spec", "template", "spec")) if is_protected_by(mark) else {}
    return tuple((namespace_of(workload), source) for source in {*used, *(state.sources if state else ())})
