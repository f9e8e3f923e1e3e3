"""Writes that would take a protected app's pods, endpoints or config away, on a real API server."""

import base64
import json
from datetime import UTC, datetime

import pytest

from rules.config.references import references
from rules.config.sources import values_of
from rules.kube.objects import dig, is_deleted, is_ready, labels_of, name_of, with_value
from rules.protect.renames import PODS_OF, created
from tests.protect.control_plane.test_label import AT_ONCE, config, configured
from tests.rollouts import builders
from tests.rollouts.control_plane.test_pipelines import fails_at_once
from tests.rollouts.site import deployment
from tests.support import eventually


class Release:
    """A chart that holds just the objects of its latest upgrade."""

    def __init__(self, shop, helm, folder):
        self.shop, self.helm, self.folder = shop, helm, folder / "chart"
        (self.folder / "templates").mkdir(parents=True)
        (self.folder / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")

    def upgrade(self, *objects, timeout=90):
        (self.folder / "templates/all.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
        self.helm("upgrade", "--install", "web", self.folder, "--wait", f"--timeout={timeout}s")

    def install(self, *objects):
        self.shop.set_policy(AT_ONCE)
        self.upgrade(*objects)
        self.shop.label()
        wait_until_protected(self.shop, [each for each in objects if "template" in each.get("spec", ())])


@pytest.fixture
def release(shop, helm, tmp_path):
    return Release(shop, helm, tmp_path)


def wait_until_protected(shop, workloads):
    def is_protected(workload):
        live = shop.get(workload["kind"], name_of(workload))
        is_older = (datetime.now(UTC) - created(live)).total_seconds() > 3
        records = [
            each
            for each in shop.get("ControllerRevision", "")
            if "tidegate.dev/revision-of" in labels_of(each)
        ]
        is_recorded = live["metadata"]["uid"] in (each["data"].get("workloadUid") for each in records)
        return is_older and is_recorded and "reload-state" in json.dumps(live["metadata"].get("annotations"))

    eventually(lambda: all(map(is_protected, workloads)))


def running(shop):
    return {name_of(pod): pod for pod in shop.get("Pod", "") if is_ready(pod)}


def endpoints(shop, service):
    slices = shop.kubectl.get("endpointslices", f"--selector=kubernetes.io/service-name={service}")["items"]
    found = (each for one in slices for each in one.get("endpoints") or ())
    return {each["targetRef"]["name"] for each in found if each["conditions"]["ready"]}


def read_by(shop, pod):
    kinds = {"configmap": "ConfigMap", "secret": "Secret"}
    sources = [shop.get(kinds[each.split("/")[0]], each.split("/")[1]) for each in references(pod["spec"])]
    assert all(sources), f"pod {name_of(pod)} could not start"
    return {key: value.decode() for source in sources for key, value in values_of(source).items()}


def replace_pods(shop):
    before = running(shop)
    shop.kubectl("delete", "pods", *before, "--wait=false")
    eventually(
        lambda: len(running(shop).keys() - before) == len(before) and not running(shop).keys() & before
    )
    return list(running(shop).values())


def kept(shop, label):
    kinds = ("ConfigMap", "Secret", "ControllerRevision", "ReplicaSet", "Pod")
    return [name_of(each) for kind in kinds for each in shop.get(kind, "") if label in labels_of(each)]


def app(name, image="web:1", *, labels="web", service="web", kind="Deployment"):
    workload = builders.renamed(configured(image=image), labels) | {"kind": kind}
    workload["metadata"]["name"] = name
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container["name"], container["env"][0]["valueFrom"]["configMapKeyRef"]["name"] = "web", name
    if kind == "Deployment":
        workload["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": "100%"}}
    return [
        with_value(config("1"), ("metadata", "name"), name),
        workload,
        with_value(builders.service(selector={"app": labels}), ("metadata", "name"), service),
        builders.http_route(builders.rule(builders.backend(service))),
    ]


RENAMES = {
    "name": {},
    "labels": {"labels": "store"},
    "everything": {"labels": "store", "service": "store"},
}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("what", RENAMES)
def test_the_pods_of_a_renamed_workload_serve_until_the_new_ones_are_ready(shop, release, what):
    release.install(*app("web"))
    old, service = set(running(shop)), RENAMES[what].get("service", "web")

    with pytest.raises(AssertionError, match="deadline exceeded"):
        release.upgrade(*app("store", "never-ready", **RENAMES[what]), timeout=6)
    assert shop.get("Deployment") is None and set(running(shop)) == old
    eventually(lambda: shop.get("HTTPRoute")["spec"]["rules"][0]["backendRefs"][0]["name"] == service)
    assert endpoints(shop, service) == old
    assert "until those of Deployment store are ready" in shop.wait_for_event("OldPodsKept")[0]

    eventually(lambda: shop.get("ConfigMap"))
    others = replace_pods(shop)
    assert [read_by(shop, pod)["A"] for pod in others] == ["1", "1"]
    eventually(lambda: endpoints(shop, service) == set(map(name_of, others)))

    release.upgrade(*app("store", "web:2", **RENAMES[what]))
    eventually(lambda: not kept(shop, PODS_OF) and all(name.startswith("store-") for name in running(shop)))
    eventually(lambda: endpoints(shop, service) == set(running(shop)))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_rollback_ends_a_failed_rename_and_an_uninstall_leaves_nothing(shop, release, helm, kind):
    release.install(*app("web", kind=kind))
    old = set(running(shop))

    def rename():
        with pytest.raises(AssertionError, match="deadline exceeded"):
            release.upgrade(*app("store", "never-ready", kind=kind), timeout=4)
        assert set(running(shop)) == old and kept(shop, PODS_OF)

    rename()
    helm("rollback", "web", "1", "--wait", "--timeout=60s")
    eventually(lambda: not kept(shop, PODS_OF) and len(running(shop)) == 2)
    assert kind == "Deployment" or set(running(shop)) == old

    wait_until_protected(shop, [shop.get(kind)])
    if kind == "Deployment":
        # Its first pods read the live config, and so may be replaced when that is pruned.
        replace_pods(shop)
    old = set(running(shop))
    rename()
    helm("uninstall", "web", "--wait")
    eventually(
        lambda: not (shop.get("Pod", "") or kept(shop, PODS_OF) or kept(shop, "tidegate.dev/kept-for"))
    )
    assert not (shop.get("ConfigMap") or shop.get("ConfigMap", "store"))


def secret(value):
    data = {"TOKEN": base64.b64encode(value.encode()).decode()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}, "data": data}


def with_token(workload):
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "token"}}]
    return workload


@pytest.mark.timeout(300)
def test_config_that_the_template_still_requires_is_kept_and_fails_helm(shop, release):
    release.install(config("1"), secret("s"), with_token(configured()))
    lacking = config("1") | {"data": {"B": "1"}}

    with fails_at_once(
        "key A of configmap/web was removed, and the template of Deployment web still requires"
    ):
        release.upgrade(lacking, secret("s"), with_token(configured(image="web:2")))
    assert shop.get("Deployment", "web-canary") is None
    assert [read_by(shop, pod)["A"] for pod in replace_pods(shop)] == ["1", "1"]

    release.upgrade(config("1"), secret("s"), with_token(configured()))
    with fails_at_once("secret/token was removed"):
        release.upgrade(config("1"), with_token(configured()))
    shop.wait_for_event("SnapshotRevoked")
    assert [read_by(shop, pod)["TOKEN"] for pod in replace_pods(shop)] == ["s", "s"]
    assert shop.get("Secret", "token") is None

    # Dropped along with its last use, it is a release like any other.
    release.upgrade(deployment("web:3"))
    assert shop.serves("web:3") and shop.status.last_outcome == "Promoted"
    release.helm("uninstall", "web", "--wait")
    eventually(lambda: not kept(shop, "tidegate.dev/kept-for"))


@pytest.mark.timeout(200)
def test_a_service_moves_with_its_pods_and_pruned_config_is_put_back(shop):
    def version(tier, port):
        source, workload, service, route = app("web")
        template = workload["spec"]["template"]
        template["metadata"]["labels"]["tier"], source["metadata"]["name"] = tier, tier
        container = template["spec"]["containers"][0]
        container["env"][0]["valueFrom"]["configMapKeyRef"]["name"] = tier
        container["readinessProbe"]["tcpSocket"]["port"] = port
        service["spec"] = {
            "selector": {"app": "web", "tier": tier},
            "ports": [{"port": 80, "targetPort": port}],
        }
        return source, service, workload, route

    shop.set_policy({"replicas": 1, "traffic": "20%"})
    shop.protect(*version("old", 8080))
    wait_until_protected(shop, [deployment()])
    spec = shop.get("Rollout", shop.rollout)["spec"]
    assert "holds this change to Service web" in shop.kubectl.apply(*version("new", 9090)).stderr
    shop.kubectl("delete", "configmap/old")
    shop.wait_for_step(1)
    assert endpoints(shop, "web") == shop.pods() and shop.canary_share == 20
    assert eventually(lambda: shop.get("ConfigMap", "old"))["data"]["A"] == "1"

    assert shop.command("approve", "deploy/web").returncode == 0
    eventually(lambda: shop.status.last_outcome == "Promoted" and endpoints(shop, "web") == shop.pods())
    eventually(lambda: shop.get("Service")["spec"]["selector"] == {"app": "web", "tier": "new"})
    assert shop.get("Rollout", shop.rollout)["spec"] == spec


def test_a_write_that_breaks_a_route_goes_through_with_a_warning(shop):
    shop.protect(config("1"), configured(), builders.service(), builders.http_route())
    wait_until_protected(shop, [deployment()])
    closed = builders.thing("networking.k8s.io/v1", "NetworkPolicy", {"podSelector": {}}, "closed")
    opened = with_value(closed, ("spec", "ingress"), [{"ports": [{"port": 80}]}]) | {
        "metadata": {"name": "open"}
    }

    def warned(*arguments, objects=()):
        done = shop.kubectl.send(*arguments, objects=objects) if objects else shop.kubectl.run(*arguments)
        return done.stderr

    dry, fail = "--dry-run=server", "the requests that HTTPRoute web sends to it fail"
    assert f"without Service web, {fail}" in warned("delete", "service/web", dry)
    assert f"Service web has no pod, and {fail}" in warned("scale", "deploy/web", "--replicas=0", dry)
    assert "at 0 replicas" in warned("apply", dry, objects=[configured(replicas=0)])
    assert warned("scale", "deploy/web", "--replicas=1", dry) == ""
    assert f"reach port 80 of Deployment web, so {fail}" in warned("apply", dry, objects=[closed])
    assert warned("apply", objects=[opened, closed]) == ""
    assert "no NetworkPolicy lets" in warned("delete", "networkpolicy/open")
    assert "configmap/web is required by Deployment web" in warned("delete", "configmap/web", dry)
    assert not kept(shop, "tidegate.dev/kept-for") and shop.status.pending is None
    assert fail in warned("delete", "service/web") and shop.get("Service") is None


@pytest.mark.timeout(200)
def test_a_namespace_goes_in_the_middle_of_a_rename_and_of_a_release(shop):
    shop.set_policy({"replicas": 1})
    other = builders.renamed(deployment(), "other")
    shop.protect(*app("web"), other)
    wait_until_protected(shop, [deployment(), other])
    shop.kubectl.apply(
        *app("store", "never-ready"), with_value(other, ("spec", "template", "spec", "hostname"), "a")
    )
    assert "serve on until those of Deployment store" in shop.kubectl.run("delete", "deploy/web").stderr
    eventually(lambda: shop.get("Deployment", "other-canary"))
    shop.kubectl("delete", "namespace", shop.namespace, "--timeout=120s")
    assert not shop.get("Pod", "")


@pytest.mark.timeout(300)
def test_workloads_that_share_a_secret_switch_together_and_are_undone_together(shop):
    def worker(image):
        return with_token(builders.renamed(deployment(image), "worker")) | {"kind": "StatefulSet"}

    def tokens():
        pods = [pod for pod in shop.get("Pod", "") if not is_deleted(pod)]
        return sorted(read_by(shop, pod)["TOKEN"] for pod in pods if is_ready(pod))

    def outcomes():
        statuses = [each.get("status", {}) for each in shop.rollouts().values()]
        return [None if each.get("release") else each.get("lastOutcome") for each in statuses]

    shop.set_policy(AT_ONCE | {"traffic": "10%"}, progressDeadlineSeconds=15)
    apps = with_token(deployment()), worker("web:1")
    shop.protect(secret("old"), *apps, builders.service(), builders.http_route())
    wait_until_protected(shop, apps)

    shop.kubectl.apply(secret("good"))
    eventually(lambda: outcomes() == ["Promoted"] * 2 and tokens() == ["good"] * 4)
    assert any("together with protect.sts.worker" in each for each in shop.wait_for_event("ReleaseStarted"))
    assert not any(dig(each, "involvedObject", "name") == "web-canary" for each in shop.get("Event", ""))

    shop.kubectl.apply(secret("next"), with_token(deployment("never-ready")))
    eventually(
        lambda: outcomes() == ["ProgressDeadlineExceeded", "PartnerFailed"] and tokens() == ["good"] * 4
    )
