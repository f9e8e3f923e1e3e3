"""After a promotion, the canary's pods leave the user's Service before they stop, and until they have.

Kubernetes only marks a terminating pod in the endpoints. A proxy that ignores the mark uses the pod until
the kubelet has reported it unready, and that can be after it is gone.
"""

from typing import Final

from rules.kube.objects import Json, condition_of, name_of
from rules.marks import is_held
from rules.release.model.actions import POLL_SECONDS, Wait
from rules.release.model.context import ReleaseContext, Task
from rules.release.pods import health, stopping
from rules.release.traffic import behind

# Twice the default grace period. A pod that takes longer does not hold up the release.
_LONGEST_SECONDS: Final = 60


def canary_pods_kept_out(context: ReleaseContext) -> list[Json]:
    """The Service is then pinned to the promoted revision."""
    seen, release = context.seen, context.status.release
    if not (release and release.task in (Task.ROUTE_BACK, Task.RETIRE) and context.can_pin):
        return []
    if context.leaving or not any(route.provider.abilities.uses_stopping_pods for route in seen.routes):
        return []
    if release.task == Task.RETIRE and context.since(release.task_start_time) >= _LONGEST_SECONDS:
        return []
    promoted, service = context.promoted, seen.service
    if not (promoted and service and (seen.revision == release.revision or is_held(seen.workload))):
        return []
    aim = behind.live_aim(service)
    # A pin by hash would cut another owner's pods out.
    if seen.waits(service) or aim.among(behind.other_owners_pods(context)):
        return []
    if len(behind.ready(aim.among(promoted.pods))) < max(1, health.enough(seen.replicas)):
        return []
    serving = (pod for pod in seen.canary_pods if condition_of(pod, "Ready").get("status") == "True")
    return list(filter(stopping.has_container, serving))


def canary_stopped(context: ReleaseContext) -> Wait | None:
    pods = canary_pods_kept_out(context)
    return Wait(f"waiting for canary pod {name_of(pods[0])} to stop", POLL_SECONDS) if pods else None
