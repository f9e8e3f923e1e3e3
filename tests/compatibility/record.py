"""`python -m tests.compatibility.record COMMIT`: runs that commit, and keeps what it stores as samples.

The keys in the samples belong to a cluster that lives for a minute.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from rules.kube.objects import dig, mappings_at
from tests import crds
from tests.clusters.quick_kubectl import with_quick_commands
from tests.compatibility import protected_scene, scene
from tests.compatibility.released import MissingCommit, Released
from tests.compatibility.samples import FOLDER
from tests.compatibility.scene import objects
from tests.notifications.receiver import Receiver
from tests.reload.control_plane.test_csi_rotation import report, started
from tests.reload.objects import mounting, provider_class
from tests.rollouts import builders
from tests.rollouts.analysis.endpoint import Endpoint, vector
from tests.rollouts.analysis.subjects import checked
from tests.rollouts.scripts import examples
from tests.rollouts.site import ROLLOUT, Site, rollout
from tests.servers import wait_for_crds
from tests.support import eventually
from tidegate.sandbox.control_plane import ControlPlane

_APP_KINDS = "rollouts.tidegate.dev,deployments,replicasets,controllerrevisions,pods,services"


@contextlib.contextmanager
def every_version(kubectl, what):
    """Yields a list that, once the block has ended, holds each version that the object went through."""
    command = [kubectl.program, f"--kubeconfig={kubectl.kubeconfig}", f"--namespace={kubectl.namespace}"]
    command += [f"--cache-dir={kubectl.kubeconfig.parent}/kubectl-cache", "get", what, "--watch"]
    command += ["--show-managed-fields", '--output=jsonpath={@}{"\\n"}']
    versions = []
    with tempfile.NamedTemporaryFile() as output, subprocess.Popen(command, stdout=output) as watch:
        written = Path(output.name).read_text
        try:
            eventually(written)
            yield versions
            latest = kubectl.get(what)["metadata"]["resourceVersion"]
            eventually(lambda: f'"resourceVersion":"{latest}"' in written())
        finally:
            watch.terminate()
        versions += map(json.loads, written().splitlines())


def reload_samples(plane):
    kubectl = scene.followed_workloads(plane)
    kubectl.apply(scene.deployment("early", uses={"envFrom": [{"secretRef": {"name": "later"}}]}))
    yield "reload", objects(kubectl, "deployments,configmap,secret")

    kubectl = scene.half_recreated_job(plane)
    yield "job", objects(kubectl, "job/migrate", "configmap/app", "--show-managed-fields")

    # The CronJob's extra run has to wait for a running Job, and the Deployment is followed through Argo.
    kubectl, uses = scene.namespace(plane, "indirect"), {"envFrom": [{"configMapRef": {"name": "app"}}]}
    job = {"spec": {"template": scene.template("report", uses, restartPolicy="Never")}}
    spec = {"schedule": "0 0 29 2 *", "concurrencyPolicy": "Forbid", "jobTemplate": job}
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "worker"}
    argo = {"workloadRef": reference, "strategy": {"canary": {"steps": [{"setWeight": 50}]}}}
    kubectl.apply(
        scene.config("hello"),
        builders.thing("batch/v1", "CronJob", spec, "report", annotations={"tidegate.dev/rerun": "true"}),
        scene.deployment("worker", {}, uses),
        builders.thing("argoproj.io/v1alpha1", "Rollout", argo, "worker", annotations=scene.FOLLOW),
    )
    kubectl("create", "job", "running", "--from=cronjob/report")
    eventually(lambda: scene.reload_state(kubectl, "deployment/worker").get("via"))
    kubectl.apply(scene.config("good evening"))
    eventually(lambda: scene.reload_state(kubectl, "cronjob/report").get("owed"))
    eventually(lambda: scene.reload_state(kubectl, "deployment/worker").get("last"))
    yield "indirect", objects(kubectl, "cronjob/report", "deployment/worker", "configmap/app")


def release_samples(plane, released):
    site = scene.installed_app(plane, "gateway", builders.GATEWAY, scene.shared_route())
    with every_version(site.kubectl, ROLLOUT) as rollouts:
        with every_version(site.kubectl, "httproute/web") as routes:
            site.release()
        yield "release-gateway", objects(site.kubectl, f"{_APP_KINDS},httproutes")
        receipts = [each for each in routes if "tidegate.dev/field-owners" in str(each["metadata"])]
        yield "field-owners", [routes[0], receipts[0]]
        site.approve()
        site.wait_for_step(2)
        site.approve()
        eventually(lambda: site.status.phase == "Healthy")
        site.release("web:3")
        released.run(plane, "rollout", "abort", "web", "-n", site.namespace)
        eventually(lambda: not site.status.release)
    yield "release-aborted", objects(site.kubectl, f"{_APP_KINDS},httproutes")
    one_of_each_task = {each["status"].get("release", {}).get("task"): each["status"] for each in rollouts}
    yield "statuses", list(one_of_each_task.values())

    site = scene.installed_app(plane, "blue-green", builders.NGINX, builders.ingress(), style="blueGreen")
    site.release()
    yield "release-blue-green", objects(site.kubectl, f"{_APP_KINDS},ingresses")

    routes = builders.virtual_service(), builders.destination_rule()
    labels = {"labels": {"istio.service.tag": "gray"}}
    subsets = {"disableGenerateCanaryService": True, "patchPodTemplateMetadata": labels}
    site = scene.installed_app(plane, "istio", builders.SUBSETS, *routes, **subsets)
    site.release()
    yield "release-istio", objects(site.kubectl, "rollouts.tidegate.dev,virtualservices,destinationrules")


def analysis_samples(plane):
    site = Site(plane, scene.namespace(plane, "analysis"))
    compare = {"bad": 'bad{pod=~"${pods}"}', "total": 'all{pod=~"${pods}"}'}
    site.install(checked({"name": "errors", "compare": compare}, plan=rollout(), interval="1s"))
    site.release()

    def is_judged():
        checks = mappings_at(site.get("Rollout"), "status", "analysis", "checks")
        return any(dig(each, "comparison", "canary", "total") for each in checks)

    eventually(is_judged)
    yield "evidence", objects(site.kubectl, ROLLOUT)


def script_samples(plane):
    crd = crds.schemaless("projectcontour.io", ["v1"], "HTTPProxy")
    crd["metadata"], crd["spec"]["names"]["plural"] = {"name": "httpproxies.projectcontour.io"}, "httpproxies"
    plane.kubectl.apply(crd)
    wait_for_crds(plane.kubectl)
    plane.kubectl.within(scene.OWN_NAMESPACE).apply(examples.CONFIG_MAP)
    site = scene.installed_app(plane, "scripted", examples.BY_PROXY, examples.proxy())
    site.release()
    yield "release-scripted", objects(site.kubectl, "rollouts.tidegate.dev,httpproxies")


def rotation_samples(plane):
    kubectl, manifest = scene.namespace(plane, "csi"), scene.deployment("web", uses={})
    manifest["spec"]["template"]["spec"] |= mounting("vault")
    kubectl.apply(provider_class("vault"), manifest)
    [pod] = started(kubectl, "web", 1)
    report(kubectl, "1", pod)
    eventually(lambda: scene.reload_state(kubectl, "deployment/web").get("rotations"))
    report(kubectl, "2", pod)
    eventually(lambda: scene.reload_state(kubectl, "deployment/web").get("last"))
    yield "csi", objects(kubectl, "deployment/web")


def optional_samples(plane):
    yield "snapshots", objects(scene.copied_config(plane), "deployments,replicasets,pods,configmaps")
    for kind in "StatefulSet", "DaemonSet":
        kinds = f"rollouts.tidegate.dev,{kind},controllerrevisions,pods"
        yield f"held-{kind.lower()}", objects(scene.held_set(plane, kind).kubectl, kinds)
    kinds = f"{_APP_KINDS},httproutes,trafficroutings.tidegate.dev"
    yield "traffic-routing", objects(scene.shared_split(plane).kubectl, kinds)
    yield "namespace-policies", objects(scene.namespace_policies(plane), "pods,networkpolicies")
    yield from script_samples(plane)
    yield from rotation_samples(plane)
    yield from analysis_samples(plane)


def protected_samples(plane, released):
    for name, site in protected_scene.every_state(plane, released).items():
        found = objects(site.kubectl, f"namespace/{name}") + objects(site.kubectl, protected_scene.KINDS)
        yield f"protected-{name}", found


def samples(plane, released):
    own = plane.kubectl.within(scene.OWN_NAMESPACE)
    crds.install(plane.kubectl, "gateway", "istio", "argo", "csi")
    with Receiver() as receiver:
        notify = f"--notify-url={receiver.url}", "--notify-source=prod"
        with released.server(plane, *scene.FLAGS, *notify) as server:
            yield from reload_samples(plane)
            kubectl = scene.node_port_policy(plane)
            yield "node-ports", objects(kubectl, "namespace/storefront") + objects(kubectl, "svc,netpol")
            yield from release_samples(plane, released)
            kinds = "secrets,configmaps,mutatingwebhookconfigurations,validatingwebhookconfigurations"
            yield "own", objects(own, kinds, "--selector=app.kubernetes.io/managed-by=tidegate")
            server.stop()
        yield "notifications", [json.loads(post.body) for post in receiver.posts]

    counters = defaultdict(itertools.count)

    def answer(_, query):
        return vector(0 if "bad" in str(query) else 300 * next(counters[str(query)]))

    with Endpoint(answer) as source:
        flags = *scene.OPTIONAL_FEATURES, f"--metric-sources=default={source.url}"
        with released.server(plane, *flags) as server:
            yield from optional_samples(plane)
            yield from protected_samples(plane, released)
            server.stop()

    # A CA that was made for longer than is now wanted is replaced at once.
    own("delete", "secret/tidegate-tls")
    with released.server(plane, "--ca-lifetime=120s") as server:
        server.stop()
    with every_version(own, "secret/tidegate-tls") as secrets, released.server(plane, "--ca-lifetime=110s"):
        eventually(lambda: "previous-ca.crt" in own.get("secret/tidegate-tls")["data"])
    yield "ca-rotation", [each for each in secrets if "waiting-since" in each["data"]][:2]


def main(commit):
    released = Released(commit)
    if (FOLDER / commit).exists():
        sys.exit(f"{FOLDER / commit} exists. Samples of a release are never recorded again")
    (FOLDER / commit).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        for name, items in samples(with_quick_commands(plane), released):
            lines = ",\n".join(map(json.dumps, items))
            (FOLDER / commit / f"{name}.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except MissingCommit as error:
        sys.exit(str(error))
