"""Reading what a decision rests on, from the cache, the API server or memory, as `api` does it.

Reads are made in turn: nearly all are answered at once, and in memory there is no event loop.
"""

from collections.abc import Sequence

from cluster.api import Api
from cluster.errors import Forbidden
from cluster.resources import (
    AUTOSCALERS,
    CONTROLLER_REVISIONS,
    DEPLOYMENTS,
    DISRUPTION_BUDGETS,
    NAMESPACES,
    TRAFFIC_ROUTINGS,
)
from controller.rollouts.policy import taken_policy
from controller.rollouts.related import related, unconfirmed
from controller.rollouts.routing.reading import read_endpoints, read_policies, read_related, read_traffic
from controller.rollouts.services import read_marked, read_services
from controller.rollouts.workloads import (
    WORKLOAD_RESOURCES,
    claims_of,
    pods_of_release,
    revision_objects_of,
)
from rules.api.policy import is_made
from rules.api.shared_routing import shared_by
from rules.api.spec import canary_name, spec_of
from rules.api.status import RolloutStatus, status_of
from rules.bypass import is_bypassed
from rules.freeze import freeze_of
from rules.kube.objects import Json, is_deleted, name_of, namespace_of
from rules.marks import (
    RECORD_LABEL,
    ROLLOUT_LABEL,
    is_held,
    label_value,
    revision_of,
)
from rules.release.admission import rollouts_of
from rules.release.model.context import Task
from rules.release.model.observed import Observed, target_of
from rules.release.model.records import is_recorded
from rules.release.pods import autoscaling, budgets
from rules.release.pods.health import has_rolled
from rules.workloads import kind_named
from scripting.library import ScriptLibrary


async def observe(api: Api, rollout: Json, neighbours: Sequence[Json], scripts: ScriptLibrary) -> Observed:
    """`neighbours` are the Rollouts that may name the same workload."""
    seen, status = Observed(rollout, outage_time=api.outage_time), status_of(rollout)
    namespace, target = seen.namespace, status.release.target if status.release else target_of(rollout)
    workload = None
    if target.workload:
        workload = await api.find(
            WORKLOAD_RESOURCES[kind_named(target.kind).name], namespace, target.workload
        )
        seen.workload = None if is_deleted(workload) else workload
        has_canary = status.release and status.release.task != Task.RETIRE
        seen.named_canary = await (api if has_canary else unconfirmed(api)).find(
            DEPLOYMENTS, namespace, canary_name(target.workload)
        )
    seen.policy = await taken_policy(api, rollout, status, seen.workload)
    seen.freeze = await _freeze(api, namespace, status)
    await read_traffic(api, seen, scripts)
    await read_marked(api, seen)
    if any(name_of(each) != name_of(rollout) for each in neighbours):
        first = next(map(name_of, rollouts_of(target.kind, target.workload, list(neighbours))), None)
        seen.older_rollout = first if first != name_of(rollout) else None
    seen.shared_routing = await api.find(TRAFFIC_ROUTINGS, namespace, shared_by(rollout))
    for resource in () if status.release else WORKLOAD_RESOURCES.values():
        marked = await api.list(resource, namespace, labels=f"{ROLLOUT_LABEL}={seen.mark}")
        named = target.kind, target.workload
        for each in marked:
            if not seen.former and (each["kind"], name_of(each)) != named:
                seen.former = Observed(rollout, each, records=await records_of(api, rollout))
                await _add_pods(api, seen.former)
    is_away = spec_of(rollout).disabled or is_bypassed(rollout, workload) or seen.older_rollout
    is_arriving = seen.workload and not (seen.marked(workload) or is_away)
    if (
        status.release
        or status.restart
        or is_held(workload)
        or seen.has_leftovers
        or seen.has_waiting_changes
    ):
        seen.records = await records_of(api, rollout)
        await _add_pods(api, seen)
        await read_services(api, seen)
        if not is_deleted(rollout):
            await read_policies(api, seen)
        # Only the start of a release rests on these, so one that is running or aborted is spared the lists.
        is_running = status.release and not status.release.ending
        if not (is_running or (seen.workload and status.aborted_revision == revision_of(seen.workload))):
            await read_related(api, seen)
    elif is_arriving:
        seen.records = await records_of(api, rollout)
        if seen.records or not has_rolled(workload or {}):
            await _add_pods(api, seen)
    elif seen.workload and seen.marked(seen.workload) and has_rolled(seen.workload):
        seen.records = await records_of(api, rollout)
        if not is_recorded(seen):
            seen.revision_objects = await revision_objects_of(api, seen.workload)
            # For what a restore may have left in one. A label would read them all for each workload.
            seen.budgets = [] if is_made(rollout) else await _budgets(api, seen)
    if status.watch and not seen.records:
        seen.records = await records_of(api, rollout)
    return seen


async def _freeze(api: Api, namespace: str, status: RolloutStatus) -> str:
    try:
        return freeze_of(await api.find(NAMESPACES, "", namespace))
    except Forbidden:
        # A command that stands in for the controller has its user's rights.
        return status.freeze


async def records_of(api: Api, rollout: Json) -> list[Json]:
    labels = f"{RECORD_LABEL}={label_value(name_of(rollout))}"
    return list(await api.list(CONTROLLER_REVISIONS, namespace_of(rollout), labels=labels))


async def _add_pods(api: Api, seen: Observed) -> None:
    seen.revision_objects = await revision_objects_of(api, seen.workload)
    seen.pods = await pods_of_release(api, seen)
    await read_endpoints(api, seen)
    seen.budgets = await _budgets(api, seen)
    seen.claims = await claims_of(api, seen.workload)
    autoscalers = await related(api, AUTOSCALERS, seen.namespace, autoscaling.words_of(seen.workload))
    seen.autoscaler = next(iter(autoscalers), None)


async def _budgets(api: Api, seen: Observed) -> list[Json]:
    return await related(api, DISRUPTION_BUDGETS, seen.namespace, budgets.words_of(seen))
