"""The little that the rules need to know of a pod."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from rules.kube.containers import main_containers, sidecars
from rules.kube.objects import Json, annotations_of, dig, labels_of, mappings_at, name_of
from rules.kube.pods import has_ended
from rules.kube.selectors import selects
from rules.node_ports.allow_from import allow_from_key

Port: TypeAlias = tuple[int | str, str]
"""A container port's number or name, and its protocol."""


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    labels: dict[str, str]
    ports: frozenset[Port] = frozenset()
    """The container ports behind its host ports. A policy sees a packet after the node has rewritten it."""
    annotations: dict[str, str] = field(default_factory=dict)
    named: dict[Port, int] = field(default_factory=dict)
    of_sidecars: frozenset[Port] = frozenset()
    """The names that only a sidecar has."""

    @property
    def as_service(self) -> Json:
        """A host port keeps the client's address, so its sources are read like those of this Service."""
        spec = {"type": "NodePort", "externalTrafficPolicy": "Local"}
        return {"metadata": {"annotations": self.annotations, "labels": self.labels}, "spec": spec}


class PodIndex:
    """Finds a selector's pods by its rarest label, since there may be a policy for each of many pods."""

    def __init__(self, pods: Sequence[Pod]) -> None:
        self.all = pods
        self._with: dict[tuple[str, str], list[Pod]] = {}
        for pod in pods:
            for label in pod.labels.items():
                self._with.setdefault(label, []).append(pod)

    def selected_by(self, selector: Json) -> list[Pod]:
        groups = (self._with.get(label, []) for label in selector["matchLabels"].items())
        return [pod for pod in min(groups, key=len, default=self.all) if selects(selector, pod.labels)]


def slim_pod(pod: Json) -> Pod | None:
    """None for a pod that no policy applies to: one that has ended, or is on the node's network."""
    if dig(pod, "spec", "hostNetwork") or has_ended(pod):
        return None
    main, beside = _ports(main_containers(pod)), _ports(sidecars(pod))
    ports = frozenset(
        (port["containerPort"], protocol) for port, protocol in main + beside if port.get("hostPort")
    )
    named, key = _named(beside + main), allow_from_key(pod)
    annotations = {key: annotations_of(pod)[key]} if key and key in annotations_of(pod) else {}
    of_sidecars = frozenset(named.keys() - _named(main).keys())
    return Pod(name_of(pod), labels_of(pod), ports, annotations, named, of_sidecars)


def _ports(containers: Sequence[Json]) -> list[tuple[Json, str]]:
    return [
        (port, str(port.get("protocol") or "TCP"))
        for container in containers
        for port in mappings_at(container, "ports")
        if isinstance(port.get("containerPort"), int)
    ]


def _named(ports: Sequence[tuple[Json, str]]) -> dict[Port, int]:
    return {
        (str(port["name"]), protocol): port["containerPort"] for port, protocol in ports if "name" in port
    }
