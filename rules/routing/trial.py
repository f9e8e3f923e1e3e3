"""Trying a plan on a route, before any release needs it."""

from collections.abc import Iterator, Sequence

from rules.api.shared_routing import RoutingSpec
from rules.api.spec import RolloutSpec
from rules.kube.objects import Json
from rules.routing.base import Provider, RouteError
from rules.routing.cookies import carried_steps


def route_fault(provider: Provider, route: Json, related: Sequence[Json], *, in_full: bool = True) -> str:
    """Why no step can be put into it. Short of `in_full`, a split that is in it already is no fault."""
    try:
        provider.check(route) if in_full else provider.require_stable(route)
        provider.check_related(route, related)
    except RouteError as fault:
        return str(fault)
    return ""


def step_faults(provider: Provider, route: Json, related: Sequence[Json], spec: RoutingSpec) -> Iterator[str]:
    """For each step, why the route cannot carry it. Empty if it can."""
    sticky = spec.plan.sticky if isinstance(spec, RolloutSpec) else None
    for step in carried_steps(spec.steps, sticky, provider.target):
        try:
            provider.render(route, step)
            provider.check_step(route, step, related)
        except RouteError as fault:
            yield str(fault)
        else:
            yield ""
