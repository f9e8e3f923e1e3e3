"""Whether NetworkPolicies let a client reach a pod's port."""

import contextlib
from collections.abc import Iterable, Mapping
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from rules.kube.containers import declared_ports, main_containers
from rules.kube.objects import Json, dig, labels_of, mapping_at, mappings_at
from rules.kube.selectors import selects


class Client(NamedTuple):
    """What is not known of it is taken to match."""

    is_in_the_namespace: bool = False
    namespace_labels: Mapping[str, str] | None = None
    labels: Mapping[str, str] | None = None
    address: str = ""


def isolates(policy: Json, pod: Json) -> bool:
    """`pod` may be a template."""
    is_for_ingress = "Ingress" in (dig(policy, "spec", "policyTypes") or ["Ingress"])
    return is_for_ingress and selects(mapping_at(policy, "spec", "podSelector"), labels_of(pod))


def admits(policies: Iterable[Json], client: Client, pod: Json, port: int | str, protocol: str) -> bool:
    applying = [each for each in policies if isolates(each, pod)]
    rules = (rule for each in applying for rule in mappings_at(each, "spec", "ingress"))
    return not applying or any(
        _has_port(rule, pod, port, protocol)
        and any(_is_peer(peer, client) for peer in mappings_at(rule, "from") or [{"namespaceSelector": {}}])
        for rule in rules
    )


def _has_port(rule: Json, pod: Json, port: int | str, protocol: str) -> bool:
    declared = declared_ports(main_containers(pod))
    numbers = {str(each.get("name")): each.get("containerPort") for each in declared}
    number = numbers.get(str(port), port)

    def covers(entry: Json) -> bool:
        first, last = numbers.get(str(entry.get("port")), entry.get("port")), entry.get("endPort")
        if isinstance(number, int) and isinstance(first, int) and isinstance(last, int):
            return first <= number <= last
        return first in (None, number)

    entries = mappings_at(rule, "ports")
    return not entries or any(each.get("protocol", "TCP") == protocol and covers(each) for each in entries)


def _is_peer(peer: Json, client: Client) -> bool:
    if block := mapping_at(peer, "ipBlock"):
        with contextlib.suppress(ValueError, TypeError):
            cidrs = [block.get("cidr", ""), *(block.get("except") or ())]
            inside, *excepted = (ip_address(client.address) in ip_network(each, False) for each in cidrs)
            return inside and not any(excepted)
        return True
    if "namespaceSelector" not in peer and not client.is_in_the_namespace:
        return False
    known = (("namespaceSelector", client.namespace_labels), ("podSelector", client.labels))
    return all(labels is None or selects(mapping_at(peer, field), labels) for field, labels in known)
