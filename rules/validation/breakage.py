"""What a write that goes through takes from the routes of its namespace. The webhook and `lint` both ask."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rules.findings import Finding, warning
from rules.kube.network_policies import Client, admits, isolates
from rules.kube.objects import Json, dig, labels_of, mapping_at, mappings_at, name_of
from rules.marks import CANARY_LABEL, own_selector
from rules.routing.backends import Backend, backends_of
from rules.text import listed

_OUTSIDE = "a proxy in another namespace"


@dataclass(frozen=True)
class Served:
    """A namespace's objects, as they are before the write."""

    routes: Sequence[Json]
    services: Sequence[Json] = ()
    workloads: Sequence[Json] = ()
    # By name. With none, any pod of another namespace may be the proxy.
    proxies: Mapping[str, Client] = field(default_factory=dict)

    @cached_property
    def backends(self) -> dict[str, list[tuple[Json, Backend]]]:
        """By Service."""
        found: dict[str, list[tuple[Json, Backend]]] = {}
        for route in self.routes:
            for backend in () if CANARY_LABEL in labels_of(route) else backends_of(route):
                found.setdefault(backend.service, []).append((route, backend))
        return found

    @cached_property
    def route_ids(self) -> set[int]:
        return set(map(id, self.routes))

    @cached_property
    def service_names(self) -> set[str]:
        return set(map(name_of, self.services))

    def routes_to(self, service: str) -> str:
        return listed(list(dict.fromkeys(_subject(route) for route, _ in self.backends.get(service, ()))))

    def routed_services(self, workload: Json) -> list[Json]:
        labels = labels_of(dig(workload, "spec", "template")).items()
        return [service for service, selector in self._routed if selector.items() <= labels]

    @cached_property
    def _routed(self) -> list[tuple[Json, dict[str, str]]]:
        routed = (each for each in self.services if name_of(each) in self.backends)
        return [(each, selector) for each in routed if (selector := own_selector(each))]


def of_deletion(service: str, served: Served) -> Iterator[str]:
    if routes := served.routes_to(service):
        yield f"without Service {service}, the requests that {routes} sends to it fail"


def of_scaling_to_zero(workload: Json, served: Served) -> Iterator[str]:
    others = [each for each in served.workloads if _subject(each) != _subject(workload) and _runs(each)]
    for service in served.routed_services(workload):
        if not any(_leads_to(service, each) for each in others):
            yield (
                f"with {_subject(workload)} at 0 replicas, Service {name_of(service)} has no pod, and the "
                f"requests that {served.routes_to(name_of(service))} sends to it fail"
            )


def of_policies(before: Sequence[Json], after: Sequence[Json], served: Served) -> Iterator[str]:
    """Which proxy serves a route is not known, so one that still gets through is taken to be it."""
    clients = served.proxies or {_OUTSIDE: Client()}
    for workload in filter(_runs, served.workloads):
        pod = mapping_at(workload, "spec", "template")
        for service in served.routed_services(workload):
            for port in mappings_at(service, "spec", "ports"):
                only = {"spec": {"ports": [port]}}
                routes = [route for route, each in served.backends[name_of(service)] if each.is_port_of(only)]
                target = port.get("targetPort") or port.get("port", 0), port.get("protocol", "TCP")
                could, can = (
                    [name for name, client in clients.items() if admits(policies, client, pod, *target)]
                    for policies in (before, after)
                )
                if routes and could and not can:
                    yield (
                        f"no NetworkPolicy lets {listed(could, 2)} reach port {target[0]} of "
                        f"{_subject(workload)}, so the requests that {_subject(routes[0])} sends to it fail"
                    )


def check_breakage(obj: Json, served: Served, policies: Sequence[Json]) -> Iterator[Finding]:
    """For `lint`. A Service counts as missing only if others were given."""
    if id(obj) in served.route_ids and served.services:
        for name in sorted({each.service for each in backends_of(obj)} - served.service_names):
            message = f"Service {name} is not among those given, so requests may fail; add it, or mend this"
            yield warning(("spec",), None, message)
    elif dig(obj, "spec", "replicas") == 0 and any(obj is each for each in served.workloads):
        for message in of_scaling_to_zero(obj, served):
            yield warning(("spec", "replicas"), None, message)
    elif obj["kind"] == "NetworkPolicy" and any(obj is each for each in policies):
        isolated = [each for each in served.workloads if isolates(obj, mapping_at(each, "spec", "template"))]
        for message in of_policies((), policies, Served(served.routes, served.services, isolated)):
            yield warning(("spec", "ingress"), None, f"{message}; admit the proxy's namespace")


def _leads_to(service: Json, workload: Json) -> bool:
    selector = own_selector(service)
    return bool(selector) and selector.items() <= labels_of(dig(workload, "spec", "template")).items()


def _runs(workload: Json) -> bool:
    return dig(workload, "spec", "replicas") != 0 and CANARY_LABEL not in labels_of(workload)


def _subject(obj: Json) -> str:
    return f"{obj['kind']} {name_of(obj)}"
