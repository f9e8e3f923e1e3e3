"""The chart on a control plane, where no pod runs: each is a process with its pod's arguments and account."""

import json
import os
import subprocess

from tests.servers import Server
from tests.support import eventually
from tidegate.sandbox.programs import HELM, ensure_programs
from tools.generate import CHART

OWN = "tidegate-system"
# Only the chart's accounts are logged, and all that they ask.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{OWN}"]}],
}


class Release:
    def __init__(self, plane):
        self.plane, self.own = plane, plane.kubectl.within(OWN)

    def helm(self, *args):
        homes = {f"HELM_{home}_HOME": str(self.plane.folder / "helm") for home in ("CACHE", "CONFIG", "DATA")}
        command = [
            ensure_programs(HELM) / "helm",
            f"--kubeconfig={self.plane.kubeconfig}",
            f"-n={OWN}",
            *args,
        ]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | homes, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, **settings):
        # With a URL the webhook is not registered by its Service. `server` puts its own port in.
        values = "settings=" + json.dumps(settings | {"url": "https://127.0.0.1:8443"})
        flags = ["--install", "--create-namespace", "--disable-openapi-validation", f"--set-json={values}"]
        self.helm("upgrade", "tidegate", CHART, *flags)

    def _pod_of(self, what):
        pod = self.own.get(what)["spec"]["template"]["spec"]
        account = pod["serviceAccountName"]
        token = self.own("create", "token", account).strip()
        return pod["containers"][0]["args"], self.plane.write_kubeconfig(account, {"token": token})

    def server(self, half):
        (command, *flags), kubeconfig = self._pod_of(f"deployment/tidegate-{half}")
        flags = [flag for flag in flags if not flag.startswith(("--url=", "--listen="))]
        return Server(self.plane, *flags, command=command, kubeconfig=kubeconfig)

    def run_uninstall_job(self):
        self.own.within("").run(
            "create", "--validate=false", "--filename=-", stdin=self.helm("get", "hooks", "tidegate")
        )
        args, kubeconfig = self._pod_of("job/tidegate-uninstall")
        eventually(lambda: self.may("uninstall", "list", "pods", OWN))
        return self.plane.tidegate(*args, f"--kubeconfig={kubeconfig}")

    def may(self, component, verb, resource, namespace):
        user = f"system:serviceaccount:{OWN}:tidegate-{component}"
        asked = {
            "user": user,
            "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return json.loads(self.own.api.request("POST", path, {"spec": asked})[1])["status"]["allowed"]

    def requests(self):
        return [json.loads(line) for line in self.plane.audit_log.read_text().split("\n")[:-1]]

    def forbidden(self):
        """Also what Tidegate passed over in silence."""
        return {
            (each["user"]["username"].rpartition("-")[2], each["verb"], each["requestURI"].partition("?")[0])
            for each in self.requests()
            if each["annotations"]["authorization.k8s.io/decision"] != "allow"
        }

    def doctor(self):
        checks = json.loads(self.plane.tidegate("doctor", "--output=json").stdout)["checks"]
        return [f"{each['status']} {each['check']}: {each['message']}" for each in checks]
