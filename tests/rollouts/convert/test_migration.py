"""The orders of docs/migration.md on a real control plane. Each test writes what the peer would have."""

from copy import deepcopy

import pytest

from tests import crds
from tests.rollouts.convert.samples import ARGO, FLAGGER, Converted, objects_in
from tests.rollouts.site import Site
from tests.support import continuously, eventually

HASH = {"rollouts-pod-template-hash": "abc"}


@pytest.fixture
def site(plane, server, kubectl):
    crds.install(plane.kubectl, "gateway", "istio")
    return Site(plane, kubectl)


def owner(kubectl):
    """A stand-in for the peer's object, as the garbage collector treats all owners alike."""
    kubectl("create", "configmap", "peer")
    uid = kubectl.get("configmap", "peer")["metadata"]["uid"]
    return [{"apiVersion": "v1", "kind": "ConfigMap", "name": "peer", "uid": uid, "controller": True}]


def serving(kubectl):
    slices = kubectl.get("endpointslices", "--selector=kubernetes.io/service-name=web")["items"]
    endpoints = [endpoint for each in slices for endpoint in each["endpoints"] or []]
    return [each["targetRef"]["name"] for each in endpoints if each["conditions"].get("ready")]


def workload(template, kind, name, labels, owners):
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": deepcopy(template)}
    spec["template"]["metadata"]["labels"] = labels
    metadata = {"name": name, "labels": labels, "ownerReferences": owners}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}


def start_argo(kubectl, result):
    template, labels = result.spec("Deployment")["template"], {"app": "web", **HASH}
    kubectl.apply(workload(template, "ReplicaSet", "old", labels, owner(kubectl)), *objects_in(ARGO)[3:6])
    kubectl("patch", "service/web", "-p", '{"spec": {"selector": {"rollouts-pod-template-hash": "abc"}}}')
    eventually(lambda: len(serving(kubectl)) == 2)
    kubectl.apply(*result.all("Deployment"))
    eventually(lambda: kubectl.get("deployment", "web")["status"].get("availableReplicas") == 2)


def release(site, result):
    site.kubectl.apply(*result.objects)
    site.wait_for_rest()
    site.set_image("web:2")
    eventually(lambda: site.kubectl.run("get", "deployment/web-canary", check=False).returncode == 0)


def test_the_order_from_argo_never_leaves_the_service_short_of_pods(site, kubectl):
    result = Converted(objects_in(ARGO))
    start_argo(kubectl, result)
    assert all(name.startswith("old-") for name in serving(kubectl))

    with continuously(lambda _: len(serving(kubectl))) as counts:
        kubectl.apply(*result.all("HTTPRoute"))
        kubectl("patch", "service/web", "-p", '{"spec": {"selector": {"rollouts-pod-template-hash": null}}}')
        eventually(lambda: len(serving(kubectl)) == 4)
        kubectl("delete", "configmap/peer", "service/web-canary")
        eventually(lambda: [name[:4] for name in serving(kubectl)] == ["web-", "web-"])
        release(site, result)

    assert min(counts) >= 2


def test_orphaning_argos_pods_empties_a_service_that_still_selects_them(site, kubectl):
    start_argo(kubectl, Converted(objects_in(ARGO)))

    kubectl("delete", "configmap/peer", "--cascade=orphan")

    eventually(lambda: serving(kubectl) == [])
    assert kubectl.get("replicaset", "old")["metadata"]["ownerReferences"][0]["kind"] == "Deployment"


def test_the_order_from_flagger_keeps_the_service_and_its_pods(site, kubectl):
    result, owners = Converted(objects_in(FLAGGER)), owner(kubectl)
    target, service, route = (
        deepcopy(result.all(kind)[0]) for kind in ("Deployment", "Service", "HTTPRoute")
    )
    primary = workload(
        target["spec"]["template"], "Deployment", "web-primary", {"app": "web-primary"}, owners
    )
    target["spec"]["replicas"], service["spec"]["selector"] = 0, {"app": "web-primary"}
    route["spec"]["rules"][0]["backendRefs"] = [
        {"name": f"web-{n}", "port": 80} for n in ("primary", "canary")
    ]
    service["metadata"]["ownerReferences"] = route["metadata"]["ownerReferences"] = owners
    kubectl.send("create", objects=[target, primary, service, route])
    eventually(lambda: len(serving(kubectl)) == 2)
    uid = kubectl.get("service", "web")["metadata"]["uid"]

    with continuously(lambda _: len(serving(kubectl))) as counts:
        kubectl.apply(*result.all("Deployment"))
        eventually(lambda: kubectl.get("deployment", "web")["status"].get("availableReplicas") == 2)
        kubectl.apply(*result.all("Service"), *result.all("HTTPRoute"))
        eventually(lambda: {"primary" in name for name in serving(kubectl)} == {False})
        kubectl("delete", "configmap/peer", "--cascade=orphan")
        kubectl("delete", "deployment/web-primary")
        release(site, result)

    assert min(counts) >= 2
    assert kubectl.get("service", "web")["metadata"]["uid"] == uid
    assert "web-primary" not in str(kubectl.get("httproute", "web")["spec"])


@crds.needs_test_data
def test_the_api_server_admits_what_is_made_of_the_peers_own_examples(plane, server, kubectl):
    crds.install(plane.kubectl, "istio")
    folders = (crds.TEST_DATA / "corpus" / name for name in ("argo", "argo-analysis", "flagger"))
    objects = [obj for folder in folders for obj in Converted(objects_in(folder)).objects]
    for obj in objects:
        obj["metadata"].pop("namespace", None)

    done = kubectl.send("create", "--dry-run=server", objects=[o for o in objects if o["kind"] != "Gateway"])

    assert done.stdout.count("rollout.tidegate.dev/") == 16
