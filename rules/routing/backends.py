"""The Services of its own namespace to which a route of a built-in kind sends requests."""

from collections.abc import Iterator
from typing import NamedTuple

from rules.kube.clues import Clues
from rules.kube.objects import Json, dig, mapping_at, mappings_at, namespace_of
from rules.routing import ingress


class Backend(NamedTuple):
    service: str
    # A number or a name. Empty if the route gives none.
    port: str

    def __str__(self) -> str:
        return f"Service {self.service}" + (self.port and f" at port {self.port}")

    def is_port_of(self, service: Json) -> bool:
        ports = mappings_at(service, "spec", "ports")
        return not self.port or any(self.port in (str(each.get("port")), each.get("name")) for each in ports)


def backends_by_rule(route: Json) -> list[list[Backend]]:
    """One with the weight 0 gets no requests, and is left out."""
    spec, namespace = mapping_at(route, "spec"), namespace_of(route)
    if route["kind"] == "Ingress":
        return list(map(_of_ingress, ingress.backends_of(route)))
    if route["kind"] == "VirtualService":
        rules = [rule for section in ("http", "tcp", "tls") for rule in mappings_at(spec, section)]
        return [list(_of_istio(rule, namespace)) for rule in rules]
    rules = [*mappings_at(spec, "rules"), *mappings_at(spec, "routes"), mapping_at(spec, "weighted")]
    return [list(_of_references(rule, namespace)) for rule in rules]


def backends_of(route: Json) -> list[Backend]:
    return [backend for rule in backends_by_rule(route) for backend in rule]


def clues_of(route: Json) -> Clues:
    """Every `name` in its spec, among which are those of its Services, whatever their weight."""
    return tuple((name,) for name in sorted(set(_names_in(route.get("spec")))))


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value["name"]
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _names_in(each)


def _of_ingress(backend: object) -> list[Backend]:
    name, port = dig(backend, "service", "name"), mapping_at(backend, "service", "port")
    # AWS's controller reads such a backend from an annotation.
    if not name or port.get("name") == "use-annotation":
        return []
    return [Backend(str(name), str(port.get("number") or port.get("name") or ""))]


def _of_istio(rule: Json, namespace: str) -> Iterator[Backend]:
    for each in mappings_at(rule, "route"):
        name, _, domain = str(dig(each, "destination", "host") or "").partition(".")
        is_local = domain in ("", namespace) or f"{domain}.".startswith(f"{namespace}.svc.")
        if name and is_local and each.get("weight") != 0:
            yield Backend(name, str(dig(each, "destination", "port", "number") or ""))


def _of_references(rule: Json, namespace: str) -> Iterator[Backend]:
    """As Gateway API and Traefik write them. A name with an @ is of another of Traefik's providers."""
    for each in (*mappings_at(rule, "backendRefs"), *mappings_at(rule, "services")):
        name = str(each.get("name") or "")
        is_service = not each.get("group") and each.get("kind", "Service") == "Service" and "@" not in name
        if (
            name
            and is_service
            and (each.get("namespace") or namespace) == namespace
            and each.get("weight") != 0
        ):
            yield Backend(name, str(each.get("port") or ""))
