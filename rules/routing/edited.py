"""Routes that are written in place, and how the releases of several Services share one.

Splits lie on top of each other in the order in which they came. To change its own, an owner takes out
those above, and makes them again afterwards. So all owners work out the same route, even within one rule.
"""

from abc import abstractmethod
from copy import deepcopy

from rules.api.spec import Step, TrafficRouting
from rules.api.sticky import cookie_of, without_cookie
from rules.kube.objects import Json
from rules.routing.base import Provider, RouteError
from rules.routing.state import Sharer, owners_in, sharers_of, state_of, with_sharers
from rules.routing.target import COPY_RULES_ANNOTATION, RouteTarget, owner_named_by


class EditedRoute(Provider):
    """Each step starts from the route as its owner has it. A subclass sees no state but its target's."""

    @abstractmethod
    def with_step(self, route: Json, step: Step) -> Json:
        """May change `route`, which is a stripped copy that names the stable Service. Raises RouteError."""

    @abstractmethod
    def without_step(self, live: Json) -> Json:
        """A copy without Tidegate's change and state, and with every edit that its owner has made since."""

    def render_alone(self, base: Json, step: Step) -> Json:
        route = self.without_step(base)
        if not step.routes_traffic:
            return route
        self.require_stable(route)
        return self.with_step(route, step)

    def other_owner_in(self, route: Json) -> str | None:
        if self.target.name in owners_in(route):
            return None
        states = (each.state for each in sharers_of(route))
        return next((each.rollout for each in states if each.service in ("", self.target.stable)), None)

    def strip(self, live: Json) -> Json:
        return self.render(live, Step())

    def render(self, base: Json, step: Step) -> Json:
        if self.other_owner_in(base):
            if step.routes_traffic:
                self.require_stable(base)
            return deepcopy(base)
        sharers, name = sharers_of(base), self.target.name
        place = [*owners_in(base), name].index(name)
        laid, own, above = sharers[:place], sharers[place : place + 1], sharers[place + 1 :]
        for other in reversed(above):
            base = self._provider_of(other).without_step(with_sharers(base, [other]))
        base = with_sharers(base, own)
        route = self.render_alone(base, step)
        laid += self._made_in(route, step)
        if own and not own[0].state.service and len(laid) > place:
            # A split that an earlier version made needs no write.
            laid[place].state.service = ""
        for other in above:
            provider = self._provider_of(other)
            try:
                route = provider.render_alone(with_sharers(route, []), other.carried)
            except RouteError as error:
                # If the route itself no longer fits that step, the other owner reports it.
                if step.routes_traffic and provider._fits(self.without_step(base), other.carried):
                    owner = owner_named_by(other.state.rollout)
                    raise RouteError(f"beside the split of {owner}, {error}") from None
            else:
                laid += provider._made_in(route, other.carried)
        return with_sharers(route, laid)

    def _fits(self, route: Json, step: Step) -> bool:
        try:
            self.render_alone(route, step)
        except RouteError:
            return False
        return True

    def _made_in(self, rendered: Json, step: Step) -> list[Sharer]:
        if (state := state_of(rendered)) is None:
            return []
        state.service = self.target.stable
        copied = str(self.target.annotations.get(COPY_RULES_ANNOTATION, ""))
        return [Sharer(state, without_cookie(step), self.target.subsets, copied, cookie_of(step))]

    def _provider_of(self, other: Sharer) -> "EditedRoute":
        routing = TrafficRouting(service=other.state.service)
        annotations = {COPY_RULES_ANNOTATION: other.copy_named_rules}
        target = RouteTarget(self.target.namespace, other.state.rollout, routing, other.subsets, annotations)
        return type(self)(self.ref, target)
