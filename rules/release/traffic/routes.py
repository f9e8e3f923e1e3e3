"""The writes that bring the routes to what the status wants of them."""

from typing import Final

from rules.kube.objects import Json
from rules.release.model.actions import NextAction, Update, Wait
from rules.release.model.context import STEP_TASKS, ReleaseContext, Task, lagging
from rules.release.model.field_owners import handed_back, has_owners_to_restore
from rules.release.model.observed import ObservedTraffic
from rules.release.model.routes import Routes
from rules.release.traffic import sticky
from rules.routing.base import ANY_SPLIT, RouteError

# In any other task, a split that no longer fits is left from an earlier step, and is taken back.
_NEED_THE_SPLIT: Final = (Task.ROUTE, Task.SHRINK, Task.SHARE, Task.PAUSE, Task.ROUTE_ALL)
# Each of these begins only once proxies have followed the last change to the routes.
_AFTER_WITHDRAWAL: Final = (Task.DISCARD, Task.RESTORE, Task.RETIRE)


def fields_handed_back(seen: ObservedTraffic, workload: Json | None = None) -> Update | None:
    for obj in (workload, seen.service, *(route.live for route in seen.routes)):
        if obj and has_owners_to_restore(obj):
            return Update(handed_back(obj))
    return None


def routes_kept(context: ReleaseContext) -> NextAction:
    """A subset comes and goes when the canary Service would, so proxies know it whenever a route names it."""
    seen, release = context.seen, context.release
    subsets = Routes([route for route in seen.routes if route.provider.defines_subset])
    splits = Routes([route for route in seen.routes if not route.provider.defines_subset])
    try:
        if release.routed and release.task in STEP_TASKS and _subset_is_lost(context, subsets):
            release.routed, release.approved = None, False
            context.begin(Task.PIN)
        sticky.follow_weight(context)
        if step := release.carried:
            return subsets.ensure_routes(step) or splits.ensure_routes(step)
        if action := splits.finalise() or _copies_gone(context):
            return action
        if release.task == Task.GROW_FULLY or (release.task == Task.GROW and context.step.routes_traffic):
            return subsets.ensure_routes(ANY_SPLIT)
    except RouteError as error:
        if release.routed and release.task not in _NEED_THE_SPLIT:
            release.routed = None
            return routes_kept(context)
        return (splits.finalise() if error.withdraw else None) or Wait(str(error), blocked=error.reason)
    return subsets.finalise() if release.task in _AFTER_WITHDRAWAL else None


def _subset_is_lost(context: ReleaseContext, subsets: Routes) -> bool:
    """Then the step starts again, which adds the subset and waits before it is used."""
    return context.release.target.subsets and any(
        route.live and route.provider.render(route.live, ANY_SPLIT)["spec"] != route.live["spec"]
        for route in subsets.routes
    )


def _copies_gone(context: ReleaseContext) -> Wait | None:
    cause = Routes(context.seen.routes).lingering_copy()
    return lagging(context, cause, "RouteNotRemoved") if cause else None
