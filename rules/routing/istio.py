"""Istio's VirtualService and DestinationRule."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from fractions import Fraction
from typing import Any, Final, Literal, TypeAlias, TypedDict

import msgspec

from rules.api.spec import SUBSET_LABELS, HeaderModifier, Match, Step
from rules.api.sticky import Cookie
from rules.kube.objects import Json, dig, mapping_at, mappings_at
from rules.routing import cookies
from rules.routing.base import ANY_SPLIT, Abilities, RelatedKind, RouteError
from rules.routing.conditions import (
    PATH,
    Condition,
    Conditions,
    conditions_of,
    intersect,
    on_path,
    rest_of_path,
)
from rules.routing.edited import EditedRoute
from rules.routing.istio_delegates import conflicts, is_delegate, root_rules
from rules.routing.services import DESTINATION_RULES, is_host
from rules.routing.state import RouteState, put_state, state_of, take_state
from rules.routing.weighted import WeightedRoute, remove_items, touched_headers

ISTIO_GROUP: Final = "networking.istio.io"
_API_VERSION: Final = f"{ISTIO_GROUP}/v1beta1"
_OTHER_VERSIONS: Final = (f"{ISTIO_GROUP}/v1", f"{ISTIO_GROUP}/v1alpha3")
_ABILITIES: Final = Abilities("Istio", subsets=True, mirrors=True, not_sticky="")
_SUBSET: Final = "canary"
_CANARY_SUBSET: Final = {"name": _SUBSET, "labels": SUBSET_LABELS}

_StringMatch: TypeAlias = dict[Literal["exact", "prefix", "regex"], str]


class _Match(TypedDict, total=False):
    uri: _StringMatch
    headers: dict[str, _StringMatch]
    queryParams: dict[str, _StringMatch]


class _Operations(TypedDict, total=False):
    set: dict[str, str]
    add: dict[str, str]
    remove: list[str]


class _Destination(TypedDict, total=False):
    weight: int
    headers: dict[str, _Operations]


class _Rule(TypedDict, total=False):
    match: list[_Match]
    route: list[_Destination]
    mirrors: list[Json]
    headers: dict[str, _Operations]


class _VirtualServiceSpec(TypedDict, total=False):
    http: list[_Rule]
    tcp: list[_Rule]
    tls: list[_Rule]


class _DestinationRuleSpec(TypedDict, total=False):
    subsets: list[Json]


class VirtualService(WeightedRoute):
    kind = "VirtualService"
    api_version = _API_VERSION
    other_versions = _OTHER_VERSIONS
    abilities = _ABILITIES
    related = (DESTINATION_RULES,)
    rarely_related = (RelatedKind(api_version, kind, namespaced=False),)
    shape = _VirtualServiceSpec
    sections = ("http", "tcp", "tls")
    backends = "route"
    max_weight = 100_000_000  # Envoy sums a rule's weights in 32 bits

    def _is_stable(self, backend: Json) -> bool:
        host = dig(backend, "destination", "host")
        return is_host(host, self.target.stable, self.target) and not self._is_canary(backend)

    def _is_canary(self, backend: Json) -> bool:
        destination = mapping_at(backend, "destination")
        return is_host(destination.get("host"), self.target.canary, self.target) and (
            not self.target.subsets or destination.get("subset") == _SUBSET
        )

    def _aim(self, backend: Json, *, at_canary: bool) -> None:
        destination = backend["destination"]
        _, dot, domain = destination["host"].partition(".")
        destination["host"] = (self.target.canary if at_canary else self.target.stable) + dot + domain
        # The stable host's subsets mean nothing on the canary's.
        destination.pop("subset", None)
        if at_canary and self.target.subsets:
            destination["subset"] = _SUBSET

    def _effective(self, weights: list[int | None]) -> list[int]:
        given = [weight if isinstance(weight, int) else 0 for weight in weights]
        # A lone destination gets every request, whatever its weight.
        return [100] if given == [0] else given

    def _modify_headers(self, holder: Json, modifier: HeaderModifier) -> None:
        if not (touched := touched_headers(modifier)):
            return
        request = holder.setdefault("headers", {}).setdefault("request", {})
        for action, headers in (("set", modifier.set), ("add", modifier.add)):
            kept = {
                name: value for name, value in request.pop(action, {}).items() if name.lower() not in touched
            }
            if values := kept | {header.name: header.value for header in headers}:
                request[action] = values
        if (
            names := [name for name in request.pop("remove", []) if name.lower() not in touched]
            + modifier.remove
        ):
            request["remove"] = names

    def _set_cookie(self, rule: Json, backend: Json, cookie: Cookie, side: cookies.Side) -> None:
        overwritten, modified = _response_headers(rule), _response_headers(backend, "add")
        added = cookies.response_headers(cookie, side, overwritten, modified)
        headers = backend["headers"] = deepcopy(backend.get("headers", {}))
        headers.setdefault("response", {}).setdefault("add", {}).update(added)

    def _remove_cookie(self, backend: Json) -> None:
        path = ("headers", "response", "add")
        added = mapping_at(backend, *path)
        for name, value in list(added.items()):
            if cookies.is_added(name, value, self.target):
                del added[name]
        for depth in (2, 1, 0):
            if (holder := mapping_at(backend, *path[:depth])).get(path[depth]) == {}:
                del holder[path[depth]]

    def _mirror(self, rule: Json, canary: Json, share: Fraction) -> None:
        percentage = {"value": float(100 * share)}
        if "mirrors" in rule:
            rule["mirrors"] = [
                *rule["mirrors"],
                {"destination": canary["destination"], "percentage": percentage},
            ]
        elif rule.keys() & {"mirror", "mirrorPercent", "mirrorPercentage"}:
            raise RouteError(
                "a rule has a mirror already, and can have one only; move it to the list mirrors"
            )
        else:
            rule |= {"mirror": canary["destination"], "mirrorPercentage": percentage}

    def _remove_mirror(self, rule: Json) -> None:
        remove_items(rule, "mirrors", self._is_canary)
        if self._is_canary({"destination": rule.get("mirror")}):
            del rule["mirror"]
            rule.pop("mirrorPercentage", None)

    def _with_match_rules(self, rules: list[Json], steps: Sequence[Step]) -> list[Json]:
        """The first rule that matches wins, so each canary rule goes just before its original.

        It keeps the original's name, by which an EnvoyFilter may be attached to it.
        """
        result = []
        for rule in rules:
            if self._has_stable(rule):
                result += [copy for step in steps for _, copy in self._canary_rules(rule, step)]
            result.append(rule)
        return result

    def _canary_rules(self, rule: Json, step: Step) -> Iterator[tuple[Json, Json]]:
        """Each with the match of `rule` that it narrows."""
        for own in rule.get("match") or [{}]:
            for additions in (each for wanted in step.matches for each in _alternatives(wanted)):
                if (both := intersect(_conditions(own), additions)) is None:
                    continue
                copy = self._canary_rule(rule, step)
                copy["match"] = [_written(own, {key: both[key] for key in additions})]
                if dig(rule, "rewrite", "uri") and both.get(PATH) != _conditions(own).get(PATH):
                    _keep_rewrite(copy["rewrite"], own, both[PATH])
                yield own, copy

    def has_rarely_related(self, live: Json) -> bool:
        return is_delegate(live)

    def check_step(self, live: Json, step: Step, related: Sequence[Json]) -> None:
        roots = list(root_rules(self.ref.name, self.target.namespace, related))
        if not (step.matches and roots):
            return
        rules = filter(self._has_stable, mappings_at(self.strip(live), "spec", "http"))
        copies = [(rule, *pair) for rule in rules for pair in self._canary_rules(rule, step)]
        merged = [self._merges(name, root, *each) for name, root in roots for each in copies]
        if merged and not any(merged):
            raise RouteError(
                f"{self} gets no request from {roots[0][0]} that fits the {self.target.chooser}'s matches; "
                "change the matches"
            )

    def _merges(self, name: str, root: Json, rule: Json, own: Json, copy: Json) -> bool:
        """Whether a copied rule gets requests from a root's rule. Raises RouteError if it would lose some."""
        match, merges = copy["match"][0], False
        for outer in mappings_at(root, "match") or [{}]:
            if not root.get("match") or not conflicts(outer, match):
                merges = True
            elif not (rule.get("match") and conflicts(outer, own)) and _may_overlap(outer, match):
                raise RouteError(
                    f"{self} is a delegate of {name}, and istiod would drop the canary's rule, whose match "
                    "does not lie within the root's; use an exact value or a longer prefix than the root's, "
                    "or match on something else"
                )
        if (
            merges
            and dig(root, "rewrite", "uri")
            and "rewrite" not in rule
            and match.get("uri") != own.get("uri")
        ):
            raise RouteError(
                f"{self} inherits a rewrite from {name}, which would give another path under the "
                f"{self.target.chooser}'s path; move the rewrite to the delegate, or match on a header"
            )
        return merges


class DestinationRule(EditedRoute):
    """Adds the subset `canary`, which the VirtualService names when there is no canary Service."""

    kind = "DestinationRule"
    api_version = _API_VERSION
    other_versions = _OTHER_VERSIONS
    abilities = _ABILITIES
    shape = _DestinationRuleSpec
    defines_subset = True

    def names_stable(self, route: Json) -> bool:
        return is_host(dig(route, "spec", "host"), self.target.stable, self.target)

    def check(self, live: Json) -> None:
        self.render(live, ANY_SPLIT)

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        subsets = mappings_at(live, "spec", "subsets")
        with_policy = [subset.get("name") for subset in subsets if "trafficPolicy" in subset]
        if self.target.subsets and with_policy and _SUBSET not in with_policy:
            yield (
                f"{self} gives subset {with_policy[0]} a trafficPolicy, which subset {_SUBSET} will lack; "
                "move it to spec.trafficPolicy"
            )

    def reapply(self, stored: Json, incoming: Json, step: Step) -> Json:
        """The subset comes before the split and goes after it, so the step does not say if it is wanted."""
        return super().reapply(stored, incoming, ANY_SPLIT if state_of(stored) else step)

    def with_step(self, rule: Json, step: Step) -> Json:
        spec = rule["spec"]
        if own := next((subset for subset in spec.get("subsets", []) if subset.get("name") == _SUBSET), None):
            if self.target.subsets and own.get("labels") != SUBSET_LABELS:
                raise RouteError(f"{self} has a subset {_SUBSET!r} that selects other pods; rename it")
            return rule
        put_state(rule, RouteState(1, self.target.name, added_subsets="subsets" not in spec))
        spec.setdefault("subsets", []).append(deepcopy(_CANARY_SUBSET))
        return rule

    def without_step(self, live: Json) -> Json:
        """A subset is harmless, so one that no annotation claims is left for its owner."""
        rule = deepcopy(live)
        state = take_state(rule)
        subsets = dig(rule, "spec", "subsets")
        if state and isinstance(subsets, list) and _CANARY_SUBSET in subsets:
            subsets.remove(_CANARY_SUBSET)
            if state.added_subsets and not subsets:
                del rule["spec"]["subsets"]
        return rule


def _response_headers(holder: Json, *further: str) -> set[str]:
    operations = mapping_at(holder, "headers", "response")
    return {name.lower() for action in ("set", "remove", *further) for name in operations.get(action, ())}


def _alternatives(match: Match) -> list[Conditions]:
    """Istio compares a prefix by characters, so whole segments are the path itself or what lies below it."""
    conditions = conditions_of(match)
    if (path := conditions.get(PATH)) is None or path.kind != "segments":
        return [conditions]
    stem = path.value.rstrip("/")
    return [conditions | {PATH: each} for each in (Condition("exact", stem), Condition("prefix", f"{stem}/"))]


def _may_overlap(root: Json, leaf: Json) -> bool:
    try:
        return intersect(_conditions(msgspec.convert(root, _Match)), _conditions(leaf)) is not None
    except (RouteError, msgspec.ValidationError):
        return True


def _condition(match: _StringMatch) -> Condition:
    # An empty match asks only that the header be present.
    return next((Condition(kind, value) for kind, value in match.items()), Condition("prefix", ""))


def _conditions(match: Mapping[str, Any]) -> Conditions:
    found = on_path(_condition(match.get("uri", {})))
    for part in ("headers", "queryParams"):
        found |= {(part, name): _condition(value) for name, value in match.get(part, {}).items()}
    return found


def _written(own: Json, changes: Conditions) -> Json:
    match = deepcopy(own)
    for (part, name), condition in changes.items():
        if (part, name) == PATH:
            match["uri"] = {condition.kind: condition.value}
        else:
            match.setdefault(part, {})[name] = {condition.kind: condition.value}
    return match


def _keep_rewrite(rewrite: Json, own: Json, narrowed: Condition) -> None:
    """`rewrite.uri` replaces what the match took of the path, so a narrower match must put the rest back."""
    taken = _condition(own.get("uri") or {"prefix": "/"})
    if taken.is_prefix:
        rewrite["uri"] = f"{rewrite['uri']}{rest_of_path(taken.value, narrowed)}"
