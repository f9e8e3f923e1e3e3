"""Reload windows, on a real control plane."""

import json
from datetime import UTC, datetime, timedelta

from rules.config.names import WINDOW
from tests.reload.objects import OPT_IN, config_map, env_from, workload
from tests.reload.watching import assert_rollouts, rollouts
from tests.rollouts.control_plane.test_config import config, configured
from tests.rollouts.site import Site, rollout
from tests.support import events, eventually

USES = env_from("configmap/app")
LATER = datetime.now(UTC) + timedelta(hours=12)
CLOSED = OPT_IN | {WINDOW: f"0 {LATER.hour} * * * for 1h"}
UNTIL = f"until the reload window opens at {LATER:%Y-%m-%dT%H}:00:00Z"
OPEN = f"{WINDOW}=0 * * * * for 2h in Asia/Tokyo"


def test_outside_its_window_only_a_new_template_restarts_pods(server, kubectl, plane):
    kubectl.apply(
        config_map("app", {"n": "1"}), workload("waits", USES, CLOSED), workload("deployed", USES, CLOSED)
    )
    typo = workload("typo", USES, OPT_IN | {WINDOW: "0 * * * * for 2h in Mars"})
    assert "'Mars' is not a time zone" in kubectl.run("apply", "-f-", stdin=json.dumps(typo)).stderr
    rollouts(kubectl)
    kubectl.apply(config_map("app", {"n": "2"}))
    eventually(lambda: len(events(kubectl, "ReloadWaiting")) == 3)
    explained = plane.tidegate("explain", "deploy/waits", "-n", kubectl.namespace).stdout
    assert f"closed; reloads wait {UNTIL}" in explained

    kubectl.send("replace", objects=[workload("waits", USES, CLOSED, replicas=0)])
    kubectl.apply(workload("deployed", USES, CLOSED, image="app:2"))
    assert rollouts(kubectl) == {"waits": 0, "deployed": 1, "typo": 0}
    kubectl("annotate", "deploy/waits", "deploy/deployed", "--overwrite", OPEN)
    assert_rollouts(kubectl, {"waits": 1, "deployed": 1, "typo": 0})


def test_a_release_waits_unpaused_for_the_window_and_taking_it_back_does_not(server, kubectl, plane):
    site = Site(plane, kubectl)
    kubectl.apply(config("one"))
    kubectl.apply(configured(annotations=CLOSED), rollout({"replicas": 1}, routing=None))
    site.wait_for_condition("Ready", "UpToDate")
    kubectl.apply(config("two"))
    eventually(lambda: events(kubectl, "ReloadWaiting"))
    kubectl("label", "deployment/web", "team=blue")
    assert not site.paused
    assert site.status.condition("Ready").status == "True"
    watched = site.command("status", "web", "--watch", "--timeout=1m")
    assert watched.returncode == 0 and f"is not released {UNTIL}" in watched.stderr

    kubectl("annotate", "deployment/web", "--overwrite", OPEN)
    site.wait_for_step(1)
    kubectl("annotate", "deployment/web", "--overwrite", f"{WINDOW}={CLOSED[WINDOW]}")
    kubectl.apply(config("one"))
    site.wait_for_condition("Succeeded", "RolledBack")
