"""Stable pods keep their config under a Rollout, with default settings and no snapshot annotation."""

import pytest

from rules.config.references import references
from rules.kube.objects import name_of
from tests.reload.objects import OPT_IN, config_map, env_from, env_key, secret, state, workload
from tests.rollouts.site import Site, rollout
from tests.snapshots.objects import FLAGS, copies, pods, seen_by
from tests.support import events, eventually

QUICK = OPT_IN | {"tidegate.dev/reload-settle": "0s"}
USES = env_from("configmap/web", "secret/db")


class App(Site):
    def start(self, *objects):
        self.kubectl.apply(*objects, rollout({"replicas": 1}, routing=None))
        eventually(lambda: self.status.phase == "Healthy" and self.serves("app:1") and self.records)

    def start_following(self, **fields):
        app = workload("web", USES, QUICK, **fields)
        self.start(config_map("web", {"n": "good"}), secret("db", {"s": "1"}), app)
        eventually(lambda: copies(self.kubectl) and copies(self.kubectl, "secrets"))

    @property
    def records(self):
        return self.get("ControllerRevision", "")

    def stable(self):
        return [pod for pod in pods(self.kubectl, "web") if name_of(pod) in self.pods()]

    def replaced(self):
        """A new stable pod, in place of the one that there was."""
        (old,) = map(name_of, self.stable())
        self.kubectl("delete", "pod", old, "--wait=false")
        return eventually(lambda: [pod for pod in self.stable() if name_of(pod) != old])[0]

    def until_stable_reads(self, **values):
        def check():
            assert [seen_by(self.kubectl, pod) for pod in self.stable()] == [values]
            return True

        eventually(check)

    def promote(self):
        self.approve()
        self.wait_for_condition("Succeeded", "Promoted")
        self.wait_for_condition("Ready", "UpToDate")


@pytest.fixture
def app(server, plane, kubectl):
    return App(plane, kubectl)


def test_aborted_config_reaches_no_stable_pod_and_a_rotation_ships_without_it(app, kubectl):
    kubectl.apply(secret("tls", {}))
    app.start_following(pod={"volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]})
    assert len(app.own_replica_sets()) == 1

    kubectl.apply(config_map("web", {"n": "bad"}))
    app.wait_for_step(1)
    pod = app.replaced()
    assert seen_by(kubectl, pod) == {"n": "good", "s": "1"} and "secret/tls" in references(pod["spec"])
    app.abort()

    kubectl.apply(secret("db", {"s": "2"}))
    app.wait_for_step(1)
    app.promote()
    app.until_stable_reads(n="good", s="2")
    assert list(state(app.get("Deployment"))["rejected"]) == ["configmap/web"]
    refused = app.command("undo", "web")
    assert refused.returncode == 1 and "Secret" in refused.stderr


def test_a_config_change_that_comes_with_the_rollout_is_protected(app, kubectl):
    slow = workload("web", USES, OPT_IN | {"tidegate.dev/reload-settle": "1h"})
    kubectl.apply(config_map("web", {"n": "good"}), secret("db", {"s": "1"}), slow)
    eventually(lambda: app.serves("app:1"))
    kubectl.apply(config_map("web", {"n": "bad"}), rollout({"replicas": 1}, routing=None))
    eventually(lambda: copies(kubectl))
    kubectl.apply(workload("web", USES, QUICK))
    app.wait_for_step(1)
    assert seen_by(kubectl, app.replaced())["n"] == "good"


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_an_abort_in_place_brings_back_the_config_and_lets_a_rotation_ship(app, kubectl, kind):
    def until_pod_reads(**values):
        eventually(lambda: [seen_by(kubectl, pod) for pod in pods(kubectl, "web")] == [values])

    plan = rollout({"replicas": 1}, routing=None, workload={"kind": kind}, enableExtraWorkloadForCanary=False)
    kubectl.apply(
        config_map("web", {"n": "good"}),
        secret("db", {"s": "1"}),
        workload("web", USES, QUICK, kind=kind),
        plan,
    )
    app.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: copies(kubectl) and copies(kubectl, "secrets"))
    kubectl.apply(config_map("web", {"n": "bad"}))
    eventually(lambda: app.status.current_step_state == "StepPaused")
    until_pod_reads(n="bad", s="1")
    app.abort()
    until_pod_reads(n="good", s="1")
    kubectl.apply(secret("db", {"s": "2"}))
    until_pod_reads(n="good", s="2")


def test_a_secret_that_rotates_under_an_aborted_image_reaches_the_stable_pods(app, kubectl):
    app.start_following()
    kubectl.apply(workload("web", USES, QUICK, image="app:2"))
    app.wait_for_step(1)
    app.abort()

    kubectl.apply(secret("db", {"s": "2"}))
    app.wait_for_event("Restarted")
    app.until_stable_reads(n="good", s="2")
    assert app.serves("app:1") and app.status.release is None

    before = app.pods()
    kubectl.apply(workload("web", USES, QUICK))
    app.wait_for_condition("Ready", "UpToDate")
    assert app.pods() == before


def test_a_workload_that_is_made_again_after_an_abort_gets_its_stable_config_back(app, kubectl):
    app.start_following()
    kubectl.apply(config_map("web", {"n": "bad"}))
    app.wait_for_step(1)
    app.abort()
    before = app.pods()
    kubectl.send("replace", "--force", objects=[workload("web", USES, QUICK)])
    eventually(lambda: not app.pods() & before)
    app.until_stable_reads(n="good", s="1")


def test_what_an_apply_prunes_stays_for_the_stable_pods_and_then_goes(plane, kubectl, serve):
    def release(number, key):
        uses = env_from(f"configmap/web-{number}", f"secret/db-{number}") | env_key("configmap/keys", key)
        pod = {"serviceAccountName": f"web-{number}"}
        return [
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": f"web-{number}"}},
            config_map(f"web-{number}", {"n": str(number)}),
            secret(f"db-{number}", {"s": str(number)}),
            config_map("keys", {key: "set"}),
            workload("web", uses, {}, pod=pod),
        ]

    serve(*FLAGS)
    app, old = App(plane, kubectl), ["serviceaccount/web-1", "configmap/web-1", "secret/db-1"]
    app.start(*release(1, "old"))
    # Argo CD prunes first.
    kubectl("delete", old[2], "--wait=false")
    kubectl.apply(*release(2, "new"))
    kubectl("delete", *old[:2], "--wait=false")
    app.wait_for_step(1)
    eventually(lambda: len(events(kubectl, "PrunedConfigKept")) == 4)
    # As when its container restarts, and does not find its key.
    (first,) = app.pods()
    unready = '--patch={"status": {"conditions": [{"type": "Ready", "status": "False"}]}}'
    kubectl("patch", "pod", first, "--subresource=status", unready)
    eventually(lambda: first not in app.pods())
    app.until_stable_reads(n="1", s="1", old="set")

    app.promote()
    kinds = "configmaps", "secrets", "serviceaccounts"
    eventually(lambda: not any(kubectl.get(k, "--selector=tidegate.dev/kept-for")["items"] for k in kinds))


def test_deleting_a_secret_that_the_template_names_revokes_its_copies(plane, kubectl, serve):
    serve(*FLAGS)
    app = App(plane, kubectl)
    app.start_following()
    kubectl("annotate", "secret/db", "tidegate.dev/guard=false")
    kubectl("delete", "secret/db")
    # The webhook learns of the deletion from its watch, well before the copies go.
    eventually(lambda: "secret/db" in references(app.replaced()["spec"]))
    assert copies(kubectl, "secrets")
    app.wait_for_event("SnapshotRevoked")
    eventually(lambda: app.get("Secret", "") == [])


def test_a_pod_made_while_the_webhook_was_down_is_replaced_and_no_other(plane, kubectl, serve):
    serve(*FLAGS)
    app = App(plane, kubectl)
    app.start_following()
    first = app.pods()
    kubectl.apply(config_map("web", {"n": "bad"}))
    app.wait_for_step(1)
    app.abort()
    serve.stop()
    kubectl("scale", "deployment/web", "--replicas=2")
    (stray,) = eventually(lambda: app.pods() - first)

    serve(*FLAGS)
    (new,) = eventually(lambda: [pod for pod in app.stable() if name_of(pod) not in {*first, stray}])
    assert seen_by(kubectl, new)["n"] == "good" and first < app.pods()
    assert [stray in each for each in app.wait_for_event("StrayPodReplaced")] == [True]


def test_pods_from_before_the_rollout_are_not_restarted_and_their_mounted_files_are_named(app, kubectl):
    mounts = {"volumeMounts": [{"name": "config", "mountPath": "/config"}]}
    volumes = {"volumes": [{"name": "config", "configMap": {"name": "web"}}]}
    kubectl.apply(config_map("web", {"n": "good"}), workload("web", mounts, QUICK, pod=volumes))
    (first,) = eventually(app.pods)
    app.start()
    eventually(lambda: copies(kubectl))
    note = app.command("status", "web").stderr
    assert app.pods() == {first} and first in note and "tidegate rollout restart web" in note
    app.command("restart", "web")
    app.wait_for_event("Restarted")
    assert app.command("status", "web").stderr == ""


def test_copies_leave_room_under_a_quota(server, kubectl):
    kubectl("create", "quota", "few", "--hard=configmaps=7")
    eventually(lambda: kubectl.get("quota", "few").get("status", {}).get("used"))
    asks = QUICK | {"tidegate.dev/snapshot": "true"}
    for number in range(7):
        objects = (
            config_map("web", {"n": str(number)}),
            workload("web", env_from("configmap/web"), asks, image=f"app:{number}"),
        )
        kubectl.apply(*objects)
        eventually(lambda n=str(number): [seen_by(kubectl, pod)["n"] for pod in pods(kubectl, "web")] == [n])
        eventually(lambda: int(kubectl.get("quota", "few")["status"]["used"]["configmaps"]) <= 5)
    kubectl.apply(config_map("unrelated", {}))
    kept = {each["data"]["n"] for each in copies(kubectl).values()}
    assert "6" in kept and "0" not in kept
