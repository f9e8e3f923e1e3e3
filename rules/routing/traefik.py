"""Traefik's IngressRoute and TraefikService."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import product
from typing import Final, TypedDict

import msgspec

from rules.api.spec import Match, Step
from rules.api.sticky import Cookie
from rules.kube.objects import Json, decoded, dig, mapping_at, mappings_at
from rules.routing import cookies
from rules.routing.base import Abilities, RouteError
from rules.routing.state import RouteState, Split, put_state, state_of
from rules.routing.traefik_settings import (
    EMPTY_SERVICES_CURE,
    TRAEFIK_WORKLOADS,
    allows_empty_services,
    drops_routes,
)
from rules.routing.weighted import WeightedRoute, remove_items

# The fields of `mirroring` that do not describe its main service.
_MIRROR_FIELDS: Final = ("mirrors", "mirrorBody", "maxBodySize")


class _Service(TypedDict, total=False):
    weight: int


class _Rule(TypedDict, total=False):
    match: str
    priority: int
    services: list[_Service]


class _IngressRouteSpec(TypedDict, total=False):
    routes: list[_Rule]


class _Mirroring(TypedDict, total=False):
    mirrors: list[Json]


class _TraefikServiceSpec(TypedDict, total=False):
    weighted: _Rule
    mirroring: _Mirroring


class TraefikRoute(WeightedRoute):
    api_version = "traefik.io/v1alpha1"
    related = TRAEFIK_WORKLOADS
    backends = "services"
    max_weight = 1_000_000

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        for traefik, allows in allows_empty_services(related):
            if not allows:
                yield f"{drops_routes(traefik)}; {EMPTY_SERVICES_CURE}"


class IngressRoute(TraefikRoute):
    kind = "IngressRoute"
    abilities = Abilities("IngressRoute", modifiers=(), not_sticky="")
    shape = _IngressRouteSpec
    sections = ("routes",)
    serves_lone_backend = True

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        def is_weighted(rule: Json) -> bool:
            """A lone service is named for its route, and so has settings of its own."""
            return self._has_stable(rule) and len(rule["services"]) > 1

        yield from super().warnings(live, related)
        others = (each for each in related if any(map(is_weighted, self._rules(each))))
        yield from self._left_out(others, "give that route a Service of its own")

    def _add_sticky_weights(self, route: Json, step: Step, cookie: Cookie) -> list[Split]:
        for rule in filter(self._has_stable, self._rules(route)):
            # Its copies would have several services too, and their cookies would tie clients to pods.
            if len(rule["services"]) > 1:
                raise RouteError(f"a route has more than Service {self.target.stable}; use a TraefikService")
            if "sticky" in rule["services"][0]:
                raise RouteError(
                    f"Service {self.target.stable} has a cookie of its own; use a TraefikService"
                )
        return super()._add_sticky_weights(route, step, cookie)

    def _set_cookie(self, rule: Json, backend: Json, cookie: Cookie, side: cookies.Side) -> None:
        """Traefik's value names a pod, so the cookie's name tells the side. A rule that draws sets it."""
        if len(rule["services"]) > 1:
            backend["sticky"] = _sticky(cookie, side)

    def _remove_cookie(self, backend: Json) -> None:
        backend.pop("sticky", None)

    def _with_match_rules(self, rules: list[Json], steps: Sequence[Step]) -> list[Json]:
        """The highest priority wins, so a copy gets the next above its original's.

        Left to Traefik, it would be the length of the match, and the copy would outrank narrower rules.
        """
        copies = []
        for rule, step in product(filter(self._has_stable, rules), steps):
            priority = _priority(rule) + 1
            tied = [other for other in rules if _priority(other) == priority]
            if any(each.get("syntax") == "v2" for each in (rule, *tied)):
                raise RouteError("a route has the syntax v2, to which Tidegate adds no match; write it in v3")
            if priority == 0:
                raise RouteError("a route has the priority -1, which leaves none for its copy; lower it")
            terms = [
                f"({rule.get('match')})",
                f"({_wanted(step)})",
                *(f"!({each.get('match')})" for each in tied),
            ]
            copies.append(self._canary_rule(rule, step) | {"match": " && ".join(terms), "priority": priority})
        return rules + copies


class TraefikService(TraefikRoute):
    """Either `weighted` or `mirroring`. One with a lone service changes form for a mirror step."""

    kind = "TraefikService"
    abilities = Abilities("TraefikService", matches=(), modifiers=(), mirrors=True, not_sticky="")
    shape = _TraefikServiceSpec
    sections = ("weighted",)

    def _rules_in(self, route: Json, section: str) -> list[Json]:
        return [rule] if (rule := mapping_at(route, "spec", section)) else []

    def names_stable(self, route: Json) -> bool:
        return super().names_stable(route) or self._is_stable(mapping_at(route, "spec", "mirroring"))

    def _add_sticky_weights(self, route: Json, step: Step, cookie: Cookie) -> list[Split]:
        """It cannot match on a cookie. So each weight has one of its own, and all clients draw again."""
        weighted, splits = route["spec"]["weighted"], self._add_weights(route, step)
        if "sticky" in weighted:
            raise RouteError("its own sticky would keep clients from a later step; take that out")
        weighted["sticky"] = _sticky(cookie, "at")
        return splits

    def with_step(self, route: Json, step: Step) -> Json:
        spec, stable = route["spec"], self.target.stable
        rename = f"name that one here and in the {self.target.owner_kind}"
        if step.mirror is None:
            if "weighted" not in spec:
                raise RouteError(
                    f"{self} is mirroring, which has no weights; move Service {stable} to a weighted "
                    f"TraefikService, and {rename}"
                )
            return super().with_step(route, step)
        state = RouteState(1, self.target.name)
        if weighted := spec.pop("weighted", None):
            if len(weighted.get("services", [])) != 1 or spec:
                raise RouteError(
                    f"{self} has more than Service {stable}, and Traefik copies the requests of one; move it "
                    f"to a weighted TraefikService of its own, and {rename}"
                )
            spec["mirroring"] = weighted.pop("services")[0]
            state.originals = {"weighted": msgspec.json.encode(weighted).decode()}
        canary = _main_service(spec["mirroring"])
        self._aim(canary, at_canary=True)
        spec["mirroring"].setdefault("mirrors", []).append(canary | {"percent": step.mirror_percent})
        put_state(route, state)
        return route

    def without_step(self, live: Json) -> Json:
        if cookies.has_cookie(dig(live, "spec", "weighted", "sticky"), self.target):
            live = deepcopy(live)
            del live["spec"]["weighted"]["sticky"]
        route, state = super().without_step(live), state_of(live)
        mirroring = mapping_at(route, "spec", "mirroring")
        if not mirroring:
            return route
        was_ours = any(map(self._is_canary, mappings_at(mirroring, "mirrors")))
        remove_items(mirroring, "mirrors", self._is_canary)
        if not was_ours or mirroring != _main_service(mirroring):
            return route
        # A merging apply puts `weighted` back, and leaves `mirroring` beside it.
        if dig(route, "spec", "weighted"):
            del route["spec"]["mirroring"]
        elif state and "weighted" in state.originals:
            rest = decoded(state.originals["weighted"], dict) or {}
            route["spec"]["weighted"] = rest | {"services": [route["spec"].pop("mirroring")]}
        return route


def _main_service(mirroring: Json) -> Json:
    return {key: deepcopy(value) for key, value in mirroring.items() if key not in _MIRROR_FIELDS}


def _priority(rule: Json) -> int:
    return rule.get("priority") or len(rule.get("match", "").encode())


def _sticky(cookie: Cookie, side: str) -> Json:
    """Traefik's default path is /."""
    settings = cookie.settings
    fields = {
        "name": f"{settings.cookie_name}-{cookies.value(cookie, side)}",
        "httpOnly": True,
        "maxAge": settings.max_age_seconds,
        "domain": settings.domain,
        "sameSite": settings.same_site.lower(),
        "secure": settings.secure,
    }
    return {"cookie": {key: value for key, value in fields.items() if value}}


def _wanted(step: Step) -> str:
    if not isinstance(step, cookies.Holders):
        return " || ".join(f"({' && '.join(_terms(match))})" for match in step.matches)
    cookie, weights = step.cookie, step.cookie.weights

    def has(side: cookies.Side, weights: list[int]) -> str:
        pattern = cookies.anywhere(
            f"{cookie.settings.cookie_name}-{cookies.values(cookie, side, weights)}=.*"
        )
        return _call("HeaderRegexp", "Cookie", pattern)

    # A client keeps every cookie that it was given. The latest counts; of two drawn at once, stable's.
    on_canary = " || ".join(
        f"({has('canary', [weight])} && !{has('stable', weights[at:])})" for at, weight in enumerate(weights)
    )
    if step.share == 100:
        return on_canary
    if later := [each for each in weights if each > step.given_at[-1]]:
        return f"{has('stable', step.given_at)} && !{has('stable', later)} && !({on_canary})"
    return has("stable", step.given_at)


def _terms(match: Match) -> Iterator[str]:
    """Traefik searches for an expression, and compares a prefix by characters. A step means neither."""
    if (path := match.path) and path.type == "PathPrefix":
        prefix = path.value.rstrip("/")
        below = _call("PathPrefix", f"{prefix}/")
        yield f"({_call('Path', prefix)} || {below})" if prefix else below
    elif path:
        yield _call("Path", path.value, is_regex=path.type != "Exact")
    for matcher, values in (("Header", match.headers), ("Query", match.query_params)):
        yield from (_call(matcher, each.name, each.value, is_regex=each.is_regex) for each in values)


def _call(matcher: str, *arguments: str, is_regex: bool = False) -> str:
    if is_regex:
        matcher, arguments = f"{matcher}Regexp", (*arguments[:-1], f"^(?:{arguments[-1]})$")
    # Go's two kinds of string. JSON's escapes are among Go's.
    quoted = (json.dumps(text, ensure_ascii=False) if "`" in text else f"`{text}`" for text in arguments)
    return f"{matcher}({', '.join(quoted)})"
