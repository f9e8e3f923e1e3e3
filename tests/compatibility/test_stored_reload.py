"""What a release's reload stored is read as it was meant, so an upgrade restarts nothing."""

import json
from copy import deepcopy

import msgspec
import pytest

from certs.hash_key import key_in
from cluster.own_secret import data_of
from controller.reload.jobs import INTENT_LABEL, intent_in
from rules.config.intent import read_intent
from rules.config.kinds import kind_of
from rules.config.options import Options
from rules.config.revision import compare, named_sources
from rules.config.sources import read_source
from rules.config.state import LastRoll, encode_state
from rules.config.workload import read_workload
from rules.kube.objects import annotations_of, labels_of, name_of, namespace_of
from rules.reload.admission import Write, decide, to_store, triage
from rules.reload.jobs import successor
from rules.reload.stamping import baseline, restamped, rolled
from tests.compatibility import samples
from tests.compatibility.samples import sample, stored

pytestmark = pytest.mark.usefixtures("each_release")
HASH, STATE = "tidegate.dev/reload-hash", "tidegate.dev/reload-state"
WORKLOADS = [
    ("reload", "Deployment", "api"),
    ("reload", "Deployment", "legacy"),
    ("reload", "Deployment", "early"),
    ("indirect", "CronJob", "report"),
]


def stored_key():
    return key_in(data_of(stored("own", "Secret", "tidegate-reload-key")))


def read(obj):
    return read_workload(obj, kind_of(obj), namespace_of(obj), read_intent(obj, kind_of(obj), Options())[0])


def sources(workload, objects):
    found = {f"{each['kind'].lower()}/{name_of(each)}": each for each in objects}
    return {
        name: read_source(found[name], Options()) if name in found else None
        for name in named_sources(workload)
    }


def with_greeting(objects, greeting):
    config = next(each for each in objects if (each["kind"], name_of(each)) == ("ConfigMap", "app"))
    return [*objects, config | {"data": config["data"] | {"greeting": greeting}}]


def hash_on(obj):
    return annotations_of(kind_of(obj).template_of(obj)).get(HASH, "")


def test_the_key_has_the_id_that_the_states_name():
    assert json.loads(annotations_of(stored("reload", "Deployment", "api"))[STATE])["key"] == stored_key().id


@pytest.mark.parametrize("which", WORKLOADS, ids=lambda which: which[2])
def test_equal_config_gives_the_stored_hash_and_no_write(which):
    obj = stored(*which)
    workload = read(obj)
    found = compare(workload, sources(workload, sample(which[0])), stored_key())
    assert (found.changed, found.missing) == ([], [])
    assert restamped(workload, found, stored_key(), None).stamp == hash_on(obj)
    assert json.loads(encode_state(baseline(workload, found, stored_key()).state)) == json.loads(
        annotations_of(obj)[STATE]
    )


@pytest.mark.parametrize("name", ["api", "legacy"])
def test_config_that_changed_during_the_upgrade_rolls_the_workload(name):
    workload = read(stored("reload", "Deployment", name))
    found = compare(workload, sources(workload, with_greeting(sample("reload"), "good night")), stored_key())
    assert found.changed == ["configmap/app"]
    assert rolled(workload, found, stored_key(), LastRoll(("configmap/app",), 1)).stamp != workload.stamp


def test_a_manifest_without_the_annotations_gets_the_stored_ones_back():
    old = stored("reload", "Deployment", "api")
    new = deepcopy(old)
    del new["metadata"]["annotations"][STATE], new["spec"]["template"]["metadata"]["annotations"]
    write = Write(kind_of(old), "reload", new, old)
    assert to_store(write, triage(write, Options())) == old


def test_a_new_image_keeps_the_stored_hash():
    old = stored("reload", "Deployment", "api")
    new = deepcopy(old)
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "api:2"
    write = Write(kind_of(old), "reload", new, old)
    outcome = decide(write, triage(write, Options()), sources(read(old), sample("reload")), stored_key())
    assert outcome.stamp == hash_on(old) != ""


def test_a_source_that_the_pods_were_waiting_for_rolls_nothing():
    workload = read(stored("reload", "Deployment", "early"))
    arrived = {"kind": "Secret", "metadata": {"name": "later"}, "data": {"token": "MQ=="}}
    found = compare(workload, sources(workload, [arrived]), stored_key())
    assert workload.state.sources == {"secret/later": "pending"}
    assert (found.changed, found.known["secret/later"][:2]) == ([], "*:")


def test_the_last_reload_a_waiting_run_and_an_argo_reference_are_remembered():
    cron_job = stored("indirect", "CronJob", "report")
    assert read(cron_job).state.follow_up == json.loads(annotations_of(cron_job)[STATE])["owed"]
    worker = read(stored("indirect", "Deployment", "worker")).state
    assert (worker.via, worker.last.sources, worker.last.streak) == ("worker", ("configmap/app",), 1)


def test_the_options_are_those_that_the_controller_ran_with():
    options = msgspec.json.decode(
        stored("own", "ConfigMap", "tidegate-reload")["data"]["options"], type=Options
    )
    skipped = {"vault", "kube-system", "kube-public", "kube-node-lease", "tidegate-system"}
    snapshots = samples.release not in ("e2b98e8", "d7af3b4")
    assert options == Options(wave=False, skip_namespaces=frozenset(skipped), snapshots=snapshots)


def test_a_job_that_was_about_to_be_created_again_is_whole():
    secret, old_job = stored("own", "Secret", "tidegate-job-"), stored("job", "Job", "migrate")
    intent = intent_in(secret)
    assert INTENT_LABEL in labels_of(secret)
    assert intent.old_uid == old_job["metadata"]["uid"]
    assert "kubectl-client-side-apply" in {entry["manager"] for entry in intent.managed_fields}

    workload = read(old_job)
    marks = restamped(
        workload, compare(workload, sources(workload, sample("job")), stored_key()), stored_key(), None
    )
    # The old one may have been scaled to 0 already.
    assert intent.job["spec"] == successor(old_job, marks)["spec"] | {"parallelism": 1}
    # Once created, it is up to date, and is not run a third time.
    created = read(intent.job)
    assert created.state.key == stored_key().id
    assert compare(created, sources(created, sample("job")), stored_key()).changed == []
