"""Queries for the counters that proxies keep, and what each proxy cannot count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from rules.analysis import series
from rules.analysis.promql import any_of
from rules.analysis.subject import Side, Subject
from rules.api.analysis import Compare
from rules.api.spec import RolloutSpec, Step, TrafficRouting
from rules.kube.containers import all_containers
from rules.kube.durations import parse_duration
from rules.kube.objects import Json, annotations_of, mappings_at, name_of

# DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and DATA_LOSS. UNKNOWN, 2, is the server's too.
_GRPC_FAULTS: Final = "4|12|13|14|15"
# Envoy gives no status to a request that it gives up: it resets the stream, or closes HTTP/1's connection.
_ENVOY_GIVEN_UP: Final = "upstream_rq_tx_reset|upstream_cx_destroy_local_with_active_rq"
_OTHER_INGRESSES: Final = ("aws-alb", "aliyun-alb", "higress", "mse")
_TRAEFIK_GROUPS: Final = (
    "traefik.io",
    "traefik.containo.us",
    "gateway.networking.k8s.io",
    "networking.k8s.io",
)
# Words in the names of Gateway API's controllers. Envoy Gateway's can be renamed, so no other is assumed.
_GATEWAYS: Final = ("traefik", "envoyproxy", "istio", "nginx", "cilium", "konghq", "aws", "gke", "linkerd")


@dataclass(frozen=True)
class Proxy:
    # Label matchers, of which a series may fit any: for all requests, and for the failed ones.
    requests: tuple[str, ...]
    failed: tuple[str, ...]
    histogram: str
    units_per_second: int
    # One of the histogram's default buckets.
    slower_than: str
    selectors: Callable[[Subject, Side], list[str]]
    # Whether the stable side's series count the new pods' requests too.
    is_shared: Callable[[Subject], bool] = lambda subject: subject.service_is_shared
    # Whether it may be what splits the requests. None if it counts them under any route.
    may_split: Callable[[TrafficRouting], bool] | None = None
    # Its word among _GATEWAYS.
    gateway: str = ""
    # Whether a series is named for a rule's position, and so changes sides when the route is edited.
    is_positional: bool = False
    # The cure where a router splits the requests and one series counts both sides.
    how_to_part: str = "give bad and total that select by ${pods} or ${service}"


def _has_nginx_ingress(routing: TrafficRouting) -> bool:
    return routing.ingress is not None and routing.ingress.class_type not in _OTHER_INGRESSES


def _traefik_may_split(routing: TrafficRouting) -> bool:
    refs = [ref for ref in routing.custom_network_refs or () if ref.group in _TRAEFIK_GROUPS]
    return bool(routing.gateway or refs or _has_nginx_ingress(routing))


def _has_gateway_route(routing: TrafficRouting) -> bool:
    kinds = (ref.kind for ref in routing.custom_network_refs or ())
    return bool(routing.gateway) or any(kind in series.GATEWAY_KINDS for kind in kinds)


# 499, and Istio's 0, are for a client that left before the answer: all that a hang shows of itself.
PROXIES: Final = {
    "traefik": Proxy(
        ('__name__="traefik_service_requests_total"',),
        (f'__name__="traefik_service_requests_total", code=~"5..|499|{_GRPC_FAULTS}"',),
        "traefik_service_request_duration_seconds",
        1,
        "300ms",
        series.traefik,
        may_split=_traefik_may_split,
        gateway="traefik",
    ),
    "nginx": Proxy(
        ('__name__="nginx_ingress_controller_requests"',),
        ('__name__="nginx_ingress_controller_requests", status=~"5..|499"',),
        "nginx_ingress_controller_request_duration_seconds",
        1,
        "500ms",
        series.nginx,
        may_split=_has_nginx_ingress,
    ),
    "istio": Proxy(
        ('__name__="istio_requests_total"',),
        (
            '__name__="istio_requests_total", response_code=~"5..|0"',
            f'__name__="istio_requests_total", grpc_response_status=~"2|{_GRPC_FAULTS}"',
        ),
        "istio_request_duration_milliseconds",
        1000,
        "500ms",
        series.istio,
        series.istio_is_shared,
    ),
    "envoy-gateway": Proxy(
        (f'__name__=~"envoy_cluster_(upstream_rq_xx|{_ENVOY_GIVEN_UP})"',),
        (
            f'__name__=~"envoy_cluster_({_ENVOY_GIVEN_UP}|grpc_(2|{_GRPC_FAULTS}))"',
            '__name__="envoy_cluster_upstream_rq_xx", envoy_response_code_class="5"',
        ),
        "envoy_cluster_upstream_rq_time",
        1000,
        "500ms",
        series.envoy_gateway,
        series.envoy_is_shared,
        _has_gateway_route,
        "envoyproxy",
        is_positional=True,
        how_to_part="give the step a requestHeaderModifier",
    ),
}
_PROXIES_OF_KIND: Final = {
    **dict.fromkeys(series.GATEWAY_KINDS, ("traefik", "envoy-gateway", "istio")),
    **dict.fromkeys(("IngressRoute", "TraefikService"), ("traefik",)),
    "Ingress": ("nginx", "traefik"),
    "VirtualService": ("istio",),
}
PRESETS: Final = {f"{name}-{what}": proxy for name, proxy in PROXIES.items() for what in ("errors", "slow")}


class Selection(NamedTuple):
    """Label matchers, of which a series may fit any: for all requests, and for a part of them."""

    whole: list[str]
    part: list[str]
    part_is_good: bool


def selection_of(compare: Compare, subject: Subject, side: Side) -> Selection:
    proxy = PRESETS[compare.preset]
    views = (proxy.may_split and subject.by_service()) or [subject]
    owns = dict.fromkeys(own for view in views for own in proxy.selectors(view, view.side(side)))

    def of(*kinds: str) -> list[str]:
        return [f"{kind}, {own}" for kind in kinds for own in owns]

    if compare.preset.endswith("-errors"):
        return Selection(of(*proxy.requests), of(*proxy.failed), part_is_good=False)
    bound = f"{parse_duration(compare.slower_than or proxy.slower_than) * proxy.units_per_second:.10g}"
    # Prometheus 3 stores le="500" as "500.0".
    bounds = any_of([bound, f"{bound}.0"])
    fast = of(f'__name__="{proxy.histogram}_bucket", le=~"{bounds}"')
    return Selection(of(f'__name__="{proxy.histogram}_count"'), fast, part_is_good=True)


def preset_queries(compare: Compare, subject: Subject, side: Side) -> tuple[str, str]:
    """The queries for the bad requests and for all."""
    chosen = selection_of(compare, subject, side)
    whole, part = ("sum({" + "} or {".join(each) + "})" for each in (chosen.whole, chosen.part))
    # Without that bucket there is to be no data, and not an absence of slow requests.
    return (f"{whole} - {part}", f"{whole} and {part}") if chosen.part_is_good else (part, whole)


def proxies_of(subject: Subject) -> list[str]:
    """Those that may count the pods' requests, best first. A mesh sees them all, and pod by pod."""
    sides = subject.canary, subject.stable
    is_meshed = any(has_sidecar(pod) for side in sides for pod in side.pods)
    names = ["istio"] if is_meshed or any(series.is_ambient(subject, side) for side in sides) else []
    for route in subject.routes:
        kinds = _PROXIES_OF_KIND.get(route.get("kind", ""), ())
        names += [name for name in kinds if not _other_gateway(PROXIES[name], route)]
    if any(map(_is_grpc_ingress, subject.routes)):
        # It would count failed calls as good ones.
        names = [name for name in names if name != "nginx"]
    return list(dict.fromkeys(names))


def has_sidecar(pod: Json) -> bool:
    return any(one.get("name") == "istio-proxy" for one in all_containers(pod))


def unfit(preset: str, spec: RolloutSpec, routes: Sequence[Json]) -> str:
    """Why it can give no true verdict on these routes. One that nothing is known of is empty."""
    proxy, routing = PRESETS[preset], spec.routing
    if proxy.may_split is None:
        return ""
    if routing is None or spec.canary_service == spec.stable_service or not proxy.may_split(routing):
        cure = "add that route to trafficRoutings, choose its proxy's preset, or give bad and total"
        return f"needs this proxy to split requests between two Services; {cure}"
    if routes and all(others := [_other_gateway(proxy, route) for route in routes]):
        route = f"{routes[0]['kind']} {name_of(routes[0])}"
        return (
            f"has no counters of {route}, which {others[0]} serves; choose its preset, or give bad and total"
        )
    if preset == "nginx-errors" and any(map(_is_grpc_ingress, routes)):
        return "would pass failed calls, as ingress-nginx records no gRPC status; give bad and total"
    return ""


def unpassable(preset: str, spec: RolloutSpec) -> str:
    """Why a step could never pass it, though it could fail there."""
    proxy = PRESETS[preset]
    for number, step in enumerate(spec.steps, 1) if proxy.is_positional else ():
        if step.has_two_sides and not (step.request_header_modifier or spec.plan.sticky):
            return f"cannot tell the canary's requests from stable's at step {number}; {proxy.how_to_part}"
    return ""


def blind_spot(preset: str, ports: Sequence[Json], routes: Sequence[Json], step: Step | None) -> str:
    """What a verdict that has not failed leaves open."""
    if not _has_grpc(ports, routes):
        return ""
    if preset == "traefik-errors":
        return "Traefik may count a gRPC call as good if it hangs, finds no pod, fails late or is UNKNOWN"
    if preset == "envoy-gateway-errors" and step and step.mirror is not None:
        return "Envoy records no gRPC status for a mirrored call"
    return ""


def _other_gateway(proxy: Proxy, route: Json) -> str:
    names = [str(parent.get("controllerName")) for parent in mappings_at(route, "status", "parents")]
    others = [word for word in _GATEWAYS if word != proxy.gateway]
    return names[0] if names and all(any(word in name for word in others) for name in names) else ""


def _is_grpc_ingress(route: Json) -> bool:
    protocol = annotations_of(route).get("nginx.ingress.kubernetes.io/backend-protocol")
    return str(protocol).upper().startswith("GRPC")


def _has_grpc(ports: Sequence[Json], routes: Sequence[Json]) -> bool:
    hints = [port.get(key) for port in ports for key in ("name", "appProtocol")]
    for route in routes:
        services = (
            one for rule in mappings_at(route, "spec", "routes") for one in mappings_at(rule, "services")
        )
        hints += [
            route.get("kind"),
            "grpc" * _is_grpc_ingress(route),
            *(one.get("scheme") for one in services),
        ]
    return any(word in str(hint).lower() for hint in hints for word in ("grpc", "h2c"))
