"""The app that deploy tools release: a Deployment with config, a Service and a route."""

import uuid

import yaml

from tests.protect.control_plane.test_label import config, configured
from tests.protect.site import ProtectedSite
from tests.rollouts import builders
from tests.rollouts.site import FIFTH, rollout
from tests.support import ROOT, eventually


def recipe(name):
    """The objects of a file that users are told to copy."""
    return list(yaml.safe_load_all((ROOT / "manifests/pipelines" / name).read_text()))


def as_folder(objects, path):
    return {f"{path}/{obj['kind']}-{obj['metadata']['name']}.yaml".lower(): obj for obj in objects}


def as_chart(objects, path):
    chart = {"apiVersion": "v2", "name": "web", "version": "1.0.0"}
    return {f"{path}/Chart.yaml": chart} | as_folder(objects, f"{path}/templates")


class App(ProtectedSite):
    """In a new namespace, with a `written` Rollout or else under the label.

    A release has one step, which waits for `approve`. The image `never-ready` fails it within seconds.
    """

    def __init__(self, plane, *, written, name=""):
        namespace = name or f"test-{uuid.uuid4().hex[:8]}"
        plane.kubectl("create", "namespace", namespace)
        super().__init__(plane, plane.kubectl.within(namespace))
        self.written = written
        if written:
            self.rollout = "web"
        else:
            self.set_policy(FIFTH)
            self.label()

    def objects(self, image="web:1", value="1"):
        """What git holds for an image and a value of the config."""
        workload = configured(image=image)
        objects = [config(value), workload, builders.service(), builders.http_route()]
        if not self.written:
            return objects
        workload["metadata"]["annotations"] = {"tidegate.dev/reload": "true"}
        plan = rollout(FIFTH)
        plan["spec"]["progressDeadlineSeconds"] = 3 if image == "never-ready" else 600
        return [*objects, plan]

    def set_deadline(self, seconds):
        """Under the label, git has no say in it. Call it before and after a release of `never-ready`."""
        if not self.written:
            before = self.status.policy
            self.set_policy(FIFTH, progressDeadlineSeconds=seconds)
            eventually(lambda: self.status.policy != before)

    def approve(self):
        self._steer("approve")

    def abort(self):
        self._steer("abort")

    def _steer(self, verb):
        done = self.command(verb, self.rollout)
        assert done.returncode == 0, done.stderr
