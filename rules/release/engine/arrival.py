"""What has happened to a workload while no Rollout held it: before this one, or while Tidegate was away."""

from rules.kube.objects import Json, dig, uid_of
from rules.marks import Hold, hold_of, is_held, is_paused, revision_of
from rules.release.model import rejection
from rules.release.model.actions import Write
from rules.release.model.context import STEP_TASKS, SWITCH_TASKS, ReleaseContext, Task
from rules.release.model.records import of_workload, recorded
from rules.release.model.stable import has_change, stable_revision
from rules.release.pods import health
from rules.workloads import InPlaceKind, Revision, kind_of


def is_in_mid_roll(context: ReleaseContext) -> bool:
    """Whether a new Rollout finds Kubernetes replacing pods that still serve, as when one apply has both."""
    seen, workload = context.seen, context.seen.workload
    if workload is None or seen.marked(workload) or is_paused(workload) or of_workload(seen):
        return False
    strategy = dig(workload, "spec", "updateStrategy")
    if dig(strategy, "type") == "OnDelete" or dig(strategy, "rollingUpdate", "partition"):
        # Its owner moves those pods.
        return False
    stable = stable_revision(context)
    # A restore may have started the rejected template before its Rollout came. Those pods are to go.
    if stable is None or revision_of(stable.data) == context.status.aborted_revision:
        return False
    return stable.ready > 0 and has_change(context)


def overtaken_by(context: ReleaseContext) -> Revision | None:
    """What Kubernetes has rolled out in full behind the open release's back. That is stable now."""
    seen, release = context.seen, context.release
    if seen.workload is None or uid_of(seen.workload) != release.workload_uid:
        return None
    if seen.revision == release.revision:
        is_unpromoted = release.task in (*STEP_TASKS, *SWITCH_TASKS) and release.task != Task.RESUME
        if is_held(seen.workload) or hold_of(seen.workload) == Hold.PROMOTING or not is_unpromoted:
            return None
    rolled = _rolled_unheld(context, seen.workload)
    return rolled if rolled and rolled.hash != release.stable_revision else None


def record_renewed(context: ReleaseContext, workload: Json) -> Write | None:
    """The same between releases. Until this is written, a change would return the pods to an old record."""
    if not of_workload(context.seen) or (is_held(workload) and rejection.is_rejected(context, workload)):
        return None
    rolled = _rolled_unheld(context, workload)
    return recorded(context.seen, rolled) if rolled else None


def _rolled_unheld(context: ReleaseContext, workload: Json) -> Revision | None:
    seen, kind = context.seen, kind_of(workload)
    # A write that no webhook saw can replace the strategy that holds it, and leave the marks.
    is_lifted = isinstance(kind, InPlaceKind) and kind.at_rest(workload) != workload
    if (is_held(workload) and not is_lifted) or not (seen.replicas and health.has_rolled(workload)):
        return None
    return seen.by_revision.get(seen.revision)
