"""`Ready`, `Reconciling` and `Stalled`: the conditions by which Helm, Flux and kubectl judge any object.

A deploy tool looks a few milliseconds after its last write, which is too soon for the controller. So the
webhook marks the Rollout as pending before it admits the write, and the controller clears the mark.
"""

from datetime import datetime
from typing import Final, Literal, TypeAlias

from rules.api.status import Condition, Pending, RolloutStatus
from rules.kube.objects import Json, is_current
from rules.marks import is_held, is_paused, revision_of
from rules.release.model.context import CANCEL_TASKS, STEP_TASKS, Ending, ReleaseContext, Task
from rules.release.model.rejection import is_rejected, note_apply
from rules.release.status import losses
from rules.release.status.conditions import drop_condition, set_condition
from rules.release.traffic.waiting import has_change_to_make
from rules.workloads import kind_of, subject_of

Kind: TypeAlias = Literal["Ready", "Reconciling", "Stalled"]
# How long an admitted write may take to be stored, and an apply to bring the rest of its objects.
APPLY_SECONDS: Final = 10.0
CONFIG_PENDING: Final = "changed, and is about to be released"
# The cluster may mend these by itself, or a deadline ends them.
_PASSING: Final = (
    "CanaryNotReady",
    "CanaryPodsRemain",
    "EndpointsNotReady",
    "NoData",
    "RestartStalled",
    "RouteNotRemoved",
    "SourceUnavailable",
    "StableNotReady",
)


def mark_pending(
    status: RolloutStatus, now: datetime, stored: Json, incoming: Json, sources: list[str]
) -> bool:
    """For a write to the Deployment that is being admitted. Returns whether it changed the status."""
    stalled = status.condition("Stalled")
    is_new = revision_of(stored) != revision_of(incoming)
    # The same apply may bring the missing route or Service a moment later.
    if not (is_new or sources or (stalled and status.blocker) or status.template_restored):
        return False
    note_apply(status)
    if is_new or sources:
        losses.note(status, now, stored, losses.of_replicas(stored, incoming, now))
    set_pending(status, now, stored, sources)
    return True


def set_pending(status: RolloutStatus, now: datetime, workload: Json, sources: list[str]) -> None:
    status.pending = Pending(time=now, replaces=revision_of(workload))
    if status.blocker:
        # The write may be its cure, so it must not fail this apply before the engine has looked again.
        status.blocker.last_transition_time = now
    _set(status, now, "Reconciling", *_pending(sources))


def is_announced(status: RolloutStatus) -> bool:
    """Whether a deploy tool would wait as it is, until the controller has seen one more change."""
    return bool((status.pending or status.release) and status.condition("Reconciling"))


def awaits_config(status: RolloutStatus) -> bool:
    return (
        reconciling := status.condition("Reconciling")
    ) is not None and reconciling.reason == "ConfigPending"


def report_readiness(context: ReleaseContext) -> None:
    seen, status = context.seen, context.status
    if pending := status.pending:
        is_lost = not seen.pending_config and context.since(pending.time) >= APPLY_SECONDS
        if is_lost or pending.replaces != revision_of(seen.workload or {}):
            status.pending = None
    _set(status, context.now, *_state(context))


def _state(context: ReleaseContext) -> tuple[Kind, str, str]:
    seen, status, workload = context.seen, context.status, context.seen.workload
    if context.leaving == Ending.BYPASSED and not (status.release or is_held(workload)):
        return "Ready", Ending.BYPASSED, status.message
    if status.pending or seen.pending_config:
        return "Reconciling", *_pending(seen.pending_config)
    release, blocker, ended = status.release, status.blocker, status.condition("Succeeded")
    is_refused = status.template_restored or (is_held(workload) and is_rejected(context, workload or {}))
    if release is None and is_refused:
        if ended and ended.status == "False":
            return "Stalled", ended.reason, ended.message
        return "Stalled", "Aborted", status.message
    if blocker and _needs_a_person(context, blocker):
        return "Stalled", blocker.reason, blocker.message
    if reason := _held_up_by(context):
        return "Reconciling", reason, status.message
    if release:
        waits = release.task == Task.PAUSE and context.step.pause.duration is None and not release.approved
        reason = (
            "Cancelling" if release.task in CANCEL_TASKS else "WaitingForApproval" if waits else "Releasing"
        )
        return "Reconciling", reason, status.message
    subject = subject_of(workload)
    if is_held(workload) and context.leaving:
        return "Stalled", "Disabled", f"the Rollout is disabled, and {subject} stays paused"
    if workload is None or blocker or is_held(workload) or not (context.leaving or seen.marked(workload)):
        return "Reconciling", "Pending", status.message or "Tidegate is taking the Rollout up"
    # The engine has writes to make before it finds such a change blocked.
    if has_change_to_make(seen):
        return "Reconciling", *_pending([])
    pods = kind_of(workload).counts(workload)
    # Scaling is no change of template, so a Rollout that is Ready stays so while Kubernetes catches up.
    was_ready = (ready := status.condition("Ready")) is not None and ready.status == "True"
    old = pods.existing - pods.updated
    if old > kind_of(workload).left_to_owner(workload) or not (is_current(workload) or was_ready):
        if is_paused(workload):
            return "Reconciling", "PausedByOwner", status.message
        return "Reconciling", "Rolling", f"{subject} has not finished rolling"
    if pods.desired and not (pods.available or was_ready):
        return "Reconciling", "Rolling", f"{subject} has no available pod"
    but = f", but for {old} that its updateStrategy leaves to you" if old > 0 else ""
    return "Ready", "UpToDate", f"the pods of {subject} run its template{but}"


def _held_up_by(context: ReleaseContext) -> str:
    seen, release, change = context.seen, context.status.release, context.status.group
    is_unstarted = release is None and is_held(seen.workload) and not context.leaving
    if not (is_unstarted or (release and release.task in STEP_TASKS)):
        return ""
    if seen.freeze:
        return "Frozen"
    if change and change.passed:
        return "WaitingForGroup"
    return (
        "WaitingForTurn"
        if change and is_unstarted and context.spec.after and not context.status.blocker
        else ""
    )


def _needs_a_person(context: ReleaseContext, blocker: Condition) -> bool:
    release = context.status.release
    is_lag = blocker.reason == "RouteNotAccepted" and not (release and release.refusal)
    return (
        not (is_lag or blocker.reason in _PASSING)
        and context.since(blocker.last_transition_time) >= APPLY_SECONDS
    )


def _pending(sources: list[str]) -> tuple[str, str]:
    if sources:
        return "ConfigPending", f"{', '.join(sources)} {CONFIG_PENDING}"
    return "Pending", "a change is being applied"


def _set(status: RolloutStatus, now: datetime, kind: Kind, reason: str, message: str) -> None:
    set_condition(status, now, "Ready", kind == "Ready", reason, message)
    for other in ("Reconciling", "Stalled"):
        if other == kind:
            set_condition(status, now, other, True, reason, message)
        else:
            drop_condition(status, other)
