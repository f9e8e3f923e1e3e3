"""Reading a Rollout's workload, of whichever kind, with its revisions and pods."""

import contextlib

from cluster.api import Api
from cluster.errors import Forbidden
from cluster.resources import CLAIMS, DEPLOYMENTS, PODS, Resource, resource_for
from controller.rollouts.related import unconfirmed
from rules.kube.objects import Json, labels_of, mapping_at, name_of, namespace_of
from rules.kube.selectors import selector_text, selects
from rules.kube.volumes import claim_names
from rules.marks import CANARY_LABEL, template_of
from rules.release.model.observed import Observed, target_of
from rules.workloads import WORKLOAD_KINDS, kind_named, kind_of

WORKLOAD_RESOURCES = {name: resource_for(kind.api_version, name) for name, kind in WORKLOAD_KINDS.items()}


def workload_resource(rollout: Json) -> Resource:
    return WORKLOAD_RESOURCES[kind_named(target_of(rollout).kind).name]


async def find_workload(api: Api, rollout: Json) -> Json | None:
    return await api.find(workload_resource(rollout), namespace_of(rollout), target_of(rollout).workload)


async def revision_objects_of(api: Api, workload: Json | None) -> list[Json]:
    resource = resource_for("apps/v1", kind_of(workload).revision_kind)
    return await _selected(api, resource, workload) if workload else []


async def pods_of_release(api: Api, seen: Observed) -> list[Json]:
    """The workload's and the canary's. As a rule the workload's selector finds both, in one list."""
    workload, selector = seen.workload, mapping_at(seen.workload, "spec", "selector")
    own = kind_of(workload).own_pods(workload, await _selected(api, PODS, workload)) if workload else []
    if selector and seen.canary and selects(selector, labels_of(template_of(seen.canary))):
        return own
    labels = f"{CANARY_LABEL}={seen.mark}"
    # With no canary, only pods that are known to be left from an earlier one are worth confirming.
    canary = await (api if seen.canary else unconfirmed(api)).list(PODS, seen.namespace, labels=labels)
    if canary and not seen.canary and unconfirmed(api) is not api:
        canary = await api.list(PODS, seen.namespace, labels=labels)
    return list({name_of(pod): pod for pod in (*own, *canary)}.values())


async def claims_of(api: Api, workload: Json | None) -> list[Json]:
    claims = list[Json | None]()
    for name in claim_names(workload) if workload and workload["kind"] == DEPLOYMENTS.kind else ():
        # One that cannot be read counts as having a single writer.
        with contextlib.suppress(Forbidden):
            claims.append(await api.find(CLAIMS, namespace_of(workload), name))
    return list(filter(None, claims))


async def _selected(api: Api, resource: Resource, workload: Json) -> list[Json]:
    selector = selector_text(mapping_at(workload, "spec", "selector"))
    return list(await api.list(resource, namespace_of(workload), labels=selector)) if selector else []
