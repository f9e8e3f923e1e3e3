"""What the start and the end of a Helm upgrade mean for the Rollouts of that Helm release."""

from collections.abc import Sequence
from datetime import datetime

from rules.api.policy import is_made
from rules.api.status import FailedUpgrade, Revert, RolloutStatus, status_of
from rules.changes import route_change, service_change
from rules.flux import HELM_MANAGER
from rules.kube.helm import FAILED, UPGRADING, Record, release_of
from rules.kube.objects import Json, count, dig, is_deleted, labels_of, mappings_at, name_of, namespace_of
from rules.kube.services import aim_of
from rules.release.model.context import Ending
from rules.release.model.rejection import note_apply
from rules.release.traffic.waiting import added_backends
from rules.text import listed


def helm_release_of(rollout: Json) -> str:
    return str(dig(rollout, "spec", "group") or "") if is_made(rollout) else release_of(rollout)


def is_reverted(stored: Json, record: Record) -> bool:
    """Whether the chart takes a waiting change back with values that are stored, so that no patch says so."""
    if (written := record.find(stored["kind"], name_of(stored))) is None:
        return False
    if change := service_change(stored):
        aim, live = aim_of(written), aim_of(stored)
        is_stored = aim.selector.items() <= live.selector.items() and aim.target_ports == live.target_ports
        return is_stored and aim == change.serving != change.wanted
    return bool(route_change(stored)) and not added_backends(stored, stored | {"spec": written.get("spec")})


def rejected_in(previous: Json, rollouts: Sequence[Json]) -> list[str]:
    """Why the upgrade of that record failed, if its rejection stands and nothing has come since."""
    statuses = {name_of(each): status_of(each) for each in rollouts}
    # Helm's label modifiedAt is inherited from earlier records.
    writes = [each["time"] for each in mappings_at(previous, "metadata", "managedFields") if each.get("time")]
    if labels_of(previous).get("status") != FAILED or not writes:
        return []
    if any(each.failed_upgrade and each.failed_upgrade.revision for each in statuses.values()):
        return []
    times = [each.time for status in statuses.values() for each in status.applies[-1:]]
    times += [each.start_time for status in statuses.values() for each in status.history[-1:]]
    if any(each and each.replace(microsecond=0) > datetime.fromisoformat(max(writes)) for each in times):
        return []
    return [
        f"{stalled.message}; to try it again, run: tidegate rollout retry {name} -n {namespace_of(previous)}"
        for name, status in statuses.items()
        if status.aborted_revision and not status.blocker and (stalled := status.condition("Stalled"))
    ]


def note_start(status: RolloutStatus, secret: Json, reverted: Sequence[Json], now: datetime) -> bool:
    """Returns whether the engine has something to do before Helm may believe the Rollout."""
    if reverted:
        status.reverts = [Revert(kind=each["kind"], name=name_of(each), time=now) for each in reverted]
    if (failed := status.failed_upgrade) and not failed.revision:
        status.failed_upgrade = None
    elif failed:
        failed.retry = labels_of(secret).get("status") == UPGRADING
    # A chart that goes back to the template which an abort has restored needs no patch either.
    was_restored = status.template_restored
    note_apply(status)
    return bool(reverted or was_restored or (failed and failed.retry))


def note_end(status: RolloutStatus, secret: Json, now: datetime) -> None:
    labels, metadata = labels_of(secret), secret["metadata"]
    # Flux marks an upgrade as failed at each new commit, and carries on with the next at once.
    is_fluxs = any(each.get("manager") == HELM_MANAGER for each in mappings_at(metadata, "managedFields"))
    if labels.get("status") != FAILED or is_fluxs:
        return
    if (failed := status.failed_upgrade) and failed.revision:
        # This upgrade ended before the last one's change was tried again.
        failed.retry = False
    elif status.release or status.condition("Reconciling"):
        name = f"revision {labels.get('version')} of Helm release {labels.get('name')}"
        start = datetime.fromisoformat(metadata["creationTimestamp"])
        status.failed_upgrade = FailedUpgrade(name=name, start_time=start, time=now)


def standing(rollout: Json) -> tuple[str, str]:
    """`Ready`, `Reconciling` or `Stalled`, and why. One that has nothing to release counts as ready."""
    status = status_of(rollout)
    ready = status.condition("Ready")
    is_orphan = is_made(rollout) and status.blocker and status.blocker.reason == "WorkloadNotFound"
    if is_deleted(rollout) or is_orphan or (ready and ready.reason in (Ending.BYPASSED, "PausedByOwner")):
        return "Ready", status.message
    if ready is None or status.observed_generation < count(rollout, "metadata", "generation"):
        return "Reconciling", "Tidegate has not seen it yet"
    if ready.status == "True":
        return "Ready", ready.message
    return "Stalled" if status.condition("Stalled") else "Reconciling", ready.message


def told_at_end(secret: Json, rollouts: Sequence[Json], record: Record) -> list[str]:
    """Warnings for Helm to print. Helm 3 reads no Rollout, and says of a hook only that it failed."""
    standings = {name_of(each): (each, *standing(each)) for each in rollouts}
    stalled = [f"Rollout {name}: {why}" for name, (_, kind, why) in standings.items() if kind == "Stalled"]
    running = [name for name, (each, kind, _) in standings.items() if kind == "Reconciling"]
    aborted = [name for name in running if status_of(standings[name][0]).failed_upgrade]
    warnings, labels = stalled[:5], labels_of(secret)
    if aborted:
        warnings.append(
            f"Helm has given up, so the release of {listed(aborted)} is aborted unless its promotion has "
            "begun; if it ran out of time, upgrade again with a longer --timeout"
        )
    elif running and labels.get("status") != FAILED:
        warnings.append(
            f"Helm has not waited for the release of {listed(running)}, which may yet fail; run: "
            f"tidegate rollout wait --helm-release {labels.get('name')} -n {namespace_of(secret)}"
        )
    if (stalled or aborted) and (jobs := record.jobs_run_before()):
        warnings.append(
            f"hook {listed(jobs)} ran before the release, and no abort or rollback undoes that: "
            "the stable pods go on with what it changed"
        )
    return warnings
