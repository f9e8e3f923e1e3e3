"""Seeded releases of StatefulSets and DaemonSets."""

from random import Random

import pytest

from rules.kube.objects import is_ready
from rules.release import verbs
from rules.release.pods.in_place import InPlace
from rules.release.status.readiness import mark_pending
from rules.workloads.stateful_set import StatefulSet
from tests.rollouts import builders
from tests.rollouts.model.in_place import InPlaceSimulation, InPlaceTrial, workload
from tests.rollouts.model.kubernetes import BROKEN, image_of
from tests.rollouts.proxies import gateway_shares


def play(kind):
    reasons = set()
    for seed in range(40):
        try:
            reasons |= InPlaceTrial(Random(seed), kind).play()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    return reasons


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_no_interleaving_breaks_an_invariant(kind):
    assert {
        "Promoted",
        "Aborted",
        "RolledBack",
        "Superseded",
        "ProgressDeadlineExceeded",
        "Restarted",
    } <= play(kind)


def test_the_model_notices_an_engine_that_leaves_rejected_pods(monkeypatch):
    monkeypatch.setattr(InPlace, "_revert", lambda *_: None)
    with pytest.raises(AssertionError, match=r"another revision remain|never ends"):
        play("DaemonSet")


def test_the_model_notices_a_hold_that_does_not_hold(monkeypatch):
    monkeypatch.setitem(StatefulSet.holding, ("rollingUpdate", "partition"), 0)
    with pytest.raises(AssertionError, match="unapproved"):
        play("StatefulSet")


def changed(written, *others):
    plan = builders.rollout({"replicas": 1}, routing=None, workload={"kind": written["kind"]})
    cluster = InPlaceSimulation(Random(0), written["kind"], plan, written, *others)
    cluster.run()
    written["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2"
    cluster.apply(written)
    return cluster


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_a_stable_pod_that_is_down_is_replaced_first_and_takes_no_other_with_it(policy):
    written = workload("StatefulSet")
    written["spec"]["podManagementPolicy"] = policy
    cluster = changed(written)
    cluster.run()
    pod = cluster.get("Pod", "web-0")
    pod["status"], pod["spec"]["containers"][0]["image"] = {}, BROKEN
    cluster.command(verbs.approve)
    for _ in range(2000):
        cluster.random.choice(
            [cluster.run_engine, cluster.run_engine, cluster.run_deployments, cluster.run_kubelet]
        )()
        assert sum(map(is_ready, cluster.all("Pod"))) >= 3
        if cluster.images() == {"web:2": 4}:
            break
    cluster.run()
    assert cluster.status.last_outcome == "Promoted"
    assert cluster.workload["spec"]["updateStrategy"] == written["spec"]["updateStrategy"]


@pytest.mark.parametrize(
    ("kind", "limit", "cure"),
    [
        ("DaemonSet", {"maxUnavailable": 1}, "whole number"),
        ("DaemonSet", {"minAvailable": "50%"}, "whole number"),
        ("StatefulSet", {"minAvailable": 4}, "leave room"),
        ("StatefulSet", {"maxUnavailable": 0}, "leave room"),
    ],
)
def test_a_budget_that_will_never_let_a_pod_go_blocks_the_release_until_it_is_mended(kind, limit, cure):
    def budget(**limit):
        return builders.thing(
            "policy/v1", "PodDisruptionBudget", {"selector": {"matchLabels": {"app": "web"}}, **limit}
        )

    cluster = changed(workload(kind), budget(**limit))
    wait = cluster.run()
    assert (
        wait.blocked == "BudgetForbids" and "PodDisruptionBudget web" in wait.message and cure in wait.message
    )
    cluster.apply(budget(minAvailable=3))
    cluster.run()
    assert cluster.images() == {"web:1": 3, "web:2": 1} and not cluster.status.blocker


def test_two_budgets_on_one_pod_block_the_release_until_one_goes():
    spec = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 1}
    budgets = [builders.thing("policy/v1", "PodDisruptionBudget", spec, name) for name in ("web", "all")]
    cluster = changed(workload("StatefulSet"), *budgets)
    wait = cluster.run()
    assert (wait.blocked, cluster.images()) == (
        "BudgetForbids",
        {"web:1": 4},
    ) and "two budgets" in wait.message
    cluster.delete("PodDisruptionBudget", "all")
    cluster.run()
    assert cluster.images() == {"web:1": 3, "web:2": 1} and not cluster.status.blocker


def routed(kind, pods, traffic, replicas=8):
    plan = builders.rollout({"replicas": pods, "traffic": traffic}, workload={"kind": kind})
    written = workload(kind, replicas)
    cluster = InPlaceSimulation(Random(0), kind, plan, written, builders.service(), builders.http_route())
    cluster.nodes = replicas
    cluster.run()
    written["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2"
    cluster.apply(written)
    cluster.run()
    return cluster


def sides(cluster):
    """The new pods' weight, and the ready pods of each side."""
    ready = [image_of(pod) for pod in cluster.all("Pod") if is_ready(pod)]
    weight = gateway_shares(cluster.get("HTTPRoute")).get("web-canary", 0)
    return weight, ready.count("web:1"), ready.count("web:2")


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.parametrize("is_reverted", [False, True])
def test_an_ending_moves_the_requests_back_as_the_stable_pods_return(kind, is_reverted):
    cluster, seen = routed(kind, 4, "50%"), []
    cluster.apply(workload(kind, 8)) if is_reverted else cluster.command(verbs.abort)
    cluster.run(until=lambda: seen.append(sides(cluster)))
    assert next(each for each in seen if not each[0]) == (0, 6, 2) and seen[-1] == (0, 8, 0)
    assert all(weight <= 100 * new / 6 and 100 - weight <= 100 * stable / 6 for weight, stable, new in seen)


@pytest.mark.parametrize(("pods", "traffic", "replicas"), [(4, "10%", 8), (2, "25%", 8), (1, "50%", 2)])
def test_an_abort_is_at_once_where_waiting_would_spare_the_stable_pods_little(pods, traffic, replicas):
    cluster = routed("StatefulSet", pods, traffic, replicas)
    cluster.command(verbs.abort)
    for _ in range(2):
        cluster.run_engine()
    assert sides(cluster) == (0, replicas - pods, pods)


@pytest.mark.parametrize("mended", [True, False])
def test_an_abort_waits_for_stable_pods_that_are_down_until_the_deadline(mended):
    cluster = routed("StatefulSet", 2, "25%")
    cluster.stuck = {"web:1"}
    for index in range(4):
        cluster.get("Pod", f"web-{index}")["status"] = {}
    cluster.command(verbs.abort)
    assert "2 of 6 ready" in cluster.run(longest_wait=0).message and sides(cluster) == (25, 2, 2)
    cluster.stuck.clear() if mended else cluster.pass_time(600)
    cluster.run(longest_wait=0)
    assert sides(cluster) == (0, 6 if mended else 2, 2)


@pytest.mark.parametrize(("is_stored", "state"), [(True, "Ready"), (False, "Stalled")])
def test_a_revert_that_is_being_admitted_is_not_taken_for_the_engines_own(is_stored, state):
    rejected = workload("DaemonSet")
    cluster = changed(rejected)
    cluster.run()
    cluster.command(verbs.abort)
    cluster.run()
    cluster.apply(rejected)

    revert = workload("DaemonSet")
    cluster.command(mark_pending, cluster.now, cluster.workload, revert, [])
    cluster.run(longest_wait=0, until=lambda: cluster.status.template_restored)
    if is_stored:
        cluster.apply(revert)
    cluster.run()
    assert image_of(cluster.workload) == "web:1" and cluster.status.condition(state).status == "True"
