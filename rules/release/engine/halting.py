"""A release that fails on persistent data is not undone. It stands still until a person decides."""

from typing import Final

from rules.api.status import Halt
from rules.kube.objects import name_of
from rules.release.engine.steps import begin_step
from rules.release.model import data
from rules.release.model.actions import Notice, Wait
from rules.release.model.context import CANCEL_TASKS, STEP_TASKS, Ending, ReleaseContext, Task

_FAILURES: Final = {
    Ending.DEADLINE: "its pods were not ready within progressDeadlineSeconds",
    Ending.ANALYSIS_FAILED: "a check failed",
    Ending.UPGRADE_FAILED: "Helm gave up on it",
    Ending.PARTNER_FAILED: "",
}


def take_requests(context: ReleaseContext) -> None:
    """Takes up a retry or a full promotion."""
    if context.leaving == Ending.DISABLED:
        # Or the revision would skip its canary whenever the Rollout is enabled again.
        context.status.promote_revision = ""
    if (release := context.status.release) is None:
        return
    is_forced = context.status.promote_revision == release.revision
    if is_forced and not release.direct and release.task not in CANCEL_TASKS:
        release.unchecked = True
        if release.task not in STEP_TASKS:
            context.status.promote_revision = ""
    if release.halt is None:
        return
    if not (is_forced or release.halt.retry):
        return
    # The checks' evidence belongs to a start time, so they begin afresh too.
    release.halt, release.unready_start_time, release.start_time = None, None, context.now
    release.direct |= is_forced
    if release.task in STEP_TASKS:
        begin_step(context, release.step_index)
    else:
        context.begin(Task(release.task))


def unless_halted(context: ReleaseContext, ending: Ending | None) -> Ending | None:
    """The ending that may be carried out."""
    release = context.release
    if ending in _FAILURES:
        # The release may have been opened in this very decision.
        data.watch(context)
    if not data.is_touched(context) or (ending and ending not in _FAILURES):
        release.halt = None
        return ending
    if ending and release.halt is None:
        release.halt = Halt(cause=": ".join(filter(None, [_FAILURES[ending], release.ending_detail])))
        context.notices.append(Notice("Halted", _message(context), warning=True, announce=True))
    release.ending_detail = ""
    if release.halt and release.routed and release.task in STEP_TASKS:
        release.routed = None
    return None


def wait(context: ReleaseContext) -> Wait | None:
    return Wait(_message(context), blocked="PersistentData") if context.release.halt else None


def _message(context: ReleaseContext) -> str:
    release, seen = context.release, context.seen
    assert release.halt is not None
    return (
        f"revision {release.revision} is halted: {release.halt.cause}. It is not undone, since a new image "
        "has run on its persistent data. Apply a fix, or retry it; to start the stable image on that data, "
        f"run: tidegate rollout abort {name_of(seen.rollout)} -n {seen.namespace}"
    )
