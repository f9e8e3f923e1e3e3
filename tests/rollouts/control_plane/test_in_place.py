"""StatefulSets and DaemonSets, with Kubernetes' own controllers."""

import json
from collections import Counter

import pytest
import yaml

from rules.kube.objects import annotations_of, dig, is_ready, labels_of, name_of
from tests import crds
from tests.rollouts import builders
from tests.rollouts.control_plane.test_config import OPT_IN, config
from tests.rollouts.site import FIFTH, image_of, rollout
from tests.support import eventually


def workload(kind, image="web:1", replicas=3, **spec):
    manifest = builders.deployment(replicas) | {"kind": kind}
    manifest["spec"] |= spec | {"updateStrategy": {"type": "RollingUpdate"}}
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image
    if kind == "DaemonSet":
        del manifest["spec"]["replicas"]
    return manifest


def plan(kind, *steps, **options):
    return rollout(*steps, workload={"kind": kind}, enableExtraWorkloadForCanary=False, **options)


def images(site):
    """Of the ready pods."""
    return Counter(pod["spec"]["containers"][0]["image"] for pod in site.get("Pod", "") if is_ready(pod))


def pauses_at(site, step, **pods):
    def has_paused():
        status = site.status
        assert (status.current_step_index, status.current_step_state) == (step, "StepPaused"), status
        assert images(site) == {f"web:{name[1:]}": count for name, count in pods.items()}
        return True

    eventually(has_paused)


def apply(site, *objects):
    return site.kubectl.send("apply", "--server-side", objects=objects)


def assert_handed_back(site, kind, before):
    eventually(lambda: site.get(kind)["spec"]["updateStrategy"] == before["spec"]["updateStrategy"])
    eventually(
        lambda: (
            not any("tidegate.dev/" in key for key in annotations_of(site.get(kind)) if "reload" not in key)
        )
    )
    assert "tidegate-release" not in json.dumps(site.get(kind)["metadata"]["managedFields"])


def test_a_stateful_set_is_released_by_partition_within_its_budget_and_undone(site):
    claims = [
        {
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        }
    ]

    def manifest(image, replicas=3):
        return workload("StatefulSet", image, replicas, volumeClaimTemplates=claims)

    def budget(most):
        spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": most}
        return builders.thing("policy/v1", "PodDisruptionBudget", spec)

    apply(
        site,
        manifest("web:1"),
        builders.service(),
        builders.http_route(),
        budget(0),
        plan("StatefulSet", FIFTH),
    )
    site.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: images(site) == {"web:1": 3})
    before, volumes = site.get("StatefulSet"), site.get("PersistentVolumeClaim", "")

    assert "holds this change" in apply(site, manifest("web:2")).stderr
    eventually(lambda: "once PodDisruptionBudget web allows it" in site.status.message)
    assert images(site) == {"web:1": 3}
    apply(site, budget(1))
    pauses_at(site, 1, v1=2, v2=1)
    selected = {name: site.get("Service", name)["spec"]["selector"] for name in ("web", "web-canary")}
    assert selected["web"].items() <= labels_of(site.get("Pod", "web-0")).items()
    assert selected["web-canary"].items() <= labels_of(site.get("Pod", "web-2")).items()
    assert site.canary_share == 20 and selected["web"] != selected["web-canary"]

    apply(site, manifest("web:2", replicas=4))
    pauses_at(site, 1, v1=3, v2=1)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert images(site) == {"web:2": 4}
    assert_handed_back(site, "StatefulSet", before)

    assert site.command("undo", "web").returncode == 0
    eventually(lambda: images(site) == {"web:1": 4} and site.status.release is None)
    assert {each["metadata"]["uid"] for each in volumes} < {
        each["metadata"]["uid"] for each in site.get("PersistentVolumeClaim", "")
    }
    assert site.get("Service", "web-canary") is None and site.get("Service")["spec"]["selector"] == {
        "app": "web"
    }


def test_a_stateful_sets_pod_that_never_becomes_ready_is_put_back_and_its_rollouts_deletion_ships_nothing(
    site,
):
    timed = plan("StatefulSet", {"replicas": 1}, routing=None)
    timed["spec"]["progressDeadlineSeconds"] = 3
    apply(site, workload("StatefulSet"), timed)
    site.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: images(site) == {"web:1": 3})
    before = site.get("StatefulSet")

    site.kubectl.send("replace", objects=[workload("StatefulSet", "never-ready")])
    site.wait_for_condition("Stalled", "ProgressDeadlineExceeded")
    eventually(lambda: images(site) == {"web:1": 3})

    site.kubectl.send("delete", objects=[timed])
    assert image_of(site.get("StatefulSet")) == "web:1"
    site.kubectl("set", "image", "statefulset/web", "web=web:3")
    eventually(lambda: images(site) == {"web:3": 3})
    assert_handed_back(site, "StatefulSet", before)


def test_a_parallel_stateful_set_replaces_a_pod_that_is_down_and_takes_no_other_with_it(site):
    def manifest(image):
        return workload("StatefulSet", image, podManagementPolicy="Parallel")

    apply(site, manifest("web:1"), plan("StatefulSet", {"replicas": 1}, routing=None))
    site.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: images(site) == {"web:1": 3})
    before = site.get("StatefulSet")
    apply(site, manifest("web:2"))
    pauses_at(site, 1, v1=2, v2=1)

    down = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    site.kubectl("patch", "pod/web-0", "--subresource=status", "-p", down)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    made = sorted(site.get("Pod", ""), key=lambda pod: int(pod["metadata"]["resourceVersion"]))
    assert list(map(name_of, made)) == ["web-2", "web-0", "web-1"] and images(site) == {"web:2": 3}
    assert_handed_back(site, "StatefulSet", before)


@pytest.fixture
def three_nodes(site):
    """A node selector for them. Other tests would see them too, so a test that uses this runs alone."""
    labels = {"test": site.namespace}
    nodes = [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": f"{site.namespace}-{index}", "labels": labels},
        }
        for index in range(3)
    ]
    site.kubectl.apply(*nodes)
    yield labels
    site.kubectl.send("delete", objects=nodes)


@pytest.mark.alone
def test_an_aborted_daemon_set_gets_its_stable_template_back_and_keeps_it_from_gitops(site, three_nodes):
    def manifest(image):
        result = workload("DaemonSet", image)
        result["metadata"]["annotations"] = OPT_IN
        result["spec"]["template"]["spec"]["nodeSelector"] = three_nodes
        result["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "web"}}]
        return result

    apply(site, config("one"), manifest("web:1"), plan("DaemonSet", {"replicas": 1}, routing=None))
    site.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: images(site) == {"web:1": 3})
    before = site.get("DaemonSet")

    budget = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    apply(site, builders.thing("policy/v1", "PodDisruptionBudget", budget))
    apply(site, manifest("web:2"), config("two"))
    eventually(lambda: site.status.blocker and "set minAvailable to a whole number" in site.status.message)
    site.kubectl("delete", "poddisruptionbudget/web")
    eventually(lambda: site.status.history and site.status.history[-1].sources == ["configmap/web"])
    pauses_at(site, 1, v1=2, v2=1)
    site.abort()
    site.wait_for_condition("Stalled", "Aborted")
    assert set(images(site)) == {"web:1"}
    eventually(lambda: images(site) == {"web:1": 3})
    assert site.get("DaemonSet")["spec"]["template"] == before["spec"]["template"]
    assert_handed_back(site, "DaemonSet", before)

    pods, releases = site.pods(), len(site.status.history)
    apply(site, manifest("web:2"))
    eventually(lambda: site.get("DaemonSet")["spec"] == before["spec"] and site.status.condition("Stalled"))
    assert site.pods() == pods and len(site.status.history) == releases

    apply(site, manifest("web:1"))
    site.wait_for_condition("Ready", "UpToDate")
    assert site.pods() == pods


@crds.needs_test_data
@pytest.mark.alone
def test_kruises_own_daemon_set_rollout_runs_with_only_its_api_version_changed(site, three_nodes):
    theirs = yaml.safe_load(
        (crds.TEST_DATA / "corpus/kruise/rollout_v1beta1_native_daemonset_base.yaml").read_text()
    )
    theirs |= {"apiVersion": "tidegate.dev/v1alpha1", "metadata": {"name": "web"}}
    daemons = workload("DaemonSet")
    daemons["metadata"]["name"] = name = dig(theirs, "spec", "workloadRef", "name")
    daemons["spec"]["template"]["spec"]["nodeSelector"] = three_nodes
    site.kubectl.apply(daemons, theirs)
    site.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: images(site) == {"web:1": 3})

    site.kubectl("set", "image", f"daemonset/{name}", "web=web:2")
    pauses_at(site, 1, v1=2, v2=1)
    site.approve()
    pauses_at(site, 2, v2=3)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert site.get("DaemonSet", name)["spec"]["updateStrategy"]["type"] == "RollingUpdate"
