"""Secrets Store CSI rotation on a real control plane, and where it meets the other features.

The test writes the driver's statuses.
"""

import json
import time
from datetime import datetime

from controller.reload.rotations import POD_STATUSES
from rules.config.names import ALLOW_NAMESPACES, RELOAD_ON, WINDOW
from tests import crds
from tests.reload.control_plane.test_windows import CLOSED, UNTIL
from tests.reload.objects import config_map, env_from, mounting, pod_status, provider_class, state, workload
from tests.reload.watching import assert_rollouts, rollouts
from tests.rollouts.site import Site, rollout
from tests.server.control_plane.test_cluster_layer import with_api
from tests.snapshots.objects import SNAPSHOT, pods, running
from tests.support import events_about, eventually
from tidegate.doctor.csi_rotation import csi_rotation
from tidegate.installation import Installation

VAULT = "secretproviderclass/vault"
USES, MOUNTS = env_from("configmap/app"), mounting("vault")
WAVE = {"wave.pusher.com/update-on-config-change": "true"}


def started(kubectl, app, count):
    """The pods, once a report would be later than their start: both are timed to the second."""

    def check():
        found = pods(kubectl, app)
        assert [pod["status"]["phase"] for pod in found] == ["Running"] * count
        starts = [pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] for pod in found]
        return time.time() >= datetime.fromisoformat(max(starts)).timestamp() + 1 and found

    return eventually(check)


def report(kubectl, version, *reporting):
    for status in (pod_status(pod, "vault", version) for pod in reporting):
        path = POD_STATUSES.path(kubectl.namespace, status["metadata"]["name"])
        if stored := kubectl.api.read(path):
            status["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
        request = ("PUT", path) if stored else ("POST", POD_STATUSES.path(kubectl.namespace))
        code, text = kubectl.api.request(*request, status)
        assert code < 300, text


def doctor_says(plane, *flags):
    controller = workload("controller", {"args": flags})
    found, results = Installation("tidegate-system", {}, {"controller": controller}), []

    async def check(api):
        results.extend([each.status async for each in csi_rotation(api, found)])

    with_api(plane.kubeconfig, check)
    return results


def test_switching_on_restarts_nothing_and_each_rotation_rolls_once(kubectl, plane, serve):
    serve.stop()
    assert (doctor_says(plane), doctor_says(plane, "--csi-rotation")) == ([], ["warning"])
    crds.install(plane.kubectl, "csi", "openshift")
    assert doctor_says(plane, "--csi-rotation") == ["ok"]
    shared = kubectl.within(f"{kubectl.namespace}-shared")
    plane.kubectl("create", "namespace", shared.namespace)
    shared.apply(config_map("ca", {"n": "1"}, {ALLOW_NAMESPACES: kubectl.namespace}))
    theirs = {"secretproviderclass.reloader.stakater.com/auto": "true"}
    kubectl.apply(
        provider_class("vault"),
        config_map("app", {"n": "1"}),
        workload("web", None, theirs, pod=MOUNTS, replicas=3),
        workload("lists", None, {RELOAD_ON: VAULT}),
        workload("wave", None, WAVE | {"wave.pusher.com/extra-configmaps": f"{shared.namespace}/ca"}),
        workload("dc", USES, {"reloader.stakater.com/auto": "true"}, kind="DeploymentConfig"),
    )
    web = started(kubectl, "web", 3)
    report(kubectl, "1", *web)
    report(kubectl, "2", *web)

    listed = f"--only-namespaces={kubectl.namespace},{shared.namespace}"
    serve("--csi-rotation", "--snapshots", "--settle=300ms", listed)
    outside = workload("outside", None, {RELOAD_ON: "configmap/default/ca"})
    warned = kubectl.send("create", "--dry-run=server", "--validate=false", objects=[outside]).stderr
    assert "reload does not cover default" in warned
    kubectl.apply(workload("night", USES, CLOSED | SNAPSHOT, pod=MOUNTS))
    for name in "deploy/web", "deploy/lists", "deploy/night":
        eventually(lambda name=name: VAULT in (state(kubectl.get(name)) or {}).get("rotations", ()))
    for name in "deploy/wave", "deploymentconfig/dc":
        assert eventually(lambda name=name: state(kubectl.get(name)))["sources"]
    assert_rollouts(kubectl, {"web": 0, "lists": 0, "wave": 0, "night": 0})
    assert kubectl.get("deploymentconfig/dc")["metadata"]["generation"] == 1

    # The Rollout holds the change, so the old pods are still there to report one after another.
    site = Site(plane, kubectl)
    kubectl.apply(rollout({"replicas": 1}, routing=None))
    site.wait_for_condition("Ready", "UpToDate")
    night = started(kubectl, "night", 1)
    report(kubectl, "2", *night)
    report(kubectl, "3", web[0])
    site.wait_for_step(1)
    report(kubectl, "3", *web[1:], *night)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert len(site.wait_for_event("ReloadHeld")) == 1
    kubectl.apply(config_map("app", {"n": "2"}))
    shared.apply(config_map("ca", {"n": "2"}, {ALLOW_NAMESPACES: kubectl.namespace}))
    assert_rollouts(kubectl, {"web": 1, "lists": 1, "wave": 1, "night": 0})
    reloaded = sorted(events_about(kubectl, "Reloaded", "dc", "lists", "wave"))
    assert [name for name in reloaded if "marker" not in name] == ["dc", "lists", "wave"]

    explained = json.loads(
        plane.tidegate("explain", "deploy/night", "-n", kubectl.namespace, "-ojson").stdout
    )
    waiting = [row["source"] for row in explained["sources"] if row["note"].endswith(UNTIL)]
    assert waiting == ["configmap/app", VAULT]
    kubectl("scale", "deploy/night", "--replicas=2")
    eventually(lambda: running(kubectl, "night") == [("app:1", "1")] * 2)
    kubectl("annotate", "deploy/night", f"{WINDOW}-")
    eventually(lambda: running(kubectl, "night") == [("app:1", "2")] * 2)
    assert state(kubectl.get("deploy/night"))["last"]["sources"] == ["configmap/app", VAULT]
    assert rollouts(kubectl)["night"] == 1
    plane.kubectl("delete", "namespace", shared.namespace, "--wait=false")
