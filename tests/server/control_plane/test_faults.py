"""Faults of the API server and of the network: no missed or extra rollout, no failed apply."""

import json
import subprocess

import pytest

from tests.reload.objects import config_map, env_from, secret, workload
from tests.reload.watching import assert_rollouts
from tests.rollouts import builders
from tests.rollouts.site import Site, deployment, rollout
from tests.server.steps import (
    EXACTLY,
    applying,
    change,
    deploy,
    fail_closed,
    is_admitted,
    wait_until_admitted,
)
from tests.support import eventually, metric


@pytest.fixture(scope="module")
def plane(cluster):
    return cluster


def restart_api_server(plane):
    plane.processes["kube-apiserver"].kill()
    plane.start_api_server()


def test_an_api_server_restart_loses_no_change_and_fails_no_apply(plane, kubectl, start):
    start()
    deploy(kubectl)
    fail_closed(plane)
    change(kubectl)
    restart_api_server(plane)
    assert is_admitted(kubectl)
    assert_rollouts(kubectl, EXACTLY)


def test_after_an_api_server_restart_an_aborted_canary_stays_until_proxies_can_have_heard(
    plane, kubectl, start
):
    start()
    site = Site(plane, kubectl)
    plan = rollout(routing=builders.NGINX, grace=1)
    kubectl.apply(deployment(), builders.service(), builders.ingress(), plan)
    eventually(lambda: site.status.phase == "Healthy" and site.serves("web:1"))
    site.release()
    restart_api_server(plane)
    request = {"status": {"abortedRevision": site.status.release.revision}}
    site.edit("rollout", request, "--subresource=status")
    eventually(lambda: "the API server was down; giving proxies until" in site.status.message)
    assert site.get("Ingress", "web-canary") is None and site.pods(canary=True)


def test_a_slow_api_server_delays_no_apply_past_the_timeout(plane, kubectl, start, network):
    server = start(kubeconfig=network.kubeconfig)
    deploy(kubectl)
    fail_closed(plane)
    network.flowing.clear()
    applied = kubectl.apply(workload("untouched", env_from("configmap/untouched"), image="app:2"))
    assert applied.stderr == "" and metric(server, "tidegate_live_reads_total", result="failed")
    change(kubectl)
    network.flowing.set()
    assert_rollouts(kubectl, {"changed": 1, "untouched": 1})


def throttle(name):
    """One request at a time; the API server answers the others with 429 and Retry-After."""
    head = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": name}}
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": name}}],
        "resourceRules": [
            {"verbs": ["get"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": ["*"]}
        ],
    }
    schema = {"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 5, "rules": [rule]}
    return [
        head | {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}},
        head | {"kind": "FlowSchema", "spec": schema},
    ]


def test_a_throttling_api_server_loses_no_change_and_fails_no_apply(plane, kubectl, start, network):
    def rejections():
        lines = plane.kubectl("get", "--raw=/metrics").splitlines()
        return [line for line in lines if "flowcontrol_rejected_requests" in line and network.account in line]

    names = [f"part-{n}" for n in range(12)]
    wide = workload("wide", env_from(*(f"configmap/{name}" for name in names)))
    kubectl.apply(*(config_map(name, {"n": "1"}) for name in names))
    start(kubeconfig=network.kubeconfig)
    deploy(kubectl)
    fail_closed(plane)
    plane.kubectl.apply(*throttle(network.account))
    eventually(lambda: kubectl.send("create", "--dry-run=server", objects=[wide]) and rejections())
    assert kubectl.apply(wide).stderr == ""
    change(kubectl)
    assert_rollouts(kubectl, EXACTLY | {"wide": 0})


def test_deleted_keys_and_webhook_configurations_come_back(plane, kubectl, start):
    def contents():
        secrets = own.get("secrets")["items"]
        configurations = own.get("mutatingwebhookconfigurations,validatingwebhookconfigurations")["items"]
        return json.dumps([each.get("data") or each.get("webhooks") for each in secrets + configurations])

    own = plane.kubectl.within("tidegate-system")
    start()
    deploy(kubectl)
    before = contents()
    change(kubectl)
    own(
        "delete",
        "secrets,mutatingwebhookconfigurations,validatingwebhookconfigurations",
        "--all",
        "--wait=false",
    )
    eventually(lambda: contents() == before)
    wait_until_admitted(kubectl)
    assert_rollouts(kubectl, EXACTLY)


# Last, for every later Tidegate would have to list its Secrets.
def test_admissions_go_on_through_a_compacted_watch_and_a_large_relist(plane, kubectl, start, network):
    ballast = [secret(f"ballast-{n}", {"value": "x" * 50_000}) for n in range(400)]
    kubectl.send("create", "--validate=false", objects=ballast)
    server = start(kubeconfig=network.kubeconfig)
    deploy(kubectl)
    fail_closed(plane)

    def lists():
        return [metric(server, "tidegate_lists_total", resource=each) for each in ("secrets", "configmaps")]

    before = lists()
    network.flowing.clear()
    restart_api_server(plane)
    change(kubectl)
    revision = kubectl.get("configmap/changed")["metadata"]["resourceVersion"]
    subprocess.run(
        [plane.programs / "etcdctl", f"--endpoints={plane.etcd_url}", "compact", revision], check=True
    )
    # The new API server's own cache must begin after the change, too.
    restart_api_server(plane)
    with applying(kubectl):
        network.flowing.set()
        eventually(lambda: all(now > then for now, then in zip(lists(), before, strict=True)))
    assert_rollouts(kubectl, EXACTLY)
