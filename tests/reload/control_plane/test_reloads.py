"""Exactly one rollout when config changes, and none otherwise, on a real control plane."""

import json

import pytest
import yaml

from tests.reload.objects import OPT_IN, config_map, env_from, env_key, secret, stamp, state, workload
from tests.reload.watching import (
    assert_rollouts,
    noted_sources,
    rollouts,
    stamp_of,
    wait_for_new_stamp,
    within_the_settle_time,
)
from tests.support import assert_no_diff, audit_events, events, eventually, metric

pytestmark = pytest.mark.usefixtures("server")


def release(name, number):
    uses = env_from(f"configmap/{name}", f"secret/{name}")
    data = {"n": str(number)}
    return [config_map(name, data), secret(name, data), workload(name, uses, image=f"app:{number}")]


def test_config_and_image_together_roll_once_and_leave_no_diff(kubectl):
    ways = {"client": [], "server": ["--server-side"]}

    def deploy(number):
        for name, flags in ways.items():
            kubectl.send("apply", *flags, objects=release(name, number))
        return rollouts(kubectl)

    assert deploy(1) == {"client": 0, "server": 0}
    with within_the_settle_time(kubectl, *ways):
        assert deploy(2) == {"client": 1, "server": 1}
        assert deploy(3) == {"client": 2, "server": 2}
    assert_rollouts(kubectl, {"client": 2, "server": 2})

    for name, flags in ways.items():
        kubectl.send("apply", *flags, objects=[config_map(name, {"n": "alone"})])
    assert_rollouts(kubectl, {"client": 3, "server": 3})
    for name, flags in ways.items():
        diff = assert_no_diff(kubectl, release(name, 3)[2:], *flags)
        assert (diff.stdout, diff.stderr) == ("", "")
        kubectl.send("apply", *flags, objects=release(name, 3)[2:])
    assert rollouts(kubectl) == {"client": 3, "server": 3}


def test_helm_upgrade_rolls_once(kubectl, helm, tmp_path):
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")

    def upgrade(objects):
        (chart / "templates/all.yaml").write_text(yaml.safe_dump_all(objects))
        helm("upgrade", "--install", "app", chart)

    upgrade(release("app", 1))
    rollouts(kubectl)
    with within_the_settle_time(kubectl, "app"):
        upgrade(release("app", 2))
    assert_rollouts(kubectl, {"app": 1})
    upgrade([*release("app", 3)[:2], release("app", 2)[2]])
    assert_rollouts(kubectl, {"app": 2})
    with within_the_settle_time(kubectl, "app"):
        upgrade(release("app", 4))
    assert_rollouts(kubectl, {"app": 3})


def test_changes_that_the_pods_cannot_see_roll_nothing(kubectl):
    names = ["scaled", "labelled", "replaced", "unused-key", "recreated", "annotated", "opted-out", "control"]
    apps = {name: workload(name, env_key(f"configmap/{name}", "used")) for name in names}
    kubectl.apply(*(config_map(name, {"used": "1", "other": "1"}) for name in names), *apps.values())
    before = {name: stamp_of(kubectl, f"deploy/{name}") for name in names}
    assert all(before.values())

    kubectl("scale", "deploy/scaled", "--replicas=2")
    kubectl("label", "deploy/labelled", "team=blue")
    kubectl.send(
        "replace",
        objects=[apps["replaced"], workload("opted-out", env_key("configmap/opted-out", "used"), {})],
    )
    kubectl("delete", "configmap/recreated")
    kubectl.apply(
        config_map("recreated", {"used": "1", "other": "1"}),
        config_map("unused-key", {"used": "1", "other": "2", "new": "1"}),
        config_map("annotated", {"used": "1", "other": "1"}, {"note": "x"}, {"team": "blue"}),
        config_map("opted-out", {"used": "2"}),
        config_map("control", {"used": "2"}),
    )
    assert_rollouts(kubectl, dict.fromkeys(names, 0) | {"control": 1})
    assert stamp_of(kubectl, "deploy/replaced") == before["replaced"]
    assert state(kubectl.get("deploy/replaced"))
    assert state(kubectl.get("deploy/opted-out")) is None


def test_opting_in_a_running_workload_restarts_nothing_and_a_revert_brings_its_template_back(kubectl):
    kubectl.apply(config_map("app", {"n": "1"}), workload("app", env_from("configmap/app"), {}))
    original = kubectl.get("deploy/app")["spec"]["template"]
    kubectl.apply(workload("app", env_from("configmap/app")))
    assert_rollouts(kubectl, {"app": 0})
    assert stamp_of(kubectl, "deploy/app") is None

    kubectl.apply(config_map("app", {"n": "2"}))
    wait_for_new_stamp(kubectl, "deploy/app", None)
    kubectl.apply(config_map("app", {"n": "1"}))
    eventually(lambda: kubectl.get("deploy/app")["spec"]["template"] == original)


def test_a_scale_during_the_settle_time_does_not_bring_the_change_forward(kubectl, server):
    slow = workload("app", env_from("configmap/app"), OPT_IN | {"tidegate.dev/reload-settle": "1h"})
    kubectl.apply(config_map("app", {"n": "1"}), slow)
    kubectl.apply(config_map("app", {"n": "2"}))
    kubectl("scale", "deploy/app", "--replicas=2")
    kubectl.send("replace", objects=[slow])
    assert_rollouts(kubectl, {"app": 0})
    assert metric(server, "tidegate_reload_pending_workloads") >= 1
    assert "paused" not in kubectl.get("deploy/app")["spec"]


def test_a_late_or_deleted_source_rolls_only_pods_that_ran_without_its_value(kubectl):
    kubectl.apply(
        secret("late-key", {"other": "1"}),
        config_map("deleted", {"n": "1"}),
        config_map("sibling", {"n": "1"}),
        workload("late", env_from("secret/late")),
        workload("late-key", env_key("secret/late-key", "tls")),
        workload("optional", env_from("configmap/optional", optional=True)),
        workload("deleted", env_from("configmap/deleted", "configmap/sibling")),
    )
    assert state(kubectl.get("deploy/late-key"))["sources"] == {"secret/late-key": "pending"}
    kubectl("delete", "configmap/deleted")
    kubectl.apply(
        secret("late", {"n": "1"}),
        secret("late-key", {"other": "1", "tls": "1"}),
        config_map("optional", {"n": "1"}),
        config_map("sibling", {"n": "2"}),
    )
    assert_rollouts(kubectl, {"late": 0, "late-key": 0, "optional": 1, "deleted": 0})
    (warning,) = eventually(lambda: events(kubectl, "SourceMissing"))
    assert (warning["type"], warning["involvedObject"]["name"]) == ("Warning", "deleted")
    assert "configmap/deleted" in warning["message"]
    for name in "deploy/late", "deploy/late-key":
        eventually(lambda name=name: "pending" not in noted_sources(kubectl, name).values())

    kubectl.apply(
        secret("late", {"n": "2"}), secret("late-key", {"tls": "2"}), config_map("deleted", {"n": "1"})
    )
    assert_rollouts(kubectl, {"late": 1, "late-key": 1, "optional": 1, "deleted": 1})


def test_undo_keeps_the_current_hash_and_says_that_config_stays(kubectl):
    kubectl.apply(*release("app", 1))
    first = stamp_of(kubectl, "deploy/app")
    rollouts(kubectl)
    kubectl.apply(config_map("app", {"n": "2"}))
    second = wait_for_new_stamp(kubectl, "deploy/app", first)
    rollouts(kubectl)

    assert (
        "No revision with another pod template"
        in kubectl.run("rollout", "undo", "deploy/app", check=False).stderr
    )
    assert stamp_of(kubectl, "deploy/app") == second
    assert_rollouts(kubectl, {"app": 1})


def test_reloader_and_wave_annotations_work_and_bad_values_warn(kubectl):
    listed = {"configmap.reloader.stakater.com/reload": "(broken, shared-[0-9]{1,2}"}
    waves = {
        "wave.pusher.com/update-on-config-change": "true",
        "wave.pusher.com/extra-configmaps": "shared-1",
    }
    uses = env_from("configmap/shared-1")
    on_template = workload("on-template", uses, {})
    on_template["spec"]["template"]["metadata"]["annotations"] = {"reloader.stakater.com/auto": "true"}
    applied = kubectl.apply(
        config_map("shared-1", {"n": "1"}, {"reloader.stakater.com/match": "true"}),
        workload("auto", uses, {"reloader.stakater.com/auto": "True"}),
        workload("search", uses, {"reloader.stakater.com/search": "true"}),
        workload("listed", None, listed),
        workload("wave", None, waves),
        workload("yes", uses, {"reloader.stakater.com/auto": "yes"}),
        workload("misspelt", uses, {"tidegate.dev/relaod": "true"}),
        on_template,
    )
    assert "reloader.stakater.com/auto: 'yes' has no effect" in applied.stderr
    assert "'(broken' is skipped" in applied.stderr
    assert "tidegate.dev/relaod: has no effect" in applied.stderr
    eventually(lambda: noted_sources(kubectl, "deploy/listed"))
    kubectl.apply(config_map("shared-1", {"n": "2"}, {"reloader.stakater.com/match": "true"}))
    rolled = dict.fromkeys(["auto", "search", "listed", "wave", "on-template"], 1)
    assert_rollouts(kubectl, rolled | {"yes": 0, "misspelt": 0})


def test_an_opt_in_as_a_label_or_in_another_domain_is_warned_of(kubectl, server):
    def warnings(labels, annotations):
        obj = workload("near", None, annotations)
        obj["metadata"]["labels"] = labels
        return kubectl.send("create", "--dry-run=server", objects=[obj]).stderr

    assert "tidegate.dev/reload: has no effect as a label" in warnings(OPT_IN, {})
    assert "did you mean tidegate.dev/reload?" in warnings({}, {"tidegate.io/reload": "true"})
    assert warnings(OPT_IN, OPT_IN | {"tidegate.example.com/owner": "shop"}) == ""


def test_only_workloads_that_opt_in_reach_the_webhook(kubectl, plane, server):
    kubectl.apply(
        workload("plain", None, {}), workload("out", None, {"tidegate.dev/reload": "false"}), workload("in")
    )
    kubectl("label", "deploy/plain", "team=blue")
    seen = [line for line in server.log_lines("admission") if line["namespace"] == kubectl.namespace]
    assert {line["name"] for line in seen if line["webhook"] == "reload"} == {"in"}
    for namespace in "kube-system", "tidegate-system":
        tried = plane.kubectl.within(namespace).send(
            "create", "--dry-run=server", "-ojson", objects=[workload("in")]
        )
        assert stamp(json.loads(tried.stdout)) is None


def test_each_decision_is_recorded_and_no_secret_value_is(kubectl, plane, server):
    values = "first-hunter2", "second-hunter2"
    kubectl.apply(secret("db", {"password": values[0]}), workload("app", env_from("secret/db")))
    first = stamp_of(kubectl, "deploy/app")
    kubectl.apply(secret("db", {"password": values[1]}))
    second = wait_for_new_stamp(kubectl, "deploy/app", first)

    (event,) = eventually(lambda: events(kubectl, "Reloaded"))
    assert event["message"] == "Reloaded because secret/db changed."
    (action,) = [line for line in server.log_lines("action") if line["namespace"] == kubectl.namespace]
    assert (action["reason"], action["sources"], action["hash"]) == ("Reloaded", ["secret/db"], second)
    said = [
        [
            each["annotations"][f"reload.tidegate.dev/{key}"]
            for key in ("decision", "reason", "hash", "sources")
        ]
        for each in audit_events(plane, kubectl.namespace)
        if "reload.tidegate.dev/hash" in each.get("annotations", {})
    ]
    assert said == [
        ["stamped", "created", first, "secret/db"],
        ["rolled", "secret/db changed", second, "secret/db"],
    ]

    explained = plane.tidegate("explain", "deploy/app", "-n", kubectl.namespace, "-ojson").stdout
    written = kubectl("get", "deploy,rs,pods,events", "-ojson") + server.log.read_text() + explained
    for value in values:
        assert value not in written
        assert secret("", {"": value})["data"][""] not in written


def test_a_dry_run_shows_the_stamp_and_changes_nothing(kubectl):
    kubectl.apply(config_map("app", {"n": "1"}))
    app = workload("app", env_from("configmap/app"))
    tried = json.loads(kubectl.send("create", "--dry-run=server", "-ojson", objects=[app]).stdout)
    assert kubectl.get("deploy,events")["items"] == []
    kubectl.apply(app)
    assert stamp_of(kubectl, "deploy/app") == stamp(tried)


def test_explain_shows_what_is_followed_what_is_pending_and_why_it_rolled(kubectl, plane):
    def explain(subject, *flags):
        return plane.tidegate("explain", subject, "-n", kubectl.namespace, *flags)

    uses = env_key("configmap/app", "n") | env_from("secret/late", "configmap/quiet")
    quiet = config_map("quiet", {}, {"tidegate.dev/ignore": "true"})
    kubectl.apply(config_map("app", {"n": "1"}), quiet, workload("app", uses), workload("plain", None, {}))
    first = stamp_of(kubectl, "deploy/app")
    kubectl.apply(config_map("app", {"n": "2"}))
    second = wait_for_new_stamp(kubectl, "deploy/app", first)

    def rolled():
        report = json.loads(explain("deployment.apps/app", "-o", "json").stdout)
        return report["sources"][0]["status"] == "current" and report

    report = eventually(rolled)
    assert (report["hash"], report["lastRoll"]["sources"], report["notes"]) == (second, ["configmap/app"], [])
    assert [(each["source"], each["keys"], each["status"]) for each in report["sources"]] == [
        ("configmap/app", ["n"], "current"),
        ("configmap/quiet", None, "not followed"),
        ("secret/late", None, "pending"),
    ]
    assert "is not followed: it has no tidegate.dev/reload" in explain("deploy/plain").stdout
    missing, unknown = explain("deploy/../x"), explain("pod/x")
    assert (missing.returncode, unknown.returncode) == (1, 2)
    assert "there is no Deployment '../x'" in missing.stderr
    assert "KIND is one of deployment" in unknown.stderr
