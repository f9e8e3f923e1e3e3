"""Holds changes to a workload that has a Rollout, and keeps a running release in what its owner re-applies.

Each hook selects on a mark that the controller sets, so the API server calls it for no other object.
"""

from collections.abc import Callable
from functools import partial

from cluster.api import Api
from cluster.resources import DISRUPTION_BUDGETS, ROLLOUTS, TRAFFIC_ROUTINGS
from rules.bypass import BYPASS_LABEL
from rules.gate import GATE_LABEL
from rules.kube.objects import Json, labels_of
from rules.marks import FIELD_MANAGER, HOLD_LABEL, ROLLOUT_LABEL
from rules.release.admission import (
    Admission,
    admit_budget,
    admit_left_paused,
    admit_workload,
    decides_alone,
)
from rules.release.pods.budgets import SIGNATURE, excluded_by
from rules.routing.target import is_shared_mark
from rules.workloads import WORKLOAD_KINDS
from rules.workloads.base import LEFT_PAUSED_ANNOTATION, STRATEGY_ANNOTATION
from webhook.hooks import Hook
from webhook.nearby import WORKLOADS as WORKLOADS
from webhook.nearby import rollouts_marked
from webhook.patches import patch_between
from webhook.review import Review, Verdict

_ADMIT: dict[str, Callable[[Json, Json, list[Json]], Admission]] = {
    **dict.fromkeys(WORKLOAD_KINDS, admit_workload),
    DISRUPTION_BUDGETS.kind: admit_budget,
}
_REASONS = {
    "held": "the workload stays paused until the change is promoted",
    "promoting": "a promotion is under way",
    "resumed": "the template that a Rollout left paused was replaced",
    "budget-kept": "the budget keeps counting the stable pods alone",
    "no-rollout": "no Rollout is in charge of this workload",
    "passed": "the write needs no change",
}
MARKED = {"matchExpressions": [{"key": ROLLOUT_LABEL, "operator": "Exists"}]}
# The API server judges these, so that clean-up and scaling go on while Tidegate is down.
NOT_THE_ENGINE = {
    "not-the-engine": "!has(request.options) || !has(request.options.fieldManager)"
    f" || request.options.fieldManager != '{FIELD_MANAGER}'"
}
# For every hook that fails closed. The stored object decides, so no write exempts itself.
NOT_BYPASSED = {
    "not-bypassed": "oldObject == null"
    f" || oldObject.metadata.?labels[?'{BYPASS_LABEL}'].orValue('') != 'true'"
}
_BEARS_ON_THE_HOLD = {
    "bears-on-the-hold": " || ".join(
        f"object.{field} != oldObject.{field}"
        for field in (
            "spec.template",
            "spec.?paused.orValue(false)",
            "spec.?updateStrategy.orValue({})",
            f"metadata.?annotations[?'{STRATEGY_ANNOTATION}'].orValue('')",
            *(f"metadata.?labels[?'{label}'].orValue('')" for label in (ROLLOUT_LABEL, HOLD_LABEL)),
        )
    )
    + f" || (oldObject.spec.template.?metadata.?labels[?'{GATE_LABEL}'].hasValue()"
    " && object.spec.?strategy.orValue({}) != oldObject.spec.?strategy.orValue({}))"
}
_LEFT_PAUSED = {
    "left-paused": f"oldObject.metadata.?annotations[?'{LEFT_PAUSED_ANNOTATION}'].hasValue()"
    f" && !oldObject.metadata.?labels[?'{ROLLOUT_LABEL}'].hasValue()"
}
# Several Rollouts may share a budget, so it has no label.
_EXCLUDES_A_CANARY = {
    "excludes-a-canary": "oldObject.?spec.?selector.?matchExpressions.orValue([])"
    f".exists(term, '{SIGNATURE}' in term.?values.orValue([]))"
}


def release_hooks(api: Api) -> list[Hook]:
    hook = partial(
        Hook, handle=partial(_judge, api), mutating=True, operations=["UPDATE"], object_selector=MARKED
    )
    return [
        hook(
            "hold",
            resources=WORKLOADS,
            fail_closed=True,
            timeout=10,
            conditions=NOT_THE_ENGINE | NOT_BYPASSED | _BEARS_ON_THE_HOLD,
        ),
        hook(
            "budget-guard",
            resources=[DISRUPTION_BUDGETS],
            object_selector={},
            conditions=NOT_THE_ENGINE | _EXCLUDES_A_CANARY,
        ),
        hook(
            "left-paused",
            handle=_judge_left_paused,
            resources=WORKLOADS,
            object_selector={"matchExpressions": [{"key": ROLLOUT_LABEL, "operator": "DoesNotExist"}]},
            conditions=_LEFT_PAUSED | NOT_THE_ENGINE,
        ),
    ]


async def _judge_left_paused(review: Review) -> Verdict:
    stored, incoming = review.old_object or {}, review.object or {}
    return _verdict(stored, incoming, admit_left_paused(stored, incoming))


async def rollouts_beside(api: Api, review: Review) -> list[Json]:
    """Read live: from a cache, a step that has just been withdrawn could be put back."""
    stored = review.old_object or {}
    mark = labels_of(stored).get(ROLLOUT_LABEL, "")
    if stored["kind"] == DISRUPTION_BUDGETS.kind:
        return await rollouts_marked(api, review.namespace, excluded_by(stored))
    if is_shared_mark(mark) and stored["kind"] not in WORKLOAD_KINDS:
        return list(await api.list(TRAFFIC_ROUTINGS, review.namespace, optional=True))
    if (marked := await api.find(ROLLOUTS, review.namespace, mark)) and decides_alone(marked, stored):
        return [marked]
    return list(await api.list(ROLLOUTS, review.namespace, optional=True))


async def _judge(api: Api, review: Review) -> Verdict:
    stored, incoming = review.old_object or {}, review.object or {}
    rollouts = await rollouts_beside(api, review)
    return _verdict(stored, incoming, _ADMIT[review.kind.kind](stored, incoming, rollouts))


def _verdict(stored: Json, incoming: Json, admitted: Admission) -> Verdict:
    mark = labels_of(admitted.obj).get(ROLLOUT_LABEL) or labels_of(stored).get(ROLLOUT_LABEL, "")
    return verdict_of(incoming, admitted, _REASONS, {"rollout": mark})


def verdict_of(incoming: Json, admitted: Admission, reasons: Json, audit: dict[str, str]) -> Verdict:
    patch, warnings = patch_between(incoming, admitted.obj), [admitted.warning] if admitted.warning else []
    return Verdict(admitted.decision, reasons[admitted.decision], patch, warnings, audit)
