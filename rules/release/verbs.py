"""What a person can ask of a release. Each is one small change to the status, which the engine takes up.

`offers.py` decides whether one may be asked now.
"""

from rules.api.status import Release, Restart, RolloutStatus
from rules.kube.objects import Json
from rules.marks import hold_of, images_of, revision_of
from rules.release.model import rejection
from rules.release.model.context import CANCEL_TASKS, FAILURES, PASSING_ENDINGS, STEP_TASKS, Task
from rules.release.status import losses
from rules.release.status.progress import ask_approval


class NotNow(Exception):
    """The release is not in a state for this. The message says which state it is in."""


def approve(status: RolloutStatus) -> str:
    release, progress = open_release(status), status.progress
    if progress is None or release.task != Task.PAUSE or release.halt:
        raise NotNow(f"no step is waiting for approval ({status.message})")
    ask_approval(progress)
    return f"step {release.step_index} of revision {release.revision} approved"


def abort(status: RolloutStatus) -> str:
    release = open_release(status)
    if release.task in CANCEL_TASKS and release.ending not in PASSING_ENDINGS:
        raise NotNow(f"the release is already ending ({release.ending})")
    rejection.reject_release(status)
    status.promote_revision = ""
    return f"aborting revision {release.revision}{losses.told(status.losses)}"


def retry(status: RolloutStatus, workload: Json | None = None) -> str:
    if status.release and status.release.halt:
        status.release.halt.retry = True
        return f"judging revision {status.release.revision} afresh"
    if (release := status.release) and release.refusal and release.task not in CANCEL_TASKS:
        release.refusal = None
        return f"trying the split of revision {release.revision} again"
    if not (revision := status.aborted_revision):
        if not (images := ", ".join(status.aborted_images)):
            failed = [each.revision for each in status.history[-1:] if each.outcome in FAILURES]
            again = f"; to try revision {failed[0]} again, apply it" if failed else ""
            raise NotNow(f"no revision is aborted{again}")
        rejection.retry(status)
        return f"no longer rejected: {images}"
    is_gone = is_applied_no_more(status, workload)
    rejection.retry(status)
    if is_gone:
        return f"revision {revision} is no longer rejected; apply it again to release it"
    return f"retrying revision {revision}"


def is_applied_no_more(status: RolloutStatus, workload: Json | None) -> bool:
    """After an undo, or an abort that wrote the stable template back, the workload lacks what was aborted."""
    if status.template_restored or workload is None:
        return status.template_restored
    is_undone = status.undo_template and status.aborted_revision != revision_of(workload)
    return bool(is_undone) or not hold_of(workload)


def restart(status: RolloutStatus) -> str:
    status.restart = Restart()
    return "restarting its pods"


def promote(status: RolloutStatus, workload: Json) -> str:
    revision, release = revision_of(workload), status.release
    if status.aborted_revision == revision:
        raise NotNow(f"revision {revision} is aborted; run tidegate rollout retry first")
    if release and release.revision == revision and release.task not in (*STEP_TASKS, *CANCEL_TASKS):
        if not release.halt and (release.direct or release.unchecked):
            return f"revision {revision} is being promoted already"
        status.promote_revision = revision
        return f"promoting revision {revision} with no further checks"
    if not hold_of(workload):
        raise NotNow(f"no change is held ({status.message or 'Tidegate has not seen it yet'})")
    status.promote_revision = revision
    return f"promoting revision {revision} with no further steps"


def undo(status: RolloutStatus, workload: Json, earlier: Json) -> str:
    """`earlier` is the Deployment as it is about to be stored. The revision that it replaces is rejected."""
    left, revision = revision_of(workload), revision_of(earlier)
    rejection.reject(status, workload)
    rejection.reject_images(status, images_of(workload), but=images_of(earlier))
    rejection.outlast_return(status, earlier)
    status.promote_revision = revision
    return f"returning from revision {left} to {revision}"


def open_release(status: RolloutStatus) -> Release:
    if status.release is None:
        raise NotNow(f"no release is running ({status.message or 'Tidegate has not seen it yet'})")
    return status.release
