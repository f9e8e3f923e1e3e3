"""Each goal compares one thing with what the status wants of it, and says what is needed, if anything."""

from datetime import datetime
from typing import Final

from rules.objects import dig, is_deleted, labels_of, mapping_at, name_of
from rules.release.actions import Create, Delete, Need, SetRoutes, Update, Wait
from rules.release.canary import canary_deployment, canary_service, ports_of, trouble
from rules.release.marks import ROLLOUT_LABEL, Hold, pin_of, pinned, template_of, unpinned, with_hold
from rules.release.observed import Observed, count, uid_of
from rules.release.ownership import handed_back, owes_fields, with_receipt
from rules.release.turn import CANCEL_TASKS, ROLL_TASKS, Task, Turn
from rules.rollouts.providers import RouteError
from rules.rollouts.spec import canary_name
from rules.rollouts.status import Target

POLL_SECONDS: Final = 0.5
POD_POLL_SECONDS: Final = 2.0
# How long the cluster may lag before a release counts as blocked, and before a clean-up goes on regardless.
PATIENCE_SECONDS: Final = 30.0


def obstacle(seen: Observed, target: Target) -> Wait | None:
    """What makes a release impossible, at its start or later."""
    if seen.named_canary and not seen.canary:
        return _name_taken("Deployment", target.deployment)
    if target.routing is None:
        return None
    if problem := _service_obstacle(seen, target.routing.service, pins=not target.subsets):
        return problem
    for route in seen.routes:
        if route.live is None or is_deleted(route.live):
            return Wait(f"{route.provider} does not exist; create it", blocked="RouteNotFound")
        if route.twin and not route.owns_twin:
            return _name_taken("Ingress", route.provider.ref.name)
    return None


def _service_obstacle(seen: Observed, name: str, *, pins: bool) -> Wait | None:
    service = seen.service
    if service is None or is_deleted(service):
        return Wait(f"Service {name} does not exist; create it", blocked="ServiceNotFound")
    if pins and seen.named_canary_service and not seen.canary_service:
        return _name_taken("Service", name)
    if pins and not seen.marked(service) and pin_of(service):
        holder = labels_of(service).get(ROLLOUT_LABEL)
        cure = f"wait for Rollout {holder}" if holder else "remove that key from its selector"
        return Wait(f"Service {name} already selects a pod-template-hash; {cure}", blocked="ServicePinned")
    selector = mapping_at(unpinned(service), "spec", "selector")
    if not selector or not selector.items() <= labels_of(template_of(seen.deployment or {})).items():
        return Wait(
            f"Service {name} does not select the pods of Deployment {name_of(seen.deployment)}; "
            "correct its selector or the pod labels",
            blocked="ServiceMismatch",
        )
    return None


def _name_taken(kind: str, original: str) -> Wait:
    message = f"{kind} {canary_name(original)} exists and is not this Rollout's; rename or delete it"
    return Wait(message, blocked="NameTaken")


def fields_handed_back(seen: Observed) -> Need:
    for obj in (seen.service, *(route.live for route in seen.routes)):
        if obj and owes_fields(obj):
            return Update(handed_back(obj))
    return None


def hold_kept(turn: Turn, hold: Hold) -> Need:
    deployment = turn.seen.deployment
    if deployment is None or uid_of(deployment) != turn.release.workload_uid:
        return None
    desired = with_hold(deployment, turn.seen.mark, hold, paused=True)
    return None if desired == deployment else Update(desired)


def pin_kept(turn: Turn) -> Need:
    seen, release = turn.seen, turn.release
    if (service := seen.service) is None or (pin_of(service) and not seen.marked(service)):
        return None
    if release.pinned and release.stable_revision:
        desired = pinned(service, seen.mark, release.stable_revision)
    else:
        desired = unpinned(service) if seen.marked(service) else service
    return None if desired == service else Update(with_receipt(service, desired))


def routes_kept(turn: Turn) -> Need:
    seen, step = turn.seen, turn.release.routed
    try:
        if not all([route.follows(step) for route in seen.routes]):  # noqa: C419 - any of them may raise
            return SetRoutes(step)
    except RouteError as error:
        return Wait(str(error), blocked="RouteUnfit")
    for route in seen.routes:
        if desired := route.relabelled(seen.mark if step else None):
            return Update(desired)
    return None


def canary_kept(turn: Turn, *, may_shrink: bool) -> Need:
    seen, revision, wanted = turn.seen, turn.release.revision, turn.wanted_pods
    assert seen.deployment is not None
    if (canary := seen.canary) is None:
        return Create(
            canary_deployment(seen, seen.deployment, revision, wanted, turn.spec.canary_pod_metadata)
        )
    if is_deleted(canary):
        return Wait(f"waiting for the old Deployment {name_of(canary)} to go", POD_POLL_SECONDS)
    replicas = count(canary, "spec", "replicas")
    if replicas < wanted or (may_shrink and replicas > wanted):
        return Update({**canary, "spec": {**canary["spec"], "replicas": wanted}})
    if not turn.can_pin or seen.service is None:
        return None
    desired = canary_service(seen, seen.service, revision)
    if (live := seen.canary_service) is None:
        return Create(desired)
    if is_deleted(live):
        return Wait(f"waiting for the old Service {name_of(live)} to go", POD_POLL_SECONDS)
    essentials = {key: desired["spec"][key] for key in ("selector", "ports")}
    if essentials != {"selector": dig(live, "spec", "selector"), "ports": ports_of(live)}:
        return Update({**live, "spec": live["spec"] | essentials})
    return None


def canary_ready(turn: Turn) -> Need:
    if turn.canary_is_ready:
        return None
    turn.unsettle()
    if cause := trouble(turn.seen):
        return Wait(f"the canary is not ready: {cause}", POD_POLL_SECONDS, blocked="CanaryNotReady")
    return Wait(f"waiting for canary pods: {turn.ready_pods} of {turn.wanted_pods} ready", POD_POLL_SECONDS)


def canary_deleted(turn: Turn) -> Need:
    for obj in (turn.seen.canary, turn.seen.canary_service):
        if obj and not is_deleted(obj):
            return Delete(obj)
    return None


def canary_pods_gone(turn: Turn) -> Need:
    for pod in turn.seen.canary_pods:
        due = dig(pod, "metadata", "deletionTimestamp")
        # A pod on a lost node never goes, but no Service sends it requests either.
        if not due or turn.since(datetime.fromisoformat(due)) < PATIENCE_SECONDS:
            return _lagging(turn, "waiting for the canary pods to go", "CanaryPodsRemain", blocks=not due)
    return None


def settled(turn: Turn) -> Need:
    """Endpoints and gateways have followed the last change, and the grace period has passed since."""
    release = turn.release
    if not release.unsettled:
        return None
    if wait := _lag(turn):
        cleaning_up = release.task in (*CANCEL_TASKS, *ROLL_TASKS)
        if not (wait.blocked and cleaning_up):
            release.grace_start_time = None
            return wait
    grace = release.target.routing.grace_period_seconds if release.target.routing else 0
    release.grace_start_time = release.grace_start_time or turn.now
    if (left := grace - turn.since(release.grace_start_time)) > 0:
        return Wait(f"giving proxies {grace}s to follow", left)
    release.unsettled, release.grace_start_time, release.wait_start_time = False, None, None
    return None


def _lag(turn: Turn) -> Wait | None:
    seen = turn.seen
    for service in (seen.service, seen.canary_service):
        if service and dig(service, "spec", "selector") and not seen.endpoints_follow(service):
            message = f"waiting for the endpoints of Service {name_of(service)} to match its ready pods"
            return _lagging(turn, message, "EndpointsNotReady")
    # Before the first step and after the last, the route is its owner's business.
    if turn.release.routed or turn.release.task in (Task.ROUTE, Task.ROUTE_BACK, Task.WITHDRAW):
        for route in seen.routes:
            if lag := route.lag():
                return _lagging(turn, lag, "RouteNotAccepted")
    return None


def _lagging(turn: Turn, message: str, reason: str, *, blocks: bool = True) -> Wait:
    turn.release.wait_start_time = turn.release.wait_start_time or turn.now
    if turn.since(turn.release.wait_start_time) < PATIENCE_SECONDS:
        return Wait(message, POLL_SECONDS)
    return Wait(message, POD_POLL_SECONDS, blocked=reason if blocks else "")
