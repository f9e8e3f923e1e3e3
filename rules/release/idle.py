"""A Rollout with no open release: marking its Deployment, starting a release, and letting go."""

from rules.objects import Json, dig, name_of
from rules.release import goals
from rules.release.actions import Need, Notice, Update, Wait
from rules.release.marks import FINALIZER, Hold, hold_of, is_held, is_paused, revision_of, with_hold
from rules.release.observed import is_current, target_in, template_hash_of, uid_of
from rules.release.turn import Ending, Task, Turn
from rules.rollouts.providers import RouteError
from rules.rollouts.status import Release


def tend(turn: Turn) -> Need:
    """None means that a release has been opened."""
    seen = turn.seen
    if not turn.leaving and FINALIZER not in _finalizers(seen.rollout):
        return Update(_with_finalizers(seen.rollout, [*_finalizers(seen.rollout), FINALIZER]))
    if seen.has_leftovers:
        _adopt_leftovers(turn)
        return None
    if seen.former_deployments:
        return _let_go(turn, seen.former_deployments[0], keep_hold=False)
    if turn.leaving:
        return _leave(turn)
    if wait := _unusable(turn):
        return wait
    return _await_change(turn)


def _unusable(turn: Turn) -> Wait | None:
    name = target_in(turn.spec).deployment
    if not name or not turn.spec.steps:
        return Wait("the spec needs an apps/v1 Deployment and at least one step", blocked="InvalidSpec")
    if turn.seen.rival:
        message = f"Rollout {turn.seen.rival} already releases Deployment {name}; delete one of the two"
        return Wait(message, blocked="WorkloadTaken")
    if turn.seen.deployment is None:
        return Wait(f"Deployment {name} does not exist; create it", blocked="WorkloadNotFound")
    return None


def _await_change(turn: Turn) -> Need:
    deployment, status = turn.seen.deployment, turn.status
    assert deployment is not None
    name, held = f"Deployment {name_of(deployment)}", is_held(deployment)
    desired = with_hold(deployment, turn.seen.mark, Hold.HELD if held else None, paused=is_paused(deployment))
    if desired != deployment:
        return Update(desired)
    if not held or status.aborted_revision != revision_of(deployment):
        status.aborted_revision = ""
    if not held:
        if is_paused(deployment):
            return Wait(f"{name} is paused by its owner; a release starts when it is resumed")
        return Wait(f"{name} is up to date")
    if need := needless_hold_lifted(turn):
        return need
    if status.aborted_revision:
        return Wait(
            f"revision {status.aborted_revision} is aborted; retry it, or change or revert the template"
        )
    if wait := _start_obstacle(turn):
        return wait
    start(turn, pinned=False)
    return None


def _stable(turn: Turn) -> Json | None:
    status = turn.status
    if status.release:
        return turn.seen.stable(status.release.stable_revision)
    return turn.seen.stable(
        status.progress.stable_revision if status.aborted_revision and status.progress else ""
    )


def _has_change(turn: Turn) -> bool:
    """Whether the template differs from the one that serves. With no pods there is nothing to protect."""
    stable = _stable(turn)
    return stable is not None and revision_of(stable) != revision_of(turn.seen.deployment or {})


def needless_hold_lifted(turn: Turn) -> Need:
    deployment = turn.seen.deployment
    if deployment is None or not is_held(deployment) or turn.seen.rival:
        return None
    if _stable(turn) is None and not is_current(deployment):
        # Its first ReplicaSet may be on its way.
        return Wait(f"waiting for Kubernetes to take up Deployment {name_of(deployment)}", goals.POLL_SECONDS)
    if _has_change(turn):
        return None
    return Update(with_hold(deployment, turn.seen.mark, None, paused=False))


def _start_obstacle(turn: Turn) -> Wait | None:
    if wait := goals.obstacle(turn.seen, target_in(turn.spec)):
        return wait
    try:
        for route in turn.seen.routes:
            route.provider.check(route.live or {})
    except RouteError as error:
        return Wait(str(error), blocked="RouteUnfit")
    return None


def can_start(turn: Turn) -> bool:
    deployment = turn.seen.deployment
    if deployment is None or turn.leaving or _unusable(turn) or not is_held(deployment):
        return False
    aborted = turn.status.aborted_revision == revision_of(deployment)
    return _has_change(turn) and not aborted and not _start_obstacle(turn)


def start(turn: Turn, *, pinned: bool) -> None:
    deployment = turn.seen.deployment
    assert deployment is not None
    release = Release(
        target=target_in(turn.spec),
        workload_uid=uid_of(deployment),
        revision=revision_of(deployment),
        stable_revision=template_hash_of(_stable(turn)),
        pinned=pinned,
        unsettled=pinned,
    )
    turn.status.release, turn.status.aborted_revision = release, ""
    turn.begin_step(1)
    message = f"releasing revision {release.revision} of Deployment {name_of(deployment)}"
    turn.notices.append(Notice("ReleaseStarted", message))


def _adopt_leftovers(turn: Turn) -> None:
    """The status was lost, as in a restore from backup: clear up in the safe order, then start afresh."""
    deployment = turn.seen.deployment
    turn.status.release = Release(
        target=target_in(turn.spec),
        workload_uid=uid_of(deployment) if is_held(deployment) and not turn.seen.rival else "",
        revision=revision_of(deployment or {}),
        ending=Ending.INTERRUPTED,
        pinned=turn.seen.marked(turn.seen.service),
        unsettled=True,
    )
    turn.begin(Task.WITHDRAW)


def _leave(turn: Turn) -> Need:
    seen, deleted = turn.seen, turn.leaving == Ending.DELETED
    if need := needless_hold_lifted(turn):
        return need
    deployment = seen.deployment
    if deployment and not seen.rival and (seen.marked(deployment) or hold_of(deployment)):  # noqa: SIM102
        # A disabled Rollout remembers its hold, and takes the change up again when it is enabled.
        if need := _let_go(turn, deployment, keep_hold=not deleted):
            return need
    if deleted and FINALIZER in (finalizers := _finalizers(seen.rollout)):
        return Update(_with_finalizers(seen.rollout, [name for name in finalizers if name != FINALIZER]))
    return Wait("the Rollout is being deleted" if deleted else "the Rollout is disabled")


def _let_go(turn: Turn, deployment: Json, *, keep_hold: bool) -> Need:
    held, name = is_held(deployment), name_of(deployment)
    desired = with_hold(
        deployment, None, Hold.HELD if held and keep_hold else None, paused=is_paused(deployment)
    )
    if desired == deployment:
        return None
    if held:
        message = (
            f"Deployment {name} stays paused, because its template was never approved; "
            f"to roll it out anyway, run: kubectl rollout resume deployment/{name} -n {turn.seen.namespace}"
        )
        turn.notices.append(Notice("LeftPaused", message, warning=True, about_write=True))
    return Update(desired)


def _finalizers(rollout: Json) -> list[str]:
    return list(dig(rollout, "metadata", "finalizers") or [])


def _with_finalizers(rollout: Json, finalizers: list[str]) -> Json:
    return {**rollout, "metadata": {**rollout["metadata"], "finalizers": finalizers}}
