"""Which pods stop at once, while proxies may still send them requests."""

from typing import Final

from rules.kube.containers import main_containers
from rules.kube.objects import Json, annotations_of, dig, mappings_at

# On a Rollout, "false" turns draining off.
SWITCH_ANNOTATION: Final = "tidegate.dev/drain"
# On a pod: the seconds that were added, or 0 if a pod with them was refused.
PRE_STOP_ANNOTATION: Final = "tidegate.dev/pre-stop"
GRACE: Final = "terminationGracePeriodSeconds"


def is_switched_off(rollout: Json) -> bool:
    return annotations_of(rollout).get(SWITCH_ANNOTATION, "").lower() == "false"


def needs_drain(pod: Json) -> bool:
    """A grace period of 0 asks for no delay at all."""
    is_decided = PRE_STOP_ANNOTATION in annotations_of(pod)
    return not is_decided and dig(pod, "spec", GRACE) != 0 and bool(without_pre_stop(pod))


def without_pre_stop(pod: Json) -> list[Json]:
    """Sidecars among the init containers are stopped only after these."""
    return [each for each in main_containers(pod) if not dig(each, "lifecycle", "preStop")]


def stops_at_once(pod: Json) -> bool:
    """Whether it was made without the sleep, and has a container to stop."""
    return needs_drain(pod) and has_container(pod)


def has_container(pod: Json) -> bool:
    return any(each.get("containerID") for each in mappings_at(pod, "status", "containerStatuses"))
