"""The promotion. The pin goes before the old pods do, and the routes let go of the canary before it goes."""

from rules.objects import Json, name_of
from rules.release import goals
from rules.release.actions import Need, Notice, Update, Wait
from rules.release.marks import Hold, hold_of, is_held, is_paused, with_hold
from rules.release.observed import condition_of, count, is_current
from rules.release.report import close
from rules.release.turn import Task, Turn
from rules.rollouts.spec import Step


def lock(turn: Turn) -> Need:
    """Reached once the Deployment is labelled as promoting, so that the webhook refuses changes."""
    turn.notices.append(Notice("Promoting", f"promoting revision {turn.release.revision}"))
    if turn.release.target.blue_green:
        turn.begin(Task.GROW_FULLY)
    else:
        _begin_unpin(turn)
    return None


def grow_fully(turn: Turn) -> Need:
    if need := goals.canary_kept(turn, may_shrink=False) or goals.canary_ready(turn) or goals.settled(turn):
        return need
    turn.release.routed = Step(traffic="100%") if turn.release.target.routing else None
    turn.begin(Task.ROUTE_ALL)
    return None


def route_all(turn: Turn) -> Need:
    if need := goals.settled(turn):
        return need
    _begin_unpin(turn)
    return None


def _begin_unpin(turn: Turn) -> None:
    turn.release.pinned = False
    turn.begin(Task.UNPIN)


def unpin(turn: Turn) -> Need:
    if need := goals.settled(turn):
        return need
    turn.begin(Task.RESUME)
    return None


def resume(turn: Turn) -> Need:
    assert turn.seen.deployment is not None
    return Update(with_hold(turn.seen.deployment, turn.seen.mark, Hold.PROMOTING, paused=False))


def has_resumed(turn: Turn) -> bool:
    deployment = turn.seen.deployment
    promoting = turn.release.task == Task.RESUME and hold_of(deployment) == Hold.PROMOTING
    return promoting and not is_paused(deployment)


def roll(turn: Turn) -> Need:
    deployment = turn.seen.deployment
    assert deployment is not None
    if is_held(deployment):
        return resume(turn)
    # A Rollout that is being deleted or disabled leaves the rest of the roll to Kubernetes.
    over = turn.leaving or _has_rolled(deployment)
    stalled = is_current(deployment) and (
        condition_of(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded"
    )
    if (over or stalled) and hold_of(deployment):
        return Update(with_hold(deployment, turn.seen.mark, None, paused=is_paused(deployment)))
    turn.unsettle()
    name = f"Deployment {name_of(deployment)}"
    if over:
        turn.begin(Task.ROUTE_BACK)
        return None
    if stalled:
        return Wait(
            f"{name} has stopped rolling; mend its pods, or apply another template", blocked="RollStalled"
        )
    if is_paused(deployment):
        return Wait(f"{name} was paused in mid-roll; resume it", blocked="RollStalled")
    updated = count(deployment, "status", "updatedReplicas")
    return Wait(f"waiting for {name} to roll: {updated} of {turn.seen.replicas} pods updated")


def _has_rolled(deployment: Json) -> bool:
    wanted = count(deployment, "spec", "replicas")
    counts = ("replicas", "updatedReplicas", "availableReplicas")
    return is_current(deployment) and all(count(deployment, "status", key) == wanted for key in counts)


def route_back(turn: Turn) -> Need:
    # The first settling sees the new pods into the Service; the second sees the routes let go.
    if need := goals.settled(turn):
        return need
    if turn.release.routed:
        turn.release.routed = None
    else:
        turn.begin(Task.RETIRE)
    return None


def retire(turn: Turn) -> Need:
    if need := goals.canary_deleted(turn):
        return need
    turn.status.aborted_revision = ""
    return close(turn, None)
