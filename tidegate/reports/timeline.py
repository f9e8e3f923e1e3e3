"""Reads what the timeline is made of: a few lists, all at once."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from cluster.api import Api
from cluster.errors import Forbidden, NotFound
from cluster.resources import EVENTS, NAMESPACES, ROLLOUTS, Resource, resource_for
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.freeze import FROZEN_LABEL
from rules.kube.objects import Json, mapping_at, namespace_of, uid_of
from rules.kube.selectors import selector_text
from rules.views.timeline import timeline
from rules.views.undos import may_be_undone
from rules.workloads import kind_of

_WORKLOADS = WORKLOAD_RESOURCES.values()
# A selector cannot name the reasons that are wanted. These are most of the rest.
_ROUTINE = ("ReleaseStarted", "StepPaused", "Promoting", "Promoted")
# With more workloads than this, one list of a kind is cheaper than one for each.
_MOST_SELECTED = 20
_OWN_EVENTS = ",".join(["source=tidegate", *(f"reason!={each}" for each in _ROUTINE)])


async def read_timeline(api: Api, namespace: str, since: datetime) -> Json:
    """With no `namespace`, of all. A kind that the user may not list is named in the notes."""
    refused = set[Resource]()

    async def listed(
        resource: Resource, namespace: str, labels: str = "", fields: str = ""
    ) -> Sequence[Json]:
        try:
            pages = api.pages(resource, namespace, labels=labels, fields=fields, whole=True)
            return [item async for page in pages for item in page["items"]]
        except Forbidden:
            refused.add(resource)
        except NotFound:
            pass
        return []

    async def frozen() -> Sequence[Json]:
        if not namespace:
            return await listed(NAMESPACES, "", labels=f"{FROZEN_LABEL}=true")
        try:
            found = await api.find(NAMESPACES, "", namespace)
        except Forbidden:
            refused.add(NAMESPACES)
            return []
        # The API server lists a misspelt namespace as an empty one.
        if found is None:
            raise NotFound(404, {"message": f"There is no namespace {namespace}."})
        return [found]

    namespaces, events, rollouts, *kinds = await asyncio.gather(
        frozen(),
        listed(EVENTS, namespace, fields=_OWN_EVENTS),
        *(listed(each, namespace) for each in (ROLLOUTS, *_WORKLOADS)),
    )
    if refused >= {EVENTS, ROLLOUTS, *_WORKLOADS}:
        where = f"namespace {namespace}" if namespace else "all namespaces; choose one"
        raise Forbidden(403, {"message": f"you may not list Rollouts, workloads or Events in {where}."})
    workloads = [each for kind in kinds for each in kind]
    lists = _revision_lists([each for each in workloads if may_be_undone(each, since)], namespace)
    found = await asyncio.gather(*(listed(*each) for each in lists))
    revisions = {uid_of(each): each for kept in found for each in kept}
    changes = timeline(since, rollouts, workloads, namespaces, events, list(revisions.values()))
    notes = sorted(f"You may not read {each.plural} here, so changes may be missing." for each in refused)
    return {"version": 1, "since": since, "changes": changes, "notes": notes}


def _revision_lists(workloads: Sequence[Json], namespace: str) -> set[tuple[Resource, str, str]]:
    """The kind, the namespace and the selector of each."""
    lists = {
        (
            resource_for("apps/v1", kind_of(each).revision_kind),
            namespace_of(each),
            selector_text(mapping_at(each, "spec", "selector")),
        )
        for each in workloads
    }
    return lists if len(lists) <= _MOST_SELECTED else {(kind, namespace, "") for kind, _, _ in lists}
