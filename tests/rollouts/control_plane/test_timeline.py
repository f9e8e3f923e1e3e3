"""Who applied a release, on a real API server."""

import json
from datetime import UTC, datetime

from rules.api.status import status_of
from rules.freeze import FROZEN_LABEL
from rules.kube.objects import name_of
from rules.kube.timestamps import timestamp
from rules.marks import FIELD_MANAGER
from tests.reload.objects import workload
from tests.rollouts.site import rollout
from tests.support import eventually


def test_the_timeline_names_who_applied_and_nobody_can_rewrite_that(site):
    def applies():
        return status_of(site.get("Rollout")).applies

    site.install(rollout({"replicas": 1}, routing=None))
    rights = ["--verb=get,patch", "--resource=deployments,rollouts.tidegate.dev,rollouts.tidegate.dev/status"]
    site.kubectl("create", "role", "ada", *rights)
    site.kubectl("create", "rolebinding", "ada", "--role=ada", "--user=ada")
    site.kubectl("set", "image", "deploy/web", "*=web:9", "--as=ada", "--dry-run=server")
    assert applies() == []

    site.kubectl("set", "image", "deploy/web", "*=web:2", "--as=ada")
    site.wait_for_step(1)
    recorded = applies()
    assert [each.user for each in recorded] == ["ada"]
    forged = json.dumps({"status": {"applies": [{"user": "bob", "revision": recorded[0].revision}]}})
    for manager in ("kubectl", FIELD_MANAGER):
        flags = ["--subresource=status", "--type=merge", "--as=ada", f"--field-manager={manager}"]
        site.kubectl("patch", "rollouts.tidegate.dev/web", *flags, "-p", forged)
        assert applies() == recorded

    site.abort()
    eventually(lambda: status_of(site.get("Rollout")).last_outcome == "Aborted")
    done = site.plane.tidegate("changes", "-n", site.namespace, "-o", "json")
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    releases = [each for each in answer["changes"] if each["type"] == "release"]
    assert [(each["user"], each["what"], each["outcome"]) for each in releases] == [
        ("ada", "web:2", "Aborted")
    ]
    assert answer["notes"] == []
    assert "ada (apply)" in site.command("history", "web").stdout


def test_the_timeline_has_undos_with_no_rollout_and_who_froze_by_the_label(site):
    def listed():
        done = site.plane.tidegate("changes", "-n", site.namespace, "-o", "json")
        assert done.returncode == 0, done.stderr
        return sorted(
            (each["type"], each["name"], each["user"]) for each in json.loads(done.stdout)["changes"]
        )

    def revisions(kind, name):
        return [each for each in site.get(kind, "") if name_of(each).startswith(name)]

    kinds = {"undone": "ReplicaSet", "changed": "ReplicaSet", "set": "ControllerRevision"}
    apps = [workload(name, annotations={}, replicas=0) for name in kinds]
    apps[-1]["kind"] = "StatefulSet"
    site.kubectl.apply(*apps)
    for count, image in enumerate(("app:2", "app:3", None), 1):
        eventually(
            lambda count=count: all(len(revisions(kind, name)) == count for name, kind in kinds.items())
        )
        if image:
            # Kubernetes' times are whole seconds, and only they tell a ControllerRevision that came back.
            made = max(
                each["metadata"]["creationTimestamp"] for each in revisions("ControllerRevision", "set")
            )
            eventually(lambda made=made: timestamp(datetime.now(UTC)) > made)
            site.kubectl("set", "image", "deploy/undone", "deploy/changed", "statefulset/set", f"*={image}")
    assert listed() == []

    site.kubectl("rollout", "undo", "deploy/undone", "statefulset/set")
    flags = ["--as=ada", "--as-group=system:masters"]
    site.kubectl("label", "namespace", site.namespace, f"{FROZEN_LABEL}=true", *flags)
    expected = [("freeze", site.namespace, "ada"), ("undo", "set", ""), ("undo", "undone", "")]
    eventually(lambda: listed() == expected)
