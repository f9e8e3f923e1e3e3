"""Rejected stays rejected, whatever is made again, restored, scaled or printed another way."""

from random import Random

import pytest

from rules import marks
from rules.kube.objects import annotations_of, uid_of, with_value
from rules.release import verbs
from rules.release.engine import lasting
from rules.release.model import rejection
from rules.release.model.backup import REJECTED_ANNOTATION
from rules.workloads import InPlaceKind
from rules.workloads.daemon_set import DaemonSet
from tests.rollouts import builders
from tests.rollouts.model.in_place import workload
from tests.rollouts.model.kubernetes import BROKEN, clone, image_of
from tests.rollouts.model.made_again import (
    MadeAgainInPlaceTrial,
    MadeAgainTrial,
    OwnStrategyTrial,
    make_again,
    relabelled,
    restore,
)
from tests.rollouts.model.simulation import Simulation
from tests.rollouts.model.test_in_place import changed

KINDS = ["StatefulSet", "DaemonSet"]


def play(trial, kind=None, seeds=25):
    reasons = set()
    for seed in range(seeds):
        try:
            reasons |= (trial(Random(seed), kind) if kind else trial(seed)).play()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    return reasons


def test_no_aborted_image_returns_to_a_deployment():
    assert {"Aborted", "ImageAborted", "WorkloadDeleted", "StableRestored"} <= play(MadeAgainTrial, seeds=15)


@pytest.mark.parametrize("kind", KINDS)
def test_no_aborted_or_unapproved_image_spreads_in_place(kind):
    assert {"Aborted", "Promoted", "WorkloadDeleted", "TemplateRestored"} <= play(MadeAgainInPlaceTrial, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_the_owners_strategy_is_honoured(kind):
    assert {"Aborted", "Promoted"} <= play(OwnStrategyTrial, kind)


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "trial", "kind", "broken_invariant"),
    [
        (lasting, "notes_kept", None, MadeAgainTrial, None, "runs again|no stable pod"),
        (rejection, "reject_images", None, MadeAgainTrial, None, "runs again"),
        (
            MadeAgainInPlaceTrial,
            "NEEDS_POD_WEBHOOK",
            False,
            MadeAgainInPlaceTrial,
            "StatefulSet",
            "unapproved|again",
        ),
        (InPlaceKind, "own_partition", 0, OwnStrategyTrial, "StatefulSet", "guards"),
        (DaemonSet, "max_surge", 0, OwnStrategyTrial, "DaemonSet", "no ready pod"),
    ],
    ids=["backups", "images", "pod-webhook", "partition", "surge"],
)
def test_the_model_notices_what_is_left_out(
    monkeypatch, owner, name, stand_in, trial, kind, broken_invariant
):
    monkeypatch.setattr(
        owner, name, (lambda *_, **__: stand_in) if callable(getattr(owner, name)) else stand_in
    )
    with pytest.raises(AssertionError, match=broken_invariant):
        play(trial, kind)


def manifest(image):
    result = builders.deployment(2)
    result["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return result


def releasing(manifest=manifest, image="web:2"):
    cluster = Simulation(Random(0), builders.rollout({"replicas": 1}, routing=None), manifest("web:1"))
    cluster.run()
    cluster.apply(manifest(image))
    cluster.run()
    return cluster


def aborted(manifest=manifest):
    cluster = releasing(manifest)
    cluster.command(verbs.abort)
    cluster.run()
    return cluster


def images(cluster):
    cluster.run()
    return sorted(map(image_of, cluster.all("Pod")))


def test_an_aborted_image_waits_for_a_retry_even_after_another_release():
    cluster = aborted()
    cluster.apply(relabelled(manifest("web:2"), 2))
    assert images(cluster) == ["web:1"] * 2 and cluster.status.condition("Stalled")
    cluster.apply(manifest("web:3"))
    cluster.run()
    cluster.command(verbs.approve)
    assert images(cluster) == ["web:3"] * 2
    cluster.apply(manifest("web:2"))
    assert images(cluster) == ["web:3"] * 2
    cluster.command(verbs.retry)
    assert "web:2" in images(cluster) and REJECTED_ANNOTATION not in annotations_of(cluster.get("Rollout"))


def test_an_aborted_image_does_not_ship_while_there_are_no_pods():
    cluster = aborted()
    for image, replicas in ("web:1", 0), ("web:2", 0), ("web:2", 2):
        cluster.apply(with_value(manifest(image), ("spec", "replicas"), replicas))
        assert images(cluster) == ["web:1"] * replicas


def test_an_image_that_missed_its_deadline_is_tried_again_in_another_template():
    cluster = releasing(image=BROKEN)
    cluster.pass_time(700)
    assert images(cluster) == ["web:1"] * 2 and cluster.status.aborted_revision
    cluster.apply(relabelled(manifest(BROKEN), 2))
    assert BROKEN in images(cluster)


@pytest.mark.parametrize("event", [restore, lambda cluster: make_again(cluster, manifest("web:2"))])
def test_stable_pods_that_are_only_starting_do_not_spare_a_release_its_steps(event):
    cluster = releasing()
    event(cluster)
    while not cluster.run_engine():
        pass
    assert images(cluster) == ["web:1", "web:1", "web:2"]


def test_a_deployment_that_is_replaced_by_its_own_strategy_stays_rejected_too():
    def recreated(image):
        return with_value(manifest(image), ("spec", "strategy"), {"type": "Recreate"})

    cluster = aborted(recreated)
    make_again(cluster, recreated("web:2"))
    assert images(cluster) == ["web:1"] * 2
    restore(cluster)
    assert images(cluster) == ["web:1"] * 2 and cluster.status.condition("Stalled")


def test_a_creation_that_the_webhook_missed_is_taken_back():
    cluster = aborted()
    make_again(cluster, manifest("web:2"), webhook=False)
    assert images(cluster) == ["web:1"] * 2 and "HeldAgain" in {each.reason for each in cluster.notices}


def test_a_rollout_that_is_restored_in_mid_roll_does_not_take_rejected_pods_for_stable():
    restored = builders.rollout({"replicas": 1}, routing=None)
    restored["metadata"]["annotations"] = annotations_of(aborted().get("Rollout"))
    cluster = Simulation(Random(0), manifest("web:2"))
    cluster.apply(manifest("web:1"))
    cluster.create(restored)
    while not cluster.run_engine():
        pass
    assert images(cluster) == ["web:1"] * 2 and cluster.status.condition("Stalled")


def test_the_stable_template_follows_a_new_selector():
    cluster, moved = aborted(), manifest("web:2")
    moved["spec"]["selector"]["matchLabels"] = moved["spec"]["template"]["metadata"]["labels"] = {
        "name": "web"
    }
    make_again(cluster, moved)
    assert images(cluster) == ["web:1"] * 2


@pytest.mark.parametrize(("orphan", "running"), [(False, ["web:3"] * 2), (True, ["web:1", "web:1", "web:3"])])
def test_another_template_is_released_in_steps_only_if_pods_have_survived(orphan, running):
    cluster = aborted()
    make_again(cluster, manifest("web:3"), orphan)
    assert images(cluster) == running


@pytest.mark.parametrize("text", ["", "{", "[]", '{"v":1,"status":{"abortedRevision":7}}'])
def test_an_unreadable_copy_is_dropped(text):
    rollout = builders.rollout({"replicas": 1}, routing=None)
    rollout["metadata"]["annotations"] = {REJECTED_ANNOTATION: text}
    cluster = Simulation(Random(0), rollout, manifest("web:1"))
    assert images(cluster) == ["web:1"] * 2 and not annotations_of(cluster.get("Rollout"))


def as_printed_before_1_34(image):
    result = manifest(image)
    claim = {"metadata": {"creationTimestamp": None}, "spec": {}}
    result["spec"]["template"]["spec"]["volumes"] = [
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}
    ]
    result["spec"]["template"]["metadata"]["creationTimestamp"] = None
    return result


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("upgrades_cluster", [False, True])
@pytest.mark.parametrize("state", [releasing, aborted])
def test_digests_that_were_stored_with_a_null_field_still_match(monkeypatch, state, upgrades_cluster):
    with monkeypatch.context() as released:
        released.setattr(marks, "_with_claims", lambda template, _: template)
        cluster = state(as_printed_before_1_34)
        former = marks.revision_of(cluster.get("Deployment"))
    cluster.get("Rollout")["status"].pop("abortedImages", None)
    for key, obj in cluster.objects.items():
        # A ControllerRevision's data is stored as it was written.
        if upgrades_cluster and obj["kind"] != "ControllerRevision":
            cluster.objects[key] = without_nulls(clone(obj))
    pods, notices = list(map(uid_of, cluster.all("Pod"))), list(cluster.notices)
    cluster.run()
    assert (list(map(uid_of, cluster.all("Pod"))), cluster.notices) == (pods, notices)
    status, revision = cluster.status, marks.revision_of(cluster.get("Deployment"))
    assert former != revision == (status.aborted_revision or status.release.revision)


@pytest.mark.parametrize(("verb", "image"), [(verbs.abort, "web:1"), (verbs.approve, "web:2")])
def test_a_daemon_set_whose_revisions_are_made_again_in_a_step_comes_to_rest(verb, image):
    cluster = changed(workload("DaemonSet"))
    cluster.run()
    pods, cluster.hash_suffix = set(map(uid_of, cluster.all("Pod"))), "-again"
    cluster.run()
    assert set(map(uid_of, cluster.all("Pod"))) == pods
    cluster.command(verb)
    assert images(cluster) == [image] * 4
