"""The formats that d7af3b4 was the first to store open whole, with the right values."""

import json
from ipaddress import ip_network

import msgspec
import pytest

from rules.api.shared_routing import shared_status_of
from rules.api.status import status_of
from rules.config.options import Options
from rules.config.revision import compare
from rules.config.snapshots.copies import is_genuine
from rules.config.snapshots.dependents import copies_named_by, read_dependent
from rules.config.sources import read_source
from rules.config.state import encode_state
from rules.kube.objects import annotations_of, name_of
from rules.node_ports.api_addresses import found_in_cluster
from rules.node_ports.api_egress import decide_api_egress
from rules.node_ports.changes import changes_to
from rules.node_ports.decision import Scope
from rules.node_ports.host_ports import HostPortSurroundings, decide_host_ports
from rules.node_ports.namespace_policies import API_EGRESS, HOST_PORTS, Purpose, policies_for
from rules.node_ports.pods import slim_pod
from rules.release.model import records
from rules.release.undo import earlier_workload
from rules.workloads import kind_of
from tests.compatibility.samples import sample, stored
from tests.compatibility.test_stored_reload import STATE, read, stored_key
from tests.compatibility.test_stored_rollouts import is_within
from tests.node_ports.objects import api_endpoints
from tests.node_ports.rules.test_api_egress import SERVICE
from tests.rollouts.scripts import examples
from tests.rollouts.site import image_of

pytestmark = pytest.mark.usefixtures("each_later_release")
AGENTS = {"metadata": {"name": "agents", "labels": {HOST_PORTS: "true", API_EGRESS: "all"}}}


def all_of(name, kind):
    return [each for each in sample(name) if each["kind"] == kind]


def written_again(status):
    return msgspec.json.decode(msgspec.json.encode(status))


@pytest.mark.parametrize("name", ["evidence", "release-aborted", "held-statefulset", "held-daemonset"])
def test_a_rollouts_status_opens_whole(name):
    rollout = stored(name, "Rollout")
    assert is_within(rollout["status"], written_again(status_of(rollout)))


def test_evidence_and_history_are_among_what_is_read():
    errors = status_of(stored("evidence", "Rollout")).analysis.checks[-1]
    assert errors.name == "errors" and errors.comparison.canary.total >= 300
    assert len(status_of(stored("release-aborted", "Rollout")).history) == 2


def test_a_traffic_routings_status_opens_whole():
    routing = stored("traffic-routing", "TrafficRouting", "entry")
    status = shared_status_of(routing)
    assert is_within(routing["status"], written_again(status))
    assert len(status.releases) == 1


def test_the_recorded_stable_templates_can_be_returned_to():
    kept = records.in_order(all_of("release-aborted", "ControllerRevision"))
    held = stored("release-aborted", "Deployment")
    assert [image_of(earlier_workload(held, kept, number)) for number in (1, 2)] == ["web:1", "web:2"]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_a_held_set_gets_its_own_strategy_back(kind):
    held = stored(f"held-{kind.lower()}", kind)
    assert kind_of(held).is_paused(held)
    strategy = kind_of(held).resumed(held)["spec"]["updateStrategy"]
    assert (strategy["type"], strategy.get("rollingUpdate", {}).get("partition", 0)) == ("RollingUpdate", 0)


def test_a_scripts_change_is_undone_without_the_script():
    route = stored("release-scripted", "HTTPProxy")
    assert examples.weights(route) == [{"web": 80, "web-canary": 20}]
    assert examples.provider(source="").strip(route)["spec"] == examples.proxy()["spec"]


def test_pods_keep_their_copy_and_undone_config_stays_rejected():
    deployment, pod = stored("snapshots", "Deployment", "api"), stored("snapshots", "Pod", "api")
    [copy] = read_dependent(deployment).copies
    kept = stored("snapshots", "ConfigMap", copy.name)
    assert copies_named_by(pod) == {copy.id} and kept["data"]["greeting"] == "hello"
    assert is_genuine(copy, "snapshots", read_source(kept, Options()), stored_key())
    source = read_source(stored("snapshots", "ConfigMap", "app"), Options())
    found = compare(read(deployment), {"configmap/app": source}, stored_key())
    assert (found.changed, list(found.rejected)) == ([], ["configmap/app"])


def test_a_rotation_that_was_rolled_out_is_remembered():
    deployment = stored("csi", "Deployment")
    state = read(deployment).state
    assert list(state.rotations) == list(state.sources) == ["secretproviderclass/vault"]
    assert json.loads(encode_state(state)) == json.loads(annotations_of(deployment)[STATE])


def test_host_port_and_egress_policies_need_no_write():
    policies, pods = all_of("namespace-policies", "NetworkPolicy"), all_of("namespace-policies", "Pod")
    around = HostPortSurroundings(AGENTS, policies, list(map(slim_pod, pods)), [ip_network("10.244.0.0/16")])
    addresses = found_in_cluster(api_endpoints("192.0.2.1"), SERVICE)
    for purpose, decision in [
        (Purpose.HOST_PORTS, decide_host_ports(around, Scope())),
        (Purpose.API_EGRESS, decide_api_egress(AGENTS, policies, addresses, Scope())),
    ]:
        [own] = policies_for(purpose, policies)
        assert (list(map(name_of, decision.policies)), changes_to(decision, [own])) == ([name_of(own)], [])
