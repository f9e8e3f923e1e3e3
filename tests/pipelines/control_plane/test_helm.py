"""Helm 3, and the cases in which Helm 4 is no better. Each case has a namespace, and all run side by side."""

import contextlib
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.resources import ROLLOUTS
from rules.changes import waits_for
from tests import crds
from tests.pipelines.app import App
from tests.pipelines.helm import Helm
from tests.rollouts import builders
from tests.rollouts.site import ROLLOUT, deployment, rollout
from tests.support import eventually
from tidegate.sandbox.programs import HELM, HELM_3

MIGRATION = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "migrate", "annotations": {"helm.sh/hook": "pre-upgrade"}},
    "spec": {
        "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "runs-once"}]}}
    },
}


def at_the_step(app, verb):
    """For `meanwhile`."""

    def steer():
        ready = app.status.condition("Ready")
        return ready.reason == "WaitingForApproval" and (verb() or True)

    return steer


def succeeded(done):
    assert done.returncode == 0, done.stdout
    return done.stdout


def failed(done, *words):
    assert done.returncode == 1 and all(word in done.stdout for word in words), done.stdout


def is_stable(app, image):
    """Without waiting, for Helm has returned."""
    status = app.status
    assert status.condition("Ready").status == "True" and not status.release, status
    return app.serves(image) and not app.paused


def stable_pods(app):
    return {name for name in app.pods() if not name.startswith(("web-wait", "migrate"))}


def good_and_bad_releases_and_each_way_back(app, helm):
    helm.install(app.objects())
    succeeded(helm.upgrade(app.objects("web:2"), "--wait", meanwhile=at_the_step(app, app.approve)))
    assert is_stable(app, "web:2")
    pods = eventually(lambda: len(stable_pods(app)) == 2 and stable_pods(app))

    app.set_deadline(3)
    for _ in ("it is tried", "it is rejected already, and Helm writes nothing"):
        failed(helm.upgrade(app.objects("never-ready")), "were not ready within progressDeadlineSeconds")
    succeeded(helm.run("rollback", "web", "2"))
    assert is_stable(app, "web:2")
    app.set_deadline(600)

    done = helm.upgrade(app.objects("web:2", "bad"), "--atomic", meanwhile=at_the_step(app, app.abort))
    failed(done, "was aborted", "has been rolled back")
    assert is_stable(app, "web:2") and app.get("ConfigMap")["data"]["A"] == "1"

    assert "Helm has not waited" in succeeded(helm.upgrade(app.objects("web:3"), "--no-hooks", "--wait"))
    app.wait_for_condition("Reconciling", "WaitingForApproval")
    succeeded(helm.upgrade(app.objects("web:2")))
    assert is_stable(app, "web:2") and app.status.last_outcome == "RolledBack"
    assert stable_pods(app) == pods


def a_rollback_succeeds_though_the_abort_has_left_it_nothing_to_write(app, helm):
    def chart(image):
        daemons = deployment(image) | {"kind": "DaemonSet"}
        del daemons["spec"]["replicas"]
        return [daemons]

    app.rollout = "protect.ds.web"
    succeeded(helm.upgrade(chart("web:1"), "--wait"))
    app.wait_for_condition("Ready", "UpToDate")
    app.set_deadline(3)
    for _ in ("it is tried", "it is rejected already"):
        failed(
            helm.upgrade(chart("never-ready"), "--atomic"), "were not ready within", "has been rolled back"
        )
        assert app.status.condition("Ready").status == "True"
    assert [each.images for each in app.status.history].count(["never-ready"]) == 1


def a_timeout_aborts_and_the_next_upgrade_tries_again(app, helm):
    helm.install(app.objects())
    pods, chart = stable_pods(app), [*app.objects("web:2"), MIGRATION]
    # The hook's pod is left running, as it would be.
    helm.plays_hook = False
    done = helm.upgrade(chart, "--wait", "--timeout=15s")
    failed(done, "Helm has given up", "hook Job migrate ran before the release")
    assert "revision 2 of Helm release web" in app.wait_for_condition("Stalled", "UpgradeFailed").message
    assert stable_pods(app) == pods and not app.canary_share

    helm.plays_hook = bool(helm.hook)
    succeeded(helm.upgrade(chart, "--wait", meanwhile=at_the_step(app, app.approve)))
    assert is_stable(app, "web:2") and app.status.failed_upgrade is None


def a_waiting_change_is_taken_back_though_helm_sends_nothing(app, helm):
    workloads = [deployment(), builders.renamed(deployment(), "other")]
    for each in workloads:
        each["spec"]["template"]["metadata"]["labels"]["tier"] = "web"

    def chart(word):
        service = builders.service(selector={"tier": word})
        route = builders.http_route(builders.rule(builders.backend(word)))
        ingress = builders.ingress(builders.ingress_path(service=word))
        return [*workloads, rollout({"replicas": 1}, routing=None), service, route, ingress]

    kinds = ("Service", "HTTPRoute", "Ingress")
    succeeded(helm.upgrade(chart("web"), "--wait"))
    app.wait_for_condition("Ready", "UpToDate")
    before = [app.get(kind)["spec"] for kind in kinds]
    failed(helm.upgrade(chart("wbe")), "web waits")
    assert all(waits_for(app.get(kind)) for kind in kinds)
    succeeded(helm.upgrade(chart("web")))
    assert not any(waits_for(app.get(kind)) for kind in kinds)
    assert [app.get(kind)["spec"] for kind in kinds] == before


def a_quick_reinstall_keeps_its_rollout(app, helm):
    helm.install(app.objects())
    slow = [{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/slow"}]
    app.kubectl("patch", ROLLOUT, "--type=json", f"--patch={json.dumps(slow)}")
    old = app.get("Rollout")["metadata"]["uid"]
    succeeded(helm.run("uninstall", "web"))
    failed(helm.upgrade(app.objects()), "Rollout web is being deleted")

    # Now it goes while Helm is kept waiting.
    path, gone = ROLLOUTS.path(app.namespace, "web"), app.get("Rollout")
    gone["metadata"]["finalizers"] = []
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: time.sleep(2) or app.plane.kubectl.api.request("PUT", path, gone))
        helm.install(app.objects())
    assert app.get("Rollout")["metadata"]["uid"] != old


def client_side_helm_4_sees_config_alone_and_passes_no_repeated_failure(app, helm):
    helm.install(app.objects(), "--server-side=false")
    bad = app.objects(value="bad")
    failed(helm.upgrade(bad, "--wait", meanwhile=at_the_step(app, app.abort)), "was aborted")
    failed(helm.upgrade(bad, "--wait"), "the same as the last one", "was aborted")
    succeeded(helm.upgrade(app.objects(), "--wait"))
    app.wait_for_condition("Ready", "UpToDate")


@contextlib.contextmanager
def hanging_webhooks(app):
    """Helm's write of a Service labelled `slow` hangs for 30 s, or until the socket is closed."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        webhook = {
            "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
            "rules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["services"],
                    "operations": ["UPDATE"],
                }
            ],
            "objectSelector": {"matchLabels": {"slow": app.namespace}},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = "MutatingWebhookConfiguration"
        app.plane.kubectl.apply(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": app.namespace},
                "webhooks": [webhook | {"name": f"{name}.example.com"} for name in "abc"],
            }
        )
        try:
            yield silent
        finally:
            app.plane.kubectl("delete", kind, app.namespace)


def a_slow_upgrade_starts_no_release_of_its_config_alone(app, helm):
    with hanging_webhooks(app) as silent:
        helm.install(app.objects())
        objects = app.objects("web:2", "2")
        objects[2]["metadata"]["labels"] = {"slow": app.namespace}

        def meanwhile():
            if any(each["reason"] == "ReloadWaiting" for each in app.get("Event", "")):
                silent.close()
            return silent.fileno() < 0 and at_the_step(app, app.approve)()

        succeeded(helm.upgrade(objects, "--wait", meanwhile=meanwhile))
    assert is_stable(app, "web:2") and len(app.status.history) == 1


CASES = [
    (good_and_bad_releases_and_each_way_back, HELM_3, "written"),
    (good_and_bad_releases_and_each_way_back, HELM_3, "label"),
    (a_rollback_succeeds_though_the_abort_has_left_it_nothing_to_write, HELM_3, "label"),
    (a_timeout_aborts_and_the_next_upgrade_tries_again, HELM_3, "written"),
    (a_timeout_aborts_and_the_next_upgrade_tries_again, HELM, "label"),
    (a_waiting_change_is_taken_back_though_helm_sends_nothing, HELM_3, "written"),
    (a_quick_reinstall_keeps_its_rollout, HELM_3, "written"),
    (a_slow_upgrade_starts_no_release_of_its_config_alone, HELM, "label"),
]
if HELM != HELM_3:
    CASES.append((client_side_helm_4_sees_config_alone_and_passes_no_repeated_failure, HELM, "label"))


@pytest.mark.timeout(500)
def test_helm_is_told_the_truth_and_tidegate_follows_it(plane, server, tmp_path):
    crds.install(plane.kubectl, "gateway", "istio")

    def run(number, case, packages, how):
        app = App(plane, written=how == "written")
        try:
            case(app, Helm(app, tmp_path / str(number), packages, hook=packages == HELM_3))
        except Exception as error:
            error.add_note(f"in {case.__name__}, {packages[0]}, {how}, namespace {app.namespace}")
            raise
        finally:
            plane.kubectl.api.request(
                "DELETE", f"/apis/tidegate.dev/v1alpha1/rolloutpolicies/{app.namespace}"
            )
            plane.kubectl.api.request("DELETE", f"/api/v1/namespaces/{app.namespace}")

    with ThreadPoolExecutor(len(CASES)) as pool:
        runs = [pool.submit(run, number, *case) for number, case in enumerate(CASES)]
    if errors := [each.exception() for each in runs if each.exception()]:
        raise ExceptionGroup("cases failed", errors)
