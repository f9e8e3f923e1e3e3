"""Gateway API's GRPCRoute."""

from typing import Final, Literal, TypedDict

from rules.api.spec import Match
from rules.kube.objects import Json
from rules.routing.base import Abilities
from rules.routing.conditions import GATEWAY_KINDS, Condition, Conditions
from rules.routing.gateway_rules import (
    GatewayRoute,
    RuleShape,
    ValueShape,
    value_conditions,
    with_values,
)

_PARTS: Final = ("service", "method")


class _Method(TypedDict, total=False):
    type: Literal["Exact", "RegularExpression"]
    service: str
    method: str


class _Match(TypedDict, total=False):
    method: _Method
    headers: list[ValueShape]


class _Rule(RuleShape, total=False):
    matches: list[_Match]


class _Spec(TypedDict, total=False):
    rules: list[_Rule]


class GrpcRoute(GatewayRoute):
    kind = "GRPCRoute"
    abilities = Abilities(
        "GRPCRoute",
        matches=("method", "headers"),
        mirrors=True,
        not_sticky=", whose clients keep no cookies; remove it, or split by matches",
    )
    shape = _Spec
    exact_target = "a service and a method"
    name_field = "grpcRouteName"

    def _conditions(self, match: Json) -> Conditions:
        method = match.get("method", {})
        kind = GATEWAY_KINDS[method.get("type", "Exact")]
        named = {("grpc", part): Condition(kind, method[part]) for part in _PARTS if method.get(part)}
        return named | value_conditions(match)

    def _rank(self, conditions: Conditions) -> tuple[int, ...]:
        lengths = (len(each.value) if (each := conditions.get(("grpc", part))) else 0 for part in _PARTS)
        return *lengths, sum(part == "headers" for part, _ in conditions)

    def _written(self, own: Json, wanted: Match, both: Conditions) -> Json:
        match = with_values(own, wanted, both)
        named = {part: both["grpc", part] for part in _PARTS if ("grpc", part) in both}
        # The service and the method have one type between them.
        if any(each.kind == "regex" for each in named.values()):
            import re2

            match["method"] = {"type": "RegularExpression"} | {
                part: each.value if each.kind == "regex" else re2.escape(each.value)
                for part, each in named.items()
            }
        elif named:
            match["method"] = {"type": "Exact"} | {part: each.value for part, each in named.items()}
        return match
