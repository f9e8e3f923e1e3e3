"""Reads the Services, routes, budgets and autoscalers that bear on one workload."""

from collections.abc import Callable, Iterable

from cluster.api import Api
from cluster.cache import CachedApi
from cluster.resources import AUTOSCALERS, DISRUPTION_BUDGETS, SERVICES, Resource, resource_for
from rules.kube.clues import Clues, fits
from rules.kube.objects import Json
from rules.release.pods import autoscaling, budgets
from rules.release.traffic import behind
from rules.routing import ROUTE_KINDS, backends

CLUES: dict[Resource, Callable[[Json], Clues]] = {
    SERVICES: behind.clues_of,
    DISRUPTION_BUDGETS: budgets.clues_of,
    AUTOSCALERS: autoscaling.clues_of,
    **{resource_for(kind.api_version, kind.kind): backends.clues_of for kind in ROUTE_KINDS},
}


async def related(api: Api, resource: Resource, namespace: str, words: Iterable[str]) -> list[Json]:
    """The same objects over any `api`, so that the model test covers the clues."""
    words = set(words)
    found = await api.by_clues(resource, namespace, words) if isinstance(api, CachedApi) else None
    if found is None:
        found = await api.list(resource, namespace, optional=True)
    return [obj for obj in found if fits(CLUES[resource](obj), words)]


def unconfirmed(api: Api) -> Api:
    """For a read on which no decision that needs confirming rests."""
    return api.confirming(()) if isinstance(api, CachedApi) and api.live_kinds else api
