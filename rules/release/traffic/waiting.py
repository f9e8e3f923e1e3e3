"""Changes to Services and routes that wait for pods: why they do, and how the wait ends."""

from collections.abc import Sequence
from typing import Final

from rules.changes import (
    WAITING_ANNOTATION,
    WAITS_LABEL,
    ServiceChange,
    route_change,
    service_change,
    waits_for,
    with_change,
)
from rules.config.names import GUARD
from rules.kube.objects import Json, dig, name_of
from rules.kube.services import Aim, Fit, aimed, fit, port_fits
from rules.marks import is_held, labelled, revision_of, template_of, unpinned
from rules.release.model.actions import Notice, Update, Wait
from rules.release.model.context import ROLL_TASKS, ReleaseContext
from rules.release.model.field_owners import handed_back, has_owners_to_restore, with_receipt
from rules.release.model.observed import Observed
from rules.release.model.stable import stable_data
from rules.release.traffic import behind, moves
from rules.reload.source_guard import is_guarded
from rules.routing.backends import Backend, backends_of

REASON: Final = "ChangeWaits"
OVERRIDE: Final = f'set the annotation {GUARD}: "false" on it'


def as_written(obj: Json, workload: Json | None = None, services: Sequence[Json] = ()) -> Json:
    """A Service or route as its owner wrote it, with no change waiting.

    Given the `workload` that stays, a change that would cut its pods off is dropped, as its new template was.
    `services` are those that a route's change names.
    """
    template = template_of(workload or {})
    if change := service_change(obj):
        aims = [aim for aim in behind.aims_of(obj) if workload and _suits(aim, change, workload)]
        obj = aimed(unpinned(obj), next(iter(aims), change.wanted))
    elif route := route_change(obj):
        by_name = {name_of(each): each for each in services}
        wanted = obj | {"spec": route.spec}
        led_to = [(each, by_name.get(each.service)) for each in added_backends(obj, wanted)]
        if not workload or all(
            service
            and each.is_port_of(service)
            and any(aim.selects(template) for aim in behind.aims_of(service))
            for each, service in led_to
        ):
            obj = wanted
    return with_change(obj, "", None)


def _suits(aim: Aim, change: ServiceChange, workload: Json) -> bool:
    verdict = fit(aim, template_of(workload), change.serving, template_of(workload))
    return verdict == Fit.YES or (verdict == Fit.UNKNOWN and change.revision in ("", revision_of(workload)))


def rewritten(live: Json, desired: Json) -> Update | None:
    """The label by which the object is found stays until its fields have been handed back."""
    if has_owners_to_restore(live):
        return Update(handed_back(live))
    if desired.get("spec") == live.get("spec"):
        return None if desired == live else Update(desired)
    marks = behind.marks_on(live) | behind.marks_on(desired)
    return Update(with_receipt(live, labelled(desired, {WAITS_LABEL: waits_for(live) or None}), marks))


def kept(context: ReleaseContext) -> Update | None:
    """Lets a route's change take effect once it can. A Rollout that has left ends every wait."""
    seen = context.seen
    has_left = context.leaving and not (context.status.release or seen.marked(seen.workload))
    for obj in (*(each for each in seen.services if has_left and seen.waits(each)), *seen.waiting_routes):
        desired, change = obj, route_change(obj)
        if change and (not is_guarded(obj) or not _route_fault(context, obj, change.spec)):
            desired = as_written(obj)
        elif has_left or (change is None and obj in seen.waiting_routes):
            # A disabled Rollout leaves the workload held.
            stays = stable_data(context) if is_held(seen.workload) else None
            desired = as_written(obj, stays or seen.workload, seen.backends)
        if write := rewritten(obj, desired):
            if desired is not obj and desired["spec"] != as_written(obj)["spec"]:
                message = f"the change to {_subject(obj)} is dropped, for it fits none of the pods"
                context.notices.append(Notice("ChangeDropped", message, warning=True, about_write=True))
            return write
    return None


def has_change_to_make(seen: Observed) -> bool:
    return bool(_waiting_services(seen)) or any(map(route_change, seen.waiting_routes))


def _waiting_services(seen: Observed) -> list[tuple[Json, ServiceChange]]:
    changes = ((service, moves.change_of(seen, service)) for service in seen.services)
    return [(service, change) for service, change in changes if change and change.wanted != change.live]


def stalled(context: ReleaseContext) -> Wait | None:
    """For a Rollout that has nothing else to do."""
    seen = context.seen
    for service, change in _waiting_services(seen):
        approved = behind.approved_pods(context)
        fault = service_fault(change, approved) or "the pods that fit it are not ready"
        left = moves.UNKNOWN_PORT_SECONDS - context.since(change.since)
        return _blocked(service, fault, left if left > 0 and not is_held(seen.workload) else None)
    for route in seen.waiting_routes:
        if (wanted := route_change(route)) and (fault := _route_fault(context, route, wanted.spec)):
            return _blocked(route, fault, None)
    return None


def _blocked(obj: Json, fault: str, seconds: float | None) -> Wait:
    cure = f"correct it, apply pods that fit it, or {OVERRIDE}; to drop it, remove {WAITING_ANNOTATION}"
    return Wait(f"the change to {_subject(obj)} waits: {fault}; {cure}", seconds, blocked=REASON)


def service_fault(change: ServiceChange, pods: Sequence[Json]) -> str:
    """Why these pods would not answer under the wanted selector and ports."""
    wanted, serving = change.wanted, change.serving
    if not (chosen := behind.ready(wanted.among(pods))):
        labels = ",".join(f"{key}={value}" for key, value in sorted(wanted.selector.items()))
        return f"no ready pod has the labels of its spec.selector, {labels}"
    server = next(iter(behind.ready(serving.among(pods))), chosen[0])
    for pod in chosen:
        for target, verdict in port_fits(wanted, pod, serving, server).items():
            if verdict != Fit.YES:
                return f"pod {name_of(pod)} does not declare its targetPort {target}"
    return ""


def added_backends(stored: Json, wanted: Json) -> list[Backend]:
    return sorted(set(backends_of(wanted)) - set(backends_of(stored)))


def pods_of_backend(backend: Backend, services: Sequence[Json], pods: Sequence[Json]) -> list[Json]:
    service = next((each for each in services if name_of(each) == backend.service), None)
    return behind.live_aim(service).among(pods) if service and backend.is_port_of(service) else []


def backend_fault(backend: Backend, services: Sequence[Json], pods: Sequence[Json]) -> str:
    """Why a backend has no ready endpoint."""
    if (service := next((each for each in services if name_of(each) == backend.service), None)) is None:
        return f"its backend Service {backend.service} does not exist"
    if dig(service, "spec", "type") == "ExternalName":
        return ""
    if not backend.is_port_of(service):
        return f"its backend Service {backend.service} has no port {backend.port}"
    # With no selector, its owner keeps the endpoints.
    if dig(service, "spec", "selector") and not behind.ready(pods_of_backend(backend, services, pods)):
        return f"its backend Service {backend.service} has no ready pod"
    return ""


def _route_fault(context: ReleaseContext, route: Json, spec: Json) -> str:
    services, release, pods = context.seen.backends, context.status.release, behind.approved_pods(context)
    own = behind.stable_pods(context)
    serving = {
        name_of(pod)
        for each in backends_of(route)
        for pod in behind.ready(pods_of_backend(each, services, own))
    }
    by_name = {name_of(each): each for each in services}
    if not any(
        each.service in by_name and each.is_port_of(by_name[each.service]) for each in backends_of(route)
    ):
        # What it leads to now has been removed, so there is nothing left to protect.
        return ""
    is_rolling = release and release.task in ROLL_TASKS
    if is_rolling and context.promoted:
        pods += behind.running(context.promoted.pods)
    for backend in added_backends(route, route | {"spec": spec}):
        if fault := backend_fault(backend, services, pods):
            return fault
        chosen = pods_of_backend(backend, services, pods)
        if chosen and len(behind.ready(chosen)) < (
            len(serving) if is_rolling else min(len(serving), len(chosen))
        ):
            return f"too few pods of its backend {backend} are ready"
    return ""


def _subject(obj: Json) -> str:
    return f"{obj['kind']} {name_of(obj)}"
