"""Which pods a Service leads to, at which of their ports, and whether a pod can answer there."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Final

import msgspec

from rules.kube.containers import all_containers, declared_ports
from rules.kube.objects import Json, clone, dig, labels_of, mapping_at, mappings_at

_PROBES: Final = [
    (probe, handler, "port")
    for probe in ("readinessProbe", "livenessProbe", "startupProbe")
    for handler in ("httpGet", "tcpSocket", "grpc")
]


class Aim(msgspec.Struct, frozen=True, rename="camel"):
    """The part of a Service that depends on its pods. Target ports go by their port, as "80/TCP"."""

    selector: dict[str, str]
    target_ports: dict[str, int | str]

    def selects(self, pod: Json) -> bool:
        """`pod` may be a template."""
        return bool(self.selector) and self.selector.items() <= labels_of(pod).items()

    def among(self, pods: Iterable[Json]) -> list[Json]:
        return list(filter(self.selects, pods))


class Fit(IntEnum):
    NO = 0
    # A pod need not declare the ports at which it listens.
    UNKNOWN = 1
    YES = 2


def aim_of(service: Json) -> Aim:
    targets = {_key(port): _target(port) for port in mappings_at(service, "spec", "ports")}
    return Aim(dict(mapping_at(service, "spec", "selector")), targets)


def aimed(service: Json, aim: Aim) -> Json:
    result = clone(service)
    result["spec"]["selector"] = dict(aim.selector)
    if not aim.selector:
        del result["spec"]["selector"]
    for port in mappings_at(result, "spec", "ports"):
        if (target := aim.target_ports.get(_key(port), _target(port))) != _target(port):
            port["targetPort"] = target
    return result


def carried_over(aim: Aim, old: Json, new: Json) -> Aim:
    """An aim for the ports of Service `old`, as one for those of `new`. An added port keeps its target."""
    before, after = mappings_at(old, "spec", "ports"), mappings_at(new, "spec", "ports")
    targets = {}
    for port in after:
        same = [each for each in before if each.get("name") == port.get("name")]
        same += [each for each in before if _key(each) == _key(port) or len(before) == len(after) == 1]
        targets[_key(port)] = aim.target_ports.get(_key(same[0]) if same else "", _target(port))
    return Aim(aim.selector, targets)


def ports_of(pod: Json) -> set[int | str]:
    """The names and numbers that a pod or template declares or probes."""
    containers = all_containers(pod)
    found = [port.get(field) for port in declared_ports(containers) for field in ("name", "containerPort")]
    found += [dig(each, *path) for each in containers for path in _PROBES]
    return {each for each in found if isinstance(each, int | str)}


def fit(aim: Aim, pod: Json, serving: Aim, server: Json) -> Fit:
    """Whether `pod` answers under `aim`, given that `server` does under `serving`."""
    if not aim.selects(pod):
        return Fit.NO
    return min(port_fits(aim, pod, serving, server).values(), default=Fit.YES)


def port_fits(aim: Aim, pod: Json, serving: Aim, server: Json) -> dict[int | str, Fit]:
    """The same for each target port."""
    known, knew = ports_of(pod), ports_of(server)
    has_new_number = any(isinstance(port, int) for port in known - knew)

    def judged(target: int | str, former: int | str | None) -> Fit:
        # A port that led nowhere has nothing to lose.
        if target in known or former is None or (isinstance(former, str) and former not in knew):
            return Fit.YES
        if isinstance(target, str) or (former in knew - known and has_new_number):
            return Fit.NO
        return Fit.YES if target == former else Fit.NO if former in known else Fit.UNKNOWN

    return {target: judged(target, serving.target_ports.get(key)) for key, target in aim.target_ports.items()}


def has_a_port(service: Json, pod: Json) -> bool:
    """A pod that lacks every named port is in no EndpointSlice that has ports."""
    targets = aim_of(service).target_ports.values()
    return not targets or any(isinstance(each, int) or each in ports_of(pod) for each in targets)


def _key(port: Json) -> str:
    return f"{port.get('port')}/{port.get('protocol', 'TCP')}"


def _target(port: Json) -> int | str:
    target: int | str = port.get("targetPort") or port.get("port") or 0
    return target
