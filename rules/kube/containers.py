"""The containers of a pod or template, and those in a workload's template."""

from collections.abc import Iterable

from rules.kube.objects import Json, containers_of, mapping_at, mappings_at


def all_containers(pod: Json) -> list[Json]:
    return containers_of(mapping_at(pod, "spec"))


def main_containers(pod: Json | None) -> list[Json]:
    """Without the init containers."""
    return mappings_at(pod, "spec", "containers")


def sidecars(pod: Json) -> list[Json]:
    """The init containers that go on running."""
    return [
        each for each in mappings_at(pod, "spec", "initContainers") if each.get("restartPolicy") == "Always"
    ]


def containers_in(workload: Json) -> list[Json]:
    return all_containers(mapping_at(workload, "spec", "template"))


def main_containers_in(workload: Json | None) -> list[Json]:
    return main_containers(mapping_at(workload, "spec", "template"))


def declared_ports(containers: Iterable[Json]) -> list[Json]:
    return [port for each in containers for port in mappings_at(each, "ports")]
