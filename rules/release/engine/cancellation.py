"""Every ending but a promotion.

The canary keeps its requests until the stable pods can take them. The pin then outlives the canary pods,
which therefore get no more.
"""

from rules.kube.objects import is_ready, labels_of, uid_of
from rules.marks import REVISION_LABEL, is_held, is_paused, revision_of
from rules.release.engine import canary, checks, group, helm, idle, obstacles, shares
from rules.release.model import rejection
from rules.release.model.actions import NextAction, Wait
from rules.release.model.context import FAILURES, ROLL_TASKS, Ending, ReleaseContext, Task
from rules.release.model.stable import has_change
from rules.release.pods import budgets, health, pods_of
from rules.release.status.report import announce_ending, close
from rules.release.traffic import moves, propagation, refusals
from rules.release.traffic.shared import stage_of


def cause(context: ReleaseContext) -> Ending | None:
    """Why the open release cannot go on."""
    seen, release, pods = context.seen, context.release, pods_of(context)
    if seen.workload is None or uid_of(seen.workload) != release.workload_uid:
        return Ending.WORKLOAD_DELETED
    if context.status.aborted_revision == release.revision:
        return Ending.ABORTED
    if context.leaving and release.task not in ROLL_TASKS:
        return context.leaving
    if (revision := seen.revision) != release.revision:
        if pods.stable and revision_of(pods.stable.data) == revision:
            return Ending.ROLLED_BACK
        # A newer template that takes no steps does not wait for the roll either.
        can_finish = release.task == Task.ROLL and pods.can_finish and not idle.is_direct(context)
        if release.halt or not (can_finish or release.task in (Task.ROUTE_BACK, Task.RETIRE)):
            return Ending.SUPERSEDED
    if not release.direct and (failed := checks.failure(context)):
        release.ending_detail = failed
        return Ending.PARTNER_FAILED if failed == group.failure(context) else Ending.ANALYSIS_FAILED
    if pods.is_shut_out:
        return Ending.NO_ROOM
    if context.is_overdue(pods.late_since):
        if release.task in ROLL_TASKS and (promoted := context.promoted):
            release.ending_detail = health.trouble(promoted.source, promoted.pods) or ""
        return Ending.DEADLINE
    if release.direct or release.task in ROLL_TASKS:
        return None
    if given_up := helm.failure(context):
        release.ending_detail = given_up
        return Ending.UPGRADE_FAILED
    foreign_revision = seen.canary and labels_of(seen.canary).get(REVISION_LABEL) != release.revision_label
    retargeted = pods.target_in(context.spec) != release.target or not context.spec.steps
    if foreign_revision or retargeted or obstacles.obstacle(context, release.target):
        return Ending.INTERRUPTED
    return None


def begin(context: ReleaseContext, ending: Ending) -> None:
    release = context.release
    if ending in FAILURES:
        rejection.reject_release(context.status)
    release.ending, release.unready_start_time, release.refusal = ending, None, None
    release.draining, release.drain_start_time = [], None
    release.kept_stage = stage_of(release) if release.shared_routing else ""
    context.begin(Task.WITHDRAW)
    if not (_handover(context) or _give_back(context)):
        _unroute(context)


def _unroute(context: ReleaseContext) -> None:
    if context.release.routed:
        # Somebody else may have restored the routes just now, which leaves the engine nothing to write.
        context.await_propagation()
    context.release.routed, context.release.kept_stage = None, ""


def _handover(context: ReleaseContext) -> Wait | None:
    return shares.handover(context, hurries=context.release.task != Task.WITHDRAW or _gives_way(context))


def _give_back(context: ReleaseContext) -> NextAction:
    return None if _gives_way(context) else shares.give_back(context)


def _gives_way(context: ReleaseContext) -> bool:
    """Whether a release with no steps is to follow."""
    return idle.is_direct(context) and has_change(context) and not context.leaving


def _serve_on(context: ReleaseContext, wait: Wait) -> NextAction:
    """A release with no steps needs no stable pod, so it inherits the canary, behind the user's Service."""
    if not _gives_way(context):
        return wait
    if context.release.pinned:
        context.release.pinned = False
    elif action := propagation.propagated(context):
        return action
    else:
        announce_ending(context, Ending(context.release.ending))
        idle.start(context, pinned=False)
    return None


def decide_pin(context: ReleaseContext) -> None:
    """Keeps requests from the canary pods, where the stable pods can take them all and will stay."""
    seen, release = context.seen, context.release
    at_rest = seen.workload is None or is_paused(seen.workload)
    wanted = release.pinned
    if not wanted and release.task != Task.RESTORE and seen.canary_pods:
        pods = pods_of(context)
        is_serving = pods.stable is None or any(map(is_ready, pods.stable.pods))
        wanted = is_serving and pods.reverting() is None and not _handover(context)
    release.pinned = context.can_pin and at_rest and wanted


def withdraw(context: ReleaseContext) -> NextAction:
    routed = context.release.routed
    refusals.watch_split(context)
    if context.release.routed != routed:
        return None
    if wait := _handover(context) or moves.switched_back(context):
        return _serve_on(context, wait)
    if action := _give_back(context):
        return action
    if routed or context.release.kept_stage:
        _unroute(context)
        return None
    return context.begin_unless(propagation.propagated(context), Task.DISCARD)


def discard(context: ReleaseContext) -> NextAction:
    if wait := _handover(context):
        return _serve_on(context, wait)
    if action := canary.deleted(context) or pods_of(context).discard(is_patient=_is_patient(context)):
        return action
    if idle.can_start(context):
        announce_ending(context, Ending(context.release.ending))
        idle.start(context, pinned=context.release.pinned)
    else:
        context.release.pinned = False
        context.begin(Task.RESTORE)
    return None


def restore(context: ReleaseContext) -> NextAction:
    action = budgets.join(context.seen) or idle.needless_hold_lifted(context)
    if not action and _is_patient(context):
        action = pods_of(context).reverting()
    return action or close(context, Ending(context.release.ending))


def _is_patient(context: ReleaseContext) -> bool:
    """If the stable pods never come back, the release ends all the same, and the idle Rollout tries on."""
    gives_up = idle.is_direct(context) or context.is_overdue(context.release.task_start_time)
    return is_held(context.seen.workload) and not gives_up
