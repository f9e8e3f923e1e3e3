"""Pods under a Rollout that read a live source in place of their revision's copy."""

from collections.abc import Sequence

from rules.config.references import mounted, references
from rules.config.snapshots.marker import Copy, copies_in
from rules.config.snapshots.pods import marker_for
from rules.config.workload import Workload
from rules.kube.containers import main_containers
from rules.kube.objects import Json, dig, is_ready, mapping_at, mappings_at, name_of
from rules.text import counted, listed


def missed_by(pod: Json, workload: Workload) -> list[Copy]:
    referenced = references(mapping_at(pod, "spec"))
    return [copy for copy in copies_in(marker_for(pod, workload), referenced) if copy.source in referenced]


def has_started_since(pod: Json, time: str) -> bool:
    """A container reads its variables again each time that it starts."""
    restarted = (each for each in mappings_at(pod, "status", "containerStatuses") if each.get("restartCount"))
    ends = [dig(each, "lastState", "terminated", "finishedAt") or "" for each in restarted]
    return bool(max([pod["metadata"]["creationTimestamp"], *ends]) > time)


def next_to_replace(strays: Sequence[Json], pods: Sequence[Json]) -> Json | None:
    """One that serves goes only while all the others do."""
    unready = next((pod for pod in strays if not is_ready(pod)), None)
    return unready or (strays[0] if strays and all(map(is_ready, pods)) else None)


def exposure(workload: Workload, pods: Sequence[Json]) -> str:
    """What to say of running pods whose mounted files follow a live ConfigMap, or nothing."""
    exposed = {
        (name_of(pod), copy.source)
        for pod in pods
        for copy in missed_by(pod, workload)
        if copy.source in _updated_in_place(pod)
    }
    if not exposed:
        return ""
    names, sources = (sorted(set(each)) for each in zip(*exposed, strict=True))
    return (
        f"the files of {listed(sources)} change at once in {counted(len(names), 'pod')} ({listed(names)}), "
        "with no canary, because they started without a copy"
    )


def _updated_in_place(pod: Json) -> frozenset[str]:
    mounts = (each for one in main_containers(pod) for each in mappings_at(one, "volumeMounts"))
    whole = {each.get("name") for each in mounts if not (each.get("subPath") or each.get("subPathExpr"))}
    return mounted(
        {"volumes": [each for each in mappings_at(pod, "spec", "volumes") if each.get("name") in whole]}
    )
