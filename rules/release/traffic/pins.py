"""Keeps every Service of a workload on the pods that are to get its requests.

A Service with no pods but the workload's is pinned by the stable revision's hash. That would cut another
owner's pods out, so one that has such pods is pinned by a label, which all but the new pods are given.
A pod that drains is left out in the same way, by a label of its own.
"""

import re
from dataclasses import dataclass, field
from typing import Final

from rules.api.shared_routing import shared_spec_of
from rules.changes import ServiceChange, with_change
from rules.kube.objects import Json, dig, is_deleted, labels_of, mappings_at, name_of, uid_of
from rules.kube.services import Aim, Fit, aim_of, aimed, fit, port_fits
from rules.marks import (
    MEMBER,
    ROLLOUT_LABEL,
    is_held,
    is_paused,
    labelled,
    member_labels,
    pinners_of,
    pins_of,
    template_of,
)
from rules.release.model.actions import NextAction, Relabel, Wait
from rules.release.model.context import CANCEL_TASKS, STEP_TASKS, ReleaseContext, Task
from rules.release.model.observed import target_of
from rules.release.pods import pods_of
from rules.release.traffic import behind, moves, propagation, retiring, waiting
from rules.reload.source_guard import is_guarded
from rules.workloads import kind_named, kind_of, subject_of

_FOR_SCRAPING: Final = re.compile("metric|prometheus")
_BEFORE_UNPIN: Final = (*STEP_TASKS, Task.LOCK, Task.GROW_FULLY, Task.ROUTE_ALL)
# After these the engine looks at no pod, so no Service may go on depending on their labels.
_LAST_TASKS: Final = (Task.RETIRE, Task.RESTORE)
_UNPIN_SECONDS: Final = 3


@dataclass
class _Plan:
    service: Json
    aim: Aim
    change: ServiceChange | None
    pin: dict[str, str] = field(default_factory=dict)
    # For a pin by label: the pods that are to have it.
    members: list[Json] | None = None
    # While pods drain: all the others.
    staying: list[Json] | None = None


def services_kept(context: ReleaseContext) -> NextAction:
    """A pod has its label before a Service asks for it, and until none does."""
    seen, release = context.seen, context.status.release
    if release and _shares_no_requests(context):
        release.pinned = True
    plans = [_plan(context, each) for each in seen.services if not is_deleted(each)]
    by_label = [(key, plan, plan.members) for plan in plans if plan.members is not None for key in plan.pin]
    for plan in plans:
        if _drains(context, plan):
            out = set(context.release.draining)
            plan.staying = [
                pod for pod in behind.running(plan.aim.among(seen.all_pods)) if uid_of(pod) not in out
            ]
            by_label.append((_staying_key(context), plan, plan.staying))
    members = {(key, name_of(pod)): pod for key, _, pods in by_label for pod in pods}
    for (key, _), pod in members.items():
        if key not in labels_of(pod):
            return Relabel(labelled(pod, {key: MEMBER}))
    for plan in plans:
        if write := waiting.rewritten(plan.service, _desired(context, plan)):
            return write
    for key, plan, _ in by_label:
        may_leave = plan.change or key == _staying_key(context)
        for pod in behind.running(plan.aim.among(seen.all_pods)) if may_leave else ():
            if key in labels_of(pod) and (key, name_of(pod)) not in members:
                return Relabel(labelled(pod, {key: None}))
    if release and release.task in _LAST_TASKS and (action := _labels_removed(context)):
        return action
    return waiting.kept(context)


def _labels_removed(context: ReleaseContext) -> NextAction:
    keys = member_labels(context.seen.mark)
    for pod in behind.running(context.seen.all_pods):
        if any(key in labels_of(pod) for key in keys):
            # With no route there is no grace period, and the endpoints may still go by the old selector.
            left = _UNPIN_SECONDS - context.since(context.release.task_start_time)
            wait = Wait(f"giving proxies {_UNPIN_SECONDS}s to follow", left) if left > 0 else None
            return propagation.propagated(context) or wait or Relabel(labelled(pod, dict.fromkeys(keys)))
    return None


def _staying_key(context: ReleaseContext) -> str:
    return member_labels(context.seen.mark)[2]


def _drains(context: ReleaseContext, plan: _Plan) -> bool:
    """Not where so few pods would be left that they fail."""
    if not (_may_label(context) and (out := set(context.release.draining))):
        return False
    leaving, staying = _sides(context, plan.service, plan.aim.selector | plan.pin, out)
    return bool(leaving) and 2 * len(staying) >= max(1, len(behind.ready(leaving)))


def can_take_out(context: ReleaseContext, pods: list[Json]) -> bool:
    """Whether a Service leads to these pods and can have others, or has just been switched away from them."""
    key, out = _staying_key(context), set(map(uid_of, pods))
    for service in context.seen.services:
        selector = {name: value for name, value in aim_of(service).selector.items() if name != key}
        leaving, staying = _sides(context, service, selector, out)
        if leaving and (staying or pods_of(context).has_canary):
            return True
    return moves.is_switched(context.seen)


def _sides(
    context: ReleaseContext, service: Json, selector: dict[str, str], out: set[str]
) -> tuple[list[Json], list[Json]]:
    """The selected pods that are to be out, and the ready ones that are not."""
    pods = [] if is_exempt(context, service) else Aim(selector, {}).among(context.seen.all_pods)
    staying = behind.ready(pod for pod in pods if uid_of(pod) not in out)
    return [pod for pod in pods if uid_of(pod) in out], staying


def is_shared(context: ReleaseContext, service: Json | None) -> bool:
    """Whether it leads to pods of another owner too."""
    return service is not None and bool(behind.live_aim(service).among(behind.other_owners_pods(context)))


def routed_elsewhere(context: ReleaseContext) -> str:
    """The Service whose requests Istio's subsets or a TrafficRouting tell apart, with no pin of ours."""
    seen, target = context.seen, target_of(context.seen.rollout)
    routing = shared_spec_of(seen.shared_routing).routing if seen.shared_routing else None
    routing = target.routing if target.subsets else routing
    return routing.service if routing else ""


def is_exempt(context: ReleaseContext, service: Json) -> bool:
    """Whether it is meant to lead to every pod, whatever its revision."""
    workload, spec, release = context.seen.workload or {}, service["spec"], context.status.release
    if name_of(service) == routed_elsewhere(context):
        return not (release and release.direct)
    if name_of(service) == name_of(context.seen.service):
        return False
    ports = mappings_at(spec, "ports")
    is_local = "Local" in (spec.get("internalTrafficPolicy"), spec.get("externalTrafficPolicy"))
    return bool(
        not is_guarded(service)
        or spec.get("publishNotReadyAddresses")
        or dig(workload, "spec", "serviceName") == name_of(service)
        or (is_local and workload.get("kind") == "DaemonSet")
        or (ports and all(_FOR_SCRAPING.search(str(port.get("name"))) for port in ports))
    )


def port_obstacle(context: ReleaseContext) -> Wait | None:
    """A Service that would lead to the new pods at a port which they have given up."""
    seen, stable = context.seen, behind.stable_template(context)
    template, subject = template_of(seen.workload or {}), subject_of(seen.workload)
    for service in seen.services:
        name, aims, change = name_of(service), behind.aims_of(service), moves.change_of(seen, service)
        if name == routed_elsewhere(context) and change and moves.comes_with(context, change):
            message = (
                f"Service {name} changes with the pods of {subject}, so it cannot lead to both revisions, as "
                "subsets and TrafficRoutings need; switch at once with tidegate rollout promote --full"
            )
            return Wait(message, blocked="ServiceMismatch")
        if (
            not aims[-1].selects(stable)
            or not is_guarded(service)
            or (is_exempt(context, service) and name != routed_elsewhere(context))
        ):
            continue
        fits = [port_fits(aim, template, aims[-1], stable) for aim in aims if aim.selects(template)]
        if fits and all(Fit.NO in each.values() for each in fits):
            port = next(port for port, verdict in fits[0].items() if verdict == Fit.NO)
            cure = f"correct the one or the other, or {waiting.OVERRIDE}"
            message = f"the new pods of {subject} lack the targetPort {port} of Service {name}; {cure}"
            return Wait(message, blocked="ServiceMismatch")
    return None


def _plan(context: ReleaseContext, service: Json) -> _Plan:
    if change := moves.change_of(context.seen, service) or moves.going_back(context, service):
        change = moves.advanced(context, service, change)
    plan = _Plan(service, change.live if change else behind.live_aim(service), change)
    if change and moves.is_done(change):
        plan.change = change = None
    # Without a stable revision, as when the workload is gone, only a pin that is there already is kept.
    stable = behind.stable_template(context)
    is_pinned = bool(pins_of(service, context.seen.mark).keys() - {_staying_key(context)})
    serving = change.serving if change else plan.aim
    if name_of(service) == name_of(context.seen.service) and not change and _pin_to_promoted(context, plan):
        return plan
    if is_exempt(context, service) or not (serving.selects(stable) if stable else is_pinned):
        return plan
    if change and change.switched:
        _pin_to_new(context, plan, change)
    elif (change and change.new) or _hides_new_pods(context, is_pinned) or (change and _is_still(context)):
        _pin_to_stable(context, plan)
    return plan


def _hides_new_pods(context: ReleaseContext, is_pinned: bool) -> bool:
    if (release := context.status.release) is None:
        return False
    if release.direct or not (release.target.subsets or release.shared_routing):
        return release.pinned
    if release.task in CANCEL_TASKS:
        return is_pinned and release.task != Task.RESTORE and is_paused(context.seen.workload)
    is_routed = bool(release.shared_routing) or context.step.routes_traffic
    is_shrinking = is_pinned and release.task not in (Task.SHARE, Task.PAUSE)
    return release.task in _BEFORE_UNPIN and (is_routed or is_shrinking)


def _shares_no_requests(context: ReleaseContext) -> bool:
    """Pods that answer at other ports or labels cannot share a Service with the stable ones."""
    seen, moving = context.seen, context.moving_services
    is_all = seen.service in moving if seen.service else 0 < len(moving) == len(seen.services)
    return (
        is_all
        and context.release.task in STEP_TASKS
        and not moves.is_switched(seen)
        and pods_of(context).can_be_pinned
    )


def _is_still(context: ReleaseContext) -> bool:
    """Whether the stable pods are the workload's only ones, and will be until a release opens."""
    seen, stable = context.seen, pods_of(context).stable
    is_open = context.status.release and context.release.task != Task.RESTORE
    if is_open or context.leaving or stable is None or seen.has_pods_besides(stable):
        return False
    return is_held(seen.workload) or template_of(stable.data) == template_of(seen.workload or {})


def _pin_to_promoted(context: ReleaseContext, plan: _Plan) -> bool:
    holder = labels_of(plan.service).get(ROLLOUT_LABEL, context.seen.mark)
    if retiring.canary_pods_kept_out(context) and context.promoted and holder == context.seen.mark:
        plan.pin = {kind_of(context.seen.workload).hash_label: context.promoted.hash}
    return bool(plan.pin)


def _pin_to_stable(context: ReleaseContext, plan: _Plan) -> None:
    seen, key = context.seen, member_labels(context.seen.mark)[0]
    others = plan.aim.among(behind.other_owners_pods(context))
    holder = labels_of(plan.service).get(ROLLOUT_LABEL, seen.mark)
    # Another owner's pods may be gone for a moment only, so a pin by label stays one.
    is_by_label = key in pins_of(plan.service, seen.mark) and _may_label(context)
    if not (others or is_by_label or holder != seen.mark):
        if value := behind.stable_hash(context):
            plan.pin = {kind_named(target_of(seen.rollout).kind).hash_label: value}
    elif _may_label(context):
        plan.pin, plan.members = {key: MEMBER}, _fitting(context, plan, behind.stable_pods(context), others)


def _pin_to_new(context: ReleaseContext, plan: _Plan, change: ServiceChange) -> None:
    """By label if there is a canary, whose pods have no hash in common with the workload's new ones."""
    release, seen = context.status.release, context.seen
    is_over = not _may_label(context) or (release and release.task == Task.ROUTE_BACK)
    is_going_back = is_held(seen.workload) and (release is None or release.ending)
    if is_over and not (behind.stable_pods(context) or is_going_back):
        return
    others = plan.aim.among(behind.other_owners_pods(context))
    if _may_label(context) and (others or seen.canary):
        new = behind.pods_at(context, change.revision)
        plan.pin, plan.members = {member_labels(seen.mark)[1]: MEMBER}, _fitting(context, plan, new, others)
    elif not others and (own := seen.by_revision.get(change.revision)):
        plan.pin = {kind_of(seen.workload).hash_label: own.hash}


def _fitting(context: ReleaseContext, plan: _Plan, own: list[Json], others: list[Json]) -> list[Json]:
    """While a port moves, another owner's pods may have made the move already, or not yet."""
    if plan.change:
        serving, stable = plan.change.serving, behind.stable_template(context)
        wanted = plan.change.new or serving
        has_moved = {name_of(pod) for pod in others if fit(wanted, pod, serving, stable) == Fit.YES}
        others = [
            pod
            for pod in others
            if fit(plan.aim, pod, serving, stable) != Fit.NO
            or not (plan.change.switched or (wanted != serving and name_of(pod) in has_moved))
        ]
    return [*plan.aim.among(own), *others]


def _may_label(context: ReleaseContext) -> bool:
    return context.status.release is not None and context.release.task not in _LAST_TASKS


def _desired(context: ReleaseContext, plan: _Plan) -> Json:
    """Other releases' pins are left alone, and one of those releases takes the label over."""
    service, mark = plan.service, context.seen.mark
    own, live = pins_of(service, mark), aim_of(service)
    pin = plan.pin | ({} if plan.staying is None else {_staying_key(context): MEMBER})
    selector = {key: value for key, value in live.selector.items() if key not in own}
    if plan.change or context.seen.waits(service):
        theirs = {
            key: value
            for other in pinners_of(service) - {mark}
            for key, value in pins_of(service, other).items()
        }
        # With the pin alone, every apply has to bring its selector, so even one that reverts is seen as such.
        is_alone = (
            plan.change and not plan.change.switched and plan.pin and plan.members is None and not theirs
        )
        selector, live = ({} if is_alone else plan.aim.selector) | theirs, plan.aim
        service = with_change(service, mark, plan.change)
    elif not (own or pin or context.seen.marked(service)):
        return service
    # An empty selector would leave the endpoints as they are for ever.
    service = aimed(service, Aim(selector | pin or aim_of(service).selector, live.target_ports))
    holder = labels_of(service).get(ROLLOUT_LABEL, mark)
    if holder == mark and not pin:
        holder = min(pinners_of(service) - {mark}, default="")
    return labelled(service, {ROLLOUT_LABEL: holder or None})
