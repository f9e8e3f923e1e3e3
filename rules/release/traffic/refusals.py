"""Splits that must not be made. One that the gateway refuses is taken back until something changes."""

from rules.api.shared_routing import SharedStrategy
from rules.api.spec import Step, canary_service_name, spec_of
from rules.api.status import Refusal
from rules.marks import digest
from rules.release.model.actions import POD_POLL_SECONDS, Notice, Wait
from rules.release.model.context import STEP_TASKS, ReleaseContext, Task, TrafficContext
from rules.release.model.observed import Observed, ObservedTraffic
from rules.routing.base import ANY_SPLIT
from rules.routing.policies import UNGUARDED, escaped_by_labels, escaped_policies
from rules.routing.route_status import Fault, faults_of


def unguarded(seen: ObservedTraffic, *, starts: bool) -> Wait | None:
    """A policy that cannot be read keeps a canary from being made, and ends none."""
    faults = [
        fault for route in seen.routes[:1] for fault in escaped_policies(seen.policies, route.provider.target)
    ]
    if starts and isinstance(seen, Observed):
        faults += escaped_by_labels(seen.policies, seen.workload, spec_of(seen.rollout))
    fault = next(iter(faults), "")
    if starts and not fault and seen.unread_policies:
        message = (
            f"cannot tell whether a policy guards the Service: {seen.unread_policies}; run tidegate doctor"
        )
        return Wait(message, POD_POLL_SECONDS, blocked=UNGUARDED)
    return Wait(fault, blocked=UNGUARDED) if fault else None


def note_faults(context: TrafficContext) -> None:
    """For routes that have no split yet."""
    context.split.route_faults = [fault.key for fault in _faults(context)]


def new_faults(context: TrafficContext) -> list[Fault]:
    """A fault that the route had before the split is its owner's, unless it now names the canary."""
    known = context.split.route_faults
    return [
        each for each in _faults(context) if each.key not in known or _names_canary(context, each.message)
    ]


def new_refusal(context: TrafficContext, asked: Step | SharedStrategy) -> Refusal | None:
    # On a shared route the latest split goes first. If the fault outlasts it, the next one's turn comes.
    others = {
        each.key for route in context.seen.routes if route.has_later_split for each in faults_of(route.live)
    }
    fault = next((each for each in new_faults(context) if each.is_refusal and each.key not in others), None)
    return Refusal(fault.key, fault.message, attempt_at(context, asked)) if fault else None


def attempt_at(context: TrafficContext, asked: Step | SharedStrategy) -> str:
    routes = [route.provider.strip(route.live).get("spec") for route in context.seen.routes if route.live]
    sticky = context.spec.plan.sticky if isinstance(context, ReleaseContext) else None
    return digest([asked, routes, *filter(None, [sticky])])


def taken_back(refusal: Refusal, cure: str) -> Wait:
    return Wait(f"{refusal.message}; the split was taken back; {cure}", blocked="RouteNotAccepted")


def _faults(context: TrafficContext) -> list[Fault]:
    return [fault for route in context.seen.routes for fault in faults_of(route.live)]


def _names_canary(context: TrafficContext, message: str) -> bool:
    routing = context.split.routing
    return routing is not None and canary_service_name(routing.service) in message


def watch_split(context: ReleaseContext) -> None:
    release = context.release
    if not release.routed or not any(route.has_traces for route in context.seen.routes):
        return
    if not (refusal := new_refusal(context, context.step)):
        return
    release.routed = None
    context.await_propagation()
    message = f"{refusal.message}, so all requests go to the stable pods"
    context.notices.append(Notice("TrafficWithdrawn", message, warning=True))
    if release.task in (*STEP_TASKS, Task.LOCK, Task.GROW_FULLY, Task.ROUTE_ALL):
        release.refusal, release.approved = refusal, False
        context.begin(Task.GROW_FULLY if release.task == Task.ROUTE_ALL else Task.PIN)


def before_split(context: ReleaseContext) -> Wait | None:
    """Notes the faults that the routes have without a split. A refused split is not tried twice."""
    release = context.release
    if release.routed:
        return None
    note_faults(context)
    refusal = release.refusal
    # A fault that outlasts the split was not its doing.
    is_ours = refusal and (
        refusal.fault not in release.route_faults or _names_canary(context, refusal.message)
    )
    if refusal and is_ours and refusal.attempt == attempt_at(context, context.step):
        cure = "change the route or the step, or mend the gateway and run tidegate rollout retry"
        return taken_back(refusal, cure)
    release.refusal = None
    return None


def begins_registration(context: ReleaseContext) -> bool:
    """Names the canary at 0% first, if a load balancer would send it requests before it knows its pods."""
    if context.release.routed or not any(route.registers_slowly for route in context.seen.routes):
        return False
    context.release.routed = ANY_SPLIT
    context.await_propagation()
    return True
