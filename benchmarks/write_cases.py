"""One write for each thing that Tidegate reviews, and the objects that they need."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks import apps
from benchmarks.arena import NAMESPACE
from benchmarks.protected import app, policy, rollout_of
from cluster.resources import (
    CONFIG_MAPS,
    CRDS,
    DEPLOYMENTS,
    DISRUPTION_BUDGETS,
    NAMESPACES,
    NETWORK_POLICIES,
    PODS,
    REPLICA_SETS,
    ROLLOUT_POLICIES,
    ROLLOUTS,
    SECRETS,
    SERVICES,
    TRAFFIC_ROUTINGS,
    Resource,
)
from rules.api.policy import PROTECT
from rules.freeze import FROZEN_LABEL
from rules.gate import GATE_LABEL
from rules.kube.helm import RECORD_TYPE, UPGRADING
from rules.kube.objects import MANAGED_BY, Json, with_value
from rules.node_ports.allow_from import ALLOW_FROM
from rules.node_ports.decision import OPT_IN
from rules.node_ports.namespace_policies import HOST_PORTS
from rules.protect.renames import PODS_OF
from rules.release.pods.budgets import excluding
from rules.workloads.base import LEFT_PAUSED_ANNOTATION, InPlaceKind
from webhook.rollouts.argocd import APPLICATIONS
from webhook.rollouts.rights import BINDINGS, ROLES
from webhook.rollouts.validate import KRUISE_ROLLOUTS

# Of the first ten apps, these two have a route. The first is only ever written in a dry run.
AT_REST, RELEASING = "app0", "app5"
# A namespace that is not protected, and one that is frozen.
PLAIN, FROZEN = "plain", "frozen"


@dataclass(frozen=True)
class Write:
    """A dry run, unless it is `real`: then its hooks write too. A patch is a merge patch."""

    method: str
    resource: Resource
    name: str = ""
    body: Json | None = None
    namespace: str = NAMESPACE
    subresource: str = ""
    manager: str = "kubectl"
    real: bool = False
    is_refused: bool = False


def _object(resource: Resource, name: str, namespace: str = NAMESPACE, **fields: object) -> Json:
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    return head | {"metadata": {"name": name} | ({"namespace": namespace} if namespace else {}), **fields}


def _with(obj: Json, **metadata: object) -> Json:
    return obj | {"metadata": obj.get("metadata", {}) | metadata}


def _create(resource: Resource, obj: Json) -> Write:
    return Write("POST", resource, body=obj, namespace=obj["metadata"].get("namespace", ""))


def _rollout(resource: Resource, name: str, workload: str, **canary: object) -> Json:
    plan = {"enableExtraWorkloadForCanary": True, "steps": [{"replicas": 1, "pause": {}}], **canary}
    spec = {"workloadRef": apps.reference(DEPLOYMENTS, workload), "strategy": {"canary": plan}}
    return _object(resource, name, spec=spec)


def _role(name: str, *resources: str) -> Json:
    return _object(ROLES[0], name, rules=[{"apiGroups": [""], "resources": resources, "verbs": ["get"]}])


def _account_with_a_role(name: str) -> list[Json]:
    role = {"apiGroup": ROLES[0].group, "kind": ROLES[0].kind, "name": name}
    subject = {"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}
    return [_role(name, "first"), _object(BINDINGS[0], name, roleRef=role, subjects=[subject])]


def _deny(name: str, labels: dict[str, str]) -> Json:
    return _object(NETWORK_POLICIES, name, spec={"podSelector": {"matchLabels": labels}})


def new_image(name: str, image: str) -> Json:
    containers = apps.pod_spec(name, image)["containers"]
    if name.startswith("app"):
        containers[0]["envFrom"] = [{"configMapRef": {"name": name}}]
    return {"spec": {"template": {"spec": {"containers": containers}}}}


def places() -> Iterator[Json]:
    yield _with(_object(NAMESPACES, PLAIN, ""), labels={HOST_PORTS: "true", OPT_IN: "true"})
    yield _with(_object(NAMESPACES, FROZEN, ""), labels={FROZEN_LABEL: "true"})
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in KRUISE_ROLLOUTS, APPLICATIONS:
        version = {"name": kind.version, "served": True, "storage": True, "schema": schema}
        names = {"plural": kind.plural, "kind": kind.kind}
        spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
        yield _object(CRDS, f"{kind.plural}.{kind.group}", "", spec=spec)


def fixtures() -> Iterator[Json]:
    """The Rollout `leaving` is then to be deleted."""
    written = apps.workload("written", 1)
    yield with_value(written, ("spec", "template", "spec", "serviceAccountName"), "written")
    yield _rollout(ROLLOUTS, "written", "written")
    yield from (*_account_with_a_role("written"), *_account_with_a_role("default"))
    yield _with(apps.workload("web", 0), namespace=FROZEN)
    yield _with(apps.workload("web", 0), namespace=PLAIN, annotations={LEFT_PAUSED_ANNOTATION: "0"})
    yield _object(APPLICATIONS, "shop")
    budget = {"selector": {"matchLabels": {"app": RELEASING}}, "minAvailable": 1}
    yield excluding(_object(DISRUPTION_BUDGETS, "counting", spec=budget), [rollout_of(RELEASING)])
    yield _with(_deny("edited", {}), namespace=PLAIN)
    yield _with(_rollout(ROLLOUTS, "leaving", "none"), namespace=PLAIN, finalizers=["example.com/kept"])


def cases(turn: int, pod: Json, replica_set: Json) -> dict[str, Write]:
    """No two turns write the same. `pod` and `replica_set` are of `AT_REST`."""
    image, touched = f"app:turn{turn}", _with({}, annotations={"turn": str(turn)})
    return {
        **_of_workloads(image, touched),
        **_of_pods(pod, replica_set),
        **_of_traffic(turn, touched),
        **_of_rollouts(touched),
        **_of_config(turn),
        "label a namespace": Write(
            "PATCH", NAMESPACES, PLAIN, _with({}, labels={PROTECT: "true", HOST_PORTS: "false"}), ""
        ),
        "thaw a namespace": Write("PATCH", NAMESPACES, FROZEN, _with({}, labels={FROZEN_LABEL: None}), ""),
    }


def _of_workloads(image: str, touched: Json) -> dict[str, Write]:
    def deploy(name: str) -> Write:
        return Write("PATCH", DEPLOYMENTS, name, new_image(name, image))

    (new,) = (each for each in app(1) if each["kind"] == DEPLOYMENTS.kind)
    seen = {"status": {"observedGeneration": 1}}
    return {
        "create a Deployment": _create(DEPLOYMENTS, _with(new, name="new")),
        "annotate a Deployment": Write("PATCH", DEPLOYMENTS, AT_REST, touched),
        "scale a Deployment to 0": Write("PATCH", DEPLOYMENTS, AT_REST, {"spec": {"replicas": 0}}),
        "delete a Deployment": Write("DELETE", DEPLOYMENTS, AT_REST),
        "write a held Deployment's status": Write(
            "PATCH", DEPLOYMENTS, RELEASING, seen, subresource="status"
        ),
        "deploy what was left paused": replace(deploy("web"), namespace=PLAIN),
        "deploy in a freeze": replace(deploy("web"), namespace=FROZEN),
        "deploy under the label": replace(deploy("app6"), real=True),
        "deploy under the label, as Helm": replace(deploy("app7"), manager="helm", real=True),
        "deploy under a written Rollout": replace(deploy("written"), real=True),
    }


def _of_pods(pod: Json, replica_set: Json) -> dict[str, Write]:
    owners, name = pod["metadata"]["ownerReferences"], pod["metadata"]["name"]
    template = replica_set["spec"]["template"]
    new = _with(_object(PODS, "new", spec=template["spec"]), **template["metadata"])
    of_a_set = _with(
        new,
        labels={InPlaceKind.hash_label: "0"},
        ownerReferences=[owners[0] | {"kind": "StatefulSet", "name": "none"}],
    )
    gated = _with(_object(REPLICA_SETS, "new", spec=replica_set["spec"]), labels={GATE_LABEL: "Recreate"})
    return {
        "create a Deployment's pod": _create(PODS, _with(new, ownerReferences=owners)),
        "create a StatefulSet's pod": _create(PODS, of_a_set),
        "create a pod that lists its sources": _create(
            PODS, _with(new, namespace=PLAIN, annotations={ALLOW_FROM: "outside"})
        ),
        "update a renamed workload's pod": Write("PATCH", PODS, name, _with({}, labels={PODS_OF: "old"})),
        "create a gated ReplicaSet": replace(_create(REPLICA_SETS, gated), is_refused=True),
    }


def _of_traffic(turn: int, touched: Json) -> dict[str, Write]:
    exposed = with_value(apps.service("new", AT_REST), ("spec", "type"), "NodePort")
    typo = {"spec": {"selector": {"app": f"typo{turn}"}}}
    misrouted = {"spec": {"rules": apps.route("typo")[1]["spec"]["rules"]}}
    edit = _with({"spec": {"ingress": [{}]}}, labels={MANAGED_BY: "tidegate"})
    return {
        "create a NodePort Service": _create(SERVICES, _with(exposed, namespace=PLAIN)),
        "delete a Service": Write("DELETE", SERVICES, AT_REST),
        "update a Service in a release": Write("PATCH", SERVICES, RELEASING, touched),
        "point a Service at no pod": Write("PATCH", SERVICES, "app8", typo, real=True),
        "point an Ingress at no Service": Write("PATCH", apps.INGRESSES, AT_REST, misrouted),
        "update a budget in a release": Write("PATCH", DISRUPTION_BUDGETS, "counting", touched),
        "close one app by a NetworkPolicy": _create(NETWORK_POLICIES, _deny("new", {"app": AT_REST})),
        "close every app by a NetworkPolicy": _create(NETWORK_POLICIES, _deny("new", {})),
        "edit Tidegate's NetworkPolicy": Write("PATCH", NETWORK_POLICIES, "edited", edit, PLAIN),
    }


def _of_rollouts(touched: Json) -> dict[str, Write]:
    routings = [{"service": AT_REST, "ingress": {"name": AT_REST}}]
    routed = _rollout(ROLLOUTS, "new", AT_REST, trafficRoutings=routings)
    checks = {"checks": [{"name": "smoke", "job": {"cronJob": "smoke"}}]}
    shared = _object(TRAFFIC_ROUTINGS, "new", spec={"objectRef": routings, "strategy": {"weight": 20}})
    syncing = {"phase": "Running", "syncResult": {"revision": "old"}}
    overtaken = {"status": {"operationState": syncing, "sync": {"status": "OutOfSync", "revision": "new"}}}
    approval = {"status": {"currentStepState": "StepReady"}}
    return {
        "create a Rollout": _create(ROLLOUTS, _rollout(ROLLOUTS, "new", AT_REST)),
        "create a Rollout with a route and a check": _create(
            ROLLOUTS, with_value(routed, ("spec", "analysis"), checks)
        ),
        "create Kruise's Rollout": _create(KRUISE_ROLLOUTS, _rollout(KRUISE_ROLLOUTS, "new", AT_REST)),
        "create a TrafficRouting": _create(TRAFFIC_ROUTINGS, shared),
        "create a RolloutPolicy": _create(ROLLOUT_POLICIES, _with(policy(), name="new")),
        "approve a step": Write("PATCH", ROLLOUTS, rollout_of(RELEASING), approval, subresource="status"),
        "overtake Argo CD's sync": Write("PATCH", APPLICATIONS, "shop", overtaken),
        "update a deleted Rollout": Write("PATCH", ROLLOUTS, "leaving", touched, PLAIN, is_refused=True),
    }


def _of_config(turn: int) -> dict[str, Write]:
    data = {"release": base64.b64encode(b"none").decode()}
    record = _object(SECRETS, "sh.helm.release.v1.shop.v2", type=RECORD_TYPE, data=data)
    labels = {"owner": "helm", "name": "shop", "status": UPGRADING}
    value, rules = {"data": {"value": str(turn)}}, {"rules": _role("", f"turn{turn}")["rules"]}
    return {
        "change a ConfigMap, as Helm": Write("PATCH", CONFIG_MAPS, "app9", value, manager="helm", real=True),
        "delete a ConfigMap": Write("DELETE", CONFIG_MAPS, AT_REST),
        "record a Helm upgrade": _create(SECRETS, _with(record, labels=labels)),
        "take a right from one app": Write("PATCH", ROLES[0], "written", rules, real=True),
        "take a right from every app": Write("DELETE", ROLES[0], "default"),
    }
