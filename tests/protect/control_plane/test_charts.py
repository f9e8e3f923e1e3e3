"""Public charts under the label. Each upgrade ends as its user would want, and Helm says so."""

import re
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

from rules.config.names import SNAPSHOT_OF
from rules.config.references import references
from rules.kube.containers import containers_in
from rules.kube.objects import annotations_of, labels_of, name_of
from rules.kube.volumes import written_claims
from rules.marks import RECORD_LABEL
from rules.workloads.deployment import recreates
from tests import crds
from tests.protect.charts import Chart, create, sources_of
from tests.protect.namespaces import NGINX_CLASS
from tests.rollouts.builders import thing
from tests.servers import Server
from tests.support import eventually

pytestmark = crds.needs_test_data

# A ConfigMap that a value changes, with the checksum that its chart keeps of it. Others get a variable.
VALUES = {
    "argo-cd": ("argocd-cmd-params-cm", "server.log.level", "checksum/cmd-params"),
    "harbor": ("harbor-core", "LOG_LEVEL", "checksum/configmap"),
    "ingress-nginx": ("ingress-nginx-controller", "use-gzip", None),
    "nats": ("nats-config", "nats.conf", None),
    "podinfo": ("podinfo-redis", "redis.conf", "checksum/config"),
}
WRITTEN_BY_THE_APP = {"argo-cd": ["argocd-ssh-known-hosts-cm", "argocd-tls-certs-cm", "argocd-gpg-keys-cm"]}
# The Secrets that a chart makes anew each time it is rendered, and the workloads that it then restarts.
MADE_ANEW = {
    "harbor": ("core|jobservice|registry|ingress", ["harbor-core", "harbor-jobservice", "harbor-registry"]),
    "otel-operator": ("service-cert", []),
}
DEADLINE = "ProgressDeadlineExceeded"


class Story:
    """Each act ends by comparing all histories, so a release for nothing is found however late it starts."""

    def __init__(self, chart):
        self.chart, self.outcomes = chart, {name: [] for name in chart.workloads}
        self.revisions = []

    def install(self):
        chart = self.chart
        chart.prepare()
        self._succeeded(chart.upgrade())
        # An autoscaler may have yet to add pods.
        least = [
            each["spec"]["minReplicas"] for each in chart.objects if "minReplicas" in each.get("spec", ())
        ]
        eventually(lambda: max(map(len, chart.running().values())) >= max(least, default=1))
        eventually(
            lambda: (
                len(chart.kubectl.get("controllerrevisions", f"-l{RECORD_LABEL}")["items"])
                == len(chart.workloads)
            )
        )
        chart.leave_test_pods_running()
        # Their class may come later, with another chart.
        if chart.get("Ingress", ""):
            eventually(lambda: "trafficRoutings" in str([each["spec"] for each in chart.get("Rollout", "")]))

    def apply_unchanged(self):
        for name in WRITTEN_BY_THE_APP.get(self.chart.name, ()):
            self.chart.kubectl("patch", f"configmap/{name}", '--patch={"data":{"added":"by the app"}}')
        self._promotes(self.chart.upgrade, [])

    def change_images(self):
        self._tag(self.chart.workloads, "2")
        self._promotes(self.chart.upgrade, self.chart.workloads)

    def change_a_value(self):
        chart = self.chart
        if chart.name not in VALUES:
            name, workload = next(iter(chart.workloads.items()))
            container = containers_in(workload)[-1]
            container["env"] = [*(container.get("env") or ()), {"name": "CHANGED", "value": "yes"}]
            self._promotes(chart.upgrade, [name])
            return
        name, key, checksum = VALUES[chart.name]
        source = next(each for each in chart.objects if (each["kind"], name_of(each)) == ("ConfigMap", name))
        source["data"] = (source.get("data") or {}) | {key: "changed"}
        summed = [
            each
            for each in chart.workloads.values()
            if f"configmap/{name}" in sources_of(each)
            and checksum in annotations_of(each["spec"]["template"])
        ]
        for each in summed:
            annotations_of(each["spec"]["template"])[checksum] = "changed"
        self._promotes(chart.upgrade, list(map(name_of, summed)))
        read = {each: chart.get("ConfigMap", each) for each in self._config_maps_of_pods()}
        for each in filter(None, read.values()):
            origin = labels_of(each).get(SNAPSHOT_OF, name_of(each))
            assert origin != name or each.get("data", {}).get(key, "changed") == "changed"
            assert origin == name_of(each) or origin not in WRITTEN_BY_THE_APP.get(chart.name, ())

    def change_the_charts_version(self):
        chart, changed = self.chart, []
        for name, workload in chart.workloads.items():
            labels = labels_of(workload["spec"]["template"])
            for key in (
                labels.keys()
                & {"chart", "helm.sh/chart"} - workload["spec"]["selector"]["matchLabels"].keys()
            ):
                labels[key] += "-next"
                changed.append(name)
        self._promotes(chart.upgrade, changed)

        def skipped_steps():
            return [
                each
                for each in chart.get("Event", "")
                if "only its chart's labels" in each.get("message", "")
            ]

        eventually(lambda: len(skipped_steps()) == len(changed))

    def make_secrets_anew(self):
        chart = self.chart
        if chart.name not in MADE_ANEW:
            return
        pattern, names = MADE_ANEW[chart.name]
        for obj in chart.objects:
            if obj["kind"] == "Secret" and re.search(pattern, name_of(obj)):
                obj["data"] = dict.fromkeys(obj.get("data") or (), "YW5ldw==")
        for name in names:
            annotations_of(chart.workloads[name]["spec"]["template"])["checksum/secret"] = "anew"
        self._promotes(chart.upgrade, names)

    def try_an_image_that_never_starts(self):
        self._fails(self.chart.workloads, "never-pulled", halts=False)

    def try_an_image_that_fails_on_its_data(self):
        stateful = {
            name: each
            for name, each in self.chart.workloads.items()
            if written_claims(each, each["spec"].get("volumeClaimTemplates", ()))
        }
        if stateful:
            self._fails(stateful, "never-ready", halts=True)

    def go_back_to_the_install(self):
        self.chart.objects = deepcopy(self.revisions[0])
        self._promotes(lambda: self.chart.helm("rollback", self.chart.name, "1"), self.chart.workloads)

    def _tag(self, workloads, tag):
        for workload in workloads.values():
            for container in containers_in(workload):
                container["image"] = f"{container['image'].partition(':')[0].partition('@')[0]}:{tag}"

    def _config_maps_of_pods(self):
        pods = [pod for pods in self.chart.running().values() for pod in pods]
        sources = {source.partition("/") for pod in pods for source in references(pod["spec"])}
        return [name for kind, _, name in sources if kind == "configmap"]

    def _succeeded(self, done):
        assert done.returncode == 0, done.stderr
        self.revisions.append(deepcopy(self.chart.objects))
        self.chart.wait_for_ends()

    def _promotes(self, command, names):
        chart = self.chart
        before, done = chart.pod_ids(), command()
        assert done.returncode == 0, done.stderr
        for name in names:
            self.outcomes[name].append("Promoted")
        # As Helm returns, and not a moment later.
        chart.assert_runs(chart.workloads)
        self._succeeded(done)
        assert chart.outcomes() == self.outcomes
        for name, pods in chart.pod_ids().items():
            assert not pods & before[name] if name in names else pods == before[name], name
        chart.assert_at_rest()

    def _fails(self, workloads, tag, *, halts):
        chart, good, before = self.chart, self.revisions[-1], self.chart.pod_ids()
        chart.set_policy(deadline=5)
        self._tag(workloads, tag)
        done = chart.upgrade()
        assert done.returncode and "deadline exceeded" not in done.stderr, done.stderr
        assert ("persistent data" if halts else "progressDeadlineSeconds") in done.stderr, done.stderr
        chart.wait_for_ends(halting=workloads if halts else ())
        # The first to fail takes its group with it, of which some may not have started or replaced a pod.
        followers = {name for name, each in chart.statuses().items() if each.group and each.group.culprit}
        assert workloads.keys() - followers
        for name in workloads:
            if name not in followers or len(chart.outcomes()[name]) > len(self.outcomes[name]):
                self.outcomes[name].append("RolledBack" if halts else DEADLINE)
        chart.objects = deepcopy(good)
        if not halts:
            eventually(lambda: chart.outcomes() == self.outcomes)
            eventually(lambda: chart.assert_runs(chart.workloads) is None)
        after = chart.pod_ids()
        for name, each in chart.workloads.items():
            is_in_place = name in workloads and (each["kind"] != "Deployment" or recreates(each))
            assert len(before[name] - after[name]) in (is_in_place, is_in_place and name not in followers), (
                name
            )

        chart.set_policy()
        self._succeeded(chart.helm("rollback", chart.name))
        chart.assert_runs(chart.workloads)
        assert chart.outcomes() == self.outcomes
        assert halts or chart.pod_ids() == after
        chart.assert_at_rest()


ESSENTIALS = [
    Story.install,
    Story.apply_unchanged,
    Story.change_images,
    Story.change_a_value,
    Story.try_an_image_that_never_starts,
]
EVERYTHING = [
    *ESSENTIALS,
    Story.change_the_charts_version,
    Story.make_secrets_anew,
    Story.try_an_image_that_fails_on_its_data,
    Story.go_back_to_the_install,
]


def furnish(plane, names):
    """Three nodes, volumes for the charts' claims, and an IngressClass unless a chart brings it."""
    for node in ("second", "third"):
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        create(plane, thing("v1", "Node", {}, node) | {"status": status})
    plane.kubectl("label", "nodes", "--all", "kubernetes.io/os=linux")
    spec = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}}
    for number in range(20):
        create(plane, thing("v1", "PersistentVolume", spec, f"volume-{number}"))
    if "ingress-nginx" not in names:
        create(plane, NGINX_CLASS)


def test_each_upgrade_ends_as_its_user_would_want(own_plane, tmp_path):
    play(own_plane, tmp_path, ["nats", "node-exporter", "otel-operator"], ESSENTIALS)


def play(own_plane, tmp_path, names, acts):
    furnish(own_plane, names)

    def fault_in(name):
        story = Story(Chart(own_plane, name, tmp_path))
        for act in acts:
            began = time.monotonic()
            try:
                act(story)
            except AssertionError:
                fault = f"{name}, {act.__name__}: {traceback.format_exc()}"
                print(fault, flush=True)
                return fault
            print(f"{name}, {act.__name__}: {time.monotonic() - began:.0f} s", flush=True)
        return None

    with Server(own_plane), ThreadPoolExecutor(len(names)) as pool:
        faults = list(filter(None, pool.map(fault_in, names)))
    assert not faults, "\n".join(faults)
