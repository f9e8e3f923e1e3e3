"""Workloads and pods that are made again, with Kubernetes' own controllers."""

from datetime import UTC, datetime

import pytest

from rules.config.names import STATE
from rules.config.workload import state_text_of
from rules.kube.objects import annotations_of, dig, labels_of, name_of, uid_of
from rules.kube.timestamps import timestamp
from rules.release.model.backup import REJECTED_ANNOTATION
from rules.workloads.stable_template import STABLE_ANNOTATION
from tests.reload.objects import config_map, secret, state
from tests.reload.objects import workload as following
from tests.rollouts.control_plane.test_in_place import (  # noqa: F401
    apply,
    assert_handed_back,
    images,
    pauses_at,
    plan,
    three_nodes,
    workload,
)
from tests.rollouts.site import ROLLOUT, Site, deployment, image_of, rollout
from tests.snapshots.control_plane.test_under_a_rollout import QUICK, USES, app  # noqa: F401
from tests.snapshots.objects import copies, seen_by
from tests.support import eventually


def uids(site):
    return {name_of(pod): uid_of(pod) for pod in site.get("Pod", "")}


def aborted(site):
    site.install(rollout({"replicas": 1}, routing=None))
    site.release()
    site.abort()


def in_a_step(site, manifest, pods=3):
    kind = manifest("web:1")["kind"]
    apply(site, manifest("web:1"), plan(kind, {"replicas": 1}, routing=None))
    site.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: images(site) == {"web:1": pods} and site.get("ControllerRevision", "")[1:])
    before = site.get(kind)
    apply(site, manifest("web:2"))
    return before


def stateful_set(strategy=None):
    def manifest(image):
        result = workload("StatefulSet", image)
        result["spec"]["updateStrategy"] = strategy or result["spec"]["updateStrategy"]
        return result

    return manifest


def replace_pod(site, name):
    old = uids(site)[name]
    site.kubectl("delete", "pod", name, "--wait=false")
    eventually(lambda: uids(site).get(name, old) != old)
    return site.get("Pod", name)["spec"]["containers"][0]["image"]


def stays_rejected(site, pods):
    site.wait_for_condition("Stalled", "Aborted")
    eventually(lambda: images(site) == {"web:1": pods} and len(site.get("Pod", "")) == pods)


def test_a_deployment_that_is_made_again_runs_the_stable_revision_until_a_retry(site):
    aborted(site)
    assert "was aborted" in site.kubectl.send("replace", "--force", objects=[deployment("web:2")]).stderr
    eventually(
        lambda: (
            [one["metadata"]["ownerReferences"][0]["uid"] for one in site.own_replica_sets()]
            == [uid_of(site.get("Deployment"))]
            and site.serves("web:1")
        )
    )
    stays_rejected(site, 2)

    pods = uids(site)
    site.kubectl("delete", "deployment/web", "--cascade=orphan")
    relabelled = deployment("web:2")
    relabelled["spec"]["template"]["metadata"]["labels"]["helm.sh/chart"] = "web-2"
    site.kubectl.apply(relabelled)
    assert "web:2" in site.wait_for_event("ImageAborted")[0]
    stays_rejected(site, 2)
    assert uids(site) == pods

    assert site.command("retry", "web").returncode == 0
    site.wait_for_step(1, "web:2")
    eventually(lambda: REJECTED_ANNOTATION not in annotations_of(site.get("Rollout")))


def backup_of(site, kind):
    eventually(lambda: REJECTED_ANNOTATION in annotations_of(site.get("Rollout")))
    eventually(lambda: STABLE_ANNOTATION in annotations_of(site.get(kind)))
    return [
        {key: obj[key] for key in ("apiVersion", "kind", "spec")}
        | {"metadata": {"name": "web", "labels": labels_of(obj), "annotations": annotations_of(obj)}}
        for obj in (site.get("Rollout"), site.get(kind))
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["rollout-first", "workload-first"])
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_restore_with_no_statuses_or_revisions_starts_the_stable_pods(site, kind, order):
    if kind == "Deployment":
        aborted(site)
    else:
        in_a_step(site, stateful_set())
        pauses_at(site, 1, v1=2, v2=1)
        site.abort()
    first, second = backup_of(site, kind)[::order]
    namespace = f"{site.namespace}-restored"
    site.kubectl("create", "namespace", namespace)
    restored = Site(site.plane, site.kubectl.within(namespace))
    try:
        restored.kubectl.send("create", objects=[first])
        if order == 1:
            restored.wait_for_condition("Blocked", "WorkloadNotFound")
        else:
            eventually(lambda: images(restored))
        restored.kubectl.send("create", objects=[second])
        stays_rejected(restored, second["spec"].get("replicas") or first["spec"]["replicas"])
        assert restored.status.aborted_revision == site.status.aborted_revision
        assert restored.status.aborted_images == ["web:2"]
    finally:
        restored.kubectl("delete", ROLLOUT, f"{kind}/web", "--wait=false", "--ignore-not-found")


def test_a_stateful_set_keeps_its_step_when_it_is_scaled_and_its_rejection_when_it_is_made_again(site):
    in_a_step(site, stateful_set())
    pauses_at(site, 1, v1=2, v2=1)
    assert replace_pod(site, "web-2") == "web:2"
    site.kubectl("scale", "statefulset/web", "--replicas=1")
    pauses_at(site, 1, v2=1)

    def is_held_with_only_the_new_revision():
        live = site.get("StatefulSet")
        is_held = live["spec"]["updateStrategy"]["rollingUpdate"]["partition"] > 5
        return is_held and live["status"]["currentRevision"] == live["status"]["updateRevision"]

    eventually(is_held_with_only_the_new_revision)
    site.kubectl("scale", "statefulset/web", "--replicas=5")
    pauses_at(site, 1, v1=4, v2=1)
    site.abort()
    stays_rejected(site, 5)

    site.kubectl.send("replace", "--force", objects=[workload("StatefulSet", "web:2")])
    eventually(lambda: image_of(site.get("StatefulSet")) == "web:1")
    stays_rejected(site, 3)


def test_a_stateful_sets_own_partition_keeps_its_pods(site):
    before = in_a_step(site, stateful_set({"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}))
    pauses_at(site, 1, v1=2, v2=1)
    pods = uids(site)
    site.approve()
    assert "2 that its updateStrategy" in site.wait_for_condition("Ready", "UpToDate").message
    assert_handed_back(site, "StatefulSet", before)
    assert uids(site) == pods and site.status.last_outcome == "Promoted"


def test_under_on_delete_only_the_owner_replaces_a_pod_and_none_returns_at_the_first_image(site):
    manifest = stateful_set({"type": "OnDelete"})
    before = in_a_step(site, manifest)
    eventually(lambda: "kubectl delete pod web-2" in site.status.message)
    assert [replace_pod(site, name) for name in ("web-0", "web-2")] == ["web:1", "web:2"]
    pauses_at(site, 1, v1=2, v2=1)
    pods = uids(site)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert_handed_back(site, "StatefulSet", before)
    assert uids(site) == pods
    assert [replace_pod(site, name) for name in ("web-0", "web-1")] == ["web:2", "web:2"]

    apply(site, manifest("web:3"))
    eventually(lambda: "kubectl delete pod web-2" in site.status.message)
    assert replace_pod(site, "web-0") == "web:2"


@pytest.mark.alone
def test_a_daemon_set_surges_and_its_replaced_pods_stay_stable(site, three_nodes):  # noqa: F811
    def manifest(image):
        result = workload("DaemonSet", image)
        result["spec"]["updateStrategy"]["rollingUpdate"] = {"maxUnavailable": 0, "maxSurge": 1}
        result["spec"]["template"]["spec"]["nodeSelector"] = three_nodes
        return result

    before = in_a_step(site, manifest)
    pauses_at(site, 1, v1=2, v2=1)
    pods = uids(site)
    site.kubectl("delete", "pods", "--all", "--wait=false")
    eventually(lambda: not uids(site).keys() & pods.keys())
    pauses_at(site, 1, v1=2, v2=1)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert_handed_back(site, "DaemonSet", before)
    eventually(lambda: images(site) == {"web:2": 3})

    pods = uids(site)
    # Of two pods on a node Kubernetes keeps the older, and it tells their age in whole seconds.
    youngest = max(pod["metadata"]["creationTimestamp"] for pod in site.get("Pod", ""))
    eventually(lambda: timestamp(datetime.now(UTC)) > youngest)
    apply(site, manifest("never-ready"))
    eventually(lambda: len(uids(site)) == 4)
    assert images(site) == {"web:2": 3}
    site.abort()
    eventually(lambda: uids(site) == pods)
    assert_handed_back(site, "DaemonSet", before)


def abort_bad_config(site):
    site.start_following()
    site.kubectl.apply(config_map("web", {"n": "bad"}))
    site.wait_for_step(1)
    site.abort()


def replace_by_force(site):
    eventually(
        lambda: annotations_of(site.get("Rollout")).get(STATE) == state_text_of(site.get("Deployment"))
    )
    site.kubectl.send("replace", "--force", objects=[following("web", USES, QUICK)])


def test_a_rotation_ships_no_aborted_config_before_a_new_deployment_has_a_ready_pod(app, kubectl):  # noqa: F811
    abort_bad_config(app)
    kubectl("create", "quota", "full", "--hard=pods=0")
    eventually(lambda: app.get("ResourceQuota", "full")["status"].get("used"))
    replace_by_force(app)
    app.wait_for_event("StableRestored")
    kubectl.apply(secret("db", {"s": "2"}))
    eventually(lambda: dig(state(app.get("Deployment")), "last", "sources") == ["secret/db"])
    assert list(state(app.get("Deployment")).get("rejected", ())) == ["configmap/web"]


def test_a_deployment_that_is_made_again_does_not_read_aborted_config(app, kubectl):  # noqa: F811
    def make_again():
        old = app.pods()
        replace_by_force(app)
        eventually(lambda: app.pods() and not app.pods() & old)

    abort_bad_config(app)
    make_again()
    app.until_stable_reads(n="good", s="1")

    kubectl.apply(secret("db", {"s": "2"}))
    app.wait_for_step(1)
    app.promote()
    make_again()
    app.until_stable_reads(n="good", s="2")
    app.wait_for_condition("Ready", "UpToDate")


def test_a_pod_that_is_given_the_stable_template_reads_the_stable_config(site, kubectl):
    manifest = following(
        "web", USES, QUICK, kind="StatefulSet", replicas=2, updateStrategy={"type": "OnDelete"}
    )
    kubectl.apply(config_map("web", {"n": "good"}), secret("db", {"s": "1"}))
    kubectl.apply(manifest, plan("StatefulSet", {"replicas": 1}, routing=None))
    eventually(
        lambda: copies(kubectl) and copies(kubectl, "secrets") and site.get("ControllerRevision", "")[1:]
    )
    kubectl.apply(config_map("web", {"n": "new"}))
    eventually(lambda: "kubectl delete pod web-1" in site.status.message)
    for name, value in ("web-0", "good"), ("web-1", "new"):
        replace_pod(site, name)
        assert seen_by(kubectl, site.get("Pod", name))["n"] == value
