"""The public face of the status: Kruise's phase and conditions, derived from the release."""

from datetime import datetime
from typing import Final

from rules.api.status import (
    FORMAT_VERSION,
    Phase,
    RolloutStatus,
)
from rules.kube.objects import count
from rules.release.model.actions import Notice, Wait
from rules.release.model.context import (
    CANCEL_TASKS,
    FAILURES,
    PROMOTED,
    STEP_TASKS,
    Ending,
    ReleaseContext,
    Task,
)
from rules.release.status import losses
from rules.release.status.basis import basis_of
from rules.release.status.conditions import drop_condition, set_condition
from rules.release.status.history import close_entry, open_entry
from rules.release.status.progress import show_progress
from rules.release.status.readiness import report_readiness
from rules.release.status.traffic_text import live_traffic
from rules.release.status.verdicts import is_about

_ENDINGS: Final[dict[str, str]] = {
    Ending.ABORTED: "was aborted",
    Ending.DEADLINE: "was aborted: its pods were not ready within progressDeadlineSeconds",
    Ending.ANALYSIS_FAILED: "was aborted: a check failed",
    Ending.UPGRADE_FAILED: "was aborted: Helm gave up on it",
    Ending.PARTNER_FAILED: "was aborted",
    Ending.ROLLED_BACK: "was rolled back",
    Ending.SUPERSEDED: "gave way to a newer one",
    Ending.INTERRUPTED: "was withdrawn: an object that the release relies on went missing or changed",
    Ending.NO_ROOM: "has no room for a canary, and starts again in the place of the only pod",
    Ending.WORKLOAD_DELETED: "was withdrawn: its workload was deleted",
    Ending.DELETED: "was withdrawn: the Rollout was deleted",
    Ending.DISABLED: "was withdrawn: the Rollout was disabled",
    Ending.BYPASSED: "was withdrawn: the workload was bypassed",
    Ending.OVERTAKEN: "was overtaken: the workload was rolled out in full while Tidegate was away",
}


def announce_ending(context: ReleaseContext, ending: Ending | None) -> str:
    message = f"revision {context.release.revision} {_ENDINGS[ending] if ending else 'is released'}"
    message += f": {context.release.ending_detail}" if context.release.ending_detail else ""
    analysis = context.status.analysis
    if ending is None and context.release.unchecked:
        message += ", with its checks skipped" if context.spec.analysis else ""
    elif ending is None and analysis and is_about(analysis, context.release):
        message += f", {basis_of(analysis)}"
    is_rejected = ending in (Ending.ABORTED, *FAILURES)
    message += losses.told(context.status.losses if is_rejected else ())
    if ending in (None, Ending.ROLLED_BACK):
        context.status.losses = []
    warning = ending in (*FAILURES, Ending.INTERRUPTED, Ending.NO_ROOM)
    context.notices.append(Notice(str(ending or PROMOTED), message, warning, outcome=True))
    close_entry(context, ending or PROMOTED, message)
    return message


def close(context: ReleaseContext, ending: Ending | None) -> Wait:
    """Ends the release; without an ending, as a success."""
    status, message = context.status, announce_ending(context, ending)
    show_progress(context, message)
    set_condition(status, context.now, "Progressing", False, "Completed", message)
    set_condition(status, context.now, "Succeeded", ending is None, ending or PROMOTED, message)
    status.release = None
    return Wait(message, 0)


def report(context: ReleaseContext, wait: Wait | None) -> None:
    """Brings the status up to date. `wait` is None when a write comes next."""
    status = context.status
    status.format_version = FORMAT_VERSION
    if wait or status.release:
        # An idle Rollout claims nothing until its Deployment is marked.
        status.observed_generation = count(context.seen.rollout, "metadata", "generation")
        status.phase = _phase(context, wait)
    if context.leaving == Ending.BYPASSED and not status.release:
        # Or Helm would wait for a controller to take up the Rollout that a hotfix has edited.
        status.observed_generation = 0
    if wait:
        status.message = wait.message
        context.notices.extend(_set_blocked(status, context.now, wait.blocked, wait.message))
    if status.release:
        if wait is None and status.release.task_start_time == context.now:
            status.message = _activity(context)[1]
            _set_blocked(status, context.now, "", "")
        show_progress(context)
        set_condition(status, context.now, "Progressing", True, *_activity(context))
        drop_condition(status, "Succeeded")
        open_entry(context)
    if context.leaving == Ending.DELETED:
        status.phase = Phase.TERMINATING
        reason = "InTerminating" if status.release else "Completed"
        set_condition(status, context.now, "Terminating", True, reason, "the Rollout is being deleted")
    status.canary_traffic = live_traffic(status.release)
    report_readiness(context)
    losses.forget_outdated(context)


def report_refusal(status: RolloutStatus, now: datetime, message: str) -> list[Notice]:
    """Notes in the status that the API server refused one of the engine's writes."""
    status.message = message
    return _set_blocked(status, now, "WriteRefused", message)


def _phase(context: ReleaseContext, wait: Wait | None) -> Phase:
    if context.leaving:
        return Phase.DISABLING if context.status.release else Phase.DISABLED
    if context.status.release:
        return Phase.PROGRESSING
    # Not Progressing, which would freeze the very fields that may need correcting.
    return Phase.INITIAL if wait and wait.blocked else Phase.HEALTHY


def _activity(context: ReleaseContext) -> tuple[str, str]:
    release = context.release
    if release.task in CANCEL_TASKS:
        return "Cancelling", f"cleaning up: revision {release.revision} {_ENDINGS[release.ending]}"
    if release.direct or release.task not in (*STEP_TASKS, Task.LOCK):
        return "Finalising", f"promoting revision {release.revision}"
    message = f"revision {release.revision} is at step {release.step_index} of {len(context.spec.steps)}"
    if context.spec.strategy.paused or context.seen.freeze:
        return "Paused", message
    return "Initializing" if (release.step_index, release.task) == (1, Task.PIN) else "InRolling", message


def _set_blocked(status: RolloutStatus, now: datetime, reason: str, message: str) -> list[Notice]:
    before = status.condition("Blocked")
    if reason:
        set_condition(status, now, "Blocked", True, reason, message)
    else:
        set_condition(status, now, "Blocked", False, "NotBlocked", "")
    is_news = reason and not (before and before.reason == reason)
    return [Notice(reason, message, warning=True)] if is_news else []
