"""Every ending but a promotion. The pin outlives the canary pods, which therefore get no more requests."""

from rules.objects import labels_of
from rules.release import goals, idle
from rules.release.actions import Need
from rules.release.marks import REVISION_LABEL, is_paused, revision_of
from rules.release.observed import target_in, uid_of
from rules.release.report import announce_ending, close
from rules.release.turn import ROLL_TASKS, Ending, Task, Turn


def cause(turn: Turn) -> Ending | None:
    """Why the open release cannot go on."""
    seen, release = turn.seen, turn.release
    if seen.deployment is None or uid_of(seen.deployment) != release.workload_uid:
        return Ending.WORKLOAD_DELETED
    revision = revision_of(seen.deployment)
    if release.task in ROLL_TASKS:
        return None if revision == release.revision else Ending.SUPERSEDED
    if turn.leaving:
        return turn.leaving
    if revision != release.revision:
        stable = seen.stable(release.stable_revision)
        return Ending.ROLLED_BACK if stable and revision_of(stable) == revision else Ending.SUPERSEDED
    if turn.status.aborted_revision == revision:
        return Ending.ABORTED
    if turn.since(release.unready_start_time) >= max(1, turn.spec.progress_deadline_seconds):
        return Ending.DEADLINE
    foreign_revision = seen.canary and labels_of(seen.canary).get(REVISION_LABEL) != revision
    retargeted = target_in(turn.spec) != release.target or not turn.spec.steps
    if foreign_revision or retargeted or goals.obstacle(seen, release.target):
        return Ending.INTERRUPTED
    return None


def begin(turn: Turn, ending: Ending) -> None:
    release = turn.release
    if ending == Ending.DEADLINE:
        turn.status.aborted_revision = release.revision
    if release.task in ROLL_TASKS:
        # Part of the roll has happened, so which pods are stable is an open question again.
        release.stable_revision = ""
    if release.routed:
        # Somebody else may have restored the routes just now, which leaves the engine nothing to write.
        turn.unsettle()
    release.ending, release.routed, release.unready_start_time = ending, None, None
    turn.begin(Task.WITHDRAW)


def decide_pin(turn: Turn) -> None:
    """Keeps requests from the canary pods, unless the pinned pods may be rolled away meanwhile."""
    seen, release = turn.seen, turn.release
    at_rest = seen.deployment is None or is_paused(seen.deployment)
    wanted = release.pinned or (release.task != Task.RESTORE and bool(seen.canary_pods))
    release.pinned = turn.can_pin and at_rest and wanted


def withdraw(turn: Turn) -> Need:
    if need := goals.settled(turn):
        return need
    turn.begin(Task.DISCARD)
    return None


def discard(turn: Turn) -> Need:
    if need := goals.canary_deleted(turn) or goals.canary_pods_gone(turn):
        return need
    if target_in(turn.spec) == turn.release.target and idle.can_start(turn):
        announce_ending(turn, Ending(turn.release.ending))
        idle.start(turn, pinned=turn.release.pinned)
    else:
        turn.release.pinned = False
        turn.begin(Task.RESTORE)
    return None


def restore(turn: Turn) -> Need:
    return idle.needless_hold_lifted(turn) or close(turn, Ending(turn.release.ending))
