"""A VerticalPodAutoscaler finds pods by their top controller, so it never sizes the canary's."""

from typing import Final

from rules.kube.containers import main_containers
from rules.kube.objects import Json, annotations_of, clone, dig, is_ready
from rules.marks import template_of
from rules.release.pods import health
from rules.workloads import Revision

# What it leaves on a pod that it has seen at its creation, or resized since.
_MARKS: Final = ("vpaObservedContainers", "vpaUpdates", "vpaInPlaceUpdated")
_PARTS: Final = ("requests", "limits")


def sized_like(template: Json, stable: Revision | None) -> Json:
    """`template` with the stable pods' present CPU and memory, unless it changes them itself."""
    pods = [pod for pod in stable.pods if annotations_of(pod).keys() & _MARKS] if stable else []
    if not (stable and pods):
        return template
    result, pod = clone(template), max(pods, key=lambda pod: (is_ready(pod), health.created(pod)))
    written, live = _containers(template_of(stable.data)), _containers(pod)
    for name, container in _containers(result).items():
        for resource in ("cpu", "memory") if name in written and name in live else ():
            if _amounts(container, resource) == _amounts(written[name], resource):
                for part, amount in _amounts(live[name], resource).items():
                    container.setdefault("resources", {}).setdefault(part, {})[resource] = amount
    return result


def _containers(pod: Json) -> dict[str, Json]:
    return {each["name"]: each for each in main_containers(pod)}


def _amounts(container: Json, resource: str) -> dict[str, str]:
    return {part: amount for part in _PARTS if (amount := dig(container, "resources", part, resource))}
