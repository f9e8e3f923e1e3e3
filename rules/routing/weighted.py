"""Routes made of rules with weighted backends: splitting the stable share, and undoing that.

Tidegate's change is recognised in the route itself, so it can be undone even if the annotation is lost.
A rule with both backends was split; a rule with the canary and no stable backend was added for a match.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from fractions import Fraction
from typing import ClassVar

import msgspec

from rules.api.spec import HeaderModifier, Step
from rules.api.sticky import Cookie, cookie_of
from rules.kube.objects import Json, dig, mappings_at, name_of
from rules.routing import aws, cookies
from rules.routing.base import RelatedKind, RouteError
from rules.routing.edited import EditedRoute
from rules.routing.state import RouteState, Split, put_state, take_state


class WeightedRoute(EditedRoute):
    # The lists of rules in the spec. Matches and header modifiers apply to the first, which is HTTP.
    sections: ClassVar[tuple[str, ...]]
    backends: ClassVar[str]
    max_weight: ClassVar[int]
    # The field in which a backend names its Service.
    service_field: ClassVar[str] = "name"
    # True if a rule's only backend gets every request even at weight 0.
    serves_lone_backend: ClassVar[bool] = False

    def _is_service(self, backend: Json, name: str) -> bool:
        return (
            backend.get(self.service_field) == name
            and backend.get("group", "") == ""
            and backend.get("kind", "Service") == "Service"
            and (backend.get("namespace") or self.target.namespace) == self.target.namespace
        )

    def _is_stable(self, backend: Json) -> bool:
        return self._is_service(backend, self.target.stable)

    def _is_canary(self, backend: Json) -> bool:
        return self._is_service(backend, self.target.canary) and not self._is_stable(backend)

    def _aim(self, backend: Json, *, at_canary: bool) -> None:
        if self.target.subsets:
            raise RouteError("it splits between two Services; remove disableGenerateCanaryService")
        backend[self.service_field] = self.target.canary if at_canary else self.target.stable

    def _effective(self, weights: list[int | None]) -> list[int]:
        """A rule's weights with their defaults filled in."""
        if self.serves_lone_backend and weights == [0]:
            return [1]
        return [weight if isinstance(weight, int) else 1 for weight in weights]

    # A kind overrides those of the next six that its abilities declare.

    def _modify_headers(self, holder: Json, modifier: HeaderModifier) -> None:
        """Adds the modifier to a rule or to a backend."""
        raise RouteError(
            f"it cannot modify headers; remove the {self.target.chooser}'s requestHeaderModifier"
        )

    def _with_match_rules(self, rules: list[Json], steps: Sequence[Step]) -> list[Json]:
        """With a copy of each of the Service's rules for each step. No request fits two of the steps."""
        raise RouteError(f"it cannot choose requests; remove the {self.target.chooser}'s matches")

    def _mirror(self, rule: Json, canary: Json, share: Fraction) -> None:
        """Makes the rule copy this share of its requests to the backend `canary`."""
        raise RouteError("it cannot copy requests; remove the mirror step")

    def _remove_mirror(self, rule: Json) -> None:
        """Takes out what `_mirror` added, if it is there."""

    def _set_cookie(self, rule: Json, backend: Json, cookie: Cookie, side: cookies.Side) -> None:
        """Makes the backend's responses give out the cookie of its side."""
        raise RouteError("it cannot set a cookie")

    def _remove_cookie(self, backend: Json) -> None:
        """Takes out what `_set_cookie` added."""

    def _room_for_copies(self, rules: list[Json]) -> int:
        """Of each rule that names the Service."""
        return cookies.MOST_COPIES

    def _check_limits(self, route: Json) -> None:
        """Raises RouteError if the route has outgrown its API."""

    def names_stable(self, route: Json) -> bool:
        return any(self._has_stable(rule) for rule in self._rules(route))

    def further_kinds(self, live: Json | None) -> tuple[RelatedKind, ...]:
        own = [RelatedKind(self.api_version, self.kind)] if self.target.sticky else []
        return *super().further_kinds(live), *own

    def _left_out(self, others: Iterable[Json], cure: str) -> Iterator[str]:
        """Warnings about routes whose settings for the Service Traefik may take in place of this one's."""
        if not (self.target.sticky and self.target.routing):
            return
        listed = {ref.name for _, ref in self.named_in(self.target.routing)}
        for other in others:
            if other["kind"] == self.kind and name_of(other) not in listed and self.names_stable(other):
                yield (
                    f"{self.kind} {name_of(other)} also names Service {self.target.stable}, so Traefik may "
                    f"give its clients no sticky cookie, and they would drift to the new pods; {cure}"
                )

    def with_step(self, route: Json, step: Step) -> Json:
        state = RouteState(1, self.target.name)
        try:
            if step.matches:
                self._add_matches(route["spec"], step)
            elif step.mirror is not None:
                self._add_mirrors(route, step.mirror_percent)
            elif cookie := cookie_of(step):
                state.splits = self._add_sticky_weights(route, step, cookie)
            else:
                state.splits = self._add_weights(route, step)
            self._check_limits(route)
        except RouteError as error:
            message = (
                f"{self}, with sticky: {error}, or remove sticky" if cookie_of(step) else f"{self}: {error}"
            )
            raise RouteError(message, error.reason, withdraw=error.withdraw) from None
        put_state(route, state)
        return route

    def without_step(self, live: Json) -> Json:
        route = deepcopy(live)
        state = take_state(route)
        splits = state.splits if state else []
        for section in self.sections:
            if isinstance(rules := dig(route, "spec", section), list):
                rules[:] = [rule for rule in rules if not self._was_added(rule, splits)]
        for rule in self._rules(route):
            self._remove_mirror(rule)
            for backend in mappings_at(rule, self.backends):
                if cookies.has_cookie(backend, self.target):
                    self._remove_cookie(backend)
            if self._has_canary(rule):
                self._join(rule, splits)
        return route

    def _rules(self, route: Json) -> Iterator[Json]:
        for section in self.sections:
            yield from self._rules_in(route, section)

    def _rules_in(self, route: Json, section: str) -> list[Json]:
        return mappings_at(route, "spec", section)

    def _has_stable(self, rule: Json) -> bool:
        return any(map(self._is_stable, mappings_at(rule, self.backends)))

    def _has_canary(self, rule: Json) -> bool:
        return any(map(self._is_canary, mappings_at(rule, self.backends)))

    def _was_added(self, rule: Json, splits: list[Split]) -> bool:
        if cookies.has_cookie(self._without_backends(rule), self.target):
            return True
        if self._has_stable(rule) or not self._has_canary(rule):
            return False
        # A split rule from which its owner took the stable backend is still theirs.
        return all(split.rule != self._digest(rule) for split in splits)

    def _digest(self, rule: Json) -> str:
        rest = self._without_backends(rule)
        return hashlib.sha256(msgspec.json.encode(rest, order="sorted")).hexdigest()[:8]

    def _without_backends(self, rule: Json) -> Json:
        return {key: value for key, value in rule.items() if key != self.backends}

    def _add_weights(self, route: Json, step: Step) -> list[Split]:
        modifiers = {self.sections[0]: step.request_header_modifier}
        return [
            self._split(rule, step.weight or 0, modifiers.get(section))
            for section in self.sections
            for rule in filter(self._has_stable, self._rules_in(route, section))
        ]

    def _add_sticky_weights(self, route: Json, step: Step, cookie: Cookie) -> list[Split]:
        """The owner's rules draw a side for new clients, and their copies serve those with a cookie."""
        rules = self._rules_in(route, self.sections[0])
        if not any(map(self._has_stable, rules)):
            raise RouteError(f"it sends Service {self.target.stable} no HTTP requests; add a rule that does")
        with_copies = self._with_match_rules(
            rules, list(cookies.holders(cookie, step, self._room_for_copies(rules)))
        )
        splits = self._add_weights(route, step)
        route["spec"][self.sections[0]] = with_copies
        for rule in with_copies:
            for backend in mappings_at(rule, self.backends):
                if self._is_stable(backend) or self._is_canary(backend):
                    self._set_cookie(
                        rule, backend, cookie, "stable" if self._is_stable(backend) else "canary"
                    )
        return splits

    def _split(self, rule: Json, percent: int, modifier: HeaderModifier | None) -> Split:
        backends = rule[self.backends]
        written = [backend.get("weight") for backend in backends]
        weights = self._effective(written)
        stable = [
            weight for backend, weight in zip(backends, weights, strict=True) if self._is_stable(backend)
        ]
        # Weights that do not divide are all scaled, so that other backends keep their share.
        divides = all(weight * percent % 100 == 0 and weight > 1 for weight in stable if weight)
        scale = 1 if divides else max(1, min(100, self.max_weight // max(1, *weights)))
        rule[self.backends] = []
        for backend, weight in zip(backends, weights, strict=True):
            backend["weight"] = weight * scale
            rule[self.backends].append(backend)
            if self._is_stable(backend):
                canary = deepcopy(backend)
                self._aim(canary, at_canary=True)
                canary["weight"] = backend["weight"] * percent // 100
                if percent and backend["weight"] and not canary["weight"]:
                    raise RouteError(
                        f"the canary's weight rounds to 0 at {percent}%, since no weight may pass "
                        f"{self.max_weight}; send it {math.ceil(100 / backend['weight'])}% or more"
                    )
                backend["weight"] -= canary["weight"]
                if modifier:
                    self._modify_headers(canary, modifier)
                rule[self.backends].append(canary)
        scaled = [backend["weight"] for backend in rule[self.backends]]
        # Gateway API allows far more than AWS's gateway takes.
        divisor = math.gcd(*scaled) if scale > 1 and max(scaled) > aws.MAX_WEIGHT else 1
        for backend in rule[self.backends]:
            backend["weight"] //= divisor
        return Split(self._digest(rule), written, scale, divisor)

    def _join(self, rule: Json, splits: list[Split]) -> None:
        """Gives the canary's weight back. Weights that their owner has edited stay as edited."""
        backends = mappings_at(rule, self.backends)
        weights = self._effective([backend.get("weight") for backend in backends])
        kept = [backend for backend in backends if not self._is_canary(backend)]
        if not kept:
            for backend in backends:
                self._aim(backend, at_canary=False)
            return
        heir = next(filter(self._is_stable, kept), None)
        for backend, weight in zip(backends, weights, strict=True):
            backend["weight"] = weight
        for backend in backends:
            if self._is_stable(backend):
                heir = backend
            elif heir and self._is_canary(backend):
                heir["weight"] = min(self.max_weight, heir["weight"] + backend["weight"])
        rule[self.backends] = kept
        joined = [backend["weight"] for backend in kept]
        fitting = [
            split
            for split in splits
            if [w * split.divisor for w in joined]
            == [w * split.scale for w in self._effective(split.weights)]
        ]
        if fitting:
            split = min(fitting, key=lambda split: split.rule != self._digest(rule))
            splits.remove(split)
            for backend, written in zip(kept, split.weights, strict=True):
                backend["weight"] = written
                if written is None:
                    del backend["weight"]

    def _add_mirrors(self, route: Json, percent: int) -> None:
        """A rule copies requests whichever backend they are for, so it copies by the stable one's share."""
        if not (rules := list(filter(self._has_stable, mappings_at(route, "spec", self.sections[0])))):
            raise RouteError(f"it sends Service {self.target.stable} no HTTP requests to copy; remove mirror")
        for rule in rules:
            backends = rule[self.backends]
            weights = self._effective([backend.get("weight") for backend in backends])
            stable = [pair for pair in zip(backends, weights, strict=True) if self._is_stable(pair[0])]
            if weight := sum(weight for _, weight in stable):
                canary = deepcopy(stable[0][0])
                self._aim(canary, at_canary=True)
                self._mirror(rule, canary, Fraction(percent * weight, 100 * sum(weights)))

    def _add_matches(self, spec: Json, step: Step) -> None:
        rules = spec.get(self.sections[0], [])
        spec[self.sections[0]] = self._with_match_rules(rules, [step])
        if len(spec[self.sections[0]]) == len(rules):
            raise RouteError(
                f"no request that it sends to Service {self.target.stable} fits the "
                f"{self.target.chooser}'s matches; change the matches or the route"
            )

    def _canary_rule(self, rule: Json, step: Step) -> Json:
        """A copy of `rule` in which the canary has the stable backend's place."""
        copy = deepcopy(rule)
        if isinstance(step, cookies.Holders):
            if step.share:
                self._split(copy, step.share, step.request_header_modifier)
            if step.share == 100:
                copy[self.backends] = [each for each in copy[self.backends] if not self._is_stable(each)]
            return copy
        canaries = list(filter(self._is_stable, copy[self.backends]))
        for backend in canaries:
            self._aim(backend, at_canary=True)
        if step.request_header_modifier:
            # More proxies modify headers for a rule than for one backend.
            for holder in [copy] if canaries == copy[self.backends] else canaries:
                self._modify_headers(holder, step.request_header_modifier)
        return copy


def remove_items(holder: Json, field: str, is_ours: Callable[[Json], bool]) -> None:
    """Takes Tidegate's items out of a list, and the list with them if they were all that it had."""
    for item in list(filter(is_ours, mappings_at(holder, field))):
        holder[field].remove(item)
        if not holder[field]:
            del holder[field]


def touched_headers(modifier: HeaderModifier) -> set[str]:
    """Where the user's own modifier names one of these, the step's replaces it."""
    names = [header.name for header in modifier.set + modifier.add] + modifier.remove
    return {name.lower() for name in names}
