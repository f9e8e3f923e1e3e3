"""`explain --diff` of a workload under a Rollout, whose templates name no copy."""

import json

import pytest

from cluster.memory import MemoryApi, Objects, at_once
from rules.config.kinds import DEPLOYMENT
from rules.config.names import HASH, STATE
from rules.config.snapshots.revisions import NUMBER
from rules.config.state import VERSION, Kept, ReloadState, encode_state
from rules.kube.objects import clone
from rules.kube.owners import with_controller
from rules.marks import ROLLOUT_LABEL
from tests.reload.objects import config_map
from tests.rollouts import builders
from tidegate.commands.explain.diff import explain_diff
from tidegate.commands.options import Format

DIGESTS = {"old": "a" * 20, "new": "b" * 20}


@pytest.mark.parametrize(("end", "sides"), [("", ("old", "new")), ("live", ("new", "edited"))])
def test_a_protected_workload_is_compared_by_the_copies_that_its_pods_get(end, sides, capsys):
    objects, web = Objects("shop"), builders.deployment()
    kept = tuple(Kept(stamp, "key", {"configmap/web": f"*:{digest}"}) for stamp, digest in DIGESTS.items())
    web["metadata"] |= {
        "labels": {ROLLOUT_LABEL: "protect.deploy.web"},
        "annotations": {STATE: encode_state(ReloadState(VERSION, "key", kept[-1].sources, kept=kept))},
    }
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "config", "configMap": {"name": "web"}}]
    web = objects.create(web)
    objects.create(config_map("web", {"n": "edited"}))
    for number, (stamp, digest) in enumerate(DIGESTS.items(), 1):
        web["spec"]["template"]["metadata"]["annotations"] = {HASH: stamp}
        revision = builders.thing(
            "apps/v1", "ReplicaSet", clone(web["spec"]), stamp, annotations={NUMBER: str(number)}
        )
        objects.create(with_controller(revision, web))
        objects.create(config_map(f"web-tg-{digest}", {"n": stamp}))

    at_once(explain_diff(MemoryApi(objects), DEPLOYMENT, web, "", end, "tidegate", Format.json))

    (source,) = json.loads(capsys.readouterr().out)["sources"]
    assert [(each["before"], each["after"]) for each in source["keys"]] == [sides]
