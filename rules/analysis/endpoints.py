"""Which pods are a proxy's, and the addresses at which pods may be dialled.

Anyone who can make a pod can give it a proxy's labels. So it counts only if its account holds a right in the
whole cluster that a proxy needs and a tenant lacks. The address is the kubelet's word, never an annotation's.
"""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from rules.analysis.presets import has_sidecar
from rules.analysis.series import joined
from rules.analysis.subject import Side, Subject
from rules.kube.containers import declared_ports, main_containers
from rules.kube.objects import Json, dig, is_deleted, labels_of, mappings_at, name_of, namespace_of, uid_of

MOST_ENDPOINTS: Final = 32
_MOST_SIDECARS: Final = 10
_SIDECAR_PORT: Final = 15090
_ENVOY_PATH: Final = "/stats/prometheus"
_OWNING_GATEWAY: Final = "gateway.envoyproxy.io/owning-gateway-name"
_INGRESS_STATUS: Final = {
    "verb": "update",
    "group": "networking.k8s.io",
    "resource": "ingresses",
    "subresource": "status",
}
_GATEWAY_STATUS: Final = _INGRESS_STATUS | {
    "group": "gateway.networking.k8s.io",
    "resource": "gatewayclasses",
}
# How the names of each proxy's metrics begin. A page with none is of a proxy that keeps no metrics.
PREFIXES: Final = {
    "traefik": b"traefik_",
    "nginx": b"nginx_ingress_controller_",
    "envoy-gateway": b"envoy_",
    "istio": b"envoy_",
}


@dataclass(frozen=True)
class Installed:
    """A proxy as its own chart installs it."""

    selector: str
    # Unless a container has one named `metrics`.
    port: int
    path: str
    # Any one is proof.
    rights: Sequence[Json]
    # The account that must hold it, in the pod's namespace. Empty for the pod's own.
    account: str = ""

    def user_of(self, pod: Json) -> str:
        account = self.account or dig(pod, "spec", "serviceAccountName") or "default"
        return f"system:serviceaccount:{namespace_of(pod)}:{account}"


INSTALLED: Final = {
    "traefik": Installed(
        "app.kubernetes.io/name in (traefik,rke2-traefik)",
        9100,
        "/metrics",
        [_INGRESS_STATUS, _GATEWAY_STATUS, {"verb": "watch", "group": "traefik.io", "resource": "tlsstores"}],
    ),
    "nginx": Installed(
        "app.kubernetes.io/name in (ingress-nginx,rke2-ingress-nginx),app.kubernetes.io/component=controller",
        10254,
        "/metrics",
        [_INGRESS_STATUS],
    ),
    # Its proxies have no rights. They run beside the controller that makes them.
    "envoy-gateway": Installed(
        "app.kubernetes.io/managed-by=envoy-gateway,app.kubernetes.io/component=proxy",
        19001,
        _ENVOY_PATH,
        [_GATEWAY_STATUS],
        "envoy-gateway",
    ),
}


class Endpoint(NamedTuple):
    url: str
    pod: str = ""
    uid: str = ""
    # The one Gateway that it serves, if it says so.
    gateway: str = ""


def url_of(pod: Json, port: int, path: str, *, may_be_node: bool = False) -> str:
    """Empty if the pod is not to be dialled: the address may be another's by now, or is the node's."""
    is_running = dig(pod, "status", "phase") == "Running" and any(
        one.get("containerID") for one in mappings_at(pod, "status", "containerStatuses")
    )
    if not is_running or is_deleted(pod) or (dig(pod, "spec", "hostNetwork") and not may_be_node):
        return ""
    try:
        address = ipaddress.ip_address(str(dig(pod, "status", "podIP")))
    except ValueError:
        return ""
    plain = getattr(address, "ipv4_mapped", None) or address
    if plain.is_loopback or plain.is_link_local or plain.is_unspecified or plain.is_multicast:
        return ""
    host = f"[{address}]" if address.version == 6 else str(address)
    return f"http://{host}:{port}{path}" if 0 < port < 2**16 else ""


def tcp_ports_of(pod: Json) -> list[Json]:
    ports = declared_ports(main_containers(pod))
    return [port for port in ports if port.get("protocol", "TCP") == "TCP"]


def endpoint_of(pod: Json, proxy: Installed) -> Endpoint | None:
    named = (port["containerPort"] for port in tcp_ports_of(pod) if port.get("name") == "metrics")
    url = url_of(pod, next(named, proxy.port), proxy.path, may_be_node=True)
    return Endpoint(url, name_of(pod), uid_of(pod), labels_of(pod).get(_OWNING_GATEWAY, "")) if url else None


def serving(endpoints: Sequence[Endpoint], subject: Subject) -> list[Endpoint]:
    """Of very many, always the same ones: they are a fair sample for both sides."""
    parents = {
        one.get("name") for route in subject.routes for one in mappings_at(route, "spec", "parentRefs")
    }
    return sorted(one for one in endpoints if not one.gateway or one.gateway in parents)[:MOST_ENDPOINTS]


def sidecars_of(side: Side) -> list[Endpoint]:
    """Istio's count for their own pod, so a tenant's sidecar can sway only that tenant's release."""
    urls = ((url_of(pod, _SIDECAR_PORT, _ENVOY_PATH), pod) for pod in side.pods if has_sidecar(pod))
    return sorted(Endpoint(url, name_of(pod), uid_of(pod)) for url, pod in urls if url)[:_MOST_SIDECARS]


def words_of(proxy: str, subject: Subject) -> tuple[str, ...]:
    """Every line that counts the subject's requests has one of these."""
    services = {side.service for view in subject.by_service() for side in (view.canary, view.stable)}
    routes = {name_of(route) for route in subject.routes if route}
    if (routing := subject.spec.routing) and routing.ingress:
        routes.add(routing.ingress.name)
    words = {
        "traefik": [joined(subject.namespace, name) + "-" for name in services | routes],
        "nginx": [f'service="{name}"' for name in services],
        "envoy-gateway": [f"/{subject.namespace}/{name}/rule/" for name in routes],
        "istio": ["istio_requests_total{", "istio_request_duration_milliseconds_"],
    }
    return tuple(sorted(words[proxy]))
