"""Reads the Services that lead to a workload's pods, the other pods behind them, and changes that wait."""

from collections.abc import Iterable
from itertools import chain

from cluster.api import Api
from cluster.resources import ENDPOINT_SLICES, PODS, SERVICES
from controller.rollouts.related import related
from controller.rollouts.routing.reading import ROUTE_RESOURCES
from rules.api.status import status_of
from rules.changes import WAITS_LABEL, route_change
from rules.kube.objects import Json, mapping_at, name_of
from rules.kube.selectors import selector_text
from rules.marks import MEMBER, ROLLOUT_LABEL, member_labels
from rules.release.model.context import Task
from rules.release.model.observed import SERVICE_NAME_LABEL, Observed
from rules.release.traffic.behind import aims_of, concerns, words_of
from rules.routing.backends import backends_of

_ROUTES = list(dict.fromkeys(ROUTE_RESOURCES.values()))


async def read_marked(api: Api, seen: Observed) -> None:
    """All that a Rollout at rest needs to know of them."""
    namespace, waits = seen.namespace, f"{WAITS_LABEL}={seen.mark}"
    pinned = await api.list(SERVICES, namespace, labels=f"{ROLLOUT_LABEL}={seen.mark}")
    seen.services = _each_once([*pinned, *await api.list(SERVICES, namespace, labels=waits)])
    for resource in _ROUTES:
        seen.waiting_routes += await api.list(resource, namespace, labels=waits, optional=True)


async def read_services(api: Api, seen: Observed) -> None:
    """After the workload's revisions and pods."""
    namespace, release = seen.namespace, status_of(seen.rollout).release
    near = await related(api, SERVICES, namespace, chain(*words_of(seen)))
    found = [each for each in near if concerns(seen, each)]
    seen.services = _each_once([*found, *filter(None, [seen.service])])
    for route in seen.waiting_routes:
        wanted = route | {"spec": change.spec} if (change := route_change(route)) else route
        for name in sorted({each.service for each in (*backends_of(route), *backends_of(wanted))}):
            seen.backends += filter(None, [await api.find(SERVICES, namespace, name)])
    selectors = [aim.selector for each in (*seen.services, *seen.backends) for aim in aims_of(each)]
    if release and release.task in (Task.RETIRE, Task.RESTORE):
        selectors += [{key: MEMBER} for key in member_labels(seen.mark)]
    for labels in {selector_text({"matchLabels": each}) for each in selectors if not _is_read(seen, each)}:
        seen.other_pods += await api.list(PODS, namespace, labels=labels)
    if names := ",".join(map(name_of, seen.other_services)):
        labels = f"{SERVICE_NAME_LABEL} in ({names})"
        seen.endpoint_slices += await api.list(ENDPOINT_SLICES, namespace, labels=labels)


def _is_read(seen: Observed, selector: dict[str, str]) -> bool:
    """Of a Deployment, every pod that its selector finds has been read."""
    own = mapping_at(seen.workload, "spec", "selector")
    is_narrower = own.keys() == {"matchLabels"} and own["matchLabels"].items() <= selector.items()
    return not selector or (is_narrower and (seen.workload or {})["kind"] == "Deployment")


def _each_once(services: Iterable[Json]) -> list[Json]:
    return list({name_of(each): each for each in services}.values())
