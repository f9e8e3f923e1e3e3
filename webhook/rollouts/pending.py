"""Marks a Rollout as pending before a change to its workload is stored.

Where reload reviews a write, it does this in the same review. The hook here is for the other writes.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from cluster.api import Api
from cluster.errors import ClusterError, Conflict
from cluster.resources import ROLLOUTS
from rules import flux
from rules.api.status import FORMAT_VERSION, RolloutStatus, status_of
from rules.config import names
from rules.kube.merge_patch import merge_patch
from rules.kube.objects import Json, labels_of, name_of
from rules.marks import FIELD_MANAGER, ROLLOUT_LABEL, is_held, revision_of
from rules.release.admission import held_ahead, is_held_for_nothing
from rules.release.status.history import applier_of_held, note_applier
from rules.release.status.readiness import CONFIG_PENDING, awaits_config, mark_pending, set_pending
from webhook.hooks import Hook
from webhook.patches import patch_between
from webhook.review import Review, Verdict
from webhook.rollouts.helm import show_on_workload
from webhook.rollouts.hold import MARKED, NOT_THE_ENGINE, WORKLOADS, rollouts_beside


@dataclass(frozen=True)
class Pending:
    api: Api

    def hook(self, conditions: Mapping[str, str]) -> Hook:
        return Hook(
            "pending",
            lambda review: self.admit(review, review.object or {}, None),
            WORKLOADS,
            mutating=True,
            operations=["UPDATE"],
            writes=True,
            timeout=10,
            object_selector=MARKED,
            conditions={**NOT_THE_ENGINE, **conditions},
        )

    def concerns(self, review: Review) -> bool:
        is_released = review.kind.kind in {each.kind for each in WORKLOADS}
        return (
            is_released
            and ROLLOUT_LABEL in labels_of(review.old_object)
            and review.field_manager != FIELD_MANAGER
        )

    async def admit(self, review: Review, incoming: Json, sources: list[str] | None) -> Verdict:
        """`incoming` is the review's object with its stamp. `sources` are pending, if reload was asked."""
        stored = review.old_object or {}
        is_reloads = review.field_manager == names.FIELD_MANAGER
        if is_reloads and revision_of(stored) == revision_of(incoming):
            # Taken for an apply, it would make an aborted release look mended.
            patch = patch_between(review.object or {}, incoming)
            return Verdict("passed", "reload only notes what the pods have", patch)
        name = labels_of(stored).get(ROLLOUT_LABEL, "")
        # `tidegate rollout status --watch` asks by a dry run, for it cannot work out a keyed hash.
        warnings = [f"{', '.join(sources)} {CONFIG_PENDING}"] if sources and review.dry_run else []
        while True:
            rollouts = await rollouts_beside(self.api, review)
            rollout = next((each for each in rollouts if name_of(each) == name), {})
            before, status = status_of(rollout), status_of(rollout)
            for_config = bool(sources) and not review.dry_run
            # Under a namespace selector, reload may have reviewed this write already.
            for_config |= sources is None and is_held(incoming) and awaits_config(before)
            now = datetime.now(UTC)
            user = applier_of_held(status, stored) if is_reloads else review.user_info.username
            note_applier(status, stored, incoming, user, now)
            if not mark_pending(status, now, stored, incoming, sources or []) and (
                is_held_for_nothing(stored, incoming) and not for_config
            ):
                status.pending = None
            writes = (
                bool(rollout)
                and not review.dry_run
                and status != before
                and status.format_version <= FORMAT_VERSION
            )
            with contextlib.suppress(Conflict):
                if writes:
                    await store_status(self.api, rollout, status)
                break
        admitted = held_ahead(stored, incoming, rollouts, for_config=for_config)
        if review.dry_run and before.template_restored and review.field_manager == flux.KUSTOMIZE_MANAGER:
            admitted = flux.as_drifted(admitted)
        patch = patch_between(review.object or {}, admitted)
        if writes and status.pending:
            return Verdict("marked", "the Rollout is no longer Ready", patch, audit={"rollout": name})
        reason = "a dry run marks nothing" if review.dry_run else "the write starts no release"
        return Verdict("passed", reason, patch, warnings, {"rollout": name})


async def announce_change(api: Api, workload: Json, rollout: Json) -> None:
    """For a write to another object: a deploy tool looks sooner than the controller can answer it."""
    status = status_of(rollout)
    if status.release or status.format_version > FORMAT_VERSION:
        return
    set_pending(status, datetime.now(UTC), workload, [])
    # The write is judged the same whatever becomes of this.
    with contextlib.suppress(ClusterError):
        await show_on_workload(api, workload, await store_status(api, rollout, status))


async def store_status(api: Api, rollout: Json, status: RolloutStatus) -> Json:
    """Raises Conflict if the Rollout has changed since it was read."""
    metadata = rollout["metadata"]
    changes = merge_patch(msgspec.to_builtins(status_of(rollout)), msgspec.to_builtins(status))
    patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": changes}
    api = api.managed_by(FIELD_MANAGER)
    return await api.merge_patch(
        ROLLOUTS, metadata["namespace"], metadata["name"], patch, subresource="status"
    )
