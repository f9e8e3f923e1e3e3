"""Gateway API's HTTPRoute."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Final, TypedDict

from rules.api.spec import Match, Step
from rules.api.sticky import Cookie, cookie_of
from rules.kube.objects import Json, dig, mapping_at, mappings_at
from rules.routing import aws, cookies
from rules.routing.base import Abilities, RouteError
from rules.routing.conditions import (
    GATEWAY_KINDS,
    PATH,
    Condition,
    Conditions,
    on_path,
    rest_of_path,
)
from rules.routing.gateway_rules import (
    MATCH_TYPES,
    TRAEFIK_GATEWAY,
    GatewayRoute,
    RuleShape,
    ValueShape,
    controllers_of,
    header_name,
    value_conditions,
    with_values,
)
from rules.routing.weighted import remove_items

_RESPONSE: Final = "responseHeaderModifier"
_WITHOUT_BACKEND_FILTERS: Final = (aws.GATEWAY_CONTROLLER, "gateway.nginx.org/", "konghq.com/")


class _Match(TypedDict, total=False):
    path: ValueShape
    headers: list[ValueShape]
    queryParams: list[ValueShape]
    method: str


class _Rule(RuleShape, total=False):
    matches: list[_Match]


class _Spec(TypedDict, total=False):
    rules: list[_Rule]


class HttpRoute(GatewayRoute):
    kind = "HTTPRoute"
    abilities = Abilities("Gateway API", mirrors=True, not_sticky="")
    shape = _Spec
    exact_target = "an Exact path"
    name_field = "httpRouteName"

    def render_alone(self, base: Json, step: Step) -> Json:
        for controller in map(str, controllers_of(base)) if cookie_of(step) else ():
            if controller.startswith(_WITHOUT_BACKEND_FILTERS):
                message = f"{self} is served by {controller}, which cannot set a cookie for one backend"
                raise RouteError(f"{message}; remove sticky", "StickyUnsupported", withdraw=True)
        return super().render_alone(base, step)

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        if TRAEFIK_GATEWAY in controllers_of(live):
            others = (each for each in related if TRAEFIK_GATEWAY in controllers_of(each))
            yield from self._left_out(others, "add it to customNetworkRefs, or run Traefik 3.7.6 or later")

    def _set_cookie(self, rule: Json, backend: Json, cookie: Cookie, side: cookies.Side) -> None:
        """In every rule alike: before 3.7.6, Traefik gives a Service the filters of its last mention."""
        overwritten, modified = _response_headers(rule), _response_headers(backend, "add")
        added = cookies.response_headers(cookie, side, overwritten, modified)
        # The API allows one filter of this type, so these join the user's.
        filters = backend["filters"] = deepcopy(backend.get("filters", []))
        if (own := next((item for item in filters if _RESPONSE in item), None)) is None:
            filters.append(own := {"type": "ResponseHeaderModifier", _RESPONSE: {}})
        own[_RESPONSE].setdefault("add", []).extend({"name": name, "value": added[name]} for name in added)

    def _remove_cookie(self, backend: Json) -> None:
        def is_ours(header: Json) -> bool:
            return cookies.is_added(header.get("name"), header.get("value"), self.target)

        for item in mappings_at(backend, "filters"):
            remove_items(mapping_at(item, _RESPONSE), "add", is_ours)
        remove_items(backend, "filters", lambda item: item.get(_RESPONSE) == {})

    def _conditions(self, match: Json) -> Conditions:
        found = on_path(_path(match)) | value_conditions(match)
        if "method" in match:
            found["method", ""] = Condition("exact", match["method"])
        return found

    def _rank(self, conditions: Conditions) -> tuple[int, ...]:
        path = conditions.get(PATH, Condition("segments", "/"))
        parts = [part for part, _ in conditions]
        return path.kind == "exact", len(path.value), *map(parts.count, ("method", "headers", "queryParams"))

    def _written(self, own: Json, wanted: Match, both: Conditions) -> Json:
        path = both.get(PATH, _path(own))
        return with_values(own, wanted, both) | {
            "path": {"type": MATCH_TYPES[path.kind], "value": path.value}
        }

    def _canary_rules(self, rule: Json, step: Step, narrowed: list[tuple[Json, Json]]) -> list[Json]:
        if not _prefix_rewrites(rule):
            return super()._canary_rules(rule, step, narrowed)
        # A rule that rewrites its prefix may have one match only.
        copies = []
        for own, match in narrowed:
            copies.append({**self._canary_rule(rule, step), "matches": [match]})
            for rewrite in _prefix_rewrites(copies[-1]):
                _keep_rewrite(rewrite, _path(own), _path(match))
        return copies


def _response_headers(holder: Json, *further: str) -> set[str]:
    actions = ("set", "remove", *further)
    modifiers = [mapping_at(item, _RESPONSE) for item in mappings_at(holder, "filters")]
    headers = (header for each in modifiers for action in actions for header in each.get(action, []))
    return {header_name(header).lower() for header in headers}


def _path(match: Json) -> Condition:
    path = match.get("path", {})
    return Condition(GATEWAY_KINDS[path.get("type", "PathPrefix")], path.get("value", "/"))


def _prefix_rewrites(rule: Json) -> list[Json]:
    filters = [item for holder in [rule, *rule["backendRefs"]] for item in mappings_at(holder, "filters")]
    paths = [dig(item, kind, "path") for item in filters for kind in ("urlRewrite", "requestRedirect")]
    return [path for path in paths if isinstance(dig(path, "replacePrefixMatch"), str)]


def _keep_rewrite(rewrite: Json, own: Condition, narrowed: Condition) -> None:
    """Makes a narrower match hand the backend the same path as the original did."""
    if narrowed == own:
        return
    rest = rest_of_path(own.value.rstrip("/"), narrowed)
    target = rewrite.pop("replacePrefixMatch").rstrip("/") + rest or "/"
    if narrowed.kind == "exact":
        rewrite.update(type="ReplaceFullPath", replaceFullPath=target)
    else:
        rewrite["replacePrefixMatch"] = target
