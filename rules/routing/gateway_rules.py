"""What Gateway API's HTTPRoute and GRPCRoute have in common: all but what a rule matches on."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from fractions import Fraction
from itertools import count
from typing import Any, ClassVar, Final, Literal, TypedDict

import msgspec

from rules.api.spec import HeaderModifier, Match, ObjectRef, Step, TrafficRouting, canary_name
from rules.findings import Path
from rules.kube.objects import Json, dig, mapping_at, mappings_at
from rules.routing import aws
from rules.routing.base import RouteError
from rules.routing.conditions import GATEWAY_KINDS, Condition, Conditions, conditions_of, intersect
from rules.routing.cookies import FEWEST_COPIES, MOST_COPIES, Holders
from rules.routing.services import SERVICE_POLICIES
from rules.routing.target import COPY_RULES_ANNOTATION
from rules.routing.weighted import WeightedRoute, remove_items, touched_headers

MATCH_TYPES: Final = {kind: name for name, kind in GATEWAY_KINDS.items()}

# It answers 500 for a rule with a filter that it does not know, and still reports the route as accepted.
TRAEFIK_GATEWAY: Final = "traefik.io/gateway-controller"
_MAX_ITEMS = 16
_MAX_MATCHES_IN_RULE = 64
_MAX_MATCHES = 128


class ValueShape(TypedDict, total=False):
    type: Literal["Exact", "PathPrefix", "RegularExpression"]
    name: str
    value: str


class _Filter(TypedDict, total=False):
    requestHeaderModifier: HeaderModifier
    responseHeaderModifier: HeaderModifier


class _Backend(TypedDict, total=False):
    weight: int
    filters: list[_Filter]


class RuleShape(TypedDict, total=False):
    name: str
    filters: list[_Filter]
    backendRefs: list[_Backend]


class GatewayRoute(WeightedRoute):
    api_version = "gateway.networking.k8s.io/v1"
    related = SERVICE_POLICIES
    rarely_related = (aws.RULE_CONFIGURATIONS,)
    sections = ("rules",)
    backends = "backendRefs"
    max_weight = 1_000_000
    # The narrowest match that the kind has, for a message.
    exact_target: ClassVar[str]
    # The field of `gateway` that names a route of the kind.
    name_field: ClassVar[str]

    @classmethod
    def named_in(cls, routing: TrafficRouting) -> Iterator[tuple[Path, ObjectRef]]:
        if name := dig(msgspec.to_builtins(routing.gateway), cls.name_field):
            yield ("gateway", cls.name_field), cls.ref_to(name)
        yield from super().named_in(routing)

    @abstractmethod
    def _conditions(self, match: Json) -> Conditions: ...

    @abstractmethod
    def _rank(self, conditions: Conditions) -> tuple[int, ...]:
        """Of two matches that a request fits, the one of the higher rank gets it."""

    @abstractmethod
    def _written(self, own: Json, wanted: Match, both: Conditions) -> Json:
        """Spells out every default, so that the API server stores exactly this."""

    def render_alone(self, base: Json, step: Step) -> Json:
        if self._is_on_aws(base):
            aws.check_gateway_step(step, str(self))
        if step.mirror is not None:
            self._check_mirrors(base)
        return super().render_alone(base, step)

    def _is_on_aws(self, live: Json) -> bool:
        return aws.GATEWAY_CONTROLLER in controllers_of(live)

    def registers_slowly(self, live: Json) -> bool:
        return self._is_on_aws(live)

    def has_rarely_related(self, live: Json) -> bool:
        return self._is_on_aws(live)

    def check_related(self, live: Json, related: Sequence[Json]) -> None:
        if self._is_on_aws(live):
            rules = list(filter(self._has_stable, self._rules(live)))
            aws.check_gateway_stickiness(live, rules, related, self.target)

    def reapply(self, stored: Json, incoming: Json, step: Step) -> Json:
        """A replacement comes without the status, which says whose route this is."""
        result = super().reapply(stored, incoming | {"status": stored.get("status")}, step)
        del result["status"]
        return result | ({"status": incoming["status"]} if "status" in incoming else {})

    def _check_mirrors(self, route: Json) -> None:
        if TRAEFIK_GATEWAY in controllers_of(route):
            raise RouteError(
                f"{self} is served by Traefik, which has no RequestMirror filter and would fail the rule's "
                "requests; remove the mirror step, or route by a TraefikService",
                "MirrorUnsupported",
                withdraw=True,
            )
        for rule in self._rules(route):
            for item in filter(self._is_mirror, mappings_at(rule, "filters")):
                if not item["requestMirror"].keys() & {"percent", "fraction"}:
                    raise RouteError(
                        f"{self} has lost its mirror's share, so every request is copied; abort the release, "
                        "and install the CRDs of Gateway API 1.3 or later",
                        "MirrorUnsupported",
                    )

    def _is_mirror(self, item: Json) -> bool:
        return self._is_canary(mapping_at(item, "requestMirror", "backendRef"))

    def _mirror(self, rule: Json, canary: Json, share: Fraction) -> None:
        fields = {key: canary[key] for key in ("name", "namespace", "port") if key in canary}
        mirror: Json = {"backendRef": {"group": "", "kind": "Service", **fields}}
        if (share * 100).denominator == 1:
            mirror["percent"] = int(share * 100)
        else:
            mirror["fraction"] = {"numerator": share.numerator, "denominator": share.denominator}
        # A new list, because rules from a YAML file may share one by an anchor.
        rule["filters"] = [*rule.get("filters", []), {"type": "RequestMirror", "requestMirror": mirror}]

    def _remove_mirror(self, rule: Json) -> None:
        remove_items(rule, "filters", self._is_mirror)

    def _modify_headers(self, holder: Json, modifier: HeaderModifier) -> None:
        if not (touched := touched_headers(modifier)):
            return
        # The API allows one filter of this type, so the step's joins the user's.
        filters = holder.setdefault("filters", [])
        own = next((item for item in filters if "requestHeaderModifier" in item), None)
        if own is None:
            filters.append(own := {"type": "RequestHeaderModifier", "requestHeaderModifier": {}})
        actions = own["requestHeaderModifier"]
        for action in ("set", "add", "remove"):
            kept = [item for item in actions.pop(action, []) if header_name(item).lower() not in touched]
            if items := kept + msgspec.to_builtins(getattr(modifier, action)):
                actions[action] = items

    def _with_match_rules(self, rules: list[Json], steps: Sequence[Step]) -> list[Json]:
        """The most specific match wins, and the first rule among equals.

        So a canary rule goes last, where it wins no tie, unless it is no more specific than its original.
        """
        first, last = [], []
        names = {rule["name"] for rule in rules if "name" in rule}
        for index, rule in enumerate(rules):
            for step in steps if self._has_stable(rule) else ():
                narrowed = list(self._narrowed(rules, index, step))
                before = self._canary_rules(rule, step, [pair for pair in narrowed if not self._gains(*pair)])
                after = self._canary_rules(rule, step, [pair for pair in narrowed if self._gains(*pair)])
                for copy in before + after if "name" in rule else ():
                    self._rename(copy, names, is_sticky=isinstance(step, Holders))
                first += before
                last += after
            first.append(rule)
        return first + last

    def _room_for_copies(self, rules: list[Json]) -> int:
        """A named rule gets no more copies than its owner was told to attach policies to."""
        own = list(filter(self._has_stable, rules))
        matches, own_matches = (sum(len(_matches(rule)) for rule in each) for each in (rules, own))
        room = min(
            MOST_COPIES, (_MAX_ITEMS - len(rules)) // len(own), (_MAX_MATCHES - matches) // own_matches
        )
        return FEWEST_COPIES if any("name" in rule for rule in own) else max(FEWEST_COPIES, room)

    def _rename(self, copy: Json, taken: set[str], *, is_sticky: bool) -> None:
        """Names are unique in a route, so a policy attached to a rule's name does not cover its copy.

        Any project may define such a policy, so that finding none would prove nothing.
        """
        name = copy["name"]
        candidates = (canary_name(name) + (f"-{number}" if number > 1 else "") for number in count(1))
        copy["name"] = next(candidate for candidate in candidates if candidate not in taken)
        taken.add(copy["name"])
        allowed = str(self.target.annotations.get(COPY_RULES_ANNOTATION, "")).split(",")
        if name not in map(str.strip, allowed):
            need, copies = f"the {self.target.chooser}'s matches need", copy["name"]
            if is_sticky:
                need, copies = "each kind of cookie needs", f"{copies}, {copies}-2 and {copies}-3"
            raise RouteError(
                f"{need} a copy of rule {name}, and a policy attached to "
                "that rule by sectionName would not cover the copy; attach any such policy to "
                f"{copies} too, then list {name} in the {self.target.owner_kind}'s annotation"
                f" {COPY_RULES_ANNOTATION}",
                "NamedRule",
                withdraw=True,
            )

    def _narrowed(self, rules: list[Json], index: int, step: Step) -> Iterator[tuple[Json, Json]]:
        """Each match of a rule, with what is left of it under each match of the step."""
        for own in _matches(rules[index]):
            for wanted in step.matches:
                both = intersect(self._conditions(own), conditions_of(wanted))
                if both is not None and self._reaches(rules, index, self._conditions(own), both):
                    yield own, self._written(own, wanted, both)

    def _reaches(self, rules: list[Json], index: int, own: Conditions, both: Conditions) -> bool:
        """Whether requests that meet `both` reach this rule. Refuses to take them from another backend."""
        captured = None
        for position, rule in enumerate(rules):
            for other in map(self._conditions, _matches(rule)):
                if position == index or (self._rank(other), -position) < (self._rank(own), -index):
                    continue
                try:
                    shared = intersect(both, other)
                except RouteError:
                    # Two expressions may overlap. Assume so only where the step chose the path or method.
                    shared = {} if _target(both) != _target(own) else None
                if shared == both:
                    return False
                if shared is not None and self._rank(both) > self._rank(other) and not self._has_stable(rule):
                    captured = position
        if captured is not None:
            raise RouteError(
                f"the {self.target.chooser}'s matches would outrank spec.rules[{captured}] and take requests "
                f"that are not for Service {self.target.stable}; match on less, or on {self.exact_target}"
            )
        return True

    def _gains(self, own: Json, narrowed: Json) -> bool:
        return self._rank(self._conditions(narrowed)) > self._rank(self._conditions(own))

    def _canary_rules(self, rule: Json, step: Step, narrowed: list[tuple[Json, Json]]) -> list[Json]:
        matches = [match for _, match in narrowed]
        return [{**self._canary_rule(rule, step), "matches": matches}] if matches else []

    def _check_limits(self, route: Json) -> None:
        rules = route["spec"]["rules"]
        for rule in filter(self._has_canary, rules) if self._is_on_aws(route) else ():
            aws.check_gateway_limits(rule)
        matches = [match for rule in rules for match in _matches(rule)]
        for what, needed, limit in (
            ("rules", len(rules), _MAX_ITEMS),
            ("matches", len(matches), _MAX_MATCHES),
            ("matches in a rule", max(len(_matches(rule)) for rule in rules), _MAX_MATCHES_IN_RULE),
            ("backends in a rule", max(len(rule.get("backendRefs", [])) for rule in rules), _MAX_ITEMS),
            ("filters in a rule", max(len(rule.get("filters", [])) for rule in rules), _MAX_ITEMS),
            ("headers in a match", max(len(match.get("headers", [])) for match in matches), _MAX_ITEMS),
            (
                "parameters in a match",
                max(len(match.get("queryParams", [])) for match in matches),
                _MAX_ITEMS,
            ),
        ):
            if needed > limit:
                raise RouteError(
                    f"the step needs {needed} {what}, and Gateway API allows {limit}; "
                    "simplify the step, or move some rules to another route"
                )


def header_name(item: Any) -> str:
    return str(item.get("name") if isinstance(item, dict) else item)


def _matches(rule: Json) -> list[Json]:
    return rule.get("matches") or [{}]


def _key(part: str, name: str) -> tuple[str, str]:
    return part, name.lower() if part == "headers" else name


def _target(conditions: Conditions) -> Conditions:
    return {key: value for key, value in conditions.items() if key[0] in ("path", "grpc")}


def controllers_of(route: Json) -> list[object]:
    return [parent.get("controllerName") for parent in mappings_at(route, "status", "parents")]


def value_conditions(match: Json) -> Conditions:
    """A match's conditions on headers and query parameters."""
    found: Conditions = {}
    for part in ("headers", "queryParams"):
        for item in match.get(part, []):
            condition = Condition(GATEWAY_KINDS[item.get("type", "Exact")], item.get("value", ""))
            found.setdefault(_key(part, item.get("name", "")), condition)
    return found


def with_values(own: Json, wanted: Match, both: Conditions) -> Json:
    """A copy of a match, with the step's headers and query parameters added."""
    match = deepcopy(own)
    for part, additions in (("headers", wanted.headers), ("queryParams", wanted.query_params)):
        items = match.get(part, []) + [{"name": addition.name} for addition in additions]
        unique: dict[tuple[str, str], Json] = {}
        for item in items:
            key = _key(part, item.get("name", ""))
            unique.setdefault(key, {**item, "type": MATCH_TYPES[both[key].kind], "value": both[key].value})
        if unique:
            match[part] = list(unique.values())
    return match
