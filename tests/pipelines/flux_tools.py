"""Flux's controllers on a control plane, and an app as a Kustomization or a HelmRelease."""

import contextlib
import json
import uuid

import yaml

from rules.kube.objects import annotations_of, dig
from tests.pipelines.app import App, as_chart, as_folder, recipe
from tests.servers import wait_for_crds
from tests.support import audit_events, eventually
from tidegate.sandbox.control_plane import answers
from tidegate.sandbox.process import Process, free_port

CONTROLLERS = ("source-controller", "kustomize-controller", "helm-controller")


@contextlib.contextmanager
def running_flux(plane, programs):
    """Every port is on loopback. The flags beyond those are the recipe's."""
    plane.kubectl("apply", "--server-side", "--validate=false", "-f", programs / "crds")
    wait_for_crds(plane.kubectl)
    (patch,) = recipe("flux-controllers.yaml")[0]["patches"]
    home, storage = plane.folder / "flux", f"127.0.0.1:{free_port()}"
    home.mkdir()
    with contextlib.ExitStack() as stack:
        for name in CONTROLLERS:
            health = f"127.0.0.1:{free_port()}"
            flags = [f"--health-addr={health}", "--metrics-addr=0"]
            if name in patch["target"]["name"]:
                flags += [each["value"] for each in yaml.safe_load(patch["patch"])]
            else:
                flags += [
                    f"--storage-path={home}",
                    f"--storage-addr={storage}",
                    f"--storage-adv-addr={storage}",
                ]
            environment = {"KUBECONFIG": str(plane.kubeconfig), "HOME": str(home)}
            process = Process([programs / name, *flags], plane.folder / f"{name}.log", environment)
            stack.callback(process.kill)
            process.wait_until(lambda health=health: answers(f"http://{health}/readyz", None), name)
        yield


class FluxApp(App):
    """Git is its only way in. Each verdict stays for minutes, so polling cannot miss a wrong one."""

    def __init__(self, plane, new_repository, name, *, written):
        super().__init__(plane, written=written, name=name)
        self.repository = new_repository(name)
        (self.manifest,) = recipe(f"flux-{self.kind.lower()}.yaml")
        self.manifest["metadata"] = {"name": "web", "namespace": name}

    def set_policy(self, *steps, **spec):
        return super().set_policy(*steps, analysis={"interval": "3s"}, **spec)

    def install(self, objects=None, **spec):
        self.held = objects or self.objects()
        self.repository.commit(self.files(self.held))
        source = {
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"name": "apps"},
            "spec": {"url": self.repository.url, "ref": {"branch": self.repository.branch}, "interval": "1h"},
        }
        self.manifest["spec"] |= {"targetNamespace": self.namespace} | spec
        self.kubectl.send("create", "--validate=false", objects=[source, self.manifest])
        self.wait_for("succeeded")
        self.wait_for_condition("Ready", "UpToDate")
        eventually(lambda: self.get("ControllerRevision", ""))
        eventually(lambda: "tidegate.dev/reload-state" in annotations_of(self.workload))

    def push(self, objects):
        self.held = objects
        self.repository.commit(self.files(objects) | {"README": uuid.uuid4().hex})
        self._notify()

    def push_something_else(self):
        self.push(self.held)

    def revert(self):
        self.repository.revert()
        self._notify()

    def _notify(self):
        """As Flux's receiver of a git host's webhook does."""
        note = f"reconcile.fluxcd.io/requestedAt={self.repository.head}"
        self.kubectl("annotate", "--overwrite", "gitrepository/apps", note)

    @property
    def workload(self):
        return self.get("Deployment") or self.get("StatefulSet") or self.get("DaemonSet")

    @property
    def report(self):
        return self.kubectl.get(self.kind, "web").get("status", {})

    @property
    def verdict(self):
        """On the newest commit: `succeeded`, `failed`, `waiting`, or None before Flux has applied it."""
        report = self.report
        conditions = {each["type"]: each for each in report.get("conditions", ())}
        if self.repository.head[:12] not in report.get("lastAttemptedRevision", ""):
            return None
        ready = conditions["Ready"]
        if ready["status"] == "Unknown":
            return "waiting" if self.has_applied(conditions) else None
        # Flux may hear of one commit twice. It then cancels its own wait, and starts again at once.
        is_cancelled = ready["reason"] == "HealthCheckCanceled" or "context canceled" in ready["message"]
        if is_cancelled or not self.is_of_head(ready):
            return None
        return "succeeded" if ready["status"] == "True" else "failed"

    def wait_for(self, expected):
        """The first verdict must be the right one. Flux's own timeout is far longer than this wait."""
        allowed = (None,) if expected == "waiting" else (None, "waiting")

        def first():
            verdict = self.verdict
            assert verdict not in allowed, (self.report.get("conditions"), self.get("Rollout", self.rollout))
            return verdict

        assert eventually(first) == expected, (self.report["conditions"], self.status)

    def requests(self, *, dry):
        """Flux's writes to the app's objects so far, or its dry runs of them."""
        return [
            event["objectRef"]["resource"]
            for event in audit_events(self.plane, self.namespace)
            if f"fieldManager={self.controller}" in event["requestURI"]
            and ("dryRun" in event["requestURI"]) == dry
            and dig(event, "objectRef", "name") == "web"
        ]

    def assert_flux_sees_no_drift(self):
        """Over two whole comparisons. It needs a short interval."""

        def compare(times):
            start = self.requests(dry=True).count("deployments")
            eventually(lambda: self.requests(dry=True).count("deployments") >= start + times)

        # One that began before the last change of phase may still be corrected.
        compare(2)
        before = self.requests(dry=False)
        compare(3)
        assert self.requests(dry=False)[len(before) :] == []


class Kustomization(FluxApp):
    kind, controller = "Kustomization", "kustomize-controller"
    correcting_drift = (("wait", False), ("interval", "2s"))
    impatient = (("timeout", "30s"), ("retryInterval", "5s"))

    def files(self, objects):
        return as_folder(objects, self.manifest["spec"]["path"])

    def has_applied(self, conditions):
        return "Running health checks" in json.dumps(conditions.get("Reconciling"))

    def is_of_head(self, _ready):
        return True


class HelmRelease(FluxApp):
    kind, controller = "HelmRelease", "helm-controller"
    _route_writes = 0
    correcting_drift = (
        ("upgrade", {"disableWait": True}),
        ("driftDetection", {"mode": "enabled"}),
        ("interval", "2s"),
    )
    impatient = (("timeout", "10s"), ("upgrade", {"strategy": {"retryInterval": "5s"}}))

    def files(self, objects):
        return as_chart(objects, self.manifest["spec"]["chart"]["spec"]["chart"])

    def _notify(self):
        self._route_writes = self.requests(dry=False).count("httproutes")
        super()._notify()

    def has_applied(self, _conditions):
        """Each upgrade writes the route, and does so last."""
        return self.requests(dry=False).count("httproutes") > self._route_writes

    def is_of_head(self, ready):
        return self.repository.head[:12] in ready["message"]
