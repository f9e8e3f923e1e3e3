"""The image and the chart, from `helm install` to `helm uninstall`, under the chart's own accounts."""

import json

import pytest

from cluster.resources import DEPLOYMENTS, PODS
from tests.installation import shop
from tests.lab import web
from tests.lab.lab import wait_until
from tests.support import continuously

OWN = "--namespace=gate"
CONFIGURATIONS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
RELEASE = ["tidegate", "manifests/chart", OWN, "--wait", "--timeout=5m"]


@pytest.fixture
def image(lab, image_archive):
    lab.import_image(image_archive)
    return "--set=image.tag=test,image.pullPolicy=Never"


def bundles(lab):
    listed = lab.get(CONFIGURATIONS)["items"]
    return {hook["clientConfig"]["caBundle"] for each in listed for hook in each["webhooks"]}


def complaints(lab):
    """Warnings and errors in Tidegate's logs, which is where a missing permission shows."""
    lines = lab.kubectl("logs", OWN, "--selector=app.kubernetes.io/name=tidegate", "--tail=-1").splitlines()
    return [line for line in lines if json.loads(line)["level"] == "error" or "forbidden" in line]


def uids_in(lab, namespace):
    return {pod["metadata"]["uid"] for pod in lab.read(PODS.path(namespace))["items"]}


def wait_for_rollout(lab, field, value):
    lab.kubectl("wait", "rollout/web", f"--for=jsonpath={{.status.{field}}}={value}", "--timeout=2m")


@pytest.mark.timeout(900)
def test_the_chart_installs_works_upgrades_and_uninstalls_with_no_outage(lab, lab_namespace, image):
    lab.kubectl("delete", "crd/rollouts.tidegate.dev", "--ignore-not-found")
    lab.kubectl("create", "namespace", "gate")
    lab.kubectl("label", "namespace/gate", "pod-security.kubernetes.io/enforce=restricted")
    lab.kubectl("label", f"namespace/{lab_namespace}", "tidegate.dev/node-ports=true")
    host = f"web.{lab_namespace}"

    lab.helm("install", *RELEASE, image)
    # Ready pods reach the Service a moment later.
    wait_until(lambda: lab.run("tidegate", "doctor", check=False).returncode == 0, "doctor to find no fault")
    report = json.loads(lab.run("tidegate", "doctor", "--output=json").stdout)
    assert {check["status"] for check in report["checks"]} == {"ok"}, report

    lab.apply(shop.everything(host))
    with pytest.raises(AssertionError, match="not a share of traffic"):
        lab.apply(shop.rollout(traffic="150%"))
    wait_until(lambda: lab.get("networkpolicy/np-api"), "the node port's policy")
    port = lab.get("service/api")["spec"]["ports"][0]["nodePort"]
    wait_until(lambda: lab.request(port=port).body == "v1", "the first config")
    lab.apply(shop.config("v2"))
    wait_for_rollout(lab, "phase", "Healthy")
    lab.apply(web.deployment(version="v2", replicas=1))
    wait_until(lambda: lab.request(port=port).body == "v2", "the reload")
    lab.kubectl("rollout", "status", "deployment/api")
    wait_for_rollout(lab, "currentStepState", "StepPaused")
    wait_until(lambda: set(lab.split(host, 20)) == {"v1", "v2"}, "the canary's share")
    assert complaints(lab) == []

    pods, own_pods, trusted = (
        shop.pod_uids(lab.get("pods")),
        shop.pod_uids(lab.get("pods", OWN)),
        bundles(lab),
    )
    probe = shop.reloading() | {"metadata": shop.reloading()["metadata"] | {"name": "probe"}}
    create = f"{DEPLOYMENTS.path(lab_namespace)}?dryRun=All"
    with continuously(lambda _: lab.api.request("POST", create, probe)) as created:
        lab.helm("upgrade", *RELEASE, image, "--set=settings.logLevel=debug")
        wait_until(lambda: not own_pods & uids_in(lab, "gate"), "the old pods to go")
    assert created
    assert all(status == 201 and shop.RELOAD_HASH.encode() in text for status, text in created)
    assert bundles(lab) == trusted
    lab.run("tidegate", "doctor")
    assert shop.pod_uids(lab.get("pods")) == pods
    assert complaints(lab) == []

    canary = shop.pod_uids(lab.get("pods", "--selector=tidegate.dev/canary-of"))
    with lab.load(host) as load:
        lab.helm("uninstall", "tidegate", OWN, "--wait", "--timeout=5m")
        assert load.split(20) == {"v1": 20}
    assert load.failures == []
    assert shop.pod_uids(lab.get("pods")) == pods - canary
    assert shop.names(lab.get("deployments,ingresses,networkpolicies")) == ["api", "deny", "web", "web"]
    assert lab.get("service/web")["spec"]["selector"] == {"app": "web"}
    assert "finalizers" not in lab.get("rollout/web")["metadata"]
    assert not lab.get(CONFIGURATIONS)
    assert "tidegate" not in lab.kubectl("get", "clusterroles,clusterrolebindings", "--output=name")
