"""What makes a hold and a rejection outlast the objects that they began on."""

from dataclasses import replace
from typing import Final

from rules.config.names import STATE
from rules.config.state import decode_state
from rules.config.workload import state_text_of
from rules.kube.containers import all_containers
from rules.kube.objects import (
    Json,
    annotations_of,
    dig,
    labels_of,
    mapping_at,
    mappings_at,
    uid_of,
    with_value,
)
from rules.kube.selectors import selects
from rules.marks import (
    Hold,
    digest,
    former_digests_of,
    hold_of,
    is_held,
    is_paused,
    template_of,
    with_hold,
)
from rules.release.model import rejection
from rules.release.model.actions import Notice, Update
from rules.release.model.backup import REJECTED_ANNOTATION, copy_of
from rules.release.model.context import ReleaseContext
from rules.release.model.records import in_order, of_workload, revision_in, template_hash_in
from rules.release.model.stable import has_change, stable_revision
from rules.workloads import subject_of
from rules.workloads.stable_template import noted_stable, noting_stable

# Half of what a Rollout's annotations may take.
_LONGEST_STATE: Final = 128 * 1024


def take_up(context: ReleaseContext) -> None:
    """Fits the status to a workload that has been restored, made again, or printed another way."""
    status, workload = context.status, context.seen.workload
    if workload is None:
        return
    if former := former_digests_of(workload):
        _respell(context, former)
    if (
        (release := status.release)
        and release.ending
        and is_held(workload)
        and not context.seen.older_rollout
    ):
        # Its stable pods must not wait for the end of the clean-up.
        release.workload_uid = uid_of(workload)
    is_restored = status.aborted_revision and not (status.format_version or status.undo_template)
    if is_restored and not is_held(workload) and not rejection.is_rejected(context, workload):
        # It was restored before its Rollout, and has been given its stable template meanwhile.
        rejection.outlast_return(status, workload, by_engine=True)


def _respell(context: ReleaseContext, former: dict[str, str]) -> None:
    status = context.status
    for field in ("aborted_revision", "aborted_template", "undo_template", "promote_revision"):
        setattr(status, field, former.get(value := getattr(status, field), value))
    for entry in status.history:
        entry.revision = former.get(entry.revision, entry.revision)
    if (release := status.release) and release.revision in former:
        release.former_revision, release.revision = release.revision, former[release.revision]
        release.template = former.get(release.template, release.template)


def held_again(context: ReleaseContext) -> Json | None:
    """A workload that has been made again, held above the last stable template of the one before it.

    None if there is no such template, or if this workload could not run it.
    """
    seen, workload, records = context.seen, context.seen.workload, in_order(context.seen.records)
    if workload is None or context.leaving or seen.older_rollout or of_workload(seen) or not records:
        return None
    if revision_in(records[-1]) == seen.revision or (is_paused(workload) and not is_held(workload)):
        return None
    template, template_hash = template_of(records[-1]["data"]), template_hash_in(records[-1])
    selector = mapping_at(workload, "spec", "selector")
    if not selects(selector, labels_of(template)):
        # A new selector is the usual reason for making a workload again.
        labels = labels_of(template) | mapping_at(selector, "matchLabels")
        template = with_value(template, ("metadata", "labels"), labels)
        template_hash = digest(template)
    if not selects(selector, labels_of(template)) or _lacks_a_volume(workload, template):
        return None
    held = with_hold(workload, seen.mark, Hold.HELD, paused=True)
    return noting_stable(held, template_hash, template)


def _lacks_a_volume(workload: Json, template: Json) -> bool:
    claims = [dig(each, "metadata", "name") for each in mappings_at(workload, "spec", "volumeClaimTemplates")]
    volumes = [each.get("name") for each in mappings_at(template, "spec", "volumes")]
    return any(
        mount.get("name") not in (*claims, *volumes)
        for container in all_containers(template)
        for mount in mappings_at(container, "volumeMounts")
    )


def is_rejected_again(context: ReleaseContext, held: Json) -> bool:
    """`held` is what `held_again` gave."""
    return rejection.is_rejected(replace(context, seen=replace(context.seen, workload=held)), held)


def missed_creation(context: ReleaseContext) -> Update | None:
    """The hold that the webhook would have put on a rejected template, had it been up."""
    seen = context.seen
    if seen.marked(seen.workload) or not (held := held_again(context)):
        return None
    if not is_rejected_again(context, held):
        return None
    message = f"{subject_of(held)} was made again with a rejected template; its pods go back to stable"
    context.notices.append(Notice("HeldAgain", message, warning=True, about_write=True))
    return Update(held)


def notes_kept(context: ReleaseContext) -> Update | None:
    """Puts the rejection and the stable template where a backup keeps them."""
    seen, workload = context.seen, context.seen.workload
    if context.leaving:
        return None
    stored, notes = annotations_of(seen.rollout), {REJECTED_ANNOTATION: copy_of(context.status)}
    if seen.marked(workload):
        notes[STATE] = _reload_state_to_keep(workload)
    if any(stored.get(key) != text for key, text in notes.items()):
        # The Rollout is patched, so None removes one.
        return Update(with_value(seen.rollout, ("metadata", "annotations"), stored | notes))
    if not (workload and is_held(workload) and hold_of(workload) == Hold.HELD and seen.marked(workload)):
        return None
    # A broken first install has no record, and is nothing to return to.
    stable, noted = stable_revision(context) if of_workload(seen) else None, noted_stable(workload)
    if stable is None or (noted and noted.hash == stable.hash) or not has_change(context):
        return None
    desired = noting_stable(workload, stable.hash, template_of(stable.data))
    return None if desired == workload else Update(desired)


def _reload_state_to_keep(workload: Json | None) -> str | None:
    """It says which config is rejected and which the stable pods have, and would go with the workload."""
    text = state_text_of(workload)
    state = decode_state(text) if len(text) <= _LONGEST_STATE else None
    return text if state and (state.rejected or (state.kept and hold_of(workload))) else None
