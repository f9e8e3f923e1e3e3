"""What Tidegate and its recipe do for Argo CD, without Argo CD."""

import json
import shutil
import subprocess

import pytest
import yaml

from cluster.memory import MemoryApi, at_once
from rules.api.spec import Sticky
from rules.argocd import outdated_waits, seen_through, terminating
from rules.kube.objects import clone, dig, with_value
from rules.marks import HOLD_LABEL, ROLLOUT_LABEL, pinned
from rules.release import verbs
from rules.release.pods.budgets import excluding
from rules.routing.cookies import carried_steps
from rules.workloads import kind_of
from tests.pipelines.applications import STATE, in_phase, overtaken
from tests.rollouts import builders
from tests.rollouts.model.in_place import workload
from tests.rollouts.model.kubernetes import image_of
from tests.rollouts.model.test_in_place import changed
from tests.rollouts.model.test_readiness import ARGO_CD, run_lua
from tests.support import needs
from tidegate.doctor.argocd import argocd

WEB, LATER = overtaken()["status"]["resources"]
TASKS, RESOURCES = (*STATE, "syncResult", "resources"), ("status", "resources")
SAME_COMMIT = {("status", "sync", "revision"): "change"}
SYNCED = WEB | {"status": "Synced"}
OTHER = {"kind": "Secret", "name": "other", "status": "OutOfSync"}


def hook(phase):
    return {"kind": "Job", "name": "migrate", "hookType": "Sync", "hookPhase": phase}


@pytest.mark.parametrize(
    ("edits", "ends"),
    [
        ({}, True),
        ({TASKS: [WEB | {"hookPhase": "Failed"}]}, True),
        ({TASKS: [WEB | {"hookPhase": "Succeeded"}]}, False),
        ({TASKS: [WEB | {"hookPhase": "Running"}, hook("Succeeded")]}, True),
        ({TASKS: [WEB | {"hookPhase": "Running"}, hook("Running")]}, False),
        (SAME_COMMIT, False),
        (SAME_COMMIT | {("status", "sync", "comparedTo", "source", "path"): "other"}, True),
        (
            {("status", "sync", "revisions"): ["a", "b"], (*STATE, "syncResult", "revisions"): ["a", "b"]},
            False,
        ),
        (
            {("status", "sync", "revisions"): ["a", "c"], (*STATE, "syncResult", "revisions"): ["a", "b"]},
            True,
        ),
        ({("status", "reconciledAt"): "2026-03-02T09:59:59Z"}, False),
        ({RESOURCES: [SYNCED, LATER]}, False),
        ({RESOURCES: [SYNCED, OTHER]}, True),
        ({RESOURCES: [SYNCED, OTHER | {"requiresPruning": True}]}, False),
        ({(*STATE, "operation", "initiatedBy"): {"username": "ada"}}, False),
        ({(*STATE, "phase"): "Succeeded"}, False),
        ({("spec", "syncPolicy"): {}}, False),
        ({("spec", "syncPolicy", "automated", "enabled"): False}, False),
        ({("spec", "destination"): {"name": "in-cluster"}}, True),
        ({("spec", "destination"): {"server": "https://other.example"}}, False),
        ({("spec", "destination"): {"server": []}, ("status",): None}, False),
    ],
)
def test_a_sync_ends_only_for_a_newer_one_that_changes_what_it_has_applied(edits, ends):
    application = overtaken()
    for path, value in edits.items():
        application = with_value(application, path, value)
    assert bool(outdated_waits(application)) == ends


def test_a_termination_is_seen_through_and_no_other_sync_is_touched():
    running, ended = overtaken(), terminating(overtaken())
    assert seen_through(ended, running) == seen_through(ended, ended) == ended
    assert "operationState" not in seen_through(ended, in_phase(ended, "Failed"))["status"]
    assert seen_through(ended, in_phase(ended, "Error")) is None
    assert seen_through(ended, with_value(running, (*STATE, "startedAt"), "2026-03-02T10:00:09Z")) is None
    assert seen_through(in_phase(running, "Terminating"), in_phase(running, "Failed")) is None


@pytest.mark.parametrize(
    ("manager", "stays"), [("argocd-controller", "web:2"), ("helm-controller", "web:2"), ("kubectl", "web:1")]
)
def test_a_rejected_daemon_set_that_self_heal_applies_again_is_not_fought_over(manager, stays):
    manifest = workload("DaemonSet")
    fields = {"f:spec": {"f:template": {"f:spec": {"f:containers": {}}}}}
    manifest["metadata"]["managedFields"] = [{"manager": manager, "operation": "Apply", "fieldsV1": fields}]
    cluster = changed(manifest)
    cluster.run()
    cluster.command(verbs.abort)
    cluster.run()
    assert set(cluster.images()) == {"web:1"}
    cluster.apply(manifest)
    cluster.run()
    assert image_of(cluster.workload) == stays and cluster.status.condition("Stalled")
    cluster.nodes += 1
    cluster.converge()
    assert cluster.images() == {"web:1": 5}


DEPLOYMENT = {"replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}
DAEMON_SET = {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 2}
STATEFUL_SET = {"readyReplicas": 2, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"}
MARKED = {ROLLOUT_LABEL: "web"}
HELD = MARKED | {HOLD_LABEL: "held"}


def telling(kind, reason):
    return {"conditions": [{"type": kind, "reason": reason}]}


def strategy(kind, **rolling):
    return {"updateStrategy": {"type": kind} | ({"rollingUpdate": rolling} if rolling else {})}


@pytest.mark.parametrize(
    ("kind", "labels", "spec", "status", "health"),
    [
        ("Deployment", {}, {}, DEPLOYMENT, "Healthy"),
        ("Deployment", {}, {}, {}, "Progressing"),
        ("Deployment", {}, {}, DEPLOYMENT | {"observedGeneration": 0}, "Progressing"),
        ("Deployment", {}, {}, DEPLOYMENT | {"replicas": 3}, "Progressing"),
        ("Deployment", {}, {}, DEPLOYMENT | {"availableReplicas": 1}, "Progressing"),
        ("Deployment", {}, {}, DEPLOYMENT | telling("Progressing", "ProgressDeadlineExceeded"), "Degraded"),
        ("Deployment", {}, {}, DEPLOYMENT | telling("Stalled", "AnotherControllers"), "Healthy"),
        ("Deployment", MARKED, {"paused": True}, DEPLOYMENT, "Suspended"),
        ("Deployment", HELD, {"paused": True}, DEPLOYMENT, "Progressing"),
        ("Deployment", HELD, {"paused": True}, DEPLOYMENT | telling("Stalled", "Aborted"), "Degraded"),
        ("Deployment", MARKED, {}, DEPLOYMENT | telling("Reconciling", "ConfigPending"), "Progressing"),
        ("DaemonSet", {}, strategy("RollingUpdate"), DAEMON_SET, "Healthy"),
        ("DaemonSet", {}, strategy("RollingUpdate"), DAEMON_SET | {"numberAvailable": 1}, "Progressing"),
        (
            "DaemonSet",
            {},
            strategy("RollingUpdate"),
            DAEMON_SET | {"updatedNumberScheduled": 1},
            "Progressing",
        ),
        ("DaemonSet", {}, strategy("OnDelete"), DAEMON_SET | {"updatedNumberScheduled": 1}, "Healthy"),
        ("DaemonSet", HELD, strategy("OnDelete"), telling("Reconciling", "WaitingForApproval"), "Suspended"),
        ("StatefulSet", {}, strategy("RollingUpdate"), STATEFUL_SET, "Progressing"),
        ("StatefulSet", {}, strategy("RollingUpdate", partition=0), STATEFUL_SET, "Progressing"),
        ("StatefulSet", {}, strategy("RollingUpdate", partition=1), STATEFUL_SET, "Healthy"),
        ("StatefulSet", {}, strategy("OnDelete"), STATEFUL_SET, "Healthy"),
        ("StatefulSet", {}, strategy("OnDelete"), STATEFUL_SET | {"readyReplicas": 1}, "Progressing"),
        ("StatefulSet", HELD, strategy("RollingUpdate", partition=9), STATEFUL_SET, "Progressing"),
    ],
)
def test_the_health_of_a_workload(kind, labels, spec, status, health):
    obj = builders.thing("apps/v1", kind, {"replicas": 2} | spec, generation=1, labels=labels)
    script = ARGO_CD[f"resource.customizations.health.apps_{kind}"]
    assert run_lua(script, obj | {"status": {"observedGeneration": 1} | status})["status"] == health


def compared(obj):
    """The spec that is left once Argo CD has deleted what the recipe names."""
    needs(shutil.which("jq"), "jq is not installed")
    name = f"{obj['apiVersion'].rpartition('/')[0]}_{obj['kind']}".lstrip("_")
    paths = yaml.safe_load(ARGO_CD[f"resource.customizations.ignoreDifferences.{name}"])["jqPathExpressions"]
    program = " | ".join([*(f"del({each})" for each in paths), ".spec"])
    return json.loads(subprocess.check_output(["jq", program], input=json.dumps(obj), text=True))


@pytest.mark.parametrize("step", [{"traffic": "20%"}, {"matches": [builders.TESTERS]}, {"mirror": "50%"}])
def test_the_recipe_hides_a_step_and_nothing_that_git_has(step):
    own = {"type": "RequestHeaderModifier", "requestHeaderModifier": {"remove": ["X-Debug"]}}
    theirs = builders.rule(builders.backend("cart-canary"), path="/cart")
    route = builders.http_route(builders.rule(filters=[own]), theirs, {"filters": [own]})
    split = builders.provider().render(route, builders.step(**step))
    left = compared(split)
    # Argo CD itself passes over a field that git never had.
    left["rules"][0]["backendRefs"][0].pop("weight", None)
    assert left == compared(route) == route["spec"] != split["spec"]


@pytest.mark.parametrize("own", ["Request", "Response"])
def test_the_recipe_hides_the_cookies_of_a_sticky_step(own):
    added = {f"{own.lower()}HeaderModifier": {"add": [{"name": "X-Side", "value": "any"}]}}
    backend = builders.backend(filters=[{"type": f"{own}HeaderModifier"} | added])
    route, provider = builders.http_route(builders.rule(backend)), builders.provider()
    steps = [builders.step(traffic=traffic) for traffic in ("20%", "50%")]
    *_, step = carried_steps(steps, Sticky(), provider.target)
    split = provider.render(route, step)
    left = compared(split)
    del left["rules"][0]["backendRefs"][0]["weight"]
    assert left == route["spec"] and len(split["spec"]["rules"]) == 4


@pytest.mark.parametrize(("data", "status"), [(ARGO_CD, "ok"), ({}, "warning")])
def test_doctor_asks_for_the_recipe(data, status):
    cluster = changed(workload("DaemonSet"))

    async def findings():
        return [each.status async for each in argocd(MemoryApi(cluster), None)]

    assert at_once(findings()) == []
    metadata = {"name": "argocd-cm", "labels": {"app.kubernetes.io/part-of": "argocd"}}
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    assert at_once(findings()) == [status]


@pytest.mark.parametrize("terms", [{}, {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}])
def test_the_recipe_hides_a_budgets_term(terms):
    budget = builders.thing("policy/v1", "PodDisruptionBudget", {"selector": terms})
    assert compared(excluding(budget, ["web"])) == compared(budget) == budget["spec"]


@pytest.mark.parametrize("pin", [{"pod-template-hash": "a"}, {"stable.tidegate.dev/web": "true"}])
def test_the_recipe_hides_a_pin(pin):
    assert compared(pinned(builders.service(), "web", pin)) == builders.service()["spec"]
    own = builders.service(selector={"pod-template-hash": "a"})
    assert compared(own) == own["spec"]


@pytest.mark.parametrize(
    ("kind", "usual", "other"),
    [
        ("DaemonSet", strategy("RollingUpdate"), strategy("OnDelete")),
        ("StatefulSet", strategy("RollingUpdate", partition=0), strategy("RollingUpdate", partition=1)),
    ],
)
def test_the_recipe_hides_a_hold_and_no_change_of_strategy(kind, usual, other):
    manifest = builders.thing("apps/v1", kind, usual)
    held = kind_of(manifest).paused(clone(manifest))
    assert dig(held, "spec") != usual and compared(held) == compared(manifest)
    assert compared(manifest | {"spec": other}) == other != compared(held)
