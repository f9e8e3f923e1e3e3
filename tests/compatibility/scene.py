"""Brings a cluster to the states in which Tidegate has stored something. It uses public names only."""

import json

from rules.kube.objects import annotations_of, dig, is_deleted
from tests.node_ports.objects import api_endpoints, egress_denied, isolating_policy, pod
from tests.rollouts import builders
from tests.rollouts.control_plane.test_in_place import plan, workload
from tests.rollouts.shared_routing.objects import member, traffic_routing
from tests.rollouts.site import FIFTH, HALF, Site, rollout
from tests.support import ROOT, eventually

OWN_NAMESPACE = "tidegate-system"
FOLLOW = {"tidegate.dev/reload": "true"}
# So that the stored settings are not the defaults.
FLAGS = ("--skip-namespaces=vault", "--no-wave-annotations", "--pod-networks=10.244.0.0/16")
OPTIONAL_FEATURES = (
    "--snapshots",
    "--csi-rotation",
    "--scripts",
    "--scripted-kinds=projectcontour.io/v1/HTTPProxy",
)
USES_CONFIG = {
    "envFrom": [{"configMapRef": {"name": "app"}}, {"configMapRef": {"name": "extra", "optional": True}}],
    "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
}


def namespace(plane, name):
    plane.kubectl("create", "namespace", name)
    return plane.kubectl.within(name)


def objects(kubectl, *what):
    found = json.loads(kubectl("get", *what, "--output=json"))
    return found.get("items", [found])


def config(greeting):
    data = {"data": {"greeting": greeting, "city": "Zürich"}, "binaryData": {"logo": "AAH+/w=="}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, **data}


def template(name, uses=USES_CONFIG, **spec):
    containers = [{"name": name, "image": f"{name}:1", **uses}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **spec}}


def deployment(name, annotations=FOLLOW, uses=USES_CONFIG):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name, uses)}
    return builders.thing("apps/v1", "Deployment", spec, name, annotations=annotations)


def reload_state(kubectl, what):
    return json.loads(annotations_of(kubectl.get(what)).get("tidegate.dev/reload-state", "{}"))


def followed_workloads(plane):
    """`api` has been reloaded once. `legacy` opted in while it ran, so it has a state and no hash."""
    kubectl = namespace(plane, "reload")
    kubectl(
        "create", "secret", "generic", "db", "--from-literal=password=throwaway", "--from-literal=unused=1"
    )
    kubectl.apply(config("hello"), deployment("api"), deployment("legacy", {}))
    kubectl.apply(config("good evening"))
    eventually(lambda: dig(reload_state(kubectl, "deployment/api"), "last", "at"))
    kubectl.apply(deployment("legacy"))
    for name in ("api", "legacy"):
        kubectl("rollout", "status", f"deployment/{name}")
    return kubectl


def half_recreated_job(plane):
    """A finalizer on the old pod stops the reload before the Job is created again."""
    kubectl = namespace(plane, "jobs")
    pods = template("migrate", {"envFrom": [{"configMapRef": {"name": "app"}}]}, restartPolicy="Never")
    pods["metadata"]["finalizers"] = ["example.com/wait"]
    job = builders.thing("batch/v1", "Job", {"template": pods}, "migrate", annotations=FOLLOW)
    kubectl.apply(config("hello"), job)
    eventually(lambda: kubectl.get("pods")["items"])
    kubectl.apply(config("good evening"))
    eventually(lambda: is_deleted(kubectl.get("pods")["items"][0]))
    return kubectl


def node_port_policy(plane):
    kubectl = plane.kubectl.within("storefront")
    kubectl("apply", "-f", ROOT / "manifests/examples/node-ports.yaml")
    eventually(lambda: kubectl.run("get", "networkpolicy/np-web", check=False).returncode == 0)
    return kubectl


def installed_app(plane, name, routing=builders.GATEWAY, *routes, **plan):
    """An app at rest, with a Rollout of two steps that each wait for approval."""
    site = Site(plane, namespace(plane, name))
    site.install(rollout(FIFTH, HALF, routing=routing, **plan), *routes, server_side=True)
    return site


def shared_route():
    """Another Service has a quarter of the requests, so a release must store the owner's weights."""
    backends = builders.backend(weight=3), builders.backend("archive", weight=1)
    return builders.http_route(builders.rule(*backends))


def copied_config(plane):
    """An undo has taken back the ConfigMap's second value."""
    kubectl, uses = namespace(plane, "snapshots"), {"envFrom": [{"configMapRef": {"name": "app"}}]}
    kubectl.apply(config("hello"), deployment("api", FOLLOW | {"tidegate.dev/snapshot": "true"}, uses))
    kubectl("rollout", "status", "deployment/api")
    kubectl.apply(config("good evening"))
    eventually(lambda: dig(reload_state(kubectl, "deployment/api"), "last", "at"))
    kubectl("rollout", "status", "deployment/api")
    kubectl("rollout", "undo", "deployment/api")
    kubectl("rollout", "status", "deployment/api")
    eventually(lambda: len(kubectl.get("pods")["items"]) == 1)
    return kubectl


def held_set(plane, kind):
    """A StatefulSet or DaemonSet, paused at the first of two steps."""
    site = Site(plane, namespace(plane, kind.lower()))
    site.kubectl.apply(workload(kind), plan(kind, {"replicas": 1}, {"replicas": "100%"}, routing=None))
    site.kubectl("rollout", "status", f"{kind}/web")
    site.wait_for_condition("Ready", "UpToDate")
    site.kubectl.apply(workload(kind, "web:2"))
    eventually(lambda: site.status.current_step_state == "StepPaused")
    return site


def shared_split(plane):
    site = Site(plane, namespace(plane, "shared-routing"))
    site.install(member("web"), traffic_routing(builders.GATEWAY | {"gracePeriodSeconds": 0}))
    site.release()
    eventually(lambda: site.canary_share == 20)
    return site


def namespace_policies(plane):
    """One for a host port, and one for the way out to the API server. Nothing dials that address."""
    kubectl = namespace(plane, "agents")
    plane.kubectl.apply(api_endpoints("192.0.2.1"))
    kubectl("label", "namespace/agents", "tidegate.dev/host-ports=true", "tidegate.dev/api-egress=all")
    kubectl.apply(isolating_policy(), egress_denied("deny-egress"), pod(allow_from="192.0.2.0/24"))
    eventually(lambda: len(kubectl.get("networkpolicies")["items"]) == 4)
    return kubectl
