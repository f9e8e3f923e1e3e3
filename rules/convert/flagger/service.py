"""The Service that Flagger makes, now selecting the Deployment's own pods."""

from typing import Final

from rules.convert.draft import Draft, editable, take_metadata
from rules.convert.fields import Field
from rules.kube.containers import main_containers_in
from rules.kube.objects import Json, mapping_at, mappings_at

_OF_THE_SERVICE: Final = (
    "port",
    "portName",
    "targetPort",
    "appProtocol",
    "portDiscovery",
    "headless",
    "trafficDistribution",
    "apex",
)
_SIDECARS: Final = ("istio-proxy", "envoy")


def convert_service(draft: Draft, service: Field, name: str, deployment: Json | None) -> None:
    service["primary"].drop("has no counterpart: there is no primary Service")
    service["canary"].drop("has no counterpart: the canary Service gets no labels or annotations of yours")
    if not (selector := mapping_at(deployment, "spec", "selector", "matchLabels")):
        # A guessed selector could leave the Service with no pod.
        for key in _OF_THE_SERVICE:
            service[key].drop("is in no Service, for its selector is not known; give the Deployment too")
        service["name"].note("todo", "needs a Service of this name that selects the Deployment's pods")
        return
    port = {"name": service["portName"].take("") or "http", "port": service["port"].required(0)}
    port["targetPort"] = service["targetPort"].count_or_text() or port["port"]
    if protocol := service["appProtocol"].take(""):
        port["appProtocol"] = protocol
    others = _other_ports(deployment, port["targetPort"]) if service["portDiscovery"].take(False) else []
    spec: Json = {"selector": dict(selector), "ports": [port, *others]}
    if given := draft.find("", "Service", name):
        # Flagger rewrites the same two fields of a Service that it did not make.
        editable(draft.edit(given), "spec").update(spec)
        given.root.note("changed", "gets the Canary's ports, and selects the Deployment's pods")
        return
    if service["headless"].take(False):
        spec["clusterIP"] = "None"
    if distribution := service["trafficDistribution"].take(""):
        spec["trafficDistribution"] = distribution
    draft.make(draft.new("v1", "Service", name, spec, take_metadata(service["apex"])))


def _other_ports(deployment: Json | None, main: object) -> list[Json]:
    return [
        {
            "name": port.get("name") or f"tcp-{container.get('name')}-{index}",
            "port": port.get("containerPort"),
        }
        for container in main_containers_in(deployment)
        if container.get("name") not in _SIDECARS
        for index, port in enumerate(mappings_at(container, "ports"))
        if main not in (port.get("containerPort"), port.get("name"))
    ]
