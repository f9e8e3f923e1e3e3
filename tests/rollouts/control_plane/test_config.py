"""A config change is a revision like any other, by way of the reload hash."""

import base64
import json
import os

import pytest

from rules.config.names import HASH
from rules.kube.objects import annotations_of, dig
from tests.reload.objects import env_from, state, workload
from tests.reload.watching import settle, wait_for_new_stamp
from tests.rollouts.site import Site, deployment, rollout
from tests.support import eventually

OPT_IN = {"tidegate.dev/reload": "true", "tidegate.dev/reload-settle": "0s"}


def config(greeting):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"A": greeting}}


def configured(image="web:1", annotations=OPT_IN):
    manifest = deployment(image)
    manifest["metadata"]["annotations"] = annotations
    manifest["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "web"}}]
    return manifest


def stamp(site, name="web"):
    return annotations_of(dig(site.get("Deployment", name), "spec", "template")).get(HASH)


def reload_events(site):
    told = site.get("Event", "")
    return {(one["involvedObject"]["name"], one["reason"]) for one in told if "Reload" in one["reason"]}


def test_a_config_change_is_a_canary_and_a_second_one_replaces_it(site):
    site.kubectl.apply(config("one"))
    site.install(rollout(), configured())
    stable = stamp(site)

    site.kubectl.apply(config("two"))
    site.wait_for_step(1)
    first = site.get("Deployment", "web-canary")
    assert stable != stamp(site) == stamp(site, "web-canary")
    assert site.paused and site.canary_share == 20 and len(site.own_replica_sets()) == 1

    # A replace drops the hash, and the hold must see it put back.
    replaced = site.kubectl.send("replace", objects=[configured()])
    assert "holds this change" not in replaced.stderr and stamp(site) == stamp(site, "web-canary")

    site.kubectl.apply(config("three"))
    site.wait_for_event("Superseded")
    site.wait_for_step(1)
    second = site.get("Deployment", "web-canary")
    assert second["metadata"]["uid"] != first["metadata"]["uid"] and stamp(site) == stamp(site, "web-canary")

    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert site.wait_for_event("ReloadHeld")[0].startswith("configmap/web changed, and Rollout web holds")
    assert len(site.own_replica_sets()) == 2 and reload_events(site) == {("web", "ReloadHeld")}
    site.assert_no_trace()


@pytest.mark.parametrize("opted_in", ["from the start", "while running"])
def test_reverting_the_config_is_a_rollback_that_restarts_nothing(site, opted_in):
    site.kubectl.apply(config("one"))
    site.install(rollout(), configured(annotations=OPT_IN if opted_in == "from the start" else {}))
    site.kubectl.apply(configured())
    stable, pods = stamp(site), {pod["metadata"]["uid"] for pod in site.get("Pod", "")}

    site.kubectl.apply(config("two"))
    site.wait_for_step(1)
    site.kubectl.apply(config("one"))
    site.wait_for_condition("Succeeded", "RolledBack")
    assert stamp(site) == stable and not site.paused
    assert {pod["metadata"]["uid"] for pod in site.get("Pod", "")} == pods
    site.assert_no_trace()


def test_a_return_to_the_stable_config_is_not_backed_off(site):
    site.kubectl.apply(config("good"))
    site.install(rollout(), configured())
    stable = stamp(site)
    for attempt in range(5):
        before = stamp(site)
        site.kubectl.apply(config(f"bad {attempt}"))
        eventually(lambda before=before: stamp(site) not in (None, before))

    site.kubectl.apply(config("good"))
    eventually(lambda: stamp(site) == stable and not site.paused)
    assert "stable pods" in site.wait_for_event("ReloadReverted")[0]
    assert ("web", "ReloadBackedOff") not in reload_events(site)

    site.kubectl.apply(config("bad again"))
    site.wait_for_event("ReloadBackedOff")


def test_a_config_change_during_a_promotion_is_released_after_it(site):
    site.kubectl.apply(config("one"))
    site.install(rollout(), configured())
    site.release()
    site.promote_half_way()

    promoted = stamp(site)
    site.kubectl.apply(config("two"))
    site.wait_for_event("ReloadHeld")
    site.let_roll_go_on()
    site.wait_for_step(1)
    assert site.serves("web:2") and promoted != stamp(site) == stamp(site, "web-canary")


def test_new_config_does_not_ship_an_aborted_image(site):
    site.kubectl.apply(config("one"))
    site.install(rollout(), configured())
    site.release()
    site.abort()

    site.kubectl.apply(config("two"))
    assert "the stable pods lack the new config" in site.wait_for_event("ConfigHeld")[0]
    assert "the stable pods lack the new config" in site.status.message
    assert site.status.release is None and site.serves("web:1")

    site.release("web:1")
    assert stamp(site, "web-canary") == stamp(site) and site.status.aborted_revision == ""


def test_an_undo_to_a_revision_that_differs_only_in_live_config_is_refused(site):
    site.kubectl.apply(config("one"))
    site.install(rollout(), configured(annotations=OPT_IN | {"tidegate.dev/snapshot": "false"}))
    site.kubectl.apply(config("two"))
    site.wait_for_step(1)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    site.wait_for_condition("Ready", "UpToDate")
    refused = site.command("undo", "web")
    assert refused.returncode == 1 and "an undo would change nothing" in refused.stderr


@pytest.mark.alone
def test_a_replaced_key_loses_neither_a_waiting_change_nor_the_way_back(site, plane):
    own, key = site.kubectl.within("tidegate-system"), "secret/tidegate-reload-key"
    waiting = workload("waiting", env_from("configmap/web"), OPT_IN | {"tidegate.dev/reload-settle": "1h"})
    site.kubectl.apply(config("one"), waiting)
    site.install(rollout(), configured())
    stable = stamp(site)
    site.kubectl.apply(config("two"))
    site.wait_for_step(1)
    site.abort()

    old_id, stored = state(site.get("Deployment"))["key"], own.get(key)
    own.send(
        "replace",
        objects=[stored | {"data": {"format": "MQ==", "key": base64.b64encode(os.urandom(32)).decode()}}],
    )
    eventually(lambda: f"earlier-{old_id}" in own.get(key)["data"])
    settle(site.kubectl)
    explained = plane.tidegate("explain", "deploy/waiting", "-n", site.namespace, "-o", "json")
    assert [each["status"] for each in json.loads(explained.stdout)["sources"]] == ["changed"]
    site.kubectl("annotate", "deploy/waiting", "tidegate.dev/reload-settle-")
    wait_for_new_stamp(site.kubectl, "deploy/waiting", stable)

    site.kubectl.apply(config("one"))
    eventually(lambda: not site.paused and state(site.get("Deployment"))["key"] != old_id)
    assert (stamp(site), len(site.own_replica_sets())) == (stable, 1)
    assert "assumed" not in state(site.get("Deployment"))


def test_a_namespace_that_reload_has_left_is_not_held_for_config(plane, route_kinds, serve, kubectl):
    serve("--namespace-selector=reload=*")
    site = Site(plane, kubectl)
    kubectl("label", "namespace", kubectl.namespace, "reload=on")
    kubectl.apply(config("one"))
    site.install(rollout(), configured(annotations=OPT_IN | {"tidegate.dev/reload-settle": "1h"}))
    eventually(lambda: state(site.get("Deployment")))
    kubectl.apply(config("two"))
    site.wait_for_condition("Ready", "ConfigPending")
    kubectl("label", "deployment/web", "team=blue")
    assert site.paused

    kubectl("label", "namespace", kubectl.namespace, "reload-")
    site.wait_for_condition("Ready", "UpToDate")
    kubectl("label", "--overwrite", "deployment/web", "team=green")
    assert not site.paused
