"""The label, on a real API server."""

import json

from rules.kube.objects import annotations_of, dig, labels_of, with_value
from tests.protect.namespaces import policy
from tests.protect.site import MADE
from tests.reload.objects import env_from, workload
from tests.rollouts import builders
from tests.rollouts.site import FIFTH, deployment, rollout
from tests.support import eventually

AT_ONCE = {"replicas": 1, "pause": {"duration": 0}}


def config(value, unused="1"):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "web"},
        "data": {"A": value, "B": unused},
    }


def configured(**options):
    manifest = deployment(**options)
    variable = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "web", "key": "A"}}}
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [variable]
    return manifest


def test_the_label_restarts_nothing_and_taking_it_off_leaves_no_trace(shop):
    shop.kubectl.apply(config("1"), configured(), builders.service(), builders.http_route())
    eventually(lambda: shop.serves("web:1"))
    before, pods = shop.get("Deployment"), shop.pods()
    foreseen = shop.plane.tidegate("explain", f"ns/{shop.namespace}").stdout
    assert (
        "is not protected" in foreseen and "Deployment web: a canary with a share of the requests" in foreseen
    )

    assert "so the built-in policy protects instead" in shop.label("no-such").stderr
    assert "there is no RolloutPolicy no-such" in shop.wait_for_event("PolicyNotUsed")[0]
    assert shop.label("true").stderr == ""
    eventually(lambda: shop.status.policy and not shop.status.policy.fault and shop.status.phase == "Healthy")
    eventually(lambda: "tidegate.dev/reload-state" in annotations_of(shop.get("Deployment")))
    assert not shop.get("Rollout", MADE)["metadata"].get("finalizers")
    report = json.loads(shop.plane.tidegate("explain", f"ns/{shop.namespace}", "-o", "json").stdout)[
        "protection"
    ]
    assert [(each["rollout"], each["config"]) for each in report["workloads"]] == [(MADE, ["configmap/web"])]

    shop.label("")

    def is_as_before():
        now = shop.get("Deployment")
        assert (labels_of(now), annotations_of(now)) == (labels_of(before), annotations_of(before))
        return now["spec"] == before["spec"] and not (shop.rollouts() or shop.get("ControllerRevision", ""))

    eventually(is_as_before)
    assert shop.pods() == pods


def test_a_route_is_found_when_it_comes_and_an_image_and_config_are_released_by_the_policy(shop):
    shop.set_policy(FIFTH)
    shop.protect(config("1"), configured(), builders.service())
    shop.kubectl.apply(builders.http_route())
    eventually(lambda: dig(shop.get("Rollout", MADE), "spec", "strategy", "canary", "trafficRoutings"))
    shop.kubectl.apply(config("1", unused="2"))
    shop.release()
    assert shop.canary_share == 20 and shop.status.history[-1].sources == []

    # The open release keeps its approval.
    shop.set_policy(AT_ONCE)
    assert shop.command("abort", "deploy/web").returncode == 0
    shop.wait_for_condition("Succeeded", "Aborted")
    shop.set_image("web:1")
    shop.kubectl.apply(config("2"))
    eventually(lambda: shop.status.last_outcome == "Promoted")
    assert shop.status.history[-1].sources == ["configmap/web"]


def test_one_pod_is_replaced_and_put_back(shop):
    shop.set_policy(AT_ONCE, progressDeadlineSeconds=2)
    shop.protect(deployment(replicas=1), builders.service())
    shop.set_image("never-ready:1")
    shop.wait_for_condition("Succeeded", "ProgressDeadlineExceeded")
    eventually(lambda: shop.live_images() == ["web:1"])
    assert not any(each["involvedObject"]["name"] == "web-canary" for each in shop.get("Event", ""))

    # Made again, as by `replace --force`, it still may not run what was rejected.
    shop.kubectl.send("replace", "--force", objects=[deployment("never-ready:1", replicas=1)])
    eventually(lambda: shop.paused and shop.live_images() == ["web:1"])


def test_a_rollout_that_comes_with_an_upgrade_takes_its_change_over(shop):
    shop.set_policy({**FIFTH, "traffic": "5%", "pause": {"duration": 600}})
    shop.protect(deployment(), builders.service(), builders.http_route())
    shop.kubectl.apply(deployment("web:2"), rollout())
    shop.rollout = "web"
    eventually(lambda: list(shop.rollouts()) == ["web"])
    shop.wait_for_step(1, "web:2")
    assert shop.canary_share == 20 and shop.live_images() == ["web:1"]


def test_a_written_rollout_takes_what_it_leaves_out_and_a_bad_policy_is_refused(shop):
    bad = policy(shop.namespace, strategy={"canary": {"steps": [{"replicas": 1, "traffic": "120%"}]}})
    refused = shop.kubectl.send("apply", objects=[bad], check=False)
    assert refused.returncode and "spec.strategy.canary.steps[0].traffic" in refused.stderr
    shop.set_policy({**FIFTH, "traffic": "30%"})
    written, shop.rollout = with_value(rollout(), ("spec", "policy"), shop.namespace), "web"
    del written["spec"]["strategy"]["canary"]["steps"]
    shop.install(written)
    shop.release()
    assert shop.canary_share == 30


def test_a_protected_namespace_is_deleted_with_no_warning_in_the_log(shop, server):
    shop.set_policy(FIFTH)
    idle = [workload(f"idle-{n}", env_from("configmap/web"), {}, replicas=1) for n in range(3)]
    shop.protect(config("1"), configured(), builders.service(), builders.http_route(), *idle)
    shop.release()
    earlier = len(server.log_lines())
    shop.plane.kubectl("delete", "namespace", shop.namespace, "--timeout=120s")
    lines = [each for each in server.log_lines()[earlier:] if shop.namespace in str(each)]
    assert "was withdrawn" in str(lines)
    assert [each for each in lines if each["level"] != "info"] == []
