"""Which decisions may not rest on a cache, and what is read again before they are carried out.

Most writes need nothing: an update names the version that it replaces, and the cache holds all of the
engine's own writes. That leaves those which would do harm if another object had changed a moment ago.
"""

from typing import Final

from rules.api.policy import is_made
from rules.api.status import Condition, RolloutStatus, status_of
from rules.kube.objects import Json, name_of
from rules.kube.services import aim_of
from rules.marks import is_paused
from rules.release.model.actions import (
    Create,
    Delete,
    Evict,
    Relabel,
    SetConditions,
    SetRoutes,
    SetStatus,
    Update,
    Wait,
    Write,
)
from rules.release.model.context import PASSING_ENDINGS, ROLL_TASKS, SWITCH_TASKS, Ending, Task
from rules.release.model.field_owners import has_owners_to_restore
from rules.release.model.observed import Observed, target_of
from rules.routing import ROUTE_KINDS
from rules.workloads import kind_named

_NOTHING: Final[frozenset[str]] = frozenset()
_PODS: Final = frozenset({"Pod"})
# The endings that the engine concludes from objects other than the Rollout.
_INFERRED: Final[frozenset[str]] = frozenset(
    {*PASSING_ENDINGS, Ending.WORKLOAD_DELETED, Ending.ROLLED_BACK, Ending.DEADLINE}
)


def kinds_to_confirm(seen: Observed, action: SetStatus[RolloutStatus] | Write | Wait) -> frozenset[str]:
    workload = target_of(seen.rollout).kind
    everything_about_pods = _PODS | {workload, kind_named(workload).revision_kind}
    match action:
        case SetRoutes(step) if step:
            # Requests must not go to a canary that has just died.
            return _PODS
        case SetConditions():
            # The webhook may have marked the Rollout and its workload as pending a moment ago.
            return frozenset({"Rollout"})
        case Relabel():
            return _NOTHING
        case Update(obj) if obj["kind"] == "Service" and _opens_to_approved(seen, obj):
            return _NOTHING
        case Update(obj) if obj["kind"] == "Service" and has_owners_to_restore(obj):
            # A selector must not leave out a pod that has just come, or lead to pods that have just died.
            return everything_about_pods - {workload}
        case Evict(obj) | Delete(obj) | Update(obj) | Create(obj) if obj["kind"] in ("Pod", "ReplicaSet"):
            return everything_about_pods
        case Update(obj) if _moves_pods(seen, obj):
            # An abort must not be overtaken.
            return everything_about_pods - {workload} | {"Rollout"}
        case SetStatus(status) if _is_ready(status.condition("Ready")) and not _was_ready(seen):
            if status_of(seen.rollout).pending:
                # The mark has lapsed, perhaps only because a watch lags behind the write that it was for.
                return frozenset({workload, "Service", *(each.kind for each in ROUTE_KINDS)})
            # A pipeline must not read the last release's success as that of the template just applied.
            return _NOTHING if _is_first_of_made(seen) else frozenset({workload})
        case SetStatus(status) if _skips_steps(status) and not _skips_steps(status_of(seen.rollout)):
            # The app may have been down only as the cache has it. At a timed pause, its pods alone say so.
            return _PODS if _is_in_timed_pause(seen) else everything_about_pods
        case SetStatus(status) if _ending_of(status) in _INFERRED - {_ending_of(status_of(seen.rollout))}:
            # An ending is never taken back.
            routes = {route.provider.ref.kind for route in seen.routes}
            return everything_about_pods | {"Service", *routes}
    return _NOTHING


def _moves_pods(seen: Observed, desired: Json) -> bool:
    stored = seen.workload
    if stored is None or (desired["kind"], name_of(desired)) != (stored["kind"], name_of(stored)):
        return False
    return is_paused(stored) and (not is_paused(desired) or desired["spec"] != stored["spec"])


def _opens_to_approved(seen: Observed, desired: Json) -> bool:
    """A promotion that only shortens a selector leaves out no pod, and lets in none that is not approved."""
    release = status_of(seen.rollout).release
    stored = next((each for each in seen.services if name_of(each) == name_of(desired)), None)
    if not (stored and release and release.task == Task.UNPIN):
        return False
    before, after = aim_of(stored), aim_of(desired)
    return after.selector.items() < before.selector.items() and after.target_ports == before.target_ports


def _is_in_timed_pause(seen: Observed) -> bool:
    release = status_of(seen.rollout).release
    step = release.step if release and release.task == Task.PAUSE else None
    return step is not None and step.pause.duration is not None


def _skips_steps(status: RolloutStatus) -> bool:
    release = status.release
    is_promoted = release is not None and release.task in (*SWITCH_TASKS, *ROLL_TASKS)
    return release is not None and is_promoted and not release.approved


def _ending_of(status: RolloutStatus) -> str:
    return status.release.ending if status.release else ""


def _is_first_of_made(seen: Observed) -> bool:
    """It has had no release, and a change to its marked workload writes to the status first."""
    return is_made(seen.rollout) and not status_of(seen.rollout).format_version


def _was_ready(seen: Observed) -> bool:
    return _is_ready(status_of(seen.rollout).condition("Ready"))


def _is_ready(condition: Condition | None) -> bool:
    return condition is not None and condition.status == "True"
