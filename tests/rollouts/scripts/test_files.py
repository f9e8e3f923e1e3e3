"""Scripts in `lint`, `plan`, the chart and the manual."""

import json

import pytest

from cluster.resources import resource_for
from tests.installation.rendered.test_chart import container, grants, render
from tests.rollouts import builders
from tests.rollouts.scripts.examples import BY_PROXY, CONFIG_MAP, EXAMPLE, KEY, PROXY, proxy
from tests.support import ROOT, run_tidegate
from tidegate.features.scripts import installed_kinds


def test_the_manuals_example_is_planned():
    assert (EXAMPLE / "scripts.yaml").read_text() in (ROOT / "docs/reference/scripts.md").read_text()
    [plan] = json.loads(run_tidegate("plan", EXAMPLE, "-o", "json").stdout)["rollouts"]
    added, removed = (stage["routes"][0]["diff"] for stage in plan["stages"])
    assert "+    - name: checkout-canary" in added and "-    - name: checkout-canary" in removed


STEPS = {"replicas": 1, "traffic": "20%"}, {"replicas": 1, "matches": [builders.TESTERS]}
ROLLOUT = builders.rollout(*STEPS, routing=BY_PROXY)


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        (
            [ROLLOUT, proxy(), CONFIG_MAP],
            f"steps[1]: HTTPProxy web: script {KEY} fails at line 2: this script",
        ),
        ([ROLLOUT, CONFIG_MAP | {"data": {KEY: "\nif then"}}], "fails at line 2: unexpected symbol"),
        ([ROLLOUT, proxy()], f"the key {KEY} in ConfigMap tidegate-scripts"),
        ([builders.rollout(routing={"customNetworkRefs": [PROXY, PROXY]}), CONFIG_MAP], "listed twice"),
    ],
)
def test_lint_refuses_what_a_script_cannot_do(objects, said):
    done = run_tidegate("lint", "-", stdin="\n---\n".join(map(json.dumps, objects)).encode())
    assert done.returncode == 1 and said in done.stdout


def test_the_chart_grants_the_listed_kinds_and_no_others():
    plurals = {
        "HTTPProxy": "httpproxies",
        "Gateway": "gateways",
        "Mesh": "meshes",
        "Tls": "tlses",
        "Map": "maps",
    }
    listed = [f"example.com/v1/{kind}" for kind in plurals]
    objects = render({"settings.scripts": True, "settings.scriptedKinds": listed})
    verbs = dict.fromkeys(("controller", "uninstall"), ("get", "list", "watch", "update")) | {
        "webhook": ["get"]
    }
    assert {grant for grant in grants(objects) if grant[2] == "example.com"} == {
        (account, "ClusterRole", "example.com", plural, verb)
        for account in verbs
        for verb in verbs[account]
        for plural in plurals.values()
    }
    assert {kind: resource_for("example.com/v1", kind).plural for kind in plurals} == plurals
    assert list(map(str, installed_kinds(objects["Deployment", "tidegate-controller"]))) == listed
    assert "--scripts" in container(objects, "webhook")["args"]


@pytest.mark.parametrize("kind", ["v1/Secret", "networking.istio.io/v1/VirtualService", "a.b/v1/Service"])
def test_a_kind_that_takes_no_script_cannot_be_listed(kind):
    done = run_tidegate("controller", "--scripts", f"--scripted-kinds={kind}", "--kubeconfig=/dev/null")
    assert done.returncode == 2 and "--scripted-kinds" in done.stderr and kind in done.stderr
