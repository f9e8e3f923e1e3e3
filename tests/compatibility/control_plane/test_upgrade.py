"""A release from git history is replaced by the working tree, in the middle of its work."""

import json
import subprocess

import pytest

from rules.kube.objects import dig, name_of
from rules.marks import is_held
from tests import crds
from tests.compatibility import protected_scene, scene
from tests.compatibility.released import BEFORE_THE_LABEL, LAST_RELEASE, needed
from tests.rollouts import builders
from tests.rollouts.control_plane.test_in_place import images
from tests.servers import Server
from tests.support import eventually, metric, side_by_side
from tools.json_keys import keys_in

REPORTS = [
    ("explain", "deployment/api", "-n", "reload"),
    ("explain", "service/web", "-n", "storefront"),
    ("rollout", "status", "web", "-n", "shop"),
    ("doctor",),
]


@pytest.mark.early  # The upgrades then keep no control plane waiting for pip.
@pytest.mark.parametrize("commit", [LAST_RELEASE, BEFORE_THE_LABEL])
def test_a_release_is_installed_apart_from_the_working_tree(commit):
    python, *_ = needed(commit).command
    source = subprocess.check_output([python, "-I", "-c", "import rules; print(rules.__file__)"], text=True)
    assert f"released/{commit}/" in source


def fingerprint(kubectl):
    """Changes if a pod is replaced, or the spec of a workload, Service, route or policy is written."""
    kinds = "pods,deployments,replicasets,statefulsets,daemonsets,services,httproutes,networkpolicies"
    return {
        (each["kind"], name_of(each)): (
            each["metadata"]["uid"],
            # A held Deployment gains an annotation, which Kubernetes counts as a generation.
            None if each["kind"] == "Deployment" and is_held(each) else each["metadata"].get("generation"),
            each["spec"],
        )
        for each in scene.objects(kubectl, kinds)
    }


def report(plane, *arguments):
    done = plane.tidegate(*arguments, "-o", "json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def wait_until_every_controller_has_worked(plane):
    """What is created now is handled after all that the new leader found when it started."""
    witness = scene.installed_app(plane, "witness")
    kubectl = witness.kubectl
    uses = {"envFrom": [{"configMapRef": {"name": "app"}}]}
    kubectl("label", "namespace/witness", "tidegate.dev/node-ports=true")
    kubectl.apply(
        scene.config("hello"),
        scene.deployment("api", uses=uses),
        builders.thing("networking.k8s.io/v1", "NetworkPolicy", {"podSelector": {}}, "default-deny"),
    )
    kubectl("expose", "deployment/api", "--type=NodePort", "--port=80")
    kubectl.apply(scene.config("good evening"))
    eventually(lambda: dig(scene.reload_state(kubectl, "deployment/api"), "last", "at"))
    eventually(lambda: kubectl.run("get", "networkpolicy/np-api", check=False).returncode == 0)


def finish_under_the_label(plane, released, sites):
    assert sites["frozen"].status.condition("Ready").reason == "Frozen"
    released.run(plane, "thaw", "-n", "frozen")
    released.run(plane, "bypass", "deploy/web", "-n", "bypassed", "--off")
    released.run(plane, "rollout", "retry", "deploy/web", "-n", "rejected")
    sites["typos"].kubectl.apply(builders.service(), builders.http_route())
    sites["renamed"].kubectl("set", "image", "deployment/store", "web=web:2")
    sites["bypassed"].release()
    sites["rejected"].wait_for_step(1, "web:2")
    released.run(plane, "rollout", "approve", "deploy/web", "-n", "frozen")
    eventually(lambda: sites["frozen"].serves("web:2"))
    sites["typos"].wait_for_condition("Ready", "UpToDate")
    eventually(lambda: sites["renamed"].own_replica_sets() == [])


@pytest.mark.timeout(600)
@pytest.mark.parametrize("commit", [LAST_RELEASE, BEFORE_THE_LABEL])
def test_an_upgrade_restarts_nothing_and_finishes_what_the_old_version_began(commit, own_plane):
    plane, released = own_plane, needed(commit)
    with released.server(plane, *scene.FLAGS, "--snapshots") as old:
        crds.install(plane.kubectl, "gateway", "istio")
        own = plane.kubectl.within(scene.OWN_NAMESPACE)
        reload, storefront, jobs, site, copied, agents, shared, protected, *sets = side_by_side(
            lambda: scene.followed_workloads(plane),
            lambda: scene.node_port_policy(plane),
            lambda: scene.half_recreated_job(plane),
            lambda: scene.installed_app(plane, "shop", builders.GATEWAY, scene.shared_route()),
            lambda: scene.copied_config(plane),
            lambda: scene.namespace_policies(plane),
            lambda: scene.shared_split(plane),
            lambda: {} if commit == BEFORE_THE_LABEL else protected_scene.every_state(plane, released),
            lambda: scene.held_set(plane, "StatefulSet"),
            lambda: scene.held_set(plane, "DaemonSet"),
        )
        site.release()
        sites = site, shared, *sets, *protected.values()
        places = [reload, storefront, copied, agents, *(each.kubectl for each in sites)]

        def snapshot():
            keys = [own.get(f"secret/tidegate-{name}")["data"] for name in ("tls", "reload-key")]
            return [*map(fingerprint, places), keys[0]["ca.crt"], keys[1]]

        before, old_job = snapshot(), jobs.get("job/migrate")
        old_reports = [json.loads(released.run(plane, *each, "-o", "json")) for each in REPORTS]
        # The new command line reads the old server's settings: it does not fall back on the defaults.
        assert [report(plane, *each)["notes"] for each in REPORTS[:2]] == [[], []]

        # As in a rolling update, the new version is ready before the old one stops.
        with Server(plane, *scene.FLAGS, "--snapshots") as new:
            assert old.stop() == 0
            eventually(lambda: metric(new, "tidegate_leader") == 1)
            wait_until_every_controller_has_worked(plane)
            reload.apply(scene.config("good evening"), scene.deployment("api"), scene.deployment("legacy"))
            assert snapshot() == before
            for arguments, old_report in zip(REPORTS, old_reports, strict=True):
                assert keys_in(old_report) <= keys_in(report(plane, *arguments))

            for step in (1, 2):
                site.wait_for_step(step, "web:2")
                said = released.run(plane, "rollout", "approve", "web", "-n", "shop")
                assert f"step {step} " in said
            released.run(plane, "rollout", "status", "web", "-n", "shop", "--watch")
            eventually(lambda: site.status.phase == "Healthy" and site.serves("web:2"))
            site.assert_no_trace()

            if protected:
                finish_under_the_label(plane, released, protected)

            shared.abort()
            eventually(lambda: shared.canary_share == 0)
            for each in sets:
                assert each.command("promote", "web", "--full").returncode == 0
                each.wait_for_condition("Succeeded", "Promoted")
                assert set(images(each)) == {"web:2"}

            [pod] = jobs.get("pods")["items"]
            jobs("patch", "pod", name_of(pod), "--type=merge", '--patch={"metadata":{"finalizers":null}}')
            old_uid = old_job["metadata"]["uid"]
            eventually(
                lambda: [each for each in jobs.get("jobs")["items"] if each["metadata"]["uid"] != old_uid]
            )

            assert list(map(fingerprint, places[:4])) == before[:4]
            replica_sets = len(reload.get("replicasets")["items"])
            reload.apply(scene.config("good night"))
            eventually(lambda: len(reload.get("replicasets")["items"]) == replica_sets + 2)
            assert [line for line in new.log_lines() if line["level"] == "error"] == []
