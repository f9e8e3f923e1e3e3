"""`make argocd-test`: releases under Argo CD's own controller. The cases run side by side.

The file's name keeps it out of `make test`, which has no Argo CD.
"""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from controller.snapshots.reconciler import APPLY_SECONDS
from rules.changes import waits_for
from rules.kube.objects import dig, labels_of, uid_of
from tests import crds
from tests.pipelines.argocd_instance import BARE, ArgoApp, argo_cd, sync_of
from tests.pipelines.repository import git_server
from tests.protect.control_plane.test_label import config
from tests.rollouts import builders
from tests.rollouts.control_plane.test_in_place import images, workload
from tests.rollouts.site import FIFTH, rollout
from tests.support import ROOT, eventually
from tidegate.sandbox.server import Server

BAD = "never-ready"
SUCCESS = ("Synced", "Healthy")


def replaced(objects, *others):
    """With `others` in place of the objects of their kinds."""
    return [obj for obj in objects if obj["kind"] not in {each["kind"] for each in others}] + list(others)


def annotated(obj, **annotations):
    names = {f"argocd.argoproj.io/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": names}}


def route(app, *paths):
    """Server-side apply needs a list's defaults spelled out, the weight among them."""
    is_spelled_out = "syncOptions" in app.application["spec"]["syncPolicy"]
    backend = builders.backend(**{"group": "", "kind": "Service", "weight": 1} if is_spelled_out else {})
    return builders.http_route(*(builders.rule(backend, path=path) for path in ("/", *paths)))


def wait_for_approval(app, image):
    app.wait_for_step(1, image)
    app.shows("Synced", "Suspended")
    app.assert_no_fight()
    assert SUCCESS not in app.seen(), app.describe()


def promote(app, image):
    app.approve()
    app.shows(*SUCCESS)
    assert app.serves(image) and not app.paused


def revert(app, image):
    """The stable pods stay, and all else goes."""
    pods = app.pods()
    app.revert()
    app.shows(*SUCCESS)
    eventually(lambda: not (app.get("Deployment", "web-canary") or app.pin))
    assert (app.image, app.pods()) == (image, pods)


def fail(app, objects):
    app.set_deadline(3)
    app.push(objects)
    app.wait_for_condition("Succeeded", "ProgressDeadlineExceeded")


def images_behind_a_route(app):
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}

    def objects(image, *paths):
        others = route(app, *paths), builders.thing("policy/v1", "PodDisruptionBudget", budget)
        result = replaced(app.objects(image), *others)
        for plan in (obj for obj in result if obj["kind"] == "Rollout"):
            plan["spec"]["strategy"]["canary"]["sticky"] = {}
        return result

    app.install(objects("web:1"))
    app.push(objects("web:2"))
    wait_for_approval(app, "web:2")

    # A real change to the route is not hidden, and leaves the split in place.
    app.push(objects("web:2", "/new"))
    rules = eventually(
        lambda: [each for each in app.get("HTTPRoute")["spec"]["rules"] if "/new" in str(each)]
    )
    assert [each["name"] for each in rules[0]["backendRefs"]] == ["web", "web-canary"]
    wait_for_approval(app, "web:2")
    promote(app, "web:2")
    app.assert_no_fight()

    fail(app, objects(BAD, "/new"))
    app.shows("Synced", "Degraded")
    app.assert_no_fight()
    assert SUCCESS not in app.seen(), app.describe()
    revert(app, "web:2")


def config_behind_an_ingress(app):
    def objects(value):
        plan = [rollout(FIFTH, routing=builders.NGINX)] if app.written else []
        others = [obj for obj in app.objects(value=value) if obj["kind"] != "HTTPRoute"]
        return replaced(others, builders.ingress(), *plan)

    app.install(objects("1"))
    pods = app.pods()
    app.push(objects("2"))
    wait_for_approval(app, "web:1")
    assert app.get("Ingress", "web-canary") and app.pods() == pods
    promote(app, "web:1")
    assert not app.pods() & pods

    app.push(objects("3"))
    wait_for_approval(app, "web:1")
    app.abort()
    app.shows("Synced", "Degraded")
    revert(app, "web:1")


def renamed_config(app):
    """As a configMapGenerator has it. Argo CD prunes what the stable pods need, well before their wave."""

    def objects(image, value, name):
        source, deployment, *others = app.objects(image, value)
        source["metadata"]["name"] = name
        (variable,) = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
        variable["valueFrom"]["configMapKeyRef"]["name"] = name
        return [source, *(annotated(obj, sync_wave="1") for obj in (deployment, *others))]

    app.install(objects("web:1", "1", "web"))
    # Its wave waits until it has a load balancer.
    slow = builders.renamed(builders.service(type="LoadBalancer"), "slow")
    app.push([*objects("web:2", "2", "web-2"), slow])
    eventually(lambda: app.get("Service", "slow") and not app.get("ConfigMap"))
    time.sleep(APPLY_SECONDS + 2)
    assert app.image == "web:1"
    app.answer("Service/slow", "Ingress")
    wait_for_approval(app, "web:2")
    eventually(lambda: "tidegate.dev/kept-for" in labels_of(app.get("ConfigMap")))
    revert(app, "web:1")
    assert app.get("ConfigMap")["data"]["A"] == "1"


def in_waves(app, image):
    """A ConfigMap in a later wave, and another as a hook, show how far a sync has come."""
    later = annotated(builders.renamed(config(image), "later"), sync_wave="1")
    hook = annotated(builders.renamed(config(image), "hook"), hook="PostSync")
    return [*replaced(app.objects(image), route(app)), later, hook]


def after_the_workload(app):
    return {dig(app.get("ConfigMap", name), "data", "A") for name in ("later", "hook")}


def waves_and_a_revert(app):
    # With this, Argo CD does not by itself follow a failed sync with the commit that came during it.
    app.application["metadata"]["annotations"]["argocd.argoproj.io/manifest-generate-paths"] = "."
    app.install(in_waves(app, "web:1"))
    app.push(in_waves(app, "web:2"))
    app.wait_for_step(1, "web:2")
    app.has_synced("Running")
    assert after_the_workload(app) == {"web:1"}
    revert(app, "web:1")
    app.has_synced()
    assert after_the_workload(app) == {"web:1"}


def waves_and_a_failure(app):
    # Retries that would outlast the test.
    app.application["spec"]["syncPolicy"]["retry"] = {"limit": 5, "backoff": {"duration": "3m"}}
    app.install(in_waves(app, "web:1"))
    app.push(in_waves(app, "web:2"))
    app.wait_for_step(1, "web:2")
    app.shows("OutOfSync", "Suspended")
    assert after_the_workload(app) == {"web:1"}
    promote(app, "web:2")
    app.has_synced()
    assert after_the_workload(app) == {"web:2"}

    fail(app, in_waves(app, BAD))
    app.shows("OutOfSync", "Degraded")
    eventually(lambda: sync_of(app.versions[-1]).get("retryCount"))
    assert after_the_workload(app) == {"web:2"}
    revert(app, "web:2")


def in_place(kind, app):
    def objects(image):
        manifest = workload(kind, image, replicas=2)
        if kind == "StatefulSet":
            manifest["spec"]["updateStrategy"]["rollingUpdate"] = {"partition": 0}
        return [manifest]

    app.rollout = {"StatefulSet": "protect.sts.web", "DaemonSet": "protect.ds.web"}[kind]
    app.install(objects("web:1"))
    app.push(objects("web:2"))
    app.shows("Synced", "Suspended")
    app.assert_no_fight()
    assert SUCCESS not in app.seen(), app.describe()
    app.approve()
    app.shows(*SUCCESS)
    assert set(images(app)) == {"web:2"}

    fail(app, objects(BAD))
    eventually(lambda: set(images(app)) == {"web:2"} and not app.status.release)
    app.shows("Synced", "Degraded")
    # Tidegate leaves the template that Argo CD wants, once no pod runs it.
    app.refresh()
    app.shows("Synced", "Degraded")
    assert not app.status.template_restored
    app.revert()
    app.shows(*SUCCESS)


def a_route_that_waits(app):
    """The route keeps the spec that the revert has, and the revert must reach it all the same."""
    app.install(replaced(app.objects(), route(app)))
    broken = route(app)
    broken["spec"]["rules"][0]["backendRefs"][0]["name"] = "wbe"
    app.push(replaced(app.objects(), broken))
    app.shows("OutOfSync", "Degraded")
    assert waits_for(app.get("HTTPRoute"))
    app.revert()
    app.shows(*SUCCESS)
    assert not waits_for(app.get("HTTPRoute"))


def a_route_that_is_edited_by_hand(app):
    """Self-heal takes the edit back in mid-release, and the split stays."""
    app.install(app.objects())
    app.push(app.objects("web:2"))
    wait_for_approval(app, "web:2")
    split = app.get("HTTPRoute")["spec"]
    edit = [{"op": "add", "path": "/spec/rules/-", "value": builders.rule(path="/by-hand")}]
    assert "by-hand" in app.kubectl("patch", "httproute/web", "--type=json", "-oyaml", "-p", json.dumps(edit))
    eventually(lambda: app.get("HTTPRoute")["spec"] == split)
    revert(app, "web:1")


def with_no_recipe(app):
    """Argo CD fights the split and tells no failure from a wait, but it breaks nothing."""
    app.install(app.objects())
    app.push(app.objects("web:2"))
    app.wait_for_step(1, "web:2")
    made = [app.get(kind, "web-canary") for kind in ("Deployment", "Service")]
    generation = app.get("HTTPRoute")["metadata"]["generation"]
    eventually(
        lambda: (dig(sync_of(app.versions[-1]), "operation", "sync", "autoHealAttemptsCount") or 0) > 1
    )
    app.shows("OutOfSync", "Suspended")
    assert app.get("HTTPRoute")["metadata"]["generation"] == generation and app.canary_share == 20
    assert [uid_of(app.get(each["kind"], "web-canary")) for each in made] == list(map(uid_of, made))
    assert app.pin and app.serves("web:1")
    promote(app, "web:2")

    fail(app, app.objects(BAD))
    app.shows("Synced", "Suspended")
    revert(app, "web:2")


WRITTEN, LABELLED = {"written": True}, {"written": False}
CASES = {
    "route-written": (images_behind_a_route, WRITTEN),
    "route-labelled": (images_behind_a_route, LABELLED | {"apply": "example"}),
    "route-edited": (a_route_that_is_edited_by_hand, WRITTEN),
    "ingress-written": (config_behind_an_ingress, WRITTEN | {"apply": "server"}),
    "ingress-labelled": (config_behind_an_ingress, LABELLED),
    "renamed-config": (renamed_config, WRITTEN),
    "waves-written": (waves_and_a_failure, WRITTEN),
    "waves-labelled": (waves_and_a_failure, LABELLED | {"apply": "example"}),
    "waves-revert": (waves_and_a_revert, LABELLED),
    "stateful-set": (partial(in_place, "StatefulSet"), LABELLED | {"apply": "server"}),
    "daemon-set": (partial(in_place, "DaemonSet"), LABELLED),
    "waiting-client": (a_route_that_waits, WRITTEN),
    "waiting-server": (a_route_that_waits, LABELLED | {"apply": "server"}),
    "bare-route": (with_no_recipe, LABELLED | {"argo": BARE}),
    "bare-waves": (waves_and_a_revert, WRITTEN | {"argo": BARE}),
}


@pytest.fixture(scope="module")
def programs():
    argocd, redis = (
        shutil.which(os.environ.get(f"TIDEGATE_TEST_{name}", "")) for name in ("ARGOCD", "REDIS")
    )
    source = Path(os.environ.get("TIDEGATE_TEST_ARGOCD_SOURCE", ""))
    if not (argocd and redis and (source / "manifests/crds").exists()):
        usage = "make argocd-test ARGOCD=PATH ARGOCD_SOURCE=DIR REDIS=PATH"
        pytest.exit(f"give the programs and Argo CD's source: {usage}", returncode=2)
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.exit("Argo CD would listen on this machine's network; use make argocd-test", returncode=2)
    return Path(argocd).resolve(), source.resolve(), Path(redis).absolute()


@pytest.fixture(scope="module")
def outcomes(programs, cluster, request, tmp_path_factory):
    """Starts every case that was selected."""
    crds.install(cluster.kubectl, "gateway")
    nginx = {"controller": "k8s.io/ingress-nginx"}
    cluster.kubectl.apply(builders.thing("networking.k8s.io/v1", "IngressClass", nginx, "nginx"))

    def play(name):
        story, options = CASES[name]
        app = ArgoApp(cluster, versions, new_repository, name, **options)
        try:
            story(app)
            app.assert_claims_only_what_git_had()
        finally:
            (cluster.folder / f"{name}.log").write_text(f"{app.describe()}\n{app.rollouts()}")

    with (
        Server(cluster),
        git_server(tmp_path_factory.mktemp("git")) as new_repository,
        argo_cd(cluster, *programs, ROOT / "manifests/pipelines/argocd-cm.yaml") as versions,
        ThreadPoolExecutor(len(CASES)) as threads,
    ):
        names = [
            each.callspec.params["name"] for each in request.session.items if each.module is request.module
        ]
        yield {name: threads.submit(play, name) for name in names}


@pytest.mark.parametrize("name", CASES)
def test_argo_cd(outcomes, name):
    outcomes[name].result()
