"""Which of the workload's revisions is the stable one."""

from itertools import takewhile

from rules.kube.objects import Json, dig
from rules.kube.owners import is_controlled_by
from rules.marks import images_of, is_held, revision_of, template_digest_of
from rules.release.model.context import PROMOTED, ReleaseContext
from rules.release.model.records import inherited_stable, of_workload, revision_in, template_hash_in
from rules.workloads import Revision


def stable_revision(context: ReleaseContext) -> Revision | None:
    """None if no pods need protecting."""
    seen, status = context.seen, context.status
    if seen.workload is None:
        return None
    # Otherwise the workload may have rolled while no Rollout was in charge, and the record be out of date.
    inherited = inherited_stable(seen.workload, seen.records)
    has_aborted_image = not set(status.aborted_images).isdisjoint(images_of(seen.workload))
    is_certain = bool(status.release or status.aborted_revision or has_aborted_image or inherited)
    wanted = inherited.hash if inherited else _known_hash(context)
    found = next((each for each in seen.revisions if each.hash == wanted), None) if wanted else None
    if found and (is_certain or found.size):
        return found
    if inherited:
        return inherited
    live = [each for each in seen.revisions if each.size and is_controlled_by(each.source, seen.workload)]
    if found and seen.replicas and (not live or _is_unfinished(context, live)):
        return found
    if wanted and not found and (is_certain or seen.replicas):
        for record in of_workload(seen):
            if template_hash_in(record) == wanted:
                return Revision(wanted, record["data"])
    live.sort(key=lambda each: dig(each.source, "metadata", "creationTimestamp") or "")
    return max(live, key=lambda each: each.ready, default=None)


def _is_unfinished(context: ReleaseContext, live: list[Revision]) -> bool:
    """Whether these are the pods of a release that gave way to the held template before it was promoted."""
    ended = takewhile(lambda entry: entry.outcome != PROMOTED, reversed(context.status.history))
    running = {revision_of(each.data) for each in live}
    return is_held(context.seen.workload) and any(entry.revision in running for entry in ended)


def _returned_to(context: ReleaseContext) -> Json | None:
    """The record that an undo is on its way to, once GitOps has put the undone template back."""
    status, workload = context.status, context.seen.workload or {}
    if not (status.undo_template and is_held(workload)):
        return None
    if not template_digest_of(workload) == status.aborted_template != status.undo_template:
        return None
    asked = status.promote_revision, status.release.revision if status.release else ""
    records = reversed(of_workload(context.seen))
    fitting = (each for each in records if template_digest_of(each["data"]) == status.undo_template)
    return max(fitting, key=lambda each: revision_in(each) in asked, default=None)


def _known_hash(context: ReleaseContext) -> str:
    status = context.status
    if record := _returned_to(context):
        return template_hash_in(record)
    if status.release and status.release.stable_revision:
        return status.release.stable_revision
    if records := of_workload(context.seen):
        return template_hash_in(records[-1])
    return status.progress.stable_revision if status.aborted_revision and status.progress else ""


def stable_data(context: ReleaseContext) -> Json:
    """Reads like the workload with its stable template. Empty if there is none."""
    stable = stable_revision(context)
    return stable.data if stable else {}


def has_change(context: ReleaseContext) -> bool:
    """Whether the template differs from the one that serves. With no pods there is nothing to protect."""
    stable = stable_revision(context)
    return stable is not None and revision_of(stable.data) != context.seen.revision
