"""Real Helm on one chart. Where the chart has the shipped hook, its command runs in the place of its pod."""

import json
import os
import shutil
import subprocess

import yaml

from cluster.resources import PODS
from rules.kube.objects import dig, is_deleted, labels_of, name_of
from tests.pipelines.app import as_chart, recipe
from tests.support import eventually
from tidegate.sandbox.programs import ensure_programs


class Helm:
    def __init__(self, app, folder, packages, *, hook):
        self.app, self.folder, self.program = app, folder, ensure_programs(packages) / "helm"
        self.hook = recipe("helm3-hook.yaml") if hook else []
        self.plays_hook = hook
        folder.mkdir(parents=True)

    def upgrade(self, objects, *flags, meanwhile=None):
        shutil.rmtree(self.folder / "chart", ignore_errors=True)
        (self.folder / "chart/templates").mkdir(parents=True)
        for path, obj in as_chart([*objects, *self.hook], "chart").items():
            (self.folder / path.replace("{{ .release.name }}", "")).write_text(yaml.dump(obj, width=999))
        flags = ["--install", "--disable-openapi-validation", *flags]
        return self.run("upgrade", "web", self.folder / "chart", *flags, meanwhile=meanwhile)

    def install(self, objects, *flags):
        done = self.upgrade(objects, "--wait", *flags)
        assert done.returncode == 0, done.stdout
        self.app.wait_for_condition("Ready", "UpToDate")
        eventually(
            lambda: "reload-state" in json.dumps(self.app.get("Deployment")["metadata"]["annotations"])
        )
        eventually(lambda: self.app.get("ControllerRevision", ""))

    def run(self, *arguments, meanwhile=None):
        """Both streams are in `stdout`."""
        homes = {f"HELM_{home}_HOME": str(self.folder / "home") for home in ("CACHE", "CONFIG", "DATA")}
        command = [self.program, f"--kubeconfig={self.app.plane.kubeconfig}", f"-n={self.app.namespace}"]
        seen, log = set(map(name_of, self._hook_pods())), self.folder / "helm.log"
        with log.open("w") as output:
            helm = subprocess.Popen(
                [*command, *arguments], stdout=output, stderr=output, env=os.environ | homes
            )

        def has_ended():
            nonlocal meanwhile
            if meanwhile and meanwhile():
                meanwhile = None
            for pod in self._hook_pods() if not meanwhile else ():
                if name_of(pod) not in seen and dig(pod, "status", "phase") == "Running":
                    seen.add(name_of(pod))
                    self._play(pod)
            return helm.poll() is not None

        try:
            eventually(has_ended, timeout=180)
        finally:
            helm.kill()
            helm.wait()
        assert not meanwhile, f"Helm did not wait: {log.read_text()}"
        return subprocess.CompletedProcess(command, helm.returncode, log.read_text())

    def _hook_pods(self):
        pods = self.app.get("Pod", "") if self.plays_hook else []
        return [pod for pod in pods if labels_of(pod).get("job-name") == "web-wait" and not is_deleted(pod)]

    def _play(self, pod):
        app, spec = self.app, pod["spec"]
        account = f"system:serviceaccount:{app.namespace}:{spec['serviceAccountName']}"
        kubeconfig = f"--kubeconfig={app.kubeconfig_as(account, self.folder)}"
        done = app.plane.tidegate(*spec["containers"][0]["args"], "-n", app.namespace, kubeconfig)
        assert "Traceback" not in done.stderr and "forbidden" not in done.stderr, done.stderr
        live = app.plane.kubectl.api.read(PODS.path(app.namespace, name_of(pod)))
        live["status"]["phase"] = "Failed" if done.returncode else "Succeeded"
        path = PODS.path(app.namespace, name_of(pod), "status")
        assert app.plane.kubectl.api.request("PUT", path, live)[0] == 200
