"""What a pod's status says of how it and its containers ended, or why they never began."""

import re
from typing import Final

from rules.kube.containers import main_containers
from rules.kube.objects import Json, condition_of, dig, mapping_at, mappings_at

# Under this, the runtime's own first process may not fit. The kubelet tells of that only in an Event.
_LEAST_MEMORY: Final = 12 * 2**20
_UNITS: Final = {"m": 1e-3, "": 1, "k": 1e3, "Ki": 2**10, "M": 1e6, "Mi": 2**20}


def has_ended(pod: Json) -> bool:
    """A ReplicaSet replaces such a pod, and does not delete it."""
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_disrupted(pod: Json) -> bool:
    return condition_of(pod, "DisruptionTarget").get("status") == "True"


def container_statuses(pod: Json) -> list[Json]:
    status = pod.get("status")
    return mappings_at(status, "initContainerStatuses") + mappings_at(status, "containerStatuses")


def is_oom_kill(end: Json) -> bool:
    """A kill before the container's command begins is a StartError, with the cause in its message."""
    return end.get("reason") == "OOMKilled" or "init was OOM-killed" in end.get("message", "")


def was_oom_killed(container: Json) -> bool:
    return is_oom_kill(
        mapping_at(container, "state", "terminated") or mapping_at(container, "lastState", "terminated")
    )


def too_little_memory(pod: Json) -> str | None:
    """The pod's limit, if it leaves no room for a sandbox. One container with no limit lifts it."""
    spec = mapping_at(pod, "spec")
    holders = [spec] if dig(spec, "resources", "limits", "memory") else main_containers(pod)
    limits, total = [str(dig(each, "resources", "limits", "memory")) for each in holders], 0.0
    for limit in limits:
        if not (parts := re.fullmatch(r"([0-9]+)(m|k|Ki|Mi?|)", limit)):
            return None
        total += int(parts[1]) * _UNITS[parts[2]]
    return " + ".join(limits) if 0 < total < _LEAST_MEMORY else None
