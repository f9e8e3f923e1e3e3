"""The pod webhook that adds a `preStop` sleep. It never denies, and no template changes."""

import asyncio
import time
from dataclasses import dataclass, field

from cluster.api import Api
from cluster.errors import ClusterError
from cluster.informer import Informer
from cluster.resources import DEPLOYMENTS, PODS
from rules import drain
from rules.gate import recreates
from rules.kube.objects import Json, labels_of
from rules.release.pods import stopping
from webhook.hooks import SYSTEM_NAMESPACES, Hook, namespace_term
from webhook.patches import patch_between
from webhook.review import UNRELATED, Review, Verdict

# Both informers are indexed by a namespace and a term: that of `drain.term_of`, or a label of the selector.
BY_TERM = "term"
# The longest that a hung Tidegate can delay a pod.
_TIMEOUT = 2
_LOOK_UP_SECONDS = 1
# Nothing on a pod tells of its Rollout: a label in the template would restart the workload.
_CONDITIONS = {
    "of-a-workload": "object.?metadata.?ownerReferences.orValue([]).exists(o, "
    "o.?controller.orValue(false) && o.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet'])",
    "undecided": f"!object.?metadata.?annotations[?'{stopping.PRE_STOP_ANNOTATION}'].hasValue()",
    "lacks-pre-stop": "object.spec.?containers.orValue([]).exists(c, !c.?lifecycle.?preStop.hasValue())",
}


def is_exception(deployment: Json) -> bool:
    """A cache that has yet to show a refusal costs one more try, which the ReplicaSet makes at once."""
    return recreates(deployment) or drain.has_refused_pods(deployment)


@dataclass(frozen=True)
class DrainWebhook:
    api: Api
    rollouts: Informer[drain.Covered]
    selectors: Informer[dict[str, str]]
    # The Deployments that `is_exception` holds for. Only those are read live.
    exceptions: Informer[bool]
    seconds: int
    retries: drain.Retries = field(default_factory=drain.Retries)

    def hook(self, own_namespace: str) -> Hook:
        return Hook(
            "pod-drain",
            self.handle,
            [PODS],
            mutating=True,
            operations=["CREATE"],
            timeout=_TIMEOUT,
            slim=True,
            conditions=_CONDITIONS,
            namespace_selector={
                "matchExpressions": [namespace_term("NotIn", [*SYSTEM_NAMESPACES, own_namespace])]
            },
        )

    async def handle(self, review: Review) -> Verdict:
        pod, namespace = review.object or {}, review.namespace
        near = self.rollouts.by(BY_TERM, (namespace, drain.term_of(pod)))
        rollout = next((each for each in near if each.runner_of(pod)), None)
        if rollout is None:
            return UNRELATED
        if not stopping.needs_drain(pod):
            return Verdict("passed", "it needs no sleep")
        terms = ((namespace, label) for label in labels_of(pod).items())
        selectors = (each for term in terms for each in self.selectors.by(BY_TERM, term))
        if not (rollout.names_service or drain.is_behind(pod, selectors)):
            return Verdict("passed", "no Service selects it")
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                if rollout.kind == DEPLOYMENTS.kind:
                    key = namespace, rollout.runner_of(pod) or ""
                    runner = await self.api.find(DEPLOYMENTS, *key) if self.exceptions.get(key) else None
                    if recreates(runner or {}):
                        return Verdict("passed", "under Recreate, a sleep would only lengthen the gap")
                    is_refused = drain.has_refused_pods(runner)
                else:
                    is_refused = not review.dry_run and self.retries.was_refused(pod, time.monotonic())
        except (ClusterError, TimeoutError) as error:
            return Verdict("undrained", str(error) or "the API server was too slow")
        patch = patch_between(pod, drain.drained(pod, 0 if is_refused else self.seconds))
        if is_refused:
            return Verdict("undrained", "the last try was refused, perhaps for its preStop", patch)
        return Verdict("drained", f"it sleeps for {self.seconds}s before it stops", patch)
