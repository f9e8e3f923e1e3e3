"""Conditions on a request, and their intersection: a step's match only ever narrows a user's rule."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from rules.api.spec import Match
from rules.routing.base import RouteError

# "prefix" compares characters, as Istio does; "segments" compares whole path elements, as Gateway API does.
Kind: TypeAlias = Literal["exact", "prefix", "segments", "regex"]
GATEWAY_KINDS: dict[str, Kind] = {"Exact": "exact", "PathPrefix": "segments", "RegularExpression": "regex"}


def regex_fault(pattern: str) -> str | None:
    """Why RE2 refuses `pattern`, if it does."""
    import re2  # 3 MB, which only a cluster that has patterns pays

    quiet = re2.Options()
    quiet.log_errors = False
    try:
        re2.compile(pattern, quiet)
    except re2.error as error:
        reason = error.args[0]
        return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
    return None


@dataclass(frozen=True)
class Condition:
    kind: Kind
    value: str

    @property
    def is_prefix(self) -> bool:
        return self.kind in ("prefix", "segments")

    def holds(self, text: str) -> bool:
        if self.kind == "regex":
            import re2

            if fault := regex_fault(self.value):
                raise RouteError(f"{self.value!r} is not an RE2 expression: {fault}")
            return re2.fullmatch(self.value, text) is not None
        if self.kind == "segments":
            return f"{text}/".startswith(self.value.rstrip("/") + "/")
        return text.startswith(self.value) if self.kind == "prefix" else text == self.value


# By the part of the request and its name, such as ("headers", "x-user").
Conditions: TypeAlias = dict[tuple[str, str], Condition]
PATH = ("path", "")


def on_path(condition: Condition) -> Conditions:
    return {} if condition.is_prefix and condition.value in ("", "/") else {PATH: condition}


def conditions_of(match: Match) -> Conditions:
    found: Conditions = {}
    if match.path:
        found |= on_path(Condition(GATEWAY_KINDS[match.path.type], match.path.value))
    if match.method:
        named = (("service", match.method.service), ("method", match.method.method))
        found |= {("grpc", part): Condition("exact", value) for part, value in named if value}
    for header in match.headers:
        found["headers", header.name.lower()] = Condition(GATEWAY_KINDS[header.type], header.value)
    for param in match.query_params:
        found["queryParams", param.name] = Condition(GATEWAY_KINDS[param.type], param.value)
    return found


def intersect(first: Conditions, second: Conditions) -> Conditions | None:
    """The requests that meet both; None if there are none. Raises RouteError if no match can say it."""
    both = first | second
    inexpressible = None
    for key, one in first.items():
        other = both[key]
        if _implies(one, other):
            both[key] = one
        elif _implies(other, one):
            continue
        elif "regex" in (one.kind, other.kind) and "exact" not in (one.kind, other.kind):
            inexpressible = f"no single match stands for both {one.value!r} and {other.value!r}"
        else:
            return None
    if inexpressible:
        raise RouteError(f"{inexpressible}; make the canary's match Exact, or match on something else")
    return both


def _implies(narrow: Condition, wide: Condition) -> bool:
    if narrow == wide or wide == Condition("prefix", ""):
        return True
    return (narrow.kind == "exact" or (narrow.is_prefix and wide.is_prefix)) and wide.holds(narrow.value)


def rest_of_path(prefix: str, narrowed: Condition) -> str:
    """What a rewrite of `prefix` would have kept of a narrower path, and the narrower rule must put back."""
    if narrowed.kind == "regex":
        raise RouteError(
            f"the rule rewrites the prefix {prefix or '/'!r}, which a match on {narrowed.value!r} cannot do; "
            "make the canary's path Exact or PathPrefix"
        )
    return narrowed.value[len(prefix) :]
