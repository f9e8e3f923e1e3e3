"""`make flux-test`: Flux's own controllers release an app from git, set up by the recipes.

The file's name keeps it out of `make test`, which has no Flux. The chosen cases run side by side.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

from rules.changes import waits_for
from rules.config.names import KEPT_FOR
from rules.kube.objects import is_ready, labels_of, name_of, uid_of, with_value
from tests import crds
from tests.pipelines.flux_tools import CONTROLLERS, HelmRelease, Kustomization, running_flux
from tests.pipelines.repository import git_server
from tests.rollouts import builders
from tests.servers import Server
from tests.support import eventually

# More would leave two cores so far behind that Tidegate misses its own deadlines.
AT_ONCE = 16


def paused(app):
    """Waits until the newest commit waits for approval, and Flux for that."""
    app.wait_for_condition("Reconciling", "WaitingForApproval")
    app.wait_for("waiting")


def is_at_rest(app, image):
    """Without waiting, for Flux has reported success."""
    pods = [pod for pod in app.get("Pod", "") if "deletionTimestamp" not in pod["metadata"]]
    assert app.status.release is None and app.status.condition("Ready").status == "True", app.status
    return {(pod["spec"]["containers"][0]["image"], is_ready(pod)) for pod in pods} == {(image, True)}


def promote(app, image):
    pods = app.pods()
    assert app.verdict == "waiting"
    app.approve()
    app.wait_for("succeeded")
    assert is_at_rest(app, image) and app.status.last_outcome == "Promoted"
    eventually(lambda: not pods & app.pods())


def outcomes(app):
    return [each.outcome for each in app.status.history if each.outcome != "Stable"]


def good(app):
    """An image, with another commit in mid-release, and then config alone."""
    app.install()
    app.push(app.objects("web:2"))
    paused(app)
    canary = app.pods(canary=True)
    app.push_something_else()
    paused(app)
    assert (app.pods(canary=True), app.canary_share) == (canary, 20) and app.pin
    promote(app, "web:2")

    app.push(app.objects("web:2", "2"))
    paused(app)
    promote(app, "web:2")
    assert outcomes(app) == ["Promoted"] * 2


def bad(app):
    """An image that fails and stays in git for another commit, and config that is aborted."""
    app.install()
    pods = app.pods()
    app.set_deadline(3)
    app.push(app.objects("never-ready"))
    app.wait_for("failed")
    app.push_something_else()
    app.wait_for("failed")
    app.push(app.objects())
    app.wait_for("succeeded")
    app.set_deadline(600)

    app.push(app.objects(value="bad"))
    paused(app)
    app.abort()
    app.wait_for("failed")
    app.revert()
    app.wait_for("succeeded")
    assert is_at_rest(app, "web:1") and app.pods() == pods
    assert outcomes(app) == ["ProgressDeadlineExceeded", "Aborted"]


def reverted(app):
    """In mid-release, while Flux waits. Then the app is deleted in mid-release."""
    app.install()
    pods = app.pods()
    for objects in app.objects("web:2"), app.objects(value="2"):
        app.push(objects)
        paused(app)
        app.revert()
        app.wait_for("succeeded")
        assert is_at_rest(app, "web:1") and app.pods() == pods
        assert not (app.canary_share or app.pin or app.get("Deployment", "web-canary"))
    assert outcomes(app) == ["RolledBack"] * 2

    app.push(app.objects("web:2"))
    paused(app)
    app.kubectl("delete", app.kind, "web", "--wait=false")
    kinds = ("Deployment", "Service", "HTTPRoute", "Pod")
    eventually(lambda: not any(app.get(kind, "") for kind in kinds))
    eventually(lambda: not app.kubectl.get(app.kind)["items"] and not (app.written and app.rollouts()))


def drift(app):
    """Flux compares git with the cluster all the time: at rest, at a step, after an abort and an undo."""
    app.install(**dict(app.correcting_drift))
    app.assert_flux_sees_no_drift()
    app.push(app.objects("web:2", "2"))
    app.wait_for_step(1, "web:2")
    app.assert_flux_sees_no_drift()
    assert app.canary_share == 20 and app.pin and app.paused
    app.abort()
    app.wait_for_condition("Stalled", "Aborted")
    app.assert_flux_sees_no_drift()

    assert app.command("retry", app.rollout).returncode == 0
    app.wait_for_step(1, "web:2")
    app.approve()
    app.wait_for_condition("Ready", "UpToDate")
    assert app.command("undo", app.rollout).returncode == 0
    eventually(lambda: app.status.condition("Stalled") and app.image == "web:2" and app.serves("web:1"))
    app.assert_flux_sees_no_drift()
    assert app.serves("web:1") and app.status.release is None


def pruned(app):
    """Config gets a new name, as from a configMapGenerator, so Flux deletes what the stable pods read."""

    def named(name):
        config, workload, *others = app.objects(value=name)
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        container["env"][0]["valueFrom"]["configMapKeyRef"]["name"] = name
        return [with_value(config, ("metadata", "name"), name), workload, *others]

    app.install(named("one"))
    pods, original = app.pods(), uid_of(app.get("ConfigMap", "one"))
    app.push(named("two"))
    paused(app)
    eventually(lambda: KEPT_FOR in labels_of(app.get("ConfigMap", "one")))
    made = [
        obj
        for kind in ("Deployment", "Service", "ConfigMap", "ControllerRevision")
        for obj in app.get(kind, "")
        if name_of(obj) not in ("web", "two", "kube-root-ca.crt")
    ]
    assert len(made) >= 4 and original not in map(uid_of, made)
    assert [key for obj in made for key in labels_of(obj) if "fluxcd.io" in key] == []

    app.revert()
    app.wait_for("succeeded")
    assert is_at_rest(app, "web:1") and app.pods() == pods
    app.push(named("three"))
    paused(app)
    promote(app, "web:1")


def mistyped(app):
    """A Service, and then a route, that would lose its pods. Neither changes the Deployment."""
    app.install()
    typos = (
        builders.service(selector={"app": "wbe"}),
        builders.http_route(builders.rule(builders.backend("wbe"))),
    )
    for typo in typos:
        app.push([typo if obj["kind"] == typo["kind"] else obj for obj in app.objects()])
        app.wait_for("failed")
        app.revert()
        app.wait_for("succeeded")
        assert is_at_rest(app, "web:1") and not waits_for(app.get(typo["kind"]))


def overdue(app):
    """Flux gives up and tries again, while the release waits for approval."""
    app.install()
    app.kubectl("patch", app.kind, "web", "--type=merge", "-p", json.dumps({"spec": dict(app.impatient)}))
    app.push(app.objects("web:2"))
    app.wait_for_step(1, "web:2")
    canary = app.pods(canary=True)
    eventually(lambda: app.verdict == "failed" and "timeout waiting" in str(app.report))
    eventually(lambda: app.verdict == "waiting")
    assert app.pods(canary=True) == canary
    app.approve()
    eventually(lambda: app.verdict == "succeeded")
    assert is_at_rest(app, "web:2") and outcomes(app) == ["Promoted"]


def stateful(app):
    """While it is held, its own status may look like success."""
    in_place(app, "StatefulSet", "sts")


def daemon(app):
    """Its abort puts the stable template back, so the revert in git changes nothing."""
    in_place(app, "DaemonSet", "ds")


def in_place(app, kind, word):
    def objects(*arguments):
        result = app.objects(*arguments)
        result[1]["kind"] = kind
        if kind == "DaemonSet":
            del result[1]["spec"]["replicas"]
        return result

    app.rollout = app.rollout.replace("deploy", word)
    app.install(objects())
    app.push(objects("web:1", "2"))
    paused(app)
    app.approve()
    app.wait_for("succeeded")
    assert is_at_rest(app, "web:1") and outcomes(app) == ["Promoted"]
    app.set_deadline(3)
    app.push(objects("never-ready", "2"))
    app.wait_for("failed")
    app.revert()
    app.wait_for("succeeded")
    assert is_at_rest(app, "web:1")


def remediated(app):
    """Flux rolls back and upgrades again, which must not ship what a person has aborted."""
    app.install(upgrade={"remediation": {"retries": 1}})
    pods = app.pods()
    app.push(app.objects(value="bad"))
    paused(app)
    app.abort()
    eventually(lambda: "RetriesExceeded" in str(app.report["conditions"]) or len(outcomes(app)) > 1)
    assert outcomes(app) == ["Aborted"] and app.report["upgradeFailures"] == 2
    assert is_at_rest(app, "web:1") and app.pods() == pods and app.get("ConfigMap")["data"]["A"] == "1"


TOOLS = Kustomization, HelmRelease
CASES = {
    f"{scenario.__name__}-{tool.kind.lower()}-{'written' if written else 'label'}": (scenario, tool, written)
    for scenario, tool, written in (
        *product((good, bad, reverted, drift, pruned), TOOLS, (True, False)),
        *product((mistyped, overdue, stateful, daemon), TOOLS, [False]),
        *product([remediated], [HelmRelease], (True, False)),
    )
}


@pytest.fixture(scope="module")
def programs():
    folder = Path(os.environ.get("TIDEGATE_TEST_FLUX", "")).resolve()
    if missing := [name for name in (*CONTROLLERS, "crds") if not (folder / name).exists()]:
        pytest.exit(f"{folder} lacks {', '.join(missing)}: make flux-test FLUX=/path/to/folder", returncode=2)
    return folder


@pytest.fixture(scope="module")
def runs(request, programs, cluster):
    chosen = [item.callspec.params["case"] for item in request.session.items if item.module is request.module]
    crds.install(cluster.kubectl, "gateway")

    def run(case):
        scenario, tool, written = CASES[case]
        scenario(tool(cluster, new_repository, case, written=written))

    with (
        Server(cluster),
        git_server(cluster.folder / "git") as new_repository,
        running_flux(cluster, programs),
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        yield {case: pool.submit(run, case) for case in chosen}


@pytest.mark.parametrize("case", CASES)
def test_flux(runs, case):
    runs[case].result()
