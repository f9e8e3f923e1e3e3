"""Sees to it that the pods of a renamed workload outlive it. Neither hook ever denies."""

import asyncio
import contextlib
from datetime import UTC, datetime
from functools import partial

from cluster.api import Api
from cluster.errors import Conflict
from cluster.resources import CONTROLLER_REVISIONS, NAMESPACES, PODS, REPLICA_SETS, SERVICES, resource_for
from rules.api.policy import MADE_PREFIX
from rules.kube.objects import Json, dig, is_deleted, labels_of, namespace_of
from rules.kube.selectors import selector_text
from rules.marks import FIELD_MANAGER, ROLLOUT_LABEL
from rules.protect import renames
from rules.reload.source_guard import is_guarded
from rules.workloads import kind_of
from webhook.breakage import BY_NAME
from webhook.hooks import Hook
from webhook.nearby import Nearby
from webhook.patches import patch_between
from webhook.review import Review, Verdict
from webhook.rollouts.hold import MARKED, WORKLOADS

_WAIT_SECONDS = 4
_POLL_SECONDS = 0.1
_MAY_SERVE_ON = {
    "protected": f"oldObject.metadata.?labels[?'{ROLLOUT_LABEL}'].orValue('').startsWith('{MADE_PREFIX}')",
    **BY_NAME,
}


def rename_hooks(api: Api, nearby: Nearby) -> list[Hook]:
    return [
        Hook(
            "renamed",
            partial(_judge_deletion, api, nearby),
            WORKLOADS,
            mutating=False,
            operations=["DELETE"],
            timeout=2 * _WAIT_SECONDS,
            writes=True,
            object_selector=MARKED,
            conditions=_MAY_SERVE_ON,
        ),
        Hook(
            "kept-pods",
            _judge_part,
            [REPLICA_SETS, PODS],
            mutating=True,
            operations=["UPDATE"],
            timeout=2,
            object_selector={"matchExpressions": [{"key": renames.PODS_OF, "operator": "Exists"}]},
        ),
    ]


async def _judge_deletion(api: Api, nearby: Nearby, review: Review) -> Verdict:
    old, namespace = review.old_object or {}, review.namespace
    is_meant = is_deleted(old) or not is_guarded(old) or dig(review.options, "propagationPolicy") == "Orphan"
    if is_meant or not kind_of(old).counts(old).ready:
        return Verdict("passed", "it has no pods to keep")
    new = await _awaited(api, nearby, old)
    if new is None or is_deleted(await api.find(NAMESPACES, "", namespace)):
        return Verdict("passed", "no workload is about to take its place")
    keeper = renames.keeper_of(old, new)
    if not (review.dry_run or await _have_kept(api, old, keeper)):
        warning = "Tidegate's controller did not answer in time, so the pods may stop; see tidegate doctor"
        return Verdict("warned", warning, warnings=[warning])
    audit = {"rollout": labels_of(old)[ROLLOUT_LABEL]}
    warnings = [renames.told(keeper, new)]
    return Verdict("pods-kept", "its pods serve until its successor's are ready", (), warnings, audit)


async def _awaited(api: Api, nearby: Nearby, old: Json) -> Json | None:
    """The same apply may have made it a moment ago."""
    namespace, now = namespace_of(old), datetime.now(UTC)
    starting = await nearby.workloads.where(namespace, lambda each: not each.is_up, unseen=True)
    if not any(renames.may_be_awaited(old, each, now) for each in starting):
        return None
    services, *found = await asyncio.gather(*(api.list(each, namespace) for each in (SERVICES, *WORKLOADS)))
    return renames.awaited(old, (each for workloads in found for each in workloads), services, now)


async def _have_kept(api: Api, old: Json, keeper: Json) -> bool:
    """The controller does it, so that the webhook needs no right to change a ReplicaSet or a pod."""
    with contextlib.suppress(Conflict):
        await api.managed_by(FIELD_MANAGER).create(CONTROLLER_REVISIONS, keeper)
    resource, labels = resource_for(*renames.parts_kind(old)), selector_text(old["spec"]["selector"])
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                parts = await api.list(resource, namespace_of(old), labels=labels)
                if all(renames.PODS_OF in labels_of(each) for each in renames.serving_parts(old, parts)):
                    return True
    return False


async def _judge_part(review: Review) -> Verdict:
    part = review.object or {}
    if patch := patch_between(part, renames.not_adoptable(part)):
        return Verdict("pods-kept", "no other workload may adopt it", patch)
    return Verdict("passed", "the write needs no change")
