"""The tasks of one step: pin, grow, route, shrink, pause."""

from rules.release import goals
from rules.release.actions import Need, Notice, Wait
from rules.release.turn import Task, Turn
from rules.rollouts.spec import Step
from rules.rollouts.status import StepState


def next_step_index(index: int, steps: int) -> int:
    return index + 1 if index < steps else -1


def traffic_of(step: Step) -> Step | None:
    """The part of a step that routes carry out."""
    if not step.routes_traffic:
        return None
    return Step(
        traffic=step.traffic, matches=step.matches, request_header_modifier=step.request_header_modifier
    )


def take_requests(turn: Turn) -> None:
    """Takes up an approval, a jump or an edit of the current step."""
    release, steps, progress = turn.release, turn.spec.steps, turn.status.progress
    index = min(release.step_index, len(steps))
    asked = progress.next_step_index if progress else -1
    if asked != next_step_index(release.step_index, len(steps)) and 1 <= asked <= len(steps):
        turn.begin_step(asked)
    elif (index, steps[index - 1]) != (release.step_index, release.step):
        turn.begin_step(index)
    elif progress and progress.current_step_state == StepState.READY and release.task == Task.PAUSE:
        release.approved = True


def pin(turn: Turn) -> Need:
    if need := goals.settled(turn):
        return need
    turn.begin(Task.GROW)
    return None


def grow(turn: Turn) -> Need:
    if need := goals.canary_kept(turn, may_shrink=False) or goals.canary_ready(turn) or goals.settled(turn):
        return need
    turn.release.routed = traffic_of(turn.step) if turn.release.target.routing else None
    turn.begin(Task.ROUTE)
    return None


def route(turn: Turn) -> Need:
    if need := goals.canary_kept(turn, may_shrink=False) or goals.settled(turn):
        return need
    turn.begin(Task.SHRINK)
    return None


def shrink(turn: Turn) -> Need:
    if need := goals.canary_kept(turn, may_shrink=True):
        return need
    if len(turn.new_pods) > turn.wanted_pods:
        return Wait("waiting for the canary to shrink", goals.POLL_SECONDS)
    # A step that sets no traffic lets the Service spread requests over old and new pods alike.
    turn.release.pinned = turn.can_pin and turn.step.routes_traffic
    turn.begin(Task.SHARE)
    return None


def share(turn: Turn) -> Need:
    if need := goals.canary_kept(turn, may_shrink=True) or goals.settled(turn):
        return need
    turn.begin(Task.PAUSE)
    turn.notices.append(Notice("StepPaused", f"{_position(turn)} is live; {_pause_text(turn)}"))
    return None


def pause(turn: Turn) -> Need:
    release, duration = turn.release, turn.step.pause.duration
    if need := goals.canary_kept(turn, may_shrink=True) or goals.canary_ready(turn):
        return need
    left = None if duration is None else duration - turn.since(release.task_start_time)
    if not release.approved and (left is None or left > 0):
        return Wait(f"{_position(turn)}: {_pause_text(turn)}", left)
    if release.step_index < len(turn.spec.steps):
        turn.begin_step(release.step_index + 1)
    else:
        turn.begin(Task.LOCK)
    return None


def _position(turn: Turn) -> str:
    return f"step {turn.release.step_index} of {len(turn.spec.steps)}"


def _pause_text(turn: Turn) -> str:
    duration = turn.step.pause.duration
    return "waiting for approval" if duration is None else f"pausing for {duration}s"
