"""Writing a status without erasing what another writer, or a newer Tidegate, keeps there."""

from dataclasses import replace

import msgspec

from cluster.api import Api
from cluster.errors import ApiError, Conflict
from cluster.resources import ROLLOUTS, TRAFFIC_ROUTINGS
from rules.api.shared_routing import SharedStatus, shared_status_of
from rules.api.status import RolloutStatus, status_of
from rules.kube.merge_patch import merge_patch, merged
from rules.kube.objects import Json, name_of, namespace_of
from rules.release.model.observed import Observed
from rules.release.status.measurements import has_only_been_measured


async def patch_status(api: Api, owner: Json, status: RolloutStatus | SharedStatus) -> Json:
    """Writes what differs from the status of `owner`. Raises Conflict if that was not the latest."""
    is_shared = isinstance(status, SharedStatus)
    resource, stored = (
        (TRAFFIC_ROUTINGS, shared_status_of(owner)) if is_shared else (ROLLOUTS, status_of(owner))
    )
    patch = {
        "metadata": {"resourceVersion": owner["metadata"]["resourceVersion"]},
        "status": merge_patch(msgspec.to_builtins(stored), msgspec.to_builtins(status)),
    }
    try:
        return await api.merge_patch(
            resource, namespace_of(owner), name_of(owner), patch, subresource="status"
        )
    except ApiError as error:
        if error.code != 403 or is_shared:
            raise
    # The right to update the status is enough to approve a release, so Roles need not grant patch.
    return await api.replace(ROLLOUTS, merged(owner, patch), subresource="status")


async def store_status(api: Api, seen: Observed, status: RolloutStatus) -> Observed:
    try:
        stored = await patch_status(api, seen.rollout, status)
    except Conflict:
        # With a slow API server, a whole new look would lose to the next measurement again, and for ever.
        key = namespace_of(seen.rollout), name_of(seen.rollout)
        latest = await api.get(ROLLOUTS, *key) if status.analysis else None
        if not (latest and has_only_been_measured(seen.rollout, latest)):
            raise
        stored = await patch_status(api, seen.rollout | {"metadata": latest["metadata"]}, status)
    metadata = seen.rollout["metadata"] | {"resourceVersion": stored["metadata"]["resourceVersion"]}
    return replace(seen, rollout=with_status(seen.rollout, status) | {"metadata": metadata})


def with_status(rollout: Json, status: RolloutStatus) -> Json:
    return rollout | {"status": msgspec.to_builtins(status)}
