"""A client reads a Service and sends what differs. The engine may write between the two."""

import json
from itertools import product
from random import Random

import pytest

from rules.changes import service_change
from rules.kube.objects import LAST_APPLIED, with_entries
from rules.kube.services import aim_of
from rules.release import verbs
from rules.release.traffic.waiting import as_written
from tests.rollouts import builders
from tests.rollouts.model.kubernetes import clone
from tests.rollouts.model.simulation import Simulation
from tests.rollouts.rules.test_waiting_changes import apply, listening, review, running, service

KUBECTL = "kubectl-client-side-apply"
EARLIER = service(8080, selector={"app": "web", "tier": "a"})
LATER = service(9090, selector={"app": "web", "tier": "b"})
ANOTHER = service(8080, selector={"app": "web", "tier": "c"})


def pods_for(manifest, image):
    result = listening(builders.deployment(2), manifest["spec"]["ports"][0]["targetPort"], image=image)
    result["spec"]["template"]["metadata"]["labels"] |= manifest["spec"]["selector"]
    return result


@pytest.fixture(scope="module")
def aborted_move():
    """The cluster, and each state of its Service from the apply until after an abort of the promotion."""
    plan = builders.rollout({"replicas": 1, "traffic": "20%"}, routing=builders.GATEWAY)
    cluster = Simulation(Random(0), plan, pods_for(EARLIER, "web:1"), EARLIER, builders.http_route())
    cluster.run()
    states = []

    def record():
        if (stored := cluster.get("Service")) not in states:
            states.append(clone(stored))

    def is_switched():
        record()
        return service_change(states[-1]).switched

    apply(cluster, LATER)
    cluster.apply(pods_for(LATER, "web:2"))
    cluster.run(until=record)
    cluster.command(verbs.approve)
    cluster.run(until=is_switched)
    assert is_switched()
    cluster.command(verbs.abort)
    cluster.run(until=record)
    assert ["pod-template-hash"] in [list(each["spec"]["selector"]) for each in states]
    return cluster, states


def patched(read, stored, manifest):
    result, aim = clone(stored), aim_of(read)
    selector = manifest["spec"]["selector"]
    result["spec"]["selector"] |= dict(selector.items() - aim.selector.items())
    if aim_of(manifest).target_ports != aim.target_ports:
        result["spec"]["ports"] = manifest["spec"]["ports"]
    return result


def recorded(obj, manifest):
    return with_entries(obj, "annotations", {LAST_APPLIED: json.dumps(manifest)})


@pytest.mark.parametrize("manifest", [EARLIER, LATER, ANOTHER], ids=["revert", "repeat", "another change"])
def test_kubectl_gets_what_its_manifest_says_whatever_it_read(aborted_move, manifest):
    cluster, states = aborted_move
    for read, stored in product(states, repeat=2):
        incoming = recorded(patched(read, stored, manifest), manifest)
        admitted = review(cluster, recorded(stored, LATER), incoming, KUBECTL)
        assert aim_of(as_written(admitted)) == aim_of(manifest), (read["spec"], stored["spec"])


@pytest.mark.parametrize("manifest", [EARLIER, LATER], ids=["revert", "repeat"])
def test_the_part_of_a_selector_that_helm_sends_is_not_taken_for_all_of_it(aborted_move, manifest):
    cluster, states = aborted_move
    for read, stored in product(states, repeat=2):
        if (incoming := patched(read, stored, manifest)) != stored:
            admitted = review(cluster, stored, incoming, "helm")
            assert "app" in as_written(admitted)["spec"]["selector"], (read["spec"], stored["spec"])


def test_helm_can_go_on_from_an_added_key_that_waits_to_that_key_alone():
    cluster = running()
    apply(cluster, service(selector={"app": "web", "name": "web"}))
    cluster.run()
    stored, manifest = cluster.get("Service"), service(selector={"name": "web"})
    admitted = review(cluster, stored, patched(stored, stored, manifest), "helm")
    assert aim_of(as_written(admitted)) == aim_of(manifest)


def test_a_record_of_an_earlier_kubectl_apply_does_not_speak_for_another_tool(aborted_move):
    cluster, states = aborted_move
    stored = recorded(states[-1], EARLIER)
    admitted = review(cluster, stored, patched(stored, stored, ANOTHER), "helm")
    assert aim_of(as_written(admitted)) == aim_of(ANOTHER)


@pytest.mark.parametrize(
    "record",
    ["{", "[]", '{"spec": {"selector": {"app": null}}}', '{"spec": {"ports": [{"targetPort": []}]}}'],
)
def test_a_record_that_says_nothing_sound_leaves_the_write_as_it_was_sent(aborted_move, record):
    cluster, states = aborted_move
    incoming = with_entries(patched(states[-1], states[-1], ANOTHER), "annotations", {LAST_APPLIED: record})
    assert aim_of(as_written(review(cluster, states[-1], incoming, KUBECTL))) == aim_of(ANOTHER)
