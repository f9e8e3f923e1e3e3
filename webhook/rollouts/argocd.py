"""Ends a sync of Argo CD that waits for a release, once a newer commit is to take its place.

It amends Argo CD's own write. The right to write Applications would be the right to deploy anything.
"""

import contextlib
from functools import partial

from cluster.api import Api
from cluster.errors import Forbidden
from cluster.resources import ROLLOUTS, Resource
from rules.argocd import NOTE, outdated_waits, seen_through, terminating
from rules.kube.objects import Json, labels_of
from rules.marks import ROLLOUT_LABEL
from webhook.hooks import Hook
from webhook.patches import patch_between
from webhook.review import UNRELATED, Review, Verdict
from webhook.rollouts.hold import WORKLOADS

APPLICATIONS = Resource("argoproj.io", "v1alpha1", "applications", "Application")
_STATE, _SYNC = "object.?status.?operationState", "object.?status.?sync"
_IS_BEHIND = " || ".join(
    [
        *(f"{_SYNC}.?{field} != {_STATE}.?syncResult.?{field}" for field in ("revision", "revisions")),
        *(
            f"{_SYNC}.?comparedTo.?{field} != {_STATE}.?syncResult.?{field}"
            for field in ("source", "sources")
        ),
    ]
)
_OVERTAKEN = {
    "overtaken": f"({_STATE}.?phase.orValue('') == 'Running' && {_SYNC}.?status.orValue('') == 'OutOfSync'"
    f" && {_STATE}.?syncResult.hasValue() && ({_IS_BEHIND}))"
    f" || oldObject.?status.?operationState.?operation.?info.orValue([]).exists(each, each.name == '{NOTE}')"
}


def sync_hook(api: Api) -> Hook:
    return Hook(
        "argocd-syncs",
        partial(_judge, api),
        [APPLICATIONS],
        mutating=True,
        operations=["UPDATE"],
        timeout=2,
        conditions=_OVERTAKEN,
    )


async def _judge(api: Api, review: Review) -> Verdict:
    stored, incoming = review.old_object or {}, review.object or {}
    if desired := seen_through(stored, incoming):
        return Verdict("terminated", "the sync makes way for a newer one", patch_between(incoming, desired))
    for task in outdated_waits(incoming):
        if rollout := await _rollout_of(api, task):
            patch, audit = patch_between(incoming, terminating(incoming)), {"rollout": rollout}
            return Verdict("terminated", "a newer revision changes what the sync waits for", patch, (), audit)
    return UNRELATED


async def _rollout_of(api: Api, task: Json) -> str:
    kind, namespace, name = (task.get("group"), task.get("kind")), task.get("namespace"), task.get("name")
    if kind == (ROLLOUTS.group, ROLLOUTS.kind):
        return str(name)
    resource = next((each for each in WORKLOADS if (each.group, each.kind) == kind), None)
    if resource and namespace:
        # An Application may also deploy to a namespace that Tidegate does not serve.
        with contextlib.suppress(Forbidden):
            return labels_of(await api.find(resource, str(namespace), str(name))).get(ROLLOUT_LABEL, "")
    return ""
