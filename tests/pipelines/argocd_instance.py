"""Argo CD's own programs on a control plane, and an app as Argo CD sees it."""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections import defaultdict

from rules.kube.objects import dig, mappings_at, name_of
from tests.pipelines.app import App, as_folder, recipe
from tests.rollouts import builders
from tests.server.steps import account
from tests.support import eventually
from tidegate.sandbox.control_plane import answers
from tidegate.sandbox.process import Process, free_port

# The namespaces of two installations: one has the shipped settings, and the other has none of them.
WITH_RECIPE, BARE = "argocd", "argocd-bare"
_API = "argoproj.io/v1alpha1"
# As upstream's manifests have it.
_DEFAULTS = {"resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]"}
# The default before Argo CD 3, under which it prunes whatever bears the label.
_BY_LABEL = {"application.resourceTrackingMethod": "label"}
_ACCEPTED = {"type": "Accepted", "status": "True", "reason": "Accepted", "message": ""}
_PARENT = {
    "parentRef": {"name": "gateway"},
    "controllerName": "tidegate.test/gateway",
    "conditions": [_ACCEPTED | {"lastTransitionTime": "2026-01-01T00:00:00Z"}],
}
# Argo CD takes a route for Progressing until a proxy has answered.
_ANSWERS = {
    "HTTPRoute": {"parents": [_PARENT]},
    "Ingress": {"loadBalancer": {"ingress": [{"hostname": "web.test"}]}},
}


def _install(plane, namespace, settings):
    plane.kubectl("create", "namespace", namespace)
    labels = {"app.kubernetes.io/part-of": "argocd"}
    anything = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    plane.kubectl.within(namespace).send(
        "create",
        objects=[
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}} | content
            for kind, name, content in [
                ("ConfigMap", "argocd-cm", {"data": _DEFAULTS | settings}),
                ("Secret", "argocd-secret", {"stringData": {"server.secretkey": "for tests"}}),
            ]
        ]
        + [builders.thing(_API, "AppProject", anything, "default")],
    )


@contextlib.contextmanager
def argo_cd(plane, program, source, redis, recipe_file):
    """Yields every version of each Application so far, by its name."""
    folder = plane.folder
    files = [source / f"manifests/crds/{kind}-crd.yaml" for kind in ("application", "appproject")]
    plane.kubectl("create", "--validate=false", *(f"--filename={file}" for file in files))
    eventually(lambda: plane.kubectl.run("get", "applications,appprojects", check=False).returncode == 0)
    _install(plane, WITH_RECIPE, {})
    _install(plane, BARE, _BY_LABEL)
    plane.kubectl.within(WITH_RECIPE)("patch", "configmap", "argocd-cm", f"--patch-file={recipe_file}")
    token = account(plane, "argocd-application-controller")
    environment = {
        "KUBECONFIG": str(plane.write_kubeconfig("argocd", {"token": token})),
        # The repo server runs git-verify-wrapper.sh on every commit.
        "PATH": f"{os.environ['PATH']}:{source / 'hack'}",
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_ASK_PASS_SOCK": str(folder / "ask.sock"),
    }
    with contextlib.ExitStack() as stack:

        def start(name, command, role=""):
            process = Process(command, folder / f"{name}.log", environment | {"ARGOCD_BINARY_NAME": role})
            stack.callback(process.kill)
            return process

        def start_argo(name, role, *flags):
            port = free_port()
            flags = [*flags, f"--redis=127.0.0.1:{cache}", f"--metrics-port={port}", "--logformat=text"]
            process = start(name, [program, *flags], f"argocd-{role}")
            process.wait_until(lambda: answers(f"http://127.0.0.1:{port}/healthz", None), name)

        cache, repos = free_port(), free_port()
        start("redis", [redis, "--bind", "127.0.0.1", "--port", str(cache), "--save", "", "--dir", folder])
        loopback = ["--address=127.0.0.1", "--metrics-address=127.0.0.1"]
        start_argo("repo-server", "repo-server", f"--port={repos}", *loopback)
        for name in (WITH_RECIPE, BARE):
            start_argo(
                name, "application-controller", f"--namespace={name}", f"--repo-server=127.0.0.1:{repos}"
            )
        yield stack.enter_context(_versions(plane))


@contextlib.contextmanager
def _versions(plane):
    versions = defaultdict(list)
    # With no version, the watch would wait for a quiet cache to catch up with etcd, and give up.
    path = f"/apis/{_API}/applications?watch=true&resourceVersion=0"
    command = [plane.kubectl.program, f"--kubeconfig={plane.kubeconfig}", "get", f"--raw={path}"]

    def record():
        for line in watch.stdout:
            application = json.loads(line)["object"]
            assert application["kind"] == "Application", line
            versions[name_of(application)].append(application)

    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        reader = threading.Thread(target=record)
        reader.start()
        try:
            yield versions
        finally:
            watch.kill()
            reader.join()


def verdict_of(application):
    """The commit that was compared, whether the cluster is in sync with it, and the health."""
    status = application.get("status", {})
    return dig(status, "sync", "revision"), dig(status, "sync", "status"), dig(status, "health", "status")


def sync_of(application):
    return dig(application, "status", "operationState") or {}


class ArgoApp(App):
    """With auto-sync, prune and self-heal.

    `apply` is `client`, `server`, or `example` for the shipped Application.
    """

    def __init__(self, plane, versions, new_repository, name, *, written, apply="client", argo=WITH_RECIPE):
        super().__init__(plane, written=written, name=name)
        self.versions, self.repository = versions[name], new_repository(name)
        self.argo = plane.kubectl.within(argo)
        (self.application,) = recipe("argocd-application.yaml")
        metadata, spec = self.application["metadata"], self.application["spec"]
        metadata |= {"name": name, "namespace": argo}
        spec["source"]["repoURL"], spec["destination"]["namespace"] = self.repository.url, name
        self._compares_by_dry_run = apply == "example"
        if not self._compares_by_dry_run:
            metadata["annotations"] = {}
        if apply == "client":
            del spec["syncPolicy"]["syncOptions"]
        self.commit, self.in_git, self._began = "", set(), time.monotonic()

    def install(self, objects):
        self._commit(objects)
        self.argo.send("create", "--validate=false", objects=[self.application])
        for kind in _ANSWERS.keys() & {obj["kind"] for obj in objects}:
            eventually(lambda kind=kind: self.get(kind))
            self.answer(f"{kind}/web", kind)
        eventually(lambda: self.status.phase == "Healthy" and self.get("ControllerRevision", ""))
        self.shows("Synced", "Healthy")
        self.has_synced()

    def answer(self, subject, like):
        status = json.dumps({"status": _ANSWERS[like]})
        self.kubectl("patch", subject, "--subresource=status", "--type=merge", f"--patch={status}")

    def push(self, objects):
        self._commit(objects)
        self.refresh()

    def _commit(self, objects):
        self.in_git |= {(obj["kind"], name_of(obj)) for obj in objects}
        self.commit = self.repository.commit(as_folder(objects, self.application["spec"]["source"]["path"]))

    def revert(self):
        self.commit = self.repository.revert()
        self.refresh()

    def refresh(self):
        """As a git host's webhook does. Returns once Argo CD has seen the last commit."""
        key, count = "argocd.argoproj.io/refresh", len(self.versions)
        self.argo("annotate", "--overwrite", "applications.argoproj.io", self.namespace, f"{key}=normal")

        def is_done():
            asked = [key in (dig(each, "metadata", "annotations") or {}) for each in self.versions[count:]]
            return any(asked) and not asked[-1]

        eventually(is_done)
        if verdict_of(self.versions[-1])[0] != self.commit:
            # A comparison that was under way has taken the request for its own.
            self.refresh()

    def shows(self, sync, health):
        def holds():
            assert self.versions
            assert verdict_of(self.versions[-1]) == (self.commit, sync, health), self.describe()
            return True

        eventually(holds)
        print(f"{time.monotonic() - self._began:4.0f} s  {self.namespace}: {self.commit[:7]} {sync} {health}")

    def has_synced(self, phase="Succeeded"):
        def holds():
            state = sync_of(self.versions[-1])
            found = dig(state, "syncResult", "revision"), state.get("phase")
            assert found == (self.commit, phase), self.describe()
            return True

        eventually(holds)

    def seen(self):
        """Each sync status and health that the last commit has had, in order."""
        return [verdict[1:] for verdict in map(verdict_of, self.versions) if verdict[0] == self.commit]

    def assert_no_fight(self):
        """Since the cluster was first in sync with the last commit, it has stayed so."""
        self.refresh()
        statuses = [sync for sync, _ in self.seen()]
        if self._compares_by_dry_run:
            # It compares a dry run with its cache, so the two differ for a moment after any write.
            eventually(lambda: self.seen()[-1][0] == "Synced")
            self.refresh()
            statuses = ["Synced", self.seen()[-1][0]]
        assert set(statuses[statuses.index("Synced") :]) == {"Synced"}, self.describe()

    def assert_claims_only_what_git_had(self):
        claimed = (each for one in self.versions for each in mappings_at(one, "status", "resources"))
        assert {(each["kind"], each["name"]) for each in claimed} <= self.in_git

    def describe(self):
        lines = []
        for each in self.versions:
            commit, sync, health = verdict_of(each)
            state, resources = sync_of(each), mappings_at(each, "status", "resources")
            apart = [one["kind"] for one in resources if one.get("status") == "OutOfSync"]
            conditions = [one["message"] for one in mappings_at(each, "status", "conditions")]
            line = f"{commit!s:.7} {sync} {apart} {health} {conditions} | {state.get('phase')}"
            lines.append(f"{line} {dig(state, 'syncResult', 'revision')!s:.7}: {state.get('message')}")
        return "\n".join(line for line, before in zip(lines, ["", *lines], strict=False) if line != before)
