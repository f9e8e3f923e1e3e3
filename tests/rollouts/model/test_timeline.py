"""The timeline, who applied, and the series of a Rollout, on statuses that the engine wrote."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from prometheus_client import REGISTRY

from cluster.memory import MemoryApi, at_once
from controller.rollouts.gauge import RolloutGauge
from rules.api.analysis import Verdict
from rules.config.names import HASH
from rules.config.state import LastRoll, ReloadState, encode_state
from rules.freeze import FROZEN_LABEL, Freeze, marking, record_of, with_true_record
from rules.kube.objects import clone, with_value
from rules.kube.timestamps import timestamp
from rules.release.status.history import MOST_APPLIES, note_applier
from rules.views.gauge import series_of
from rules.views.summary import summarise
from rules.views.timeline import timeline
from rules.views.undos import undo_time
from tests.compatibility.test_stored_reload import STATE
from tests.rollouts.model.test_aftermath import measure
from tests.rollouts.model.test_offers import edit, history, press, stepping, undone
from tests.rollouts.model.test_way_back import apply, installed, rest
from webhook.review import GroupVersionKind, Review, User
from webhook.rollouts.pending import Pending
from webhook.rollouts.status import actions_hook


def with_image(workload, image):
    workload = clone(workload)
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return workload


def noted(cluster, user, image):
    stored = cluster.get("Deployment")
    cluster.pass_time(10)
    cluster.command(note_applier, stored, with_image(stored, image), user, cluster.now)


def apply_as(cluster, user, image):
    noted(cluster, user, image)
    apply(cluster, image)


def changes(cluster, since=None, workloads=(), namespaces=(), events=()):
    since = since or cluster.now - timedelta(hours=1)
    return timeline(since, cluster.all("Rollout"), workloads, namespaces, events)


def told(found):
    return [(each.type, each.what, each.user, each.outcome) for each in found]


def test_each_release_has_its_applier_and_an_undo_is_not_laid_to_the_first_one():
    cluster = installed("Deployment")
    for user, image in {"bob": "web:2", "eve": "web:3"}.items():
        apply_as(cluster, user, image)
        press(cluster, "promote")
    press(cluster, "undo")
    apply_as(cluster, "joe", "web:4")
    assert told(changes(cluster)) == [
        ("release", "web:2", "bob", "Promoted"),
        ("release", "web:3", "eve", "Undone"),
        ("undo", "web:2", "ada", "Promoted"),
        ("release", "web:4", "joe", "WaitingForApproval"),
    ]
    assert [row.applied_by for row in history(cluster) if row.outcome != "Stable"] == [
        "bob",
        "eve",
        "",
        "joe",
    ]
    assert [each.what for each in changes(cluster, cluster.now + timedelta(days=1))] == ["web:4"]


def test_a_write_that_was_refused_later_is_not_taken_for_the_one_that_was_stored():
    cluster = installed("Deployment")
    noted(cluster, "eve", "web:2")
    noted(cluster, "eve", "web:9")
    apply_as(cluster, "bob", "web:2")
    assert told(changes(cluster)) == [("release", "web:2", "bob", "WaitingForApproval")]


def test_an_apply_that_starts_no_release_is_shown_with_the_cause():
    cluster = installed("Deployment")
    cluster.delete("Service", "web")
    apply_as(cluster, "bob", "web:2")
    [change] = changes(cluster)
    assert (change.type, change.user, change.outcome) == ("apply", "bob", cluster.status.blocker.reason)


def review_of(kind, old, new, **fields):
    return Review("1", GroupVersionKind(kind), "UPDATE", "shop", "web", None, User("bob"), new, old, **fields)


@pytest.mark.parametrize(
    ("image", "dry_run", "users"), [("web:2", False, ["bob"]), ("web:2", True, []), ("web:1", False, [])]
)
def test_the_webhook_records_only_a_new_template_and_only_once(image, dry_run, users):
    cluster = installed("Deployment")
    stored = cluster.get("Deployment")
    review = review_of("Deployment", stored, with_image(stored, image), dry_run=dry_run)
    for _ in range(2):
        verdict = at_once(Pending(MemoryApi(cluster)).admit(review, review.object, None))
        assert not [each for each in verdict.patch if "/template" in each["path"]]
    assert [each.user for each in cluster.status.applies] == users


@pytest.mark.parametrize("is_waiting", [True, False])
def test_a_reload_is_credited_to_whoever_applied_the_waiting_template_or_to_nobody(is_waiting):
    cluster = installed("Deployment")
    if is_waiting:
        apply_as(cluster, "ada", "web:2")
    stored = cluster.get("Deployment")
    stamped = with_value(stored, ("spec", "template", "metadata", "annotations"), {HASH: "a"})
    review = review_of("Deployment", stored, stamped, options={"fieldManager": "tidegate-reload"})
    at_once(Pending(MemoryApi(cluster)).admit(review, stamped, None))
    assert [each.user for each in cluster.status.applies] == ["ada", "ada"] * is_waiting


def test_the_list_is_bounded_and_an_edit_of_it_is_undone():
    cluster = installed("Deployment")
    for number in range(2, MOST_APPLIES + 5):
        noted(cluster, "ada", f"web:{number}")
    stored = cluster.get("Rollout")
    assert len(stored["status"]["applies"]) == MOST_APPLIES
    edited = clone(stored)
    edited["status"]["applies"][0]["user"] = "eve"
    patch = at_once(actions_hook().handle(review_of("Rollout", stored, edited))).patch
    assert [each["path"].startswith("/status/applies") for each in patch] == [True]
    assert b"ada" in msgspec.json.encode(patch) and b"eve" not in msgspec.json.encode(patch)


def event(cluster, reason, name, kind="Deployment", version="apps/v1", ago=0):
    return {
        "metadata": {"namespace": cluster.namespace},
        "involvedObject": {"apiVersion": version, "kind": kind, "name": name},
        "reason": reason,
        "message": f"{reason}.",
        "lastTimestamp": timestamp(cluster.now - timedelta(seconds=ago)),
    }


def reloaded(workload, name, time):
    last = LastRoll(("configmap/app",), int(time.timestamp()))
    workload = clone(workload)
    workload["metadata"] |= {
        "name": name,
        "annotations": {STATE: encode_state(ReloadState(1, "k", {}, last=last))},
    }
    return workload


def test_reloads_guards_and_freezes_come_once_each_and_in_order():
    cluster = installed("Deployment")
    plain = reloaded(cluster.get("Deployment"), "plain", cluster.now - timedelta(seconds=100))
    old = reloaded(plain, "old", cluster.now - timedelta(days=1))
    frozen = marking(Freeze(1, "incident", "ada", cluster.now))
    frozen["metadata"]["name"] = cluster.namespace
    events = [
        event(cluster, "ChangeWaits", "web", "Rollout", "tidegate.dev/v1alpha1", ago=50),
        event(cluster, "Reloaded", "plain", ago=99),
        event(cluster, "Reloaded", "plain", ago=900),
        event(cluster, "Reloaded", "plain", ago=9000),
        event(cluster, "UnknownChannel", "plain"),
    ]
    found = changes(cluster, None, [plain, old], [frozen], events)
    assert [(each.type, each.kind, each.name, each.outcome) for each in found] == [
        ("reload", "Deployment", "plain", "Reloaded"),
        ("reload", "Deployment", "plain", "Reloaded"),
        ("guard", "Deployment", "web", "ChangeWaits"),
        ("freeze", "Namespace", cluster.namespace, "Frozen"),
    ]
    assert found[1].what == "configmap/app" and found[3].user == "ada"


def test_a_reload_that_became_a_release_is_shown_as_that_alone():
    cluster = installed("Deployment")
    time = cluster.now
    rest(cluster, 600)
    apply(cluster, "web:2")
    cluster.get("Rollout")["status"]["history"][-1]["sources"] = ["configmap/app"]
    found = changes(cluster, None, [reloaded(cluster.get("Deployment"), "web", time)])
    assert [each.type for each in found] == ["release"]


def series(cluster, namespace=None):
    return series_of(cluster.get("Rollout"), cluster.get("Deployment"), namespace, "team")


def test_the_state_of_a_series():
    aborted, failed, blocked, disabled = (
        stepping(),
        stepping(analysis={}),
        installed("Deployment"),
        installed("Deployment"),
    )
    press(aborted, "abort")
    measure(failed, Verdict.FAILED)
    blocked.delete("Service", "web")
    apply(blocked, "web:2")
    edit(disabled, disabled=True)
    rest(failed)
    states = [series(each).state for each in (undone(), stepping(), aborted, failed, blocked, disabled)]
    assert states == ["UpToDate", "WaitingForApproval", "Aborted", "Failed", "Blocked", "Disabled"]


def test_a_rollout_has_one_series_with_the_nearest_team_until_it_goes():
    def teams():
        family = next(each for each in REGISTRY.collect() if each.name == "tidegate_rollout_state")
        return [sample.labels["team"] for sample in family.samples]

    cluster, gauge, namespace = installed("Deployment"), RolloutGauge(), {"metadata": {}}
    for team, obj in {"a": namespace, "b": cluster.get("Deployment"), "c": cluster.get("Rollout")}.items():
        obj["metadata"].setdefault("labels", {})["team"] = team
        gauge.show(("shop", "web"), series(cluster, namespace))
        assert teams() == [team]
    gauge.show(("shop", "web"), None)
    assert teams() == []


def test_status_names_the_state_and_keeps_kruises_phase_for_programs():
    aborted = stepping()
    press(aborted, "abort")
    for cluster, state in ((aborted, "Aborted"), (installed("Deployment"), "UpToDate")):
        summary = summarise(cluster.get("Rollout"), cluster.get("Deployment"))
        assert summary.phase == "Healthy" and f"/web: {state}, " in summary.lines()[0]


THEN, NOW = datetime(2030, 1, 1, tzinfo=UTC), datetime(2030, 1, 2, tzinfo=UTC)


def namespace_with(record, label="true"):
    namespace = marking(record)
    namespace["metadata"]["labels"] = {FROZEN_LABEL: label}
    return namespace if record else {"metadata": {"labels": {FROZEN_LABEL: label}}}


@pytest.mark.parametrize(
    ("was_frozen", "stored", "asked", "expected"),
    [
        (False, None, ("sale", "bob"), ("sale", "ada", NOW)),
        (False, None, None, ("", "ada", NOW)),
        (False, ("old", "bob"), ("old", "bob"), ("", "ada", NOW)),
        (True, ("sale", "bob"), ("sale", "eve"), ("sale", "bob", THEN)),
        (True, ("sale", "bob"), None, ("sale", "bob", THEN)),
        (True, ("sale", "bob"), ("outage", "bob"), ("outage", "ada", NOW)),
    ],
)
def test_a_freeze_is_laid_to_whoever_wrote_it(was_frozen, stored, asked, expected):
    before, after = (each and Freeze(1, *each, THEN) for each in (stored, asked))
    before = namespace_with(before, str(was_frozen).lower())
    noted = with_true_record(before, namespace_with(after), "ada", NOW)
    assert record_of(noted) == Freeze(1, *expected)
    assert with_true_record(before, noted, "ada", NOW) == noted


@pytest.mark.parametrize(
    ("edited", "scaled", "expected"),
    [(50, 70, 50), (10, 70, 70), (50, 900, 50), (900, 900, 75)],
    ids=["its own write", "it only removed fields", "scaled since", "its writer has written since"],
)
def test_an_undo_with_no_rollout_is_dated_by_the_best_trace(edited, scaled, expected):
    def at(seconds):
        return timestamp(THEN + timedelta(seconds=seconds))

    def revision(number, made):
        return {
            "revision": number,
            "metadata": {"creationTimestamp": at(made), "managedFields": [{"time": at(scaled)}]},
        }

    workload = {
        "metadata": {
            "managedFields": [{"time": at(edited), "fieldsV1": {"f:spec": {"f:template": {"f:spec": {}}}}}]
        },
        "status": {"conditions": [{"type": "Progressing", "lastUpdateTime": at(75)}]},
    }
    assert timestamp(undo_time(workload, [revision(3, 0), revision(2, 10)])) == at(expected)
    assert undo_time(workload, [revision(1, 0), revision(2, 10)]) is None
