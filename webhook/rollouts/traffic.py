"""Guards Services and routes: keeps a running release in them, and holds a change that no pod fits."""

from datetime import UTC, datetime
from functools import partial

from cluster.api import Api
from cluster.resources import PODS, ROLLOUTS, SERVICES, resource_for
from rules import flux
from rules.changes import WAITING_ANNOTATION, WAITS_LABEL, waits_for
from rules.config.names import GUARD
from rules.kube.objects import Json, labels_of, name_of, namespace_of
from rules.kube.selectors import selector_text
from rules.marks import ROLLOUT_LABEL, label_value
from rules.release.admission import Admission
from rules.release.model.observed import target_of
from rules.release.traffic_admission import admit_route, admit_service
from rules.release.waiting_admission import Write, admit_change
from rules.routing import ROUTE_KINDS
from webhook.hooks import SYSTEM_NAMESPACES, Hook
from webhook.patches import patch_between
from webhook.review import Review, Verdict
from webhook.rollouts.hold import NOT_THE_ENGINE, WORKLOADS, rollouts_beside
from webhook.rollouts.pending import announce_change

_REASONS = {
    "change-waits": "the change waits for pods that fit it",
    "pin-kept": "the Service keeps selecting the stable pods",
    "split-kept": "the route keeps the current step",
    "passed": "the write needs no change",
}
GUARDED = [SERVICES, *(resource_for(kind.api_version, kind.kind) for kind in ROUTE_KINDS if kind.in_place)]
_CHANGES_SPEC = "object.?spec != oldObject.?spec"
# A Service or route has no mark between releases, so the API server cannot tell whose pods it leads to.
_MAY_MATTER = {
    "marked-or-changed": " || ".join(
        [
            *(f"oldObject.metadata.?labels[?'{label}'].hasValue()" for label in (ROLLOUT_LABEL, WAITS_LABEL)),
            f"({_CHANGES_SPEC} && !(request.namespace in {list(SYSTEM_NAMESPACES)}))",
        ]
    )
}
_NOTE = f"metadata.?annotations[?'{WAITING_ANNOTATION}']"
_WOULD_END_THE_WAIT = {
    "would-end-the-wait": f"({_CHANGES_SPEC} || object.{_NOTE} != oldObject.{_NOTE})"
    f" && object.metadata.?annotations[?'{GUARD}'].orValue('') != 'false'"
}


def traffic_hooks(api: Api) -> list[Hook]:
    return [
        Hook(
            "release-guard",
            partial(_judge, api),
            GUARDED,
            mutating=True,
            operations=["UPDATE"],
            writes=True,
            conditions=NOT_THE_ENGINE | _MAY_MATTER,
        ),
        # The guard fails open. With Tidegate down, the same manifest applied again would ship what waits.
        Hook(
            "change-waits",
            _is_up,
            GUARDED,
            mutating=False,
            operations=["UPDATE"],
            fail_closed=True,
            object_selector={"matchExpressions": [{"key": WAITS_LABEL, "operator": "Exists"}]},
            conditions=NOT_THE_ENGINE | _WOULD_END_THE_WAIT,
        ),
    ]


async def _is_up(_: Review) -> Verdict:
    return Verdict("allowed", "the guard is there to judge the write")


async def _judge(api: Api, review: Review) -> Verdict:
    stored, incoming = review.old_object or {}, review.object or {}
    write = Write(stored, incoming, review.field_manager, datetime.now(UTC))
    admitted = await judged(api, write)
    if ROLLOUT_LABEL in labels_of(stored) and not (admitted and write.is_service):
        admit = admit_service if write.is_service else admit_route
        kept = admit(stored, admitted.obj if admitted else incoming, await rollouts_beside(api, review))
        admitted = (
            Admission(admitted.decision, kept.obj, admitted.warning)
            if admitted and waits_for(kept.obj)
            else kept
        )
    admitted = admitted or Admission("passed", incoming)
    mark = waits_for(admitted.obj)
    # Flux writes nothing else to take a waiting change back, and would find the failure still there.
    ended = waits_for(stored) if review.field_manager == flux.KUSTOMIZE_MANAGER and not mark else ""
    if (admitted.warning or ended) and not review.dry_run:
        await _mark_pending(api, write, mark or ended)
    return Verdict(
        admitted.decision,
        _REASONS[admitted.decision],
        patch=patch_between(incoming, admitted.obj),
        warnings=[admitted.warning] if admitted.warning else [],
        audit={"rollout": mark or labels_of(stored).get(ROLLOUT_LABEL, "")},
    )


async def _mark_pending(api: Api, write: Write, mark: str) -> None:
    rollout = next((each for each in write.rollouts if label_value(name_of(each)) == mark), None)
    workload = next((each for each in write.workloads if labels_of(each)[ROLLOUT_LABEL] == mark), None)
    if rollout and workload:
        await announce_change(api, workload, rollout)


async def judged(api: Api, write: Write) -> Admission | None:
    """None for a write that changes nothing on which endpoints depend. All is read live."""
    if not write.needs_judging:
        return None
    namespace = namespace_of(write.stored)
    write.rollouts = await api.list(ROLLOUTS, namespace, optional=True)
    kinds = {target_of(each).kind for each in write.rollouts}
    for resource in (each for each in WORKLOADS if each.kind in kinds):
        write.workloads += await api.list(resource, namespace, labels=ROLLOUT_LABEL)
    if write.workloads:
        for name in sorted(write.backends):
            write.services += filter(None, [await api.find(SERVICES, namespace, name)])
        pods = dict[str, Json]()
        for labels in {selector_text({"matchLabels": each}) for each in write.selectors}:
            pods |= {name_of(pod): pod for pod in await api.list(PODS, namespace, labels=labels)}
        write.pods = list(pods.values())
    return admit_change(write)
