"""A renamed workload: its pods serve on until those of its successor are ready.

A ControllerRevision, the keeper, records the deleted workload and owns what is kept of it, so deleting the
keeper ends it all. A Service that selects only the new pods is lent the kept ones by an EndpointSlice.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from typing import Final

from rules.gate import recreates
from rules.kube.containers import containers_in, declared_ports, main_containers_in
from rules.kube.helm import RELEASE_ANNOTATION
from rules.kube.objects import (
    Json,
    annotations_of,
    count,
    dig,
    is_current,
    is_deleted,
    is_owned_by,
    is_ready,
    labels_of,
    mapping_at,
    mappings_at,
    name_of,
    namespace_of,
    uid_of,
    with_value,
)
from rules.kube.owners import reference_to, with_controller
from rules.kube.selectors import selects
from rules.kube.volumes import claim_names
from rules.marks import CANARY_LABEL, ROLLOUT_LABEL, digest, labelled, template_of
from rules.release.model.observed import SERVICE_NAME_LABEL
from rules.release.traffic.behind import aims_of
from rules.workloads import kind_of, subject_of

# On a keeper, and on what it owns. The value is the mark that the deleted workload had.
PODS_OF: Final = "tidegate.dev/pods-of"
KEEPER_KIND: Final = "ControllerRevision"
# Deploy tools create first and prune last, and a hook or a sync wave may come between.
_SAME_APPLY: Final = timedelta(minutes=10)
# Workloads of one install are siblings, whatever they have in common.
_BORN_TOGETHER: Final = timedelta(seconds=2)
_RELEASE_KEYS: Final = (
    RELEASE_ANNOTATION,
    "argocd.argoproj.io/tracking-id",
    "app.kubernetes.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "applyset.kubernetes.io/part-of",
)


def created(obj: Json) -> datetime:
    return datetime.fromisoformat(obj["metadata"]["creationTimestamp"])


def is_up(workload: Json) -> bool:
    pods = kind_of(workload).counts(workload)
    return is_current(workload) and pods.available >= pods.desired


def awaited(old: Json, workloads: Iterable[Json], services: Sequence[Json], now: datetime) -> Json | None:
    """The successor for whose pods those of a workload that is being deleted are to wait."""
    new = _successor(old, workloads, services, _earliest_successor(old, now))
    return new if new and not is_up(new) and not _stands_in_the_way(old, new) else None


def may_be_awaited(old: Json, other: Json, now: datetime) -> bool:
    """Whether it is worth a look at the whole namespace."""
    return _is_new(other, _earliest_successor(old, now)) and not is_up(other)


def _earliest_successor(old: Json, now: datetime) -> datetime:
    return max(created(old) + _BORN_TOGETHER, now - _SAME_APPLY)


def successor_for(keeper: Json, workloads: Iterable[Json], services: Sequence[Json]) -> Json | None:
    """It may be another by now: a rollback brings the old name back, and a fix may bring a third."""
    old = keeper["data"]
    new = _successor(old, workloads, services, datetime.fromisoformat(old["since"]), old["successorUid"])
    return new if new and not _stands_in_the_way(old, new) else None


def _successor(
    old: Json, workloads: Iterable[Json], services: Sequence[Json], since: datetime, known: str = ""
) -> Json | None:
    def likeness(new: Json) -> tuple[float, ...]:
        same_labels = labels_of(template_of(old)).items() & labels_of(template_of(new)).items()
        names = SequenceMatcher(None, name_of(old), name_of(new)).ratio()
        return len(_traits(old) & _traits(new)), len(same_labels), created(new).timestamp(), names

    def takes_over(new: Json) -> bool:
        is_alike = _traits(old) & _traits(new) and _releases_of(old) & _releases_of(new)
        return bool(uid_of(new) == known or is_alike or _share_requests(old, new, services))

    found = [each for each in workloads if uid_of(each) != uid_of(old) and _is_new(each, since)]
    found = list(filter(takes_over, found))
    return max(found, key=lambda new: (_share_requests(old, new, services), *likeness(new)), default=None)


def _is_new(workload: Json, since: datetime) -> bool:
    is_owned = any(each.get("controller") for each in mappings_at(workload, "metadata", "ownerReferences"))
    is_other = is_owned or is_deleted(workload) or CANARY_LABEL in labels_of(workload)
    return not is_other and created(workload) >= since


def _share_requests(old: Json, new: Json, services: Sequence[Json]) -> bool:
    return any(
        all(any(aim.selects(template_of(each)) for aim in aims_of(service)) for each in (old, new))
        for service in services
    )


def _traits(workload: Json) -> set[tuple[str, str]]:
    """Its containers' names, and their images without registry or version."""
    containers = main_containers_in(workload)
    images = (str(each.get("image")).partition("@")[0].rpartition("/")[2] for each in containers)
    return {("name", each["name"]) for each in containers} | {
        ("image", image.partition(":")[0]) for image in images
    }


def _releases_of(workload: Json) -> set[tuple[str, str]]:
    marks = labels_of(workload) | annotations_of(workload)
    return {(key, marks[key].partition(":")[0]) for key in _RELEASE_KEYS if key in marks}


def _stands_in_the_way(old: Json, new: Json) -> bool:
    """Whether the old pods must stop before the new ones can run."""

    def exclusive(workload: Json) -> set[str | int]:
        on_node = dig(workload, "spec", "template", "spec", "hostNetwork")
        ports = declared_ports(containers_in(workload))
        numbers = (port.get("containerPort" if on_node else "hostPort") for port in ports)
        return {*claim_names(workload), *filter(None, numbers), *["hostNetwork"] * bool(on_node)}

    return recreates(old) or recreates(new) or bool(exclusive(old) & exclusive(new))


def keeper_of(old: Json, new: Json) -> Json:
    """Its `data`, in format 1, reads like the workload."""
    mark = labels_of(old)[ROLLOUT_LABEL]
    metadata = {"name": name_of(old), "uid": uid_of(old), "annotations": dict(_releases_of(old))}
    data = {
        "v": 1,
        "kind": old["kind"],
        "metadata": metadata,
        "spec": {field: old["spec"][field] for field in ("selector", "template")},
        "successorUid": uid_of(new),
        "since": new["metadata"]["creationTimestamp"],
    }
    name = f"{mark}.kept-{digest(uid_of(old))[:5]}"
    own = {"name": name, "namespace": namespace_of(old), "labels": {PODS_OF: mark}}
    return {"apiVersion": "apps/v1", "kind": KEEPER_KIND, "metadata": own, "revision": 1, "data": data}


def told(keeper: Json, new: Json) -> str:
    return (
        f"the pods of {subject_of(keeper['data'])} serve on until those of {subject_of(new)} are ready; "
        f"to stop them now, run: {stop_command(keeper)}"
    )


def stop_command(keeper: Json) -> str:
    return f"kubectl delete controllerrevision {name_of(keeper)} -n {namespace_of(keeper)}"


def parts_kind(workload: Json) -> tuple[str, str]:
    """The API version and kind of what is kept. A ReplicaSet also replaces a pod that dies."""
    return ("apps/v1", "ReplicaSet") if workload["kind"] == "Deployment" else ("v1", "Pod")


def serving_parts(old: Json, parts: Iterable[Json]) -> list[Json]:
    return [
        each
        for each in parts
        if is_owned_by(each, uid_of(old))
        and not is_deleted(each)
        and (is_ready(each) or (count(each, "spec", "replicas") and count(each, "status", "readyReplicas")))
    ]


def shared_with(part: Json, keeper: Json) -> Json:
    """With a second owner, it outlives its workload."""
    owners = [*mappings_at(part, "metadata", "ownerReferences"), reference_to(keeper)]
    marked = labelled(part, {PODS_OF: labels_of(keeper)[PODS_OF]})
    return with_value(marked, ("metadata", "ownerReferences"), owners)


def given_back(part: Json, keeper: Json, workload: Json) -> Json:
    owned = part if is_owned_by(part, uid_of(workload)) else with_controller(part, workload)
    owners = [each for each in owned["metadata"]["ownerReferences"] if each["uid"] != uid_of(keeper)]
    return with_value(labelled(part, {PODS_OF: None}), ("metadata", "ownerReferences"), owners)


def has_returned(keeper: Json, new: Json) -> bool:
    """A StatefulSet that is made again needs its pods' names, so it is given the pods."""
    old = keeper["data"]
    is_same = new["kind"] == "StatefulSet" and subject_of(new) == subject_of(old)
    return is_same and selects(mapping_at(new, "spec", "selector"), labels_of(template_of(old)))


def not_adoptable(part: Json) -> Json:
    """A successor with the same selector would adopt an orphan, and scale it down for its unready pods."""
    owners = mappings_at(part, "metadata", "ownerReferences")
    keepers = [each for each in owners if each.get("kind") == KEEPER_KIND]
    if not keepers or any(each.get("controller") for each in owners):
        return part
    promoted = [each | {"controller": True} if each is keepers[0] else each for each in owners]
    return with_value(part, ("metadata", "ownerReferences"), promoted)


def lent_endpoints(keeper: Json, new: Json, services: Sequence[Json], pods: Sequence[Json]) -> Iterator[Json]:
    """The EndpointSlices for the Services that lead, or are about to, to the successor's pods alone."""
    template, ready = template_of(keeper["data"]), sorted(filter(is_ready, pods), key=name_of)
    for service in services:
        wanted, spec = aims_of(service)[0], service["spec"]
        # By these, pods find their peers.
        is_for_peers = spec.get("clusterIP") == "None" or spec.get("publishNotReadyAddresses")
        is_apart = is_for_peers or CANARY_LABEL in labels_of(service) or is_deleted(service)
        if is_apart or wanted.selects(template) or not wanted.selects(template_of(new)):
            continue
        family = next(iter(spec.get("ipFamilies") or ()), "IPv4")
        labels = {
            SERVICE_NAME_LABEL: name_of(service),
            "endpointslice.kubernetes.io/managed-by": "tidegate.dev",
            PODS_OF: labels_of(keeper)[PODS_OF],
        }
        yield {
            "metadata": {
                "name": f"{name_of(service)}-kept-{digest([uid_of(keeper), family])[:5]}",
                "namespace": namespace_of(keeper),
                "labels": labels,
                "ownerReferences": [reference_to(keeper, controller=True)],
            },
            "addressType": family,
            "ports": list(_ports(service, keeper["data"], new)),
            "endpoints": [each for pod in ready for each in _endpoints(pod, family)][:1000],
        }


def _ports(service: Json, old: Json, new: Json) -> Iterator[Json]:
    """The old pods may listen at another port than the new."""
    before, after = (declared_ports(containers_in(workload)) for workload in (old, new))
    for port in mappings_at(service, "spec", "ports"):
        target = port.get("targetPort") or port["port"]
        names = {target, *(each.get("name") for each in after if each["containerPort"] == target)} - {None}
        same = [each for each in before if target == each["containerPort"]]
        same += [each for each in before if each.get("name") in names or len(before) == len(after) == 1]
        number = same[0]["containerPort"] if same else target
        if isinstance(number, int):
            own = {field: port[field] for field in ("protocol", "appProtocol") if field in port}
            yield {"name": port.get("name", ""), "port": number} | own


def _endpoints(pod: Json, family: str) -> Iterator[Json]:
    for each in mappings_at(pod, "status", "podIPs"):
        if (":" in each["ip"]) == (family == "IPv6"):
            target = {"kind": "Pod", "namespace": namespace_of(pod), "name": name_of(pod), "uid": uid_of(pod)}
            yield {
                "addresses": [each["ip"]],
                "conditions": {"ready": True, "serving": True, "terminating": False},
                "nodeName": dig(pod, "spec", "nodeName"),
                "targetRef": target,
            }
