"""Tells whoever changes a workload or its config in a frozen namespace, and records who freezes."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from cluster.api import Api
from cluster.resources import NAMESPACES, Resource
from rules.config.names import FIELD_MANAGER as RELOAD_MANAGER
from rules.freeze import FROZEN_LABEL, RECORD_ANNOTATION, freeze_of, thaw_command, told, with_true_record
from rules.gate import ungated
from rules.kube.objects import labels_of
from rules.marks import FIELD_MANAGER, ROLLOUT_LABEL, template_of
from webhook.hooks import SYSTEM_NAMESPACES, Hook, namespace_term
from webhook.patches import patch_between
from webhook.review import UNRELATED, Review, Verdict
from webhook.rollouts.hold import WORKLOADS
from webhook.source_guard import CHANGES_CONTENT, Followers

_FROZEN = {"matchExpressions": [{"key": FROZEN_LABEL, "operator": "In", "values": ["true"]}]}
_APPLIED = {
    "not-tidegate": "!has(request.options) || !has(request.options.fieldManager)"
    f" || !(request.options.fieldManager in {[FIELD_MANAGER, RELOAD_MANAGER]})",
    "changes-pods": "has(object.spec) ? object.spec.template != oldObject.spec.template"
    f" : ({CHANGES_CONTENT})",
}
_FREEZE_CHANGES = {
    "freeze-changes": " || ".join(
        f"object.metadata.?{field}.orValue('') != oldObject.metadata.?{field}.orValue('')"
        for field in (f"labels[?'{FROZEN_LABEL}']", f"annotations[?'{RECORD_ANNOTATION}']")
    )
}


def freeze_hooks(
    api: Api, own_namespace: str, sources: Sequence[Resource] = (), followers: Followers | None = None
) -> list[Hook]:
    """Neither refuses anything, and the API server calls them only where there is a freeze."""
    hook = partial(Hook, mutating=False, operations=["UPDATE"], timeout=2)
    elsewhere = namespace_term("NotIn", [*SYSTEM_NAMESPACES, own_namespace])
    return [
        hook(
            "freeze", _note, [NAMESPACES], mutating=True, object_selector=_FROZEN, conditions=_FREEZE_CHANGES
        ),
        hook(
            "frozen-writes",
            partial(_tell, api, followers),
            [*WORKLOADS, *sources],
            namespace_selector={"matchExpressions": [*_FROZEN["matchExpressions"], elsewhere]},
            conditions=_APPLIED,
        ),
    ]


async def _note(review: Review) -> Verdict:
    if freeze_of(incoming := review.object or {}):
        noted = with_true_record(
            review.old_object or {}, incoming, review.user_info.username, datetime.now(UTC)
        )
        return Verdict("frozen", freeze_of(noted), patch_between(incoming, noted))
    return Verdict("thawed", f"it was {freeze_of(review.old_object)}")


async def _tell(api: Api, followers: Followers | None, review: Review) -> Verdict:
    effect, namespace = _effect(review, followers), review.namespace
    if not (effect and (freeze := freeze_of(await api.find(NAMESPACES, "", namespace)))):
        return UNRELATED
    warning = f"{told(namespace, freeze)}: {effect}. To end the freeze, run: {thaw_command(namespace)}"
    return Verdict("warned", f"the namespace is {freeze}", warnings=[warning])


def _effect(review: Review, followers: Followers | None) -> str:
    kind, stored, incoming = review.kind.kind, review.old_object or {}, review.object or {}
    subject = f"{kind} {review.name}"
    if kind not in {each.kind for each in WORKLOADS}:
        is_followed = followers and followers.following(kind.lower(), (review.namespace, review.name))
        return f"no workload is reloaded for {subject} meanwhile" if is_followed else ""
    if template_of(ungated(stored)) == template_of(ungated(incoming)):
        return ""
    if ROLLOUT_LABEL in labels_of(incoming):
        return f"this change to {subject} waits, unless it goes back to a stable revision"
    return f"no Rollout holds {subject}, so Kubernetes rolls this change out all the same"
