"""The cookie of a sticky release follows the weight that the routes are to carry."""

from rules.release.model.context import ReleaseContext
from rules.release.model.observed import route_target_of
from rules.routing.cookies import next_cookie


def follow_weight(context: ReleaseContext) -> None:
    release, sticky = context.release, context.spec.plan.sticky
    if not (sticky and release.routed):
        release.cookie = None
        return
    # With the time in it, a revision that is tried again does not find its earlier clients.
    target, seed = route_target_of(context.seen.rollout), [release.revision, context.now]
    release.cookie = next_cookie(release.cookie, sticky, release.routed.weight, target, seed)
