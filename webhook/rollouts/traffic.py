"""Guards Services and routes: keeps a running release in them, and holds a change that no pod fits."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from cluster.api import Api
from cluster.resources import PODS, SERVICES, resource_for
from rules import flux
from rules.changes import WAITING_ANNOTATION, WAITS_LABEL, waits_for
from rules.config.names import GUARD
from rules.kube.objects import Json, labels_of, name_of, namespace_of
from rules.kube.selectors import selector_text
from rules.marks import ROLLOUT_LABEL, label_value, pinners_of
from rules.release.admission import Admission
from rules.release.traffic_admission import admit_route, admit_service
from rules.release.waiting_admission import Write, admit_change
from rules.routing import ROUTE_KINDS
from webhook.hooks import SYSTEM_NAMESPACES, Hook
from webhook.nearby import Nearby, WorkloadSketch, rollouts_marked, terms_of
from webhook.patches import patch_between
from webhook.review import Review, Verdict
from webhook.rollouts.hold import NOT_THE_ENGINE, rollouts_beside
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


def traffic_hooks(api: Api, nearby: Nearby) -> list[Hook]:
    return [
        Hook(
            "release-guard",
            partial(_judge, api, nearby),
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


async def _judge(api: Api, nearby: Nearby, review: Review) -> Verdict:
    stored, incoming = review.old_object or {}, review.object or {}
    write = Write(stored, incoming, review.field_manager, datetime.now(UTC))
    admitted = await judged(api, write, nearby)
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


async def judged(api: Api, write: Write, nearby: Nearby | None = None) -> Admission | None:
    """None for a write that changes nothing on which endpoints depend. All is read live."""
    if not write.needs_judging:
        return None
    namespace, workloads = namespace_of(write.stored), (nearby or Nearby(api)).workloads
    marks = {waits_for(write.stored), *(pinners_of(write.stored) if write.is_service else ())} - {""}
    if marks or workloads.may_have(namespace, lambda each: each.mark):
        for name in sorted(write.backends):
            write.services += filter(None, [await api.find(SERVICES, namespace, name)])
        pods = dict[str, Json]()
        for labels in {selector_text({"matchLabels": each}) for each in write.selectors}:
            pods |= {name_of(pod): pod for pod in await api.list(PODS, namespace, labels=labels)}
        write.pods = list(pods.values())
        found = await workloads.where(namespace, _bears_on(write, marks))
        write.workloads = [each for each in found if ROLLOUT_LABEL in labels_of(each)]
    marks = marks.union(labels_of(each)[ROLLOUT_LABEL] for each in write.workloads)
    write.rollouts = await rollouts_marked(api, namespace, marks)
    return admit_change(write)


def _bears_on(write: Write, marks: set[str]) -> Callable[[WorkloadSketch], bool]:
    """It may own one of the pods, or its next ones are selected, or its Rollout has a hand in the object."""
    on_pods = {term for pod in write.pods for term in terms_of(labels_of(pod))}
    selectors = set(map(terms_of, write.selectors))
    return lambda each: (
        each.mark in marks or on_pods.issuperset(each.selector) or each.is_selected_by(selectors)
    )
