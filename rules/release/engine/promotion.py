"""The promotion. The pin goes before the old pods do, and the routes let go of the canary before it goes."""

from datetime import datetime
from typing import Final

from rules.api.spec import Step
from rules.marks import Hold, hold_of, is_paused
from rules.release.engine import aftermath, canary, draining, shares
from rules.release.model.actions import POD_POLL_SECONDS, NextAction, Notice, Wait
from rules.release.model.context import ReleaseContext, Task
from rules.release.model.records import recorded
from rules.release.pods import budgets, pods_of
from rules.release.status.report import close
from rules.release.traffic import pins, propagation, refusals, retiring
from rules.workloads import subject_of

# Room may come by itself: old pods leave a quota as they stop, and a cluster autoscaler adds nodes.
_QUOTA_SECONDS: Final = 5.0
_SCHEDULER_SECONDS: Final = 30.0


def lock(context: ReleaseContext) -> NextAction:
    """Reached once the Deployment is labelled as promoting, so that the webhook leaves it unpaused."""
    release = context.release
    context.notices.append(Notice("Promoting", f"promoting revision {release.revision}"))
    pods = pods_of(context)
    moves = context.moving_services and pods.has_canary and not pods.obstacle()
    if moves or (release.target.blue_green and not release.direct):
        context.begin(Task.GROW_FULLY)
    else:
        _begin_unpin(context)
    return None


def grow_fully(context: ReleaseContext) -> NextAction:
    if action := (
        canary.kept(context, may_shrink=False)
        or canary.ready(context)
        or propagation.propagated(context)
        or refusals.before_split(context)
    ):
        return action
    release = context.release
    # The Service itself switches if it moves. And the canary is not sized for other owners' requests.
    if release.direct or not release.target.blue_green or pins.is_shared(context, context.seen.service):
        _begin_unpin(context)
        return None
    if refusals.begins_registration(context):
        return None
    context.release.routed = Step(traffic="100%") if context.release.target.routing else None
    context.begin(Task.ROUTE_ALL)
    return None


def route_all(context: ReleaseContext) -> NextAction:
    if action := propagation.propagated(context):
        return action
    _begin_unpin(context)
    return None


def _begin_unpin(context: ReleaseContext) -> None:
    context.release.pinned = False
    context.begin(Task.UNPIN)


def unpin(context: ReleaseContext) -> NextAction:
    return context.begin_unless(propagation.propagated(context), Task.RESUME)


def resume(context: ReleaseContext) -> NextAction:
    return context.begin_unless(pods_of(context).resume(), Task.ROLL)


def has_resumed(context: ReleaseContext) -> bool:
    workload = context.seen.workload
    promoting = context.release.task == Task.RESUME and hold_of(workload) == Hold.PROMOTING
    return promoting and not is_paused(workload)


def roll(context: ReleaseContext) -> NextAction:
    pods = pods_of(context)
    action = pods.promote()
    if isinstance(action, Wait) and (lack := pods.lack_of_room()):
        return _make_room(context, action, *lack)
    if action:
        return action
    context.await_propagation()
    context.begin(Task.ROUTE_BACK)
    return None


def _make_room(context: ReleaseContext, wait: Wait, cause: str, since: datetime | None) -> NextAction:
    """Gives up the canary early if it holds the room that the roll needs. Its traffic goes first."""
    seen, release = context.seen, context.release
    may_get_a_node = cause.endswith("Unschedulable") and not release.most_pods
    patience = _SCHEDULER_SECONDS if may_get_a_node else _QUOTA_SECONDS
    if since and (left := patience - context.since(since)) > 0:
        return Wait(wait.message, left)
    if short := shares.handover(context):
        return short
    if release.routed:
        release.routed = None
        context.await_propagation()
        message = f"the canary makes room for {subject_of(seen.workload)}: {cause}"
        context.notices.append(Notice("TrafficWithdrawn", message))
        return None
    if seen.canary and not release.needs_room and (action := propagation.propagated(context)):
        return action
    release.needs_room = True
    if action := canary.deleted(context):
        return action
    blocked = "" if seen.canary_pods else "RollStalled"
    return Wait(f"{wait.message}; {cause}", POD_POLL_SECONDS, blocked)


def route_back(context: ReleaseContext) -> NextAction:
    # The first wait sees the new pods into the Service; the second sees the routes let go.
    if action := propagation.propagated(context) or _handover(context) or draining.stopped(context):
        return action
    if context.release.routed:
        context.release.routed = None
    else:
        context.begin(Task.RETIRE)
    return None


def _handover(context: ReleaseContext) -> Wait | None:
    # A newer template may be the cure for pods that have failed since the roll.
    return shares.handover(context) if context.seen.revision == context.release.revision else None


def retire(context: ReleaseContext) -> NextAction:
    seen, promoted = context.seen, context.promoted
    if action := _handover(context) or canary.deleted(context) or budgets.join(seen):
        return action
    # Before the record, so that an abort until then still finds the old revision stable.
    if wait := retiring.canary_stopped(context):
        return wait
    if promoted and not context.leaving and (action := recorded(seen, promoted)):
        return action
    aftermath.begin(context)
    return close(context, None)
