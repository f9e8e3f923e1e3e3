"""The parts of cluster objects that the node-port rule needs."""

from ipaddress import ip_network

from rules.kube.objects import LAST_APPLIED, Json, annotations_of, dig, labels_of, name_of
from rules.node_ports.canaries import originals_of
from rules.node_ports.networks import Network
from rules.node_ports.traffic import is_exposed


def slim_service(service: Json) -> Json:
    kept = ("name", "namespace", "uid", "labels", "ownerReferences", "deletionTimestamp")
    metadata = {key: dig(service, "metadata", key) for key in kept}
    metadata["annotations"] = {k: v for k, v in annotations_of(service).items() if k != LAST_APPLIED}
    if is_exposed(service) or originals_of(service):
        return {**service, "metadata": metadata}
    # Most Services are of this kind, and only have to be told that they get no policy.
    spec = {"externalIPs": dig(service, "spec", "externalIPs")}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def slim_namespace(namespace: Json) -> Json:
    return {"metadata": {"name": name_of(namespace), "labels": labels_of(namespace)}}


def pod_networks_of(node: Json) -> list[Network]:
    return [ip_network(cidr, strict=False) for cidr in dig(node, "spec", "podCIDRs") or ()]
