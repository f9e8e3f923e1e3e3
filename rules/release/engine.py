"""What a Rollout does next.

A decision is at most one write. The status records an intention before any object shows it, and every
task compares the cluster with the status afresh, so the engine can be stopped after any write.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Final

from rules.objects import is_deleted
from rules.release import cancellation, goals, idle, promotion, steps
from rules.release.actions import Decision, Need, Notice, SetStatus, Wait, Write
from rules.release.marks import Hold, hold_of
from rules.release.observed import Observed, template_hash_of
from rules.release.report import report
from rules.release.turn import CANCEL_TASKS, ROLL_TASKS, STEP_TASKS, SWITCH_TASKS, Task, Turn
from rules.rollouts.spec import spec_of
from rules.rollouts.status import FORMAT_VERSION, status_of

_TASKS: Final[dict[str, Callable[[Turn], Need]]] = {
    Task.PIN: steps.pin,
    Task.GROW: steps.grow,
    Task.ROUTE: steps.route,
    Task.SHRINK: steps.shrink,
    Task.SHARE: steps.share,
    Task.PAUSE: steps.pause,
    Task.LOCK: promotion.lock,
    Task.GROW_FULLY: promotion.grow_fully,
    Task.ROUTE_ALL: promotion.route_all,
    Task.UNPIN: promotion.unpin,
    Task.RESUME: promotion.resume,
    Task.ROLL: promotion.roll,
    Task.ROUTE_BACK: promotion.route_back,
    Task.RETIRE: promotion.retire,
    Task.WITHDRAW: cancellation.withdraw,
    Task.DISCARD: cancellation.discard,
    Task.RESTORE: cancellation.restore,
}


def decide(seen: Observed, now: datetime) -> Decision:
    stored = status_of(seen.rollout)
    if stored.format_version > FORMAT_VERSION:
        message = f"the status has format {stored.format_version}, of a newer Tidegate; upgrade this one"
        return Decision(Wait(message), (Notice("NewerStatus", message, warning=True),))
    turn = Turn(seen, spec_of(seen.rollout), status_of(seen.rollout), now)
    if stored.release and stored.release.task in STEP_TASKS and turn.spec.steps:
        steps.take_requests(turn)
    need = _first_need(turn)
    if turn.status.release and isinstance(need, Write):
        turn.unsettle()
        turn.release.wait_start_time = None
    report(turn, need if isinstance(need, Wait) else None)
    if turn.status != stored:
        return Decision(SetStatus(turn.status), tuple(n for n in turn.notices if not n.about_write))
    return Decision(need, tuple(turn.notices))


def _first_need(turn: Turn) -> Write | Wait:
    # Bounded, because a cycle here would stop every other Rollout, and in one process the webhooks too.
    for _ in range(len(_TASKS) * (len(turn.spec.steps) + 2)):
        if (need := _advance(turn) if turn.status.release else idle.tend(turn)) is not None:
            return need
    raise RuntimeError("the release goes from task to task and never comes to rest")


def _advance(turn: Turn) -> Need:
    """None means that the status moved on, and there is more to work out."""
    release = turn.release
    if promotion.has_resumed(turn):
        turn.begin(Task.ROLL)
    _watch_canary(turn)
    # The last tasks of a promotion only clean up, which nothing needs to interrupt.
    if release.task in (*STEP_TASKS, *SWITCH_TASKS, Task.ROLL) and (ending := cancellation.cause(turn)):
        cancellation.begin(turn, ending)
    if release.task not in ROLL_TASKS and (stable := turn.seen.stable(release.stable_revision)):
        release.stable_revision = template_hash_of(stable)
    if need := _reassert(turn):
        return need
    if turn.spec.strategy.paused and release.task in STEP_TASKS:
        return Wait("paused by spec.strategy.paused")
    return _TASKS[release.task](turn)


def _watch_canary(turn: Turn) -> None:
    """Runs the progress deadline, and takes the routes off a canary that cannot answer."""
    seen, release = turn.seen, turn.release
    paused = turn.spec.strategy.paused and release.task in STEP_TASKS
    expected = release.task in (*STEP_TASKS, Task.GROW_FULLY) and release.task != Task.PIN
    if expected and not paused and not turn.canary_is_ready:
        release.unready_start_time = release.unready_start_time or turn.now
    else:
        release.unready_start_time = None
    parts = [seen.canary, seen.canary_service] if turn.can_pin else [seen.canary]
    if release.routed and not (turn.ready_pods and all(part and not is_deleted(part) for part in parts)):
        release.routed = None
        message = "the canary cannot answer, so all requests go to the stable pods"
        turn.notices.append(Notice("TrafficWithdrawn", message, warning=True))
        if release.task in STEP_TASKS:
            release.approved = False
            turn.begin(Task.PIN)


def _reassert(turn: Turn) -> Need:
    """Puts back whatever differs from the status, be it a new intention or somebody's edit."""
    release = turn.release
    if need := goals.fields_handed_back(turn.seen) or _hold(turn):
        return need
    if release.task in CANCEL_TASKS:
        cancellation.decide_pin(turn)
    if release.routed is None:
        return goals.routes_kept(turn) or goals.pin_kept(turn)
    return goals.pin_kept(turn) or goals.routes_kept(turn)


def _hold(turn: Turn) -> Need:
    task = turn.release.task
    # The last task of a cancellation may have lifted the hold for good.
    if task in ROLL_TASKS or (task == Task.RESTORE and not hold_of(turn.seen.deployment)):
        return None
    return goals.hold_kept(turn, Hold.PROMOTING if task in SWITCH_TASKS else Hold.HELD)
