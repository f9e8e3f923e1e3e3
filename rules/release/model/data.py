"""Persistent data that a new image has run on. It may be migrated, so only a person brings stable back.

That outlasts the release: its pods may be gone, and a later one may fail before it has run.
"""

from rules.kube.containers import containers_in
from rules.kube.objects import Json, dig, is_ready, mappings_at
from rules.kube.pods import container_statuses
from rules.kube.volumes import written_claims
from rules.marks import is_held, revision_of
from rules.release.model.context import ReleaseContext
from rules.release.model.rejection import is_rejected
from rules.release.model.stable import stable_revision
from rules.workloads import Revision


def is_touched(context: ReleaseContext) -> bool:
    """Whether the engine must start no pod of the stable revision in the place of a newer one."""
    return bool(context.status.older_than_data) and not context.spec.undo_on_persistent_data


def watch(context: ReleaseContext) -> None:
    seen, status, release = context.seen, context.status, context.status.release
    if (workload := seen.workload) is None:
        return
    if not (release or is_held(workload)):
        status.older_than_data = ""
        return
    templates = mappings_at(workload, "spec", "volumeClaimTemplates")
    writers = [each for each in seen.revisions if each.pods and written_claims(each.data, templates)]
    if not (writers or status.older_than_data) or (stable := stable_revision(context)) is None:
        return
    revision = revision_of(stable.data)
    # On such data the engine rejects nothing by itself, so both of these are a person's doing.
    goes_back = seen.revision == revision or (release and status.aborted_revision == release.revision)
    if goes_back or status.older_than_data != revision:
        status.older_than_data = ""
    if not goes_back and any(
        _has_run(each, stable, templates) and not is_rejected(context, each.data) for each in writers
    ):
        status.older_than_data = revision


def _has_run(revision: Revision, stable: Revision, templates: list[Json]) -> bool:
    if not written_claims(revision.data, templates) & written_claims(stable.data, templates):
        return False
    known = {each.get("image") for each in containers_in(stable.data)}
    names = [each["name"] for each in containers_in(revision.data) if each.get("image") not in known]
    return any(_has_started(pod, name) for pod in revision.pods for name in names)


def _has_started(pod: Json, name: str) -> bool:
    states = (state for state in container_statuses(pod) if state.get("name") == name)
    signs = ("state", "running"), ("state", "terminated"), ("lastState", "terminated")
    return is_ready(pod) or any(dig(state, *sign) is not None for state in states for sign in signs)
