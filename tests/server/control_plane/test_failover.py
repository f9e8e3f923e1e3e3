"""One replica takes over from another: no missed or extra rollout, no failed apply."""

from datetime import datetime

import pytest

from tests.reload.objects import OPT_IN
from tests.reload.watching import assert_rollouts, rollouts
from tests.server.relay import Relay
from tests.server.steps import EXACTLY, applying, change, deploy, fail_closed
from tests.support import audit_events, eventually, metric
from tidegate.sandbox.process import free_port


@pytest.fixture(scope="module")
def plane(cluster):
    return cluster


def lease(plane):
    return plane.kubectl.within("tidegate-system").get("lease/tidegate-controller")["spec"]


def test_a_rolling_restart_of_the_webhook_fails_no_apply(plane, kubectl, start):
    with Relay() as service:

        def replica():
            port = free_port()
            server = start(
                f"--url={service.url}", f"--listen=127.0.0.1:{port}", "--drain=3s", command="webhook"
            )
            service.ports.insert(0, port)
            return server

        old = replica()
        start(command="controller")
        deploy(kubectl)
        fail_closed(plane)
        with applying(kubectl), applying(kubectl):
            for _ in range(2):
                new = replica()
                change(kubectl)
                assert old.stop() == 0
                old = new
        assert_rollouts(kubectl, EXACTLY)


def test_a_killed_leader_is_replaced_within_twenty_seconds(plane, kubectl, start):
    start(command="webhook")
    leader = start(command="controller")
    eventually(lambda: metric(leader, "tidegate_leader"))
    standby = start(command="controller")
    deploy(kubectl)
    assert metric(standby, "tidegate_leader") == 0
    leader.kill()
    last = lease(plane)
    change(kubectl)
    eventually(lambda: metric(standby, "tidegate_leader"))
    gap = datetime.fromisoformat(lease(plane)["acquireTime"]) - datetime.fromisoformat(last["renewTime"])
    assert 15 <= gap.total_seconds() <= 20
    assert_rollouts(kubectl, EXACTLY)


def test_a_leader_that_is_cut_off_stops_writing(plane, kubectl, start, network):
    start(command="webhook")
    cut_off = start(command="controller", kubeconfig=network.kubeconfig)
    eventually(lambda: metric(cut_off, "tidegate_leader"))
    standby = start(command="controller")
    deploy(kubectl, OPT_IN | {"tidegate.dev/reload-settle": "8s"})
    change(kubectl)
    eventually(lambda: metric(cut_off, "tidegate_reload_pending_workloads"))
    network.flowing.clear()
    eventually(lambda: metric(standby, "tidegate_leader"))
    assert metric(cut_off, "tidegate_leader") == 0
    network.flowing.set()

    eventually(lambda: rollouts(kubectl)["changed"])
    assert_rollouts(kubectl, EXACTLY)
    writers = {each["user"]["username"] for each in audit_events(plane, kubectl.namespace)}
    assert "tidegate" in writers
    assert f"system:serviceaccount:default:{network.account}" not in writers
