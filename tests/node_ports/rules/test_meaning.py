"""What the policies do to connections, judged by evaluators that share no code with the rule."""

import itertools
import json
import os
import subprocess
from ipaddress import ip_network
from pathlib import Path

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rules.node_ports.changes import changes
from rules.node_ports.decision import Scope, Surroundings, decide
from rules.node_ports.pods import Pod
from tests.node_ports.evaluator import allows, matches
from tests.node_ports.objects import OPTED_IN, isolating_policy, local
from tests.support import needs, wait_for_install

ANALYZER = Path(os.environ.get("TIDEGATE_TEST_ANALYZER", "/opt/network-config-analyzer/bin/python"))
KEYS, VALUES = ("app", "tier"), ("a", "b")
EVERY_POD = [
    {key: value for key, value in zip(KEYS, values, strict=True) if value}
    for values in itertools.product((*VALUES, None), repeat=len(KEYS))
]
PORT_NAMES = {"http": 8080}
POD, OFFICE, STRANGER, OFFICE_V6 = ADDRESSES = ("10.244.0.9", "192.0.2.7", "198.51.100.1", "2001:db8::1")
CONNECTIONS = list(itertools.product(range(len(EVERY_POD)), ADDRESSES, ("TCP", "UDP"), (53, 8080, 9090)))
ADMITTED_BY = {
    None: ADDRESSES,
    "everyone": ADDRESSES,
    "outside": (OFFICE, STRANGER, OFFICE_V6),
    "192.0.2.0/24, 2001:db8::/32": (OFFICE, OFFICE_V6),
    "aws:load-balancer/never-answers": (),
    "nonsense": (),
}

keys, values = st.sampled_from(KEYS), st.sampled_from(VALUES)
terms = st.fixed_dictionaries(
    {
        "key": keys,
        "operator": st.sampled_from(["In", "NotIn"]),
        "values": st.lists(values, min_size=1, unique=True),
    }
) | st.fixed_dictionaries({"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])})
selectors = st.fixed_dictionaries(
    {},
    optional={
        "matchLabels": st.dictionaries(keys, values, min_size=1, max_size=1),
        "matchExpressions": st.lists(terms, min_size=1, max_size=1),
    },
)
isolating_rules = [
    {"ports": [{"protocol": "TCP", "port": 9090}]},
    {"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    {"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "ports": [{"protocol": "TCP", "port": 8080}]},
]
isolating_kinds = [
    {},
    *({"ingress": [rule]} for rule in isolating_rules),
    {"policyTypes": ["Ingress", "Egress"]},
    {"policyTypes": ["Egress"]},
]
isolating = st.lists(
    st.builds(
        lambda name, selector, kind: isolating_policy(name, selector, **kind),
        st.sampled_from(["deny", "np-web", "np-api"]),
        selectors,
        st.sampled_from(isolating_kinds),
    ),
    max_size=3,
    unique_by=lambda policy: policy["metadata"]["name"],
)
ports = st.fixed_dictionaries(
    {
        "port": st.just(80),
        "protocol": st.sampled_from(["TCP", "UDP"]),
        "targetPort": st.sampled_from([53, 8080, "http"]),
    }
)
services = st.tuples(
    *(
        st.builds(
            local,
            st.just(name),
            type=st.sampled_from(["NodePort", "LoadBalancer", "NodePort", "ClusterIP"]),
            selector=st.sampled_from(EVERY_POD),
            ports=st.lists(ports, min_size=1, max_size=2),
            allow_from=st.sampled_from([None, *ADMITTED_BY]),
        )
        for name in ("web", "api")
    )
)


def reconciled(policies, svcs, pods=EVERY_POD):
    live = {policy["metadata"]["name"]: policy for policy in policies}
    for svc in svcs:
        current = list(live.values())
        around = Surroundings(
            OPTED_IN,
            current,
            [Pod("p", each, named={("http", "TCP"): 8080, ("http", "UDP"): 8080}) for each in pods],
            [ip_network("10.244.0.0/16")],
        )
        for change in changes(svc["metadata"]["name"], decide(svc, around, Scope()), current):
            name = change.policy["metadata"]["name"]
            assert (name in live) == (change.action != "create")
            live[name] = change.policy
            if change.action == "delete":
                del live[name]
    return list(live.values())


def allowed(policies):
    return {each for each in CONNECTIONS if allows(policies, EVERY_POD[each[0]], *each[1:], PORT_NAMES)}


def is_exposed(svc):
    return svc["spec"]["type"] != "ClusterIP" and bool(svc["spec"]["selector"])


def is_restricted(theirs, labels, protocol, port):
    """Whether a policy admits the office to the port, in a rule that is not for everyone."""
    return any(
        allows([isolating_policy(ingress=[rule])], labels, OFFICE, protocol, port, PORT_NAMES)
        for policy in theirs
        for rule in policy["spec"].get("ingress", ())
        if "from" in rule and matches(policy["spec"]["podSelector"], labels)
    )


def asked_for(svcs, theirs=(), *, any_source=False):
    return {
        (pod, address, port["protocol"], PORT_NAMES.get(port["targetPort"], port["targetPort"]))
        for svc in filter(is_exposed, svcs)
        for pod, labels in enumerate(EVERY_POD)
        if matches({"matchLabels": svc["spec"]["selector"]}, labels)
        for port in svc["spec"]["ports"]
        for address in ADMITTED_BY[
            None if any_source else svc["metadata"]["annotations"].get("tidegate.dev/allow-from")
        ]
        if svc["metadata"]["annotations"]
        or not is_restricted(
            theirs, labels, port["protocol"], PORT_NAMES.get(port["targetPort"], port["targetPort"])
        )
    }


@settings(max_examples=300)
@given(isolating, services)
def test_policies_add_exactly_what_the_services_ask_for(theirs, svcs):
    after = reconciled(theirs, svcs)
    assert allowed(after) == allowed(theirs) | asked_for(svcs, theirs)
    assert all(policy in after for policy in theirs)
    assert reconciled(after, svcs) == after


@settings(max_examples=300)
@given(isolating, services, isolating, services, st.lists(st.sampled_from(EVERY_POD)))
def test_no_history_and_no_later_pod_loses_a_connection(
    old_isolating, old_svcs, new_isolating, svcs, pods_seen
):
    ours = [policy for policy in reconciled(old_isolating, old_svcs) if policy not in old_isolating]
    theirs = [policy | {"metadata": {"name": f"deny-{n}"}} for n, policy in enumerate(new_isolating)]
    after = allowed(reconciled([*theirs, *ours], svcs, pods_seen))
    assert allowed(theirs) <= after <= allowed(theirs) | asked_for(svcs, theirs, any_source=True)


def write_world(path, policies):
    container = {"name": "app", "ports": [{"name": "http", "containerPort": 8080}]}
    pods = [
        {
            "kind": "Pod",
            "metadata": {"name": f"pod{n}", "labels": labels},
            "spec": {"containers": [container]},
        }
        for n, labels in enumerate(EVERY_POD)
    ]
    objects = [
        {"apiVersion": "v1", **each, "metadata": {**each["metadata"], "namespace": "shop"}}
        for each in [*pods, *policies]
    ]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    path.write_text(yaml.safe_dump_all(json.loads(json.dumps([namespace, *objects]))))
    return str(path)


def naive_policy(svc):
    """A policy whether or not the pods are isolated, which is how Rancher writes it."""
    opened = [{"protocol": port["protocol"], "port": port["targetPort"]} for port in svc["spec"]["ports"]]
    selector = {"matchLabels": svc["spec"]["selector"]}
    return isolating_policy(f"naive-{svc['metadata']['name']}", selector, ingress=[{"ports": opened}])


def test_network_config_analyzer_agrees(tmp_path):
    wait_for_install("network-config-analyzer")
    needs(ANALYZER.exists(), "run .ci/install/network-config-analyzer")
    worlds = []

    @settings(max_examples=150)
    @given(isolating, services)
    def collect(theirs, svcs):
        if (after := reconciled(theirs, svcs)) != theirs:
            worlds.append((theirs, after, svcs))

    collect()
    assert len(worlds) >= 20
    # Pairs of policy sets, of which the first must allow all that the second does.
    pairs = [(after, theirs) for theirs, after, _ in worlds[-20:]]
    for theirs, after, svcs in worlds[-20:]:
        # Judged with every pod isolated, so that only what each policy opens is compared.
        pairs.append(
            (
                [isolating_policy("all"), *theirs, *map(naive_policy, filter(is_exposed, svcs))],
                [isolating_policy("all"), *after],
            )
        )
    unrelated = isolating_policy(selector={"matchLabels": {"app": "b"}})
    control = (
        [
            unrelated,
            naive_policy(local(selector={"app": "a"}, ports=[{"protocol": "TCP", "targetPort": 53}])),
        ],
        [unrelated],
    )
    files = [
        [write_world(tmp_path / f"{n}-{side}.yaml", policies) for side, policies in enumerate(pair)]
        for n, pair in enumerate([*pairs, control])
    ]
    driver = Path(__file__).with_name("analyzer_driver.py")
    # With no kubectl on its PATH, the analyzer cannot fall back on the developer's cluster.
    done = subprocess.run(
        [ANALYZER, "-I", driver],
        input=json.dumps(files),
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [True] * len(pairs) + [False]
