"""Snapshots on a real control plane. A pod's config is whatever its references lead to."""

import asyncio
import json
import shlex

import pytest

from cluster.api import Api
from controller.snapshots.clean_up import clean_up
from rules.config.references import references
from tests.reload.objects import OPT_IN, config_map, env_from, secret, state, workload
from tests.reload.watching import settle
from tests.rollouts.site import Site, rollout
from tests.snapshots.objects import FLAGS, SNAPSHOT, copies, pods, running, seen_by
from tests.support import ROOT, assert_no_diff, events, events_about, eventually

USES = env_from("configmap/web")


@pytest.fixture(autouse=True)
def _snapshots_on(serve):
    serve(*FLAGS)


def config(value):
    return config_map("web", {"n": value}, labels={"app.kubernetes.io/instance": "shop"})


def explain(plane, kubectl, *arguments):
    done = plane.tidegate("explain", *arguments, "-n", kubectl.namespace)
    assert done.returncode == 0, done.stderr
    return done.stdout


def until_running(kubectl, app, *wanted):
    def check():
        assert running(kubectl, app) == sorted(wanted)
        return True

    eventually(check)


def test_every_kind_reads_copies_and_an_undo_brings_back_image_and_config(plane, kubectl):
    kinds = {"deploy": "Deployment", "sts": "StatefulSet", "ds": "DaemonSet", "job": "Job", "cj": "CronJob"}
    undoable = ["deploy", "sts", "ds"]
    asks = OPT_IN | {"tidegate.dev/snapshot": "configmap/.*, secret/named"}
    uses = env_from("configmap/web", "secret/named", "secret/other")

    def apps(image, names):
        return [workload(name, uses, asks, kind=kinds[name], image=image) for name in names]

    kubectl.apply(config("good"), secret("named", {"s": "old-password"}), secret("other", {"t": "1"}))
    kubectl.send("apply", "--dry-run=server", objects=apps("app:1", ["deploy"]))
    assert copies(kubectl) == {}
    assert kubectl.apply(*apps("app:1", kinds)).stderr == ""
    kubectl("create", "job", "first", "--from=cronjob/cj")
    for name in kinds:
        until_running(kubectl, name, ("app:1", "good"))
    (copy,), (named,) = copies(kubectl).values(), copies(kubectl, "secrets")
    assert copy["immutable"] and copy["metadata"]["labels"] == {"tidegate.dev/snapshot-of": "web"}
    for name in kinds:
        read = references(pods(kubectl, name)[0]["spec"]).keys()
        assert read == {f"configmap/{copy['metadata']['name']}", f"secret/{named}", "secret/other"}
    assert_no_diff(kubectl, apps("app:1", kinds))

    kubectl.apply(config("bad"), secret("named", {"s": "new-password"}), *apps("app:2", undoable))
    until_running(kubectl, "job", ("app:1", "bad"))
    for name in undoable:
        until_running(kubectl, name, ("app:2", "bad"))
        eventually(lambda name=name: kubectl.get(name, name)["status"].get("observedGeneration", 0) > 1)
    assert running(kubectl, "cj") == [("app:1", "good")]
    for name in "sts", "cj":
        shown = explain(plane, kubectl, f"{name}/{name}", "--diff", "--from=1")
        assert "  n: changed\n    -good\n    +bad\nsecret/named\n  s: changed\n" in shown
    assert "password" not in explain(plane, kubectl, "deploy/deploy", "--diff", "-o", "json")

    for name in undoable:
        assert "differ" in kubectl.run("rollout", "undo", f"{name}/{name}", "--to-revision=1").stderr
    settle(kubectl)
    for name in undoable:
        until_running(kubectl, name, ("app:1", "good"))
    assert seen_by(kubectl, pods(kubectl, "sts")[0])["s"] == "old-password"
    assert events_about(kubectl, "ConfigUndone", *undoable).keys() == set(undoable)
    report = json.loads(explain(plane, kubectl, "deploy/deploy", "-o", "json"))
    assert [each["status"] for each in report["sources"]] == ["undone", "undone", "current"]
    assert [each["status"] for each in report["snapshot"]["copies"]] == ["differs", "differs"]

    kubectl("set", "image", "deploy/deploy", "app=app:3")
    until_running(kubectl, "deploy", ("app:3", "bad"))
    kubectl.apply(config("mended"))
    until_running(kubectl, "deploy", ("app:3", "mended"))
    until_running(kubectl, "sts", ("app:1", "mended"))


def test_both_undos_bring_back_image_and_config_under_a_rollout(plane, kubectl):
    def app(image):
        return workload("web", USES, SNAPSHOT, image=image)

    site = Site(plane, kubectl)
    kubectl.apply(config("good"), app("app:1"), rollout({"replicas": 1}, routing=None))
    eventually(lambda: site.status.phase == "Healthy" and site.serves("app:1"))
    kubectl.apply(config("bad"), app("app:2"))
    site.wait_for_step(1, "app:2")
    until_running(kubectl, "web", ("app:1", "good"), ("app:2", "bad"))
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    until_running(kubectl, "web", ("app:2", "bad"))

    kubectl("rollout", "undo", "deployment/web")
    until_running(kubectl, "web", ("app:1", "good"))
    assert "configmap/web" in site.wait_for_event("ConfigUndone")[0]
    eventually(lambda: site.status.release is None)

    kubectl.apply(config("worse"))
    site.wait_for_step(1, "app:1")
    site.approve()
    until_running(kubectl, "web", ("app:1", "worse"))
    eventually(lambda: site.status.release is None)
    # Only the Rollout's record is left to keep the earlier copy.
    kubectl("patch", "deployment/web", "--patch", '{"spec": {"revisionHistoryLimit": 0}}')
    eventually(lambda: len(site.own_replica_sets()) == 1)
    before = copies(kubectl)
    kubectl.apply(
        config_map("other", {}), workload("other", env_from("configmap/other"), SNAPSHOT, replicas=0)
    )
    kubectl("delete", "deployment/other")
    eventually(lambda: copies(kubectl).keys() == before.keys())

    done = site.command("undo", "web")
    assert done.returncode == 0, done.stderr
    until_running(kubectl, "web", ("app:1", "good"))
    settle(kubectl)
    eventually(lambda: site.status.phase == "Healthy" and not site.paused)
    assert running(kubectl, "web") == [("app:1", "good")]


def test_a_copy_comes_back_while_it_can_and_goes_when_nothing_needs_it(kubectl):
    kubectl.apply(config("one"), workload("web", USES, SNAPSHOT, revisionHistoryLimit=1))
    until_running(kubectl, "web", ("app:1", "one"))
    ((first, stored),) = copies(kubectl).items()
    kubectl("delete", "configmap", first, "--wait=false")
    eventually(lambda: (again := copies(kubectl).get(first)) and again["metadata"] != stored["metadata"])

    for value in "two", "three":
        kubectl.apply(config(value))
        until_running(kubectl, "web", ("app:1", value))
    eventually(lambda: first not in copies(kubectl))
    kept = {each["data"]["n"]: name for name, each in copies(kubectl).items()}
    assert kept.keys() == {"two", "three"}

    # The copy of a kept revision is lost for good, and its name is taken.
    kubectl("delete", "configmap", kept["two"])
    kubectl.apply(config_map(kept["two"], {"n": "planted"}))
    undo = "rollout", "undo", "deployment/web"
    eventually(lambda: "is not Tidegate's" in kubectl.run(*undo, "--dry-run=server").stderr)
    kubectl(*undo)
    (event,) = eventually(lambda: events(kubectl, "SnapshotMissed"))
    until_running(kubectl, "web", ("app:1", "three"))
    assert event["involvedObject"]["name"] == pods(kubectl, "web")[0]["metadata"]["name"]
    eventually(lambda: events(kubectl, "SnapshotUnavailable"))

    kubectl("delete", "deployment/web")
    eventually(lambda: copies(kubectl) == {})
    assert kubectl.get("configmap", kept["two"])["data"] == {"n": "planted"}


def test_opting_in_or_out_restarts_nothing_and_a_full_quota_stops_no_pod(plane, kubectl):
    kubectl.apply(config("one"), workload("web", USES))
    until_running(kubectl, "web", ("app:1", "one"))
    template = kubectl.get("deploy/web")["spec"]["template"]
    assert "next rollout" in kubectl.apply(workload("web", USES, SNAPSHOT)).stderr
    settle(kubectl)
    assert kubectl.get("deploy/web")["spec"]["template"] == template
    assert "the next rollout makes one" in explain(plane, kubectl, "deploy/web")

    kubectl("create", "quota", "full", "--hard=configmaps=1")
    eventually(lambda: kubectl.get("quota", "full").get("status", {}).get("used"))
    assert "last room" in kubectl.apply(workload("web", USES, SNAPSHOT, image="app:2")).stderr
    until_running(kubectl, "web", ("app:2", "one"))
    name = pods(kubectl, "web")[0]["metadata"]["name"]
    rows = json.loads(explain(plane, kubectl, "deploy/web", "-o", "json"))["snapshot"]["copies"]
    assert any(row["status"] == "live" and name in row["pods"] for row in rows)
    kubectl("delete", "quota", "full")
    kubectl("delete", "pod", name)
    eventually(
        lambda: [pod for pod in pods(kubectl, "web") if "configmap/web" not in references(pod["spec"])]
    )

    template = kubectl.get("deploy/web")["spec"]["template"]
    kubectl.apply(workload("web", USES, {}, image="app:2"))
    assert kubectl.get("deploy/web")["spec"]["template"] == template
    kubectl.apply(workload("web", USES, {}, image="app:3"))
    until_running(kubectl, "web", ("app:3", "one"))
    assert "configmap/web" in references(pods(kubectl, "web")[0]["spec"])


def test_with_tidegate_gone_pods_start_and_the_copies_in_use_stay(plane, kubectl, serve):
    kubectl.apply(config("one"), workload("web", USES, SNAPSHOT))
    until_running(kubectl, "web", ("app:1", "one"))
    kubectl.apply(config("two"))
    until_running(kubectl, "web", ("app:1", "two"))
    kubectl("rollout", "undo", "deployment/web")
    until_running(kubectl, "web", ("app:1", "one"))
    eventually(lambda: len(kubectl.get("pods")["items"]) == 1)
    assert state(kubectl.get("deploy/web"))["rejected"]
    serve.stop()

    async def uninstall():
        async with Api.connect(str(plane.kubeconfig)) as api:
            return await clean_up(api, "tidegate-system")

    told = asyncio.run(uninstall())
    (warning,) = (line for line in told if f" {kubectl.namespace}/" in line)
    assert f"Deployment {kubectl.namespace}/web will get other config" in warning
    assert [each["data"] for each in copies(kubectl).values()] == [{"n": "one"}]
    kubectl("scale", "deploy/web", "--replicas=2")
    until_running(kubectl, "web", ("app:1", "one"), ("app:1", "two"))


def test_the_manuals_example_works_as_pasted(plane, kubectl, monkeypatch):
    monkeypatch.chdir(ROOT)
    section = (ROOT / "docs/reload.md").read_text().partition("## Each revision keeps its config")[2]
    block = section.partition("```sh\n")[2].partition("```")[0]
    shown = ""
    for program, *arguments in (shlex.split(line, comments=True) for line in block.splitlines()):
        if program == "kubectl":
            kubectl(*arguments)
        else:
            shown = explain(plane, kubectl, *arguments[1:])
    assert "-30s" in shown and "+30ms" in shown
    assert "an undo rejected its content" in explain(plane, kubectl, "deploy/cart")


def test_a_pod_whose_account_lists_its_secrets_reads_the_live_one(kubectl):
    strict = {"name": "strict", "annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": strict, "secrets": [{"name": "db"}]}
    asks, uses = (
        SNAPSHOT | {"tidegate.dev/snapshot": "secret/db, configmap/app"},
        env_from("secret/db", "configmap/app"),
    )
    kubectl.apply(account, secret("db", {"n": "1"}), config_map("app", {"m": "1"}))
    kubectl.apply(workload("app", uses, asks, pod={"serviceAccountName": "strict"}))
    [pod] = eventually(lambda: pods(kubectl, "app"))
    of_secret, of_config = pod["spec"]["containers"][0]["envFrom"]
    assert of_secret["secretRef"]["name"] == "db" and of_config["configMapRef"]["name"].startswith("app-tg-")
