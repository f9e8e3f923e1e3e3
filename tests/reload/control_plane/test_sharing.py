"""A source in another namespace, on a real control plane."""

import json

from rules.config.names import ALLOW_NAMESPACES, RELOAD_ON
from tests.reload.objects import secret, state, workload
from tests.reload.watching import assert_rollouts, noted_sources, rollouts
from tests.support import events_about, eventually


def test_it_is_followed_only_while_it_allows_the_namespace(server, kubectl, plane):
    shared = kubectl.within(f"{kubectl.namespace}-shared")
    plane.kubectl("create", "namespace", shared.namespace)
    allows = {ALLOW_NAMESPACES: kubectl.namespace}

    def configure(value, **annotations):
        shared.apply(*(secret(name, {"n": value}, each) for name, each in annotations.items()))

    def follower(name):
        return workload(name, None, {RELOAD_ON: f"secret/{shared.namespace}/{name}"}, replicas=0)

    configure("1", allowed=allows, withdrawn=allows, closed={}, granted={})
    waves = {
        "wave.pusher.com/update-on-config-change": "true",
        "wave.pusher.com/extra-secrets": f"{shared.namespace}/allowed",
    }
    names = "allowed", "withdrawn", "closed", "granted", "absent"
    kubectl.apply(*map(follower, names), workload("wave", None, waves, replicas=0))
    rollouts(kubectl)
    eventually(lambda: all(noted_sources(kubectl, f"deploy/{name}") for name in (*names[:2], "wave")))

    configure("2", allowed=allows, withdrawn={}, closed={}, granted=allows)
    assert_rollouts(kubectl, dict.fromkeys(names, 0) | {"allowed": 1, "wave": 1})
    eventually(lambda: noted_sources(kubectl, "deploy/granted"))
    assert state(kubectl.get("deploy/closed")) == state(kubectl.get("deploy/absent"))
    told = events_about(kubectl, "SourceNotAllowed", "closed", "absent")
    assert told["closed"].replace("closed", "absent") == told["absent"]

    def statuses():
        explained = plane.tidegate("explain", "deploy/allowed", "-n", kubectl.namespace, "-ojson").stdout
        return [each["status"] for each in json.loads(explained)["sources"]]

    eventually(lambda: statuses() == ["current"])
    plane.kubectl("delete", "namespace", shared.namespace, "--wait=false")
