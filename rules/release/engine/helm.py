"""Follows what the webhook has noted of Helm: an upgrade that it gave up, and a revert that it never sent."""

from msgspec.structs import replace

from rules.api.status import FailedUpgrade, Release
from rules.changes import route_change, with_change
from rules.kube.objects import name_of
from rules.marks import is_held
from rules.release.model import rejection
from rules.release.model.actions import Notice, Update
from rules.release.model.context import STEP_TASKS, ReleaseContext
from rules.release.model.stable import has_change
from rules.release.traffic import moves, waiting


def take_up(context: ReleaseContext) -> None:
    """Keeps the note while a change of that upgrade may yet be released, and then while it is rejected."""
    status, failed = context.status, context.status.failed_upgrade
    if failed is None:
        return
    if not failed.revision:
        status.failed_upgrade = failed if _has_left_a_change(context, failed) else None
        return
    release = status.release
    halt = release.halt if release and release.revision == failed.revision else None
    if not halt and status.aborted_revision != failed.revision:
        status.failed_upgrade = None
    # The next upgrade has a moment to bring another template, so that the last one starts no pod for nothing.
    elif failed.retry and not (status.pending and context.seen.revision == failed.revision):
        status.failed_upgrade = None
        if halt:
            halt.retry = True
        else:
            rejection.lift(status)
        context.notices.append(Notice("UpgradedAgain", f"revision {failed.revision} is no longer rejected"))


def _has_left_a_change(context: ReleaseContext, failed: FailedUpgrade) -> bool:
    seen, status, release = context.seen, context.status, context.status.release
    if any(each.time and failed.time and each.time > failed.time for each in status.applies[-1:]):
        return False
    if status.pending or seen.pending_config:
        return True
    if release and release.revision == seen.revision and not release.ending:
        return _came_with(release, failed)
    workload = seen.workload or {}
    return is_held(workload) and has_change(context) and not rejection.is_rejected(context, workload)


def _came_with(release: Release, failed: FailedUpgrade) -> bool:
    """A promotion that has begun is finished, and an earlier upgrade's release is none of this one's."""
    is_later = release.start_time and failed.start_time and release.start_time >= failed.start_time
    return bool(is_later) and release.task in STEP_TASKS and not (release.unchecked or release.halt)


def failure(context: ReleaseContext) -> str | None:
    """Why the open release ends. A failed upgrade ends one release only, so a retry stands."""
    failed, release = context.status.failed_upgrade, context.release
    if failed is None or failed.revision or not _came_with(release, failed):
        return None
    failed.revision = release.revision
    return f"{failed.name} is marked as failed, and the next helm upgrade tries again"


def changes_reverted(context: ReleaseContext) -> Update | None:
    seen, reverts = context.seen, context.status.reverts
    for obj in (*seen.services, *seen.waiting_routes) if reverts else ():
        named = (each.time for each in reverts if (each.kind, each.name) == (obj["kind"], name_of(obj)))
        if (time := next(named, None)) is None:
            continue
        route, change = route_change(obj), moves.change_of(seen, obj)
        if route and route.since <= time:
            return waiting.rewritten(obj, with_change(obj, "", None))
        if change and change.since <= time and change.wanted != change.serving:
            return Update(with_change(obj, seen.mark, replace(change, wanted=change.serving)))
    context.status.reverts = []
    return None
