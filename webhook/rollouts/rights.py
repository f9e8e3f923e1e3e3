"""Tells of rights that a write takes from pods whose template is held, or may be in a moment."""

import asyncio
import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from cluster.api import Api
from cluster.errors import ClusterError, Conflict
from cluster.resources import ROLLOUTS, resource_for
from rules.api.status import FORMAT_VERSION, Loss, status_of
from rules.kube import rbac
from rules.kube.objects import Json, labels_of, name_of, namespace_of
from rules.marks import ROLLOUT_LABEL, hold_of, label_value
from rules.release.status import losses
from rules.workloads import subject_of
from webhook.hooks import Hook
from webhook.nearby import Nearby, WorkloadSketch, rollouts_marked
from webhook.review import Review, Verdict
from webhook.rollouts.pending import store_status

_NOTE_SECONDS, _NOTES_AT_ONCE = 3, 8
_VERSION = "rbac.authorization.k8s.io/v1"
ROLES = [resource_for(_VERSION, kind) for kind in ("Role", "ClusterRole")]
BINDINGS = [resource_for(_VERSION, kind) for kind in ("RoleBinding", "ClusterRoleBinding")]
_CONDITIONS = {
    "takes-away": "object == null || "
    + " || ".join(
        f"has(oldObject.{field}) && oldObject.{field} != null && !oldObject.{field}.all(each,"
        f" has(object.{field}) && object.{field} != null && each in object.{field})"
        for field in ("rules", "subjects")
    ),
    "not-kubernetes": "!request.userInfo.username.matches("
    "'^system:(apiserver$|kube-controller-manager$|serviceaccount:kube-system:)')",
}


class _Losing(NamedTuple):
    rollout: Json
    workload: Json
    loss: Loss


def rights_hook(api: Api, nearby: Nearby) -> Hook:
    return Hook(
        "rights",
        partial(_judge, api, nearby),
        [*ROLES, *BINDINGS],
        mutating=False,
        operations=["UPDATE", "DELETE"],
        writes=True,
        conditions=_CONDITIONS,
    )


async def _judge(api: Api, nearby: Nearby, review: Review) -> Verdict:
    old, losing = review.old_object or {}, list[_Losing]()
    # This is only ever a warning, so what cannot be read is passed over.
    with contextlib.suppress(ClusterError):
        bindings = await _bindings(api, review.namespace)
        affected = [old] if "roleRef" in old else [b for b in bindings if rbac.role_of(b) == rbac.key_of(old)]
        for account in sorted({account for binding in affected for account in rbac.accounts_in(binding)}):
            is_under = partial(_is_released_under, account)
            if not nearby.workloads.may_have(account.namespace, is_under):
                continue
            own = [each for each in (*bindings, *affected) if account in rbac.accounts_in(each)]
            if rights := rbac.lost_rights(account, [*own, *await _roles(api, own)], old, review.object):
                loss = losses.of_rights(rbac.key_of(old), rights, datetime.now(UTC))
                workloads = await nearby.workloads.where(account.namespace, is_under)
                by_mark = {labels_of(each)[ROLLOUT_LABEL]: each for each in workloads}
                rollouts = await rollouts_marked(api, account.namespace, by_mark)
                losing += (_Losing(each, by_mark[label_value(name_of(each))], loss) for each in rollouts)
    if not losing:
        return Verdict("passed", "no pods under a Rollout lose a right")
    if not review.dry_run:
        await _note_all(api, losing)
    warnings = [
        f"Rollout {namespace_of(rollout)}/{name_of(rollout)} holds {subject_of(workload)}"
        + losses.told([loss])
        for rollout, workload, loss in losing
        if hold_of(workload)
    ]
    return Verdict("warned" if warnings else "noted", "pods under a Rollout lose rights", warnings=warnings)


def _is_released_under(account: rbac.Account, workload: WorkloadSketch) -> bool:
    return bool(workload.mark) and workload.account == account.name


async def _bindings(api: Api, namespace: str) -> list[Json]:
    local, everywhere = await asyncio.gather(api.list(BINDINGS[0], namespace), api.list(BINDINGS[1]))
    return [*local, *everywhere]


async def _roles(api: Api, bindings: Iterable[Json]) -> list[Json]:
    keys = set(map(rbac.role_of, bindings))
    found = [await api.find(resource_for(_VERSION, key.kind), key.namespace, key.name) for key in keys]
    return list(filter(None, found))


async def _note_all(api: Api, losing: list[_Losing]) -> None:
    """A whole namespace may share an account. The held come first, and the write does not wait long."""
    remaining = iter(sorted(losing, key=lambda each: not hold_of(each.workload)))

    async def work() -> None:
        for each in remaining:
            with contextlib.suppress(ClusterError):
                await _note(api, *each)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_NOTE_SECONDS):
            await asyncio.gather(*(work() for _ in range(_NOTES_AT_ONCE)))


async def _note(api: Api, rollout: Json | None, workload: Json, loss: Loss) -> None:
    while rollout and (status := status_of(rollout)).format_version == FORMAT_VERSION:
        losses.note(status, datetime.now(UTC), workload, [loss])
        with contextlib.suppress(Conflict):
            await store_status(api, rollout, status)
            return
        rollout = await api.find(ROLLOUTS, namespace_of(rollout), name_of(rollout))
