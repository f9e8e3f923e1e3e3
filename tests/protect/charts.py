"""A public chart's rendered manifests, installed and upgraded by the real Helm under the label."""

import json
import os
import subprocess

import yaml

from cluster.resources import resource_for
from rules.api.policy import PROTECT
from rules.api.status import status_of
from rules.config.references import references
from rules.kube.containers import containers_in
from rules.kube.objects import annotations_of, dig, is_deleted, is_ready, labels_of, name_of
from rules.kube.selectors import selects
from rules.marks import images_of, is_held
from rules.protect.shapes import rollout_name
from rules.release.model.context import Ending
from rules.workloads import WORKLOAD_KINDS, kind_of
from tests import crds
from tests.protect.namespaces import policy
from tests.rollouts.site import Site
from tests.support import eventually
from tidegate.sandbox.programs import HELM, ensure_programs

FOLDER = crds.TEST_DATA and crds.TEST_DATA / "corpus/charts"
HOOK = "helm.sh/hook"
PATIENCE = 240
STEPS = [{"replicas": share, "traffic": share, "pause": {"duration": 0}} for share in ("10%", "50%")]


def rendered(name):
    return list(filter(None, yaml.load_all((FOLDER / f"{name}.yaml").read_text(), yaml.CSafeLoader)))


def workloads_in(objects):
    return {name_of(obj): obj for obj in objects if obj["kind"] in WORKLOAD_KINDS}


def sources_of(workload):
    return references(workload["spec"]["template"]["spec"])


def create(plane, obj, namespace=""):
    path = resource_for(obj["apiVersion"], obj["kind"]).path(namespace)
    status, text = plane.kubectl.api.request("POST", path, obj)
    assert status == 201, text


class Chart(Site):
    """Its release, its namespace and its policy bear its name."""

    def __init__(self, plane, name, folder):
        super().__init__(plane, plane.kubectl.within(name))
        self.name, self.folder = name, folder / name
        # No pod serves their webhooks.
        self.objects = [obj for obj in rendered(name) if not obj["kind"].endswith("WebhookConfiguration")]
        for obj in self.objects:
            for container in containers_in(obj) if obj["kind"] == "Job" else ():
                container["image"] = "runs-once"
        (self.folder / "templates").mkdir(parents=True)
        (self.folder / "Chart.yaml").write_text(f"{{apiVersion: v2, name: {name}, version: 1.0.0}}")
        (self.folder / "templates/all.yaml").write_text('{{ .Files.Get "rendered.yaml" }}')

    @property
    def workloads(self):
        return workloads_in(self.objects)

    def prepare(self):
        metadata = {"name": self.name, "labels": {PROTECT: self.name}}
        self.set_policy()
        create(self.plane, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        given = {f"{obj['kind'].lower()}/{name_of(obj)}" for obj in self.objects}
        needed = {
            source: use
            for workload in self.workloads.values()
            for source, use in sources_of(workload).items()
            if use.required and source not in given
        }
        # What its hooks would have made.
        for source, use in needed.items():
            metadata, values = {"name": source.removeprefix("secret/")}, dict.fromkeys(use.required_keys, "x")
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}
            create(self.plane, secret, self.name)

    def leave_test_pods_running(self):
        for obj in self.objects:
            if obj["kind"] == "Pod":
                create(self.plane, obj, self.name)

    def set_policy(self, deadline=600):
        strategy, analysis = {"canary": {"steps": STEPS}}, {"interval": "2s", "watchAfterPromotion": "3m"}
        spec = {"strategy": strategy, "analysis": analysis, "progressDeadlineSeconds": deadline}
        self.kubectl.apply(policy(self.name, **spec))

        def is_taken_up():
            idle = (each for each in map(status_of, self.get("Rollout", "")) if not each.release)
            return all(each.policy.spec["progressDeadlineSeconds"] == deadline for each in idle)

        eventually(is_taken_up)

    def helm(self, *args):
        homes = {f"HELM_{home}_HOME": f"{self.folder}.helm" for home in ("CACHE", "CONFIG", "DATA")}
        command = [ensure_programs(HELM) / "helm", f"--kubeconfig={self.kubectl.kubeconfig}"]
        command += [f"--namespace={self.name}", *args, "--wait", f"--timeout={PATIENCE}s"]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | homes, check=False)

    def upgrade(self):
        documents = (json.dumps(obj, default=str) for obj in self.objects)
        (self.folder / "rendered.yaml").write_text("\n---\n".join(documents))
        return self.helm("upgrade", "--install", self.name, self.folder)

    def statuses(self):
        found = {name_of(each): status_of(each) for each in self.get("Rollout", "")}
        return {name: found.get(rollout_name(each["kind"], name)) for name, each in self.workloads.items()}

    def outcomes(self):
        """Of workloads that all miss their deadline, the first to do so takes the others with it."""
        return {
            name: [
                Ending.DEADLINE if each.outcome == Ending.PARTNER_FAILED else each.outcome
                for each in status.history
            ]
            for name, status in self.statuses().items()
        }

    def running(self):
        """Each workload's pods, with its canary's."""
        pods = [
            pod for pod in self.get("Pod", "") if not is_deleted(pod) and "-hash" in str(list(labels_of(pod)))
        ]
        return {
            name: [pod for pod in pods if selects(workload["spec"]["selector"], labels_of(pod))]
            for name, workload in self.workloads.items()
        }

    def pod_ids(self):
        return {name: {pod["metadata"]["uid"] for pod in pods} for name, pods in self.running().items()}

    def assert_runs(self, workloads):
        """That each has all of its pods ready, with its images and variables."""
        running = self.running()
        for name, workload in workloads.items():
            live = self.get(workload["kind"], name)
            found = [(is_ready(pod), _essence({"spec": {"template": pod}})) for pod in running[name]]
            assert found == [(True, _essence(workload))] * kind_of(live).counts(live).desired, name

    def wait_for_ends(self, halting=()):
        def have_ended():
            for name, status in self.statuses().items():
                assert status, f"{name} has no Rollout"
                reason = (stalled := status.condition("Stalled")) and stalled.reason
                assert (reason == "PersistentData") == (name in halting), (name, status.message)
                assert reason or status.condition("Reconciling") is None, (name, status.message)
                assert name in halting or not status.release, (name, status.message)
            return True

        eventually(have_ended, PATIENCE)

    def assert_at_rest(self):
        """Nothing of a release is left, and every Service selects what its chart says."""
        assert not any(is_held(self.get(each["kind"], name)) for name, each in self.workloads.items())
        for kind in ("Deployment", "Service", "Ingress", "PodDisruptionBudget"):
            live = (each for each in self.get(kind, "") if not is_deleted(each))
            own = (each for each in self.objects if each["kind"] == kind and HOOK not in annotations_of(each))
            assert _selectors(live) == _selectors(own)


def _selectors(objects):
    return {name_of(each): dig(each, "spec", "selector") for each in objects}


def _essence(workload):
    variables = {
        one["name"]: one.get("value") for each in containers_in(workload) for one in each.get("env") or ()
    }
    return images_of(workload), {name: value for name, value in variables.items() if value}
