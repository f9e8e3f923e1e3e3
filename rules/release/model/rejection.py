"""The revision that is not to be released. Its fields in the status are written here alone.

`abortedRevision` names it, and people may set or clear that field by hand. The others follow from it.
The images that a person aborted outlast it, until a retry.
"""

from collections.abc import Sequence
from typing import Final

from rules.api.status import RolloutStatus
from rules.flux import HELM_RELEASE_LABEL
from rules.kube.objects import Json, labels_of
from rules.marks import images_of, is_held, revision_of, template_digest_of
from rules.release.model.actions import Notice
from rules.release.model.context import PASSING_ENDINGS, Ending, ReleaseContext
from rules.release.model.stable import has_change, stable_data

_MOST_IMAGES: Final = 20
# With any other ending, it is the engine that has rejected the release.
_OPEN_TO_A_PERSON: Final = ("", Ending.ABORTED, *PASSING_ENDINGS)


def reject(status: RolloutStatus, workload: Json) -> None:
    status.aborted_revision, status.aborted_template = revision_of(workload), template_digest_of(workload)


def reject_release(status: RolloutStatus) -> None:
    assert status.release is not None
    status.aborted_revision, status.aborted_template = status.release.revision, status.release.template


def reject_images(status: RolloutStatus, images: Sequence[str], *, but: Sequence[str] = ()) -> None:
    """A chart's next upgrade differs in a label or a secret made anew, and that must not clear them."""
    named = dict.fromkeys([*status.aborted_images, *images])
    status.aborted_images = [image for image in named if image not in but][-_MOST_IMAGES:]


def outlast_return(status: RolloutStatus, earlier: Json, *, by_engine: bool = False) -> None:
    """An earlier template is about to be written. That change ends no rejection: GitOps may reverse it."""
    status.undo_template = template_digest_of(earlier)
    status.template_restored |= by_engine


def note_apply(status: RolloutStatus) -> None:
    """From here on the applied template is its owner's, and not the one that the engine put in its place."""
    status.template_restored = False


def lift(status: RolloutStatus) -> None:
    status.aborted_revision = status.aborted_template = status.undo_template = ""
    status.template_restored = False


def retry(status: RolloutStatus) -> None:
    lift(status)
    status.aborted_images = []


def follow_edit(context: ReleaseContext) -> None:
    """Completes a rejection that was set or cleared by hand, while its template can still be known."""
    status, seen = context.status, context.seen
    release = status.release
    if release and release.revision == status.aborted_revision and release.ending in _OPEN_TO_A_PERSON:
        for entry in status.history[-1:]:
            reject_images(status, entry.images if entry.revision == release.revision else [])
    if not status.aborted_revision:
        (retry if status.aborted_template else lift)(status)
    elif seen.workload and status.aborted_revision == seen.revision:
        reject(status, seen.workload)
    elif status.release and status.release.template and status.aborted_revision == status.release.revision:
        reject_release(status)


def lift_if_outdated(context: ReleaseContext) -> None:
    """Another template ends a rejection, unless it is the one that was returned to."""
    status, workload = context.status, context.seen.workload or {}
    if _is_remediated(context, workload):
        outlast_return(status, workload)
    if not is_held(workload):
        is_outdated = not status.undo_template
    else:
        is_outdated = status.undo_template != template_digest_of(workload) and not is_rejected(
            context, workload
        )
    if is_outdated:
        lift(status)
    images = _aborted_images_in(context, workload) if is_held(workload) else []
    if images and status.aborted_template != template_digest_of(workload):
        reject(status, workload)
        message = f"image {images[0]} was aborted, so revision {status.aborted_revision} waits for a retry"
        context.notices.append(Notice("ImageAborted", message, warning=True))


def _is_remediated(context: ReleaseContext, workload: Json) -> bool:
    """Flux rolls a failed HelmRelease back and upgrades again unasked, which must not override a person."""
    status = context.status
    return (
        HELM_RELEASE_LABEL in labels_of(workload)
        and is_held(workload)
        and any(
            (last.revision, last.outcome) == (status.aborted_revision, Ending.ABORTED)
            for last in status.history[-1:]
        )
        and not has_change(context)
    )


def is_rejected(context: ReleaseContext, workload: Json) -> bool:
    """Other config does not clear a rejected template, unless config was all that had been changed."""
    status = context.status
    if _aborted_images_in(context, workload):
        return True
    if not status.aborted_revision:
        return False
    if status.aborted_revision == revision_of(workload):
        return True
    return status.aborted_template == template_digest_of(workload) != template_digest_of(stable_data(context))


def _aborted_images_in(context: ReleaseContext, workload: Json) -> list[str]:
    """Without those that the stable pods run by now."""
    images = [image for image in images_of(workload) if image in context.status.aborted_images]
    return images and [image for image in images if image not in images_of(stable_data(context))]
