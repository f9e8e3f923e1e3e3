"""Finds the Rollouts that name a workload, without going through all of a large namespace's."""

from collections import defaultdict
from collections.abc import Iterable

from cluster.api import Api
from cluster.resources import ROLLOUTS
from rules.api.policy import PROTECTS_LABEL, is_made
from rules.kube.objects import Json, namespace_of
from rules.protect.shapes import rollout_name
from rules.release.admission import rollouts_of
from rules.release.model.observed import target_of


async def rollouts_naming(api: Api, namespace: str, kind: str, name: str) -> list[Json]:
    """The first releases it. Of those that Tidegate made, only the one with the workload's name can."""
    written = await api.list(ROLLOUTS, namespace, labels=f"!{PROTECTS_LABEL}", optional=True)
    named = await api.find(ROLLOUTS, namespace, rollout_name(kind, name))
    return rollouts_of(kind, name, [*written, *([named] if named and is_made(named) else [])])


def workload_key(rollout: Json) -> tuple[str, str, str]:
    """Namespace, kind and name."""
    target = target_of(rollout)
    return namespace_of(rollout), target.kind, target.workload


def by_workload(rollouts: Iterable[Json]) -> defaultdict[tuple[str, str, str], list[Json]]:
    found = defaultdict(list)
    for rollout in rollouts:
        found[workload_key(rollout)].append(rollout)
    return found
