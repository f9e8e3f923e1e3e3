"""Makes `helm --wait` follow the release of a protected workload, whose Rollout is in no chart.

Helm looks a few milliseconds after its last write, so these hooks do not leave the first word to the
controller. The gate and the hook that enforces it are in one configuration, so neither exists alone.
"""

import contextlib
import dataclasses
from datetime import UTC, datetime
from functools import partial

import msgspec

from cluster.api import Api
from cluster.conditions import store_conditions
from cluster.errors import ClusterError
from cluster.resources import REPLICA_SETS, Resource
from rules import argocd, flux
from rules.api.policy import MADE_PREFIX
from rules.gate import GATE_LABEL, ungated
from rules.kube.objects import Json, count, labels_of, name_of
from rules.marks import FIELD_MANAGER, HOLD_LABEL, ROLLOUT_LABEL, label_value
from rules.release.admission import for_helm
from rules.release.status.mirror import SIGNATURE, mirrored
from webhook.hooks import Hook
from webhook.patches import patch_between
from webhook.review import Review, Verdict
from webhook.rollouts.hold import MARKED, NOT_BYPASSED, NOT_THE_ENGINE, WORKLOADS, rollouts_beside

_IS_PROTECTED = f"oldObject.metadata.?labels[?'{ROLLOUT_LABEL}'].orValue('').startsWith('{MADE_PREFIX}')"
_TELLS = f".?status.?conditions.orValue([]).exists(c, c.?message.orValue('').startsWith('{SIGNATURE}'))"
# Helm names its writes after its program, as do Flux's helm-controller and Terraform's provider.
_WAITS = {
    "by-a-tool-that-waits": "has(request.options) && has(request.options.fieldManager)"
    f" && (({_IS_PROTECTED} && request.options.fieldManager.matches('(?i)helm'))"
    f" || (request.options.fieldManager == '{flux.KUSTOMIZE_MANAGER}' && oldObject{_TELLS})"
    f" || request.options.fieldManager == '{argocd.FIELD_MANAGER}')"
}
# A StatefulSet's controller drops all conditions. And Helm believes a status once it is of its generation.
_WOULD_MISLEAD = {
    "would-mislead": f"(oldObject{_TELLS} && !object{_TELLS})"
    f" || ({_IS_PROTECTED} && oldObject.metadata.?labels[?'{HOLD_LABEL}'].hasValue()"
    " && object.?status.?observedGeneration.orValue(0) != oldObject.?status.?observedGeneration.orValue(0))"
}
STATUSES = [Resource(each.group, each.version, f"{each.plural}/status", each.kind) for each in WORKLOADS]


def helm_hooks(api: Api) -> list[Hook]:
    """To be called after the hold."""
    hook = partial(Hook, mutating=True, operations=["UPDATE"], object_selector=MARKED)
    return [
        hook(
            "helm",
            partial(_admit, api),
            WORKLOADS,
            writes=True,
            conditions=_WAITS | NOT_BYPASSED,
        ),
        hook(
            "gate",
            _refuse,
            [REPLICA_SETS],
            operations=["CREATE"],
            fail_closed=True,
            timeout=2,
            object_selector={"matchExpressions": [{"key": GATE_LABEL, "operator": "Exists"}]},
        ),
        hook(
            "workload-status",
            partial(_keep_conditions, api),
            STATUSES,
            timeout=2,
            conditions=NOT_THE_ENGINE | _WOULD_MISLEAD,
        ),
    ]


def seeing_no_gate(hook: Hook) -> Hook:
    """Gives a handler the paused Deployment that a gated one stands for. Helm's write is gated again."""

    async def handle(review: Review) -> Verdict:
        raw, stored = review.object or {}, review.old_object
        incoming = ungated(raw)
        verdict = await hook.handle(
            msgspec.structs.replace(review, object=incoming or None, old_object=stored and ungated(stored))
        )
        if incoming is raw or verdict.decision == "observed":
            return verdict
        return dataclasses.replace(verdict, patch=[*patch_between(raw, incoming), *verdict.patch])

    return dataclasses.replace(hook, handle=handle)


async def show_on_workload(api: Api, workload: Json, rollout: Json) -> None:
    """Where this fails, the controller does it a moment later."""
    if (desired := mirrored(workload, rollout, datetime.now(UTC))) is not workload:
        with contextlib.suppress(ClusterError):
            await store_conditions(api.managed_by(FIELD_MANAGER), desired)


async def _rollout_of(api: Api, review: Review) -> Json | None:
    mark = labels_of(review.old_object).get(ROLLOUT_LABEL)
    rollouts = await rollouts_beside(api, review)
    return next((each for each in rollouts if label_value(name_of(each)) == mark), None)


async def _admit(api: Api, review: Review) -> Verdict:
    stored, incoming = review.old_object or {}, review.object or {}
    if review.dry_run or (rollout := await _rollout_of(api, review)) is None:
        return Verdict("passed", "there is no release to wait for")
    # The API server repeats a patch whose object has changed meanwhile, but would refuse a replace. That
    # comes with no status.
    if count(incoming, "status", "observedGeneration"):
        await show_on_workload(api, stored, rollout)
    audit = {"rollout": name_of(rollout)}
    if review.field_manager in (argocd.FIELD_MANAGER, flux.KUSTOMIZE_MANAGER):
        return Verdict("passed", "this tool waits for a paused workload too", audit=audit)
    if (desired := for_helm(incoming)) is incoming:
        return Verdict("passed", "Helm waits for the workload as it is", audit=audit)
    return Verdict(
        "gated", "Helm would skip a paused Deployment", patch_between(incoming, desired), audit=audit
    )


async def _refuse(_: Review) -> Verdict:
    denial = (
        f"its template has the label {GATE_LABEL}, so it is held until Tidegate has taken the release up; "
        "if this lasts, run: tidegate doctor"
    )
    return Verdict("denied", "the template is not approved yet", denial=denial, code=403)


async def _keep_conditions(api: Api, review: Review) -> Verdict:
    incoming = review.object or {}
    desired = mirrored(incoming, await _rollout_of(api, review), datetime.now(UTC))
    if desired is incoming:
        return Verdict("passed", "the write needs no change")
    return Verdict("mirrored", "the status tells of the release", patch_between(incoming, desired))
