"""The controller and the webhook with default settings, on the real control plane."""

import asyncio

import pytest
from structlog.testing import capture_logs

from cluster.api import Api
from cluster.events import Recorder
from controller.node_ports.writes import carry_out
from rules.kube.objects import MANAGED_BY
from rules.node_ports.allow_from import ALLOW_FROM
from rules.node_ports.changes import Change
from rules.node_ports.decision import PolicyDecision
from tests.node_ports.evaluator import allows
from tests.node_ports.objects import admitting, cidrs, isolating_policy, local, service
from tests.support import audit_events, events, eventually, metric
from tidegate.demo import node_ports as scene
from tidegate.demo.stage import Stage

pytestmark = pytest.mark.usefixtures("server")
RANGES = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["203.0.113.0/24"]}


def ports(policy):
    return [(port["protocol"], port["port"]) for port in policy["spec"]["ingress"][0]["ports"]]


def pod(name, **labels):
    spec = {"containers": [{"name": "app", "image": "app"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}


def test_a_policy_follows_its_service_and_each_change_is_an_event(shop, kubectl, server):
    kubectl.apply(isolating_policy(), service())
    policy = shop.has("deny", "np-web")["np-web"]
    uid = kubectl.get("svc/web")["metadata"]["uid"]
    assert policy["spec"] == {
        "podSelector": {"matchLabels": {"app": "web"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"protocol": "TCP", "port": 8080}]}],
    }
    assert policy["metadata"]["labels"] == {MANAGED_BY: "tidegate"}
    assert [owner["uid"] for owner in policy["metadata"]["ownerReferences"]] == [uid]
    assert shop.told("PolicyCreated", "np-web: allows TCP/8080 from everyone")["involvedObject"]["uid"] == uid

    kubectl.apply(service(selector={"app": "next"}, ports=[{"port": 80, "targetPort": 9090}]))
    shop.told("PolicyUpdated", "TCP/9090")
    assert shop.policies()["np-web"]["spec"]["podSelector"] == {"matchLabels": {"app": "next"}}
    assert metric(server, "tidegate_node_port_writes_total", action="update") >= 1

    # With orphans left alone, only Tidegate can remove the policy.
    kubectl("delete", "svc/web", "--cascade=orphan", "--wait=false")
    shop.has("deny")


def test_the_namespace_label_opens_and_closes(shop, kubectl):
    kubectl.apply(isolating_policy(), service())
    shop.has("deny", "np-web")
    warned = kubectl.run("label", "namespace", kubectl.namespace, "tidegate.dev/node-ports-").stderr
    assert "go dark: web" in warned
    shop.has("deny")
    shop.told("PolicyDeleted", "not labelled")
    shop.opt_in().has("deny", "np-web")


def test_a_service_without_a_selector_gets_no_policy(shop, kubectl):
    kubectl.apply(isolating_policy(), service())
    shop.has("deny", "np-web")
    assert "no spec.selector" in shop.patch("svc/web", {"spec": {"selector": None}}).stderr
    shop.has("deny")
    assert shop.told("NoSelector")["type"] == "Warning"


def test_back_to_cluster_ip_removes_the_policy(shop, kubectl):
    kubectl.apply(isolating_policy(), service())
    shop.has("deny", "np-web")
    kubectl.apply(service(type="ClusterIP"))
    shop.has("deny")
    shop.told("PolicyDeleted", "not a NodePort or LoadBalancer")


def test_a_policy_comes_and_goes_with_the_isolating_policy(shop, kubectl):
    others = (
        isolating_policy("egress", policyTypes=["Egress"]),
        isolating_policy("db", {"matchLabels": {"app": "db"}}),
    )
    kubectl.apply(*others, service(), service("twin"))
    shop.catch_up()
    assert shop.writes("np-web") == []
    kubectl.apply(isolating_policy())
    shop.has("egress", "db", "deny", "np-web", "np-twin")
    # The two policies select the same pods, and must not count as isolating each other.
    shop.patch("netpol/deny", {"spec": {"policyTypes": ["Egress"]}})
    shop.has("egress", "db", "deny")


def test_isolating_some_pods_leaves_the_others_open(shop, kubectl):
    pods = pod("open", app="web"), pod("isolated", app="web", tier="secure")
    kubectl.apply(*pods, isolating_policy(selector={"matchLabels": {"tier": "secure"}}), service())
    selector = shop.has("deny", "np-web")["np-web"]["spec"]["podSelector"]
    assert selector == {"matchLabels": {"app": "web", "tier": "secure"}}


def test_outside_leaves_out_the_nodes_pod_networks(shop, kubectl):
    assert kubectl.apply(isolating_policy(), local(allow_from="outside")).stderr == ""
    policies = shop.has("deny", "np-web").values()
    clients = "10.243.255.255", "10.244.0.0", "10.244.255.255", "10.245.0.0"
    admitted = [allows(policies, {"app": "web"}, each, "TCP", 8080, {}) for each in clients]
    assert admitted == [True, False, False, True]


def test_a_restricted_policy_opens_only_when_everyone_is_asked_for(shop, kubectl):
    kubectl.apply(isolating_policy(), local(allow_from="192.0.2.0/24"))
    shop.allows("np-web", ["192.0.2.0/24"])
    assert "misspelt" in kubectl.apply(local(annotations={"tidegate.io/allow-from": "192.0.2.0/24"})).stderr
    shop.told("InvalidSource", "misspelt")
    assert f"set {ALLOW_FROM}: everyone" in kubectl.apply(local()).stderr
    shop.told("RestrictionKept")
    assert (shop.explain()["reason"], shop.writes("np-web")) == ("LastGoodKept", ["create"])
    assert kubectl.apply(service(allow_from="everyone")).stderr == ""
    shop.allows("np-web", None)


def test_a_port_that_the_users_policy_restricts_is_left_to_it(shop, kubectl):
    kubectl.apply(isolating_policy(), service())
    shop.has("deny", "np-web")
    narrower = {"port": 8080}
    assert "will undo this change" in kubectl.apply(admitting("192.0.2.0/24", narrower, name="np-web")).stderr
    shop.allows("np-web", None)
    assert kubectl.apply(admitting("192.0.2.0/24", narrower)).stderr == ""
    shop.has("deny", "theirs")
    shop.told("Restricted", "TCP/8080 is left to NetworkPolicy theirs")
    assert shop.explain()["reason"] == "Restricted"
    kubectl.apply(local(allow_from="198.51.100.0/24"))
    shop.allows("np-web", ["198.51.100.0/24"])


def test_a_sidecars_named_port_is_opened_by_its_number_too(shop, kubectl):
    kubectl.apply(isolating_policy(), service(ports=[{"port": 443, "targetPort": "https"}]))
    shop.has("deny", "np-web")
    meshed, named = pod("web", app="web"), [{"name": "https", "containerPort": 8443}]
    meshed["spec"]["initContainers"] = [
        {"name": "tls", "image": "tls", "restartPolicy": "Always", "ports": named}
    ]
    kubectl.apply(meshed)
    shop.told("PolicyUpdated", "TCP/8443, TCP/https")
    assert shop.explain()["pending"] == []


def test_source_ranges_hold_only_where_the_pod_sees_the_client(shop, kubectl):
    assert kubectl.apply(isolating_policy(), local(**RANGES)).stderr == ""
    shop.allows("np-web", ["203.0.113.0/24"])
    warned = kubectl.apply(service(externalTrafficPolicy="Cluster", **RANGES)).stderr
    assert "Warning: spec.loadBalancerSourceRanges cannot hold" in warned
    shop.allows("np-web", None)
    shop.told("RestrictionCannotHold", "left to the load balancer")


def test_a_balancer_without_node_ports_keeps_its_named_port(shop, kubectl):
    named = [{"port": 443, "targetPort": "https"}]
    kubectl.apply(
        isolating_policy(), service(type="LoadBalancer", allocateLoadBalancerNodePorts=False, ports=named)
    )
    assert "nodePort" not in kubectl.get("svc/web")["spec"]["ports"][0]
    assert ports(shop.has("deny", "np-web")["np-web"]) == [("TCP", "https")]


def test_a_foreign_policy_of_the_same_name_is_never_touched(shop, kubectl):
    kubectl.apply(isolating_policy("np-default"))
    theirs = shop.policies()
    kubectl.apply(service("default"))
    shop.has("np-default", "np-default-44fc86")
    kubectl.apply(service("default", type="ClusterIP"))
    assert shop.has("np-default") == theirs


def test_edits_and_deletions_are_repaired(shop, kubectl):
    kubectl.apply(isolating_policy(), local(allow_from="192.0.2.0/24, 2001:db8::/32"))
    before = shop.allows("np-web", ["192.0.2.0/24", "2001:db8::/32"])
    labels = {MANAGED_BY: None, "team": "shop"}
    shop.patch("netpol/np-web", {"metadata": {"labels": labels}, "spec": {"ingress": [{}]}})
    repaired = shop.allows("np-web", cidrs(before))
    assert repaired["spec"] == before["spec"]
    assert repaired["metadata"]["labels"] == {MANAGED_BY: "tidegate", "team": "shop"}
    kubectl("delete", "netpol/np-web", "--wait=false")
    assert shop.has("deny", "np-web")["np-web"]["spec"] == before["spec"]


def test_a_second_pass_writes_nothing(shop, kubectl):
    listed = [
        {"name": "udp", "port": 53, "protocol": "UDP"},
        {"name": "tcp", "port": 53},
        {"name": "again", "port": 5353, "targetPort": 53},
    ]
    kubectl.apply(isolating_policy(), service(ports=listed))
    assert ports(shop.has("deny", "np-web")["np-web"]) == [("TCP", 53), ("UDP", 53)]
    shop.patch("svc/web", {"spec": {"ports": listed[::-1]}})
    shop.catch_up()
    assert shop.writes("np-web") == ["create"]


def test_a_refused_write_is_reported_and_tried_again(shop, kubectl):
    limit = "count/networkpolicies.networking.k8s.io"
    kubectl.apply(isolating_policy())
    kubectl("create", "quota", "policies", f"--hard={limit}=0")
    eventually(lambda: kubectl.get("quota/policies")["status"].get("used"))
    kubectl.apply(service())
    assert shop.told("PolicyWriteFailed", "Could not create NetworkPolicy np-web")["type"] == "Warning"
    assert events(kubectl, "PolicyCreated") == []
    kubectl("delete", "quota/policies")
    shop.has("deny", "np-web")


def test_only_a_terminating_namespace_is_no_failure(shop, kubectl, plane):
    kubectl.apply(isolating_policy(), service())
    policy = shop.has("deny", "np-web")["np-web"]
    del policy["metadata"]["resourceVersion"]
    shop.patch("netpol/deny", {"metadata": {"finalizers": ["example.com/hold"]}})
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")
    shop.has("deny")

    async def create():
        async with Api.connect(str(plane.kubeconfig)) as api:
            await carry_out(api, Recorder(api), Change("create", policy), PolicyDecision("Exposed", ""))

    with capture_logs() as told:
        asyncio.run(create())
    assert (told, list(shop.policies())) == ([], ["deny"])
    shop.patch("netpol/deny", {"metadata": {"finalizers": None}})


def test_a_wrong_value_warns_and_never_means_everyone(shop, kubectl, plane):
    warned = kubectl.apply(isolating_policy(), local(allow_from="10.0.0.0/33")).stderr
    assert f"Warning: {ALLOW_FROM}: '10.0.0.0/33' is not a CIDR" in warned
    assert "admits whom it admits now" in warned
    shop.told("InvalidSource", "10.0.0.0/33")
    shop.has("deny")
    notes = [event.get("annotations", {}) for event in audit_events(plane, kubectl.namespace)]
    assert any(note.get("node-ports.tidegate.dev/decision") == "warned" for note in notes)

    kubectl.apply(local(allow_from="10.0.0.0/8"))
    shop.allows("np-web", ["10.0.0.0/8"])
    assert "it is empty" in kubectl.apply(local(allow_from="", ports=[{"port": 81}])).stderr
    shop.told("PolicyUpdated", "TCP/81 from 10.0.0.0/8")


def test_warnings_reach_only_services_that_they_concern(shop, kubectl):
    def warning(svc):
        return kubectl.send("create", "--dry-run=server", objects=[svc]).stderr

    assert "cannot hold with externalTrafficPolicy: Cluster" in warning(service(allow_from="10.0.0.0/8"))
    assert "has no effect" in warning(service(type="ClusterIP", allow_from="10.0.0.0/8"))
    assert "misspelt as 'tidegate.dev/allowFrom'" in warning(
        local(annotations={"tidegate.dev/allowFrom": ""})
    )
    assert "unknown cloud" in warning(local(allow_from="azure:subnet/\x1b[2J"))
    assert warning(service()) == warning(service(type="ClusterIP", selector=None)) == ""
    shop.opt_in("false")
    eventually(lambda: warning(service(allow_from="nonsense")) == "")


def test_the_demo_scene_plays(plane, capsys):
    try:
        scene.play(Stage(plane))
    finally:
        plane.kubectl("delete", "namespace", "storefront", "--wait=false")
    assert "np-web allows TCP/8080 from 203.0.113.0/24" in capsys.readouterr().out
