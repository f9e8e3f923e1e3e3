"""Ready, Reconciling and Stalled through a release, and what Argo CD's scripts make of them."""

from random import Random

import msgspec
import pytest
import yaml
from lupa.lua51 import LuaRuntime, lua_type

from cluster.memory import MemoryApi, at_once
from rules.api.status import status_of
from rules.release import verbs
from rules.release.status import history
from rules.release.status.readiness import APPLY_SECONDS, mark_pending, set_pending
from rules.release.waiting_admission import Write
from tests.rollouts import builders
from tests.rollouts.model.kubernetes import BROKEN, clone
from tests.rollouts.model.simulation import Simulation
from tests.rollouts.model.test_scenarios import edit, images, releasing
from tests.rollouts.model.trial import app
from tests.support import ROOT
from webhook.review import Review
from webhook.rollouts.pending import Pending
from webhook.rollouts.traffic import judged

ARGO_CD = yaml.safe_load((ROOT / "manifests/pipelines/argocd-cm.yaml").read_text())["data"]
ACTIONS = yaml.safe_load(ARGO_CD["resource.customizations.actions.tidegate.dev_Rollout"])


def run_lua(script, obj):
    def plain(value):
        if lua_type(value) != "table":
            return value
        return (
            [plain(each) for each in value.values()] if value[1] else {k: plain(v) for k, v in value.items()}
        )

    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(obj, recursive=True)
    return plain(lua.execute(script))


def state(cluster):
    """The conditions that hold, and Argo CD's health."""
    holding = [each.type for each in cluster.status.conditions if each.status == "True"]
    health = run_lua(ARGO_CD["resource.customizations.health.tidegate.dev_Rollout"], cluster.get("Rollout"))
    return *(kind for kind in ("Ready", "Reconciling", "Stalled") if kind in holding), health["status"]


def press(cluster, name):
    assert not run_lua(ACTIONS["discovery.lua"], cluster.get("Rollout"))[name]["disabled"]
    (script,) = (each["action.lua"] for each in ACTIONS["definitions"] if each["name"] == name)
    changed = run_lua(script, cluster.get("Rollout"))
    cluster.get("Rollout")["status"] = clone(status_of(changed))


def admit(cluster, image):
    """What the webhook does before the write is stored."""
    incoming = clone(cluster.get("Deployment"))
    incoming["spec"]["template"]["spec"]["containers"][0]["image"] = image
    cluster.command(mark_pending, cluster.now, cluster.get("Deployment"), incoming, [])


def test_a_release_is_never_ready_until_its_pods_run_the_template():
    cluster, states = releasing(), set()
    cluster.run()
    assert state(cluster) == ("Reconciling", "Suspended")
    press(cluster, "approve")
    cluster.run(until=lambda: states.add((state(cluster)[0], cluster.status.release is None)))
    assert states == {("Reconciling", False), ("Ready", True)}
    assert state(cluster) == ("Ready", "Healthy") and images(cluster) == ["web:2"] * 4
    assert run_lua(ACTIONS["discovery.lua"], cluster.get("Rollout"))["abort"]["disabled"]


def test_a_rejection_stalls_until_the_fix_is_admitted():
    cluster = releasing()
    cluster.run()
    press(cluster, "abort")
    cluster.run()
    assert state(cluster) == ("Stalled", "Degraded")
    admit(cluster, "web:1")
    cluster.run_engine()
    assert state(cluster) == ("Reconciling", "Progressing")
    edit(cluster, image="web:1")
    cluster.run()
    assert state(cluster) == ("Ready", "Healthy")


def test_a_mark_whose_write_never_arrives_is_cleared():
    cluster = releasing(image="web:1")
    admit(cluster, "web:2")
    assert cluster.run_engine().seconds == 2 and state(cluster) == ("Reconciling", "Progressing")
    cluster.run()
    assert state(cluster) == ("Ready", "Healthy")


def test_a_missing_route_stalls_only_once_the_rest_of_the_apply_has_had_time():
    cluster = releasing()
    cluster.delete("HTTPRoute")
    cluster.run()
    assert state(cluster) == ("Reconciling", "Progressing")
    cluster.pass_time(11)
    cluster.run()
    assert state(cluster) == ("Stalled", "Degraded")
    admit(cluster, "web:2")
    assert state(cluster) == ("Reconciling", "Progressing")


def test_history_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "MOST_RELEASES", 3)
    cluster = releasing()
    for number in range(3, 16):
        cluster.run()
        cluster.command(verbs.promote, cluster.get("Deployment"))
        cluster.run()
        edit(cluster, image=f"web:{number}")
    assert [(entry.images, entry.outcome) for entry in cluster.status.history] == [
        ([f"web:{number}"], "Promoted") for number in (12, 13, 14)
    ]
    assert len(cluster.all("ControllerRevision")) == 11


def test_a_first_install_whose_pods_never_start_is_not_ready():
    objects = app()
    objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["image"] = BROKEN
    cluster = Simulation(Random(0), builders.rollout(), *objects.values())
    cluster.run()
    assert state(cluster) == ("Reconciling", "Progressing")
    assert "no available pod" in cluster.status.condition("Ready").message


def test_an_old_obstacle_does_not_fail_the_apply_that_may_mend_it():
    cluster = releasing()
    cluster.delete("HTTPRoute")
    for _ in range(2):
        cluster.run()
        cluster.pass_time(20)
    assert state(cluster)[0] == "Stalled" and cluster.status.blocker
    admit(cluster, "web:3")
    edit(cluster, "web:3")
    for _ in range(3):
        cluster.run_engine()
        assert state(cluster)[0] == "Reconciling"


def test_a_note_of_reloads_is_not_taken_for_an_apply():
    cluster = releasing()
    cluster.get("Rollout")["status"]["templateRestored"] = True
    workload, before = cluster.get("Deployment"), cluster.status
    request = {"object": workload, "oldObject": workload, "options": {"fieldManager": "tidegate-reload"}}
    kind = {"uid": "u", "kind": {"kind": "Deployment"}, "namespace": cluster.namespace, "operation": "UPDATE"}
    at_once(Pending(MemoryApi(cluster)).admit(msgspec.convert(request | kind, Review), workload, []))
    assert cluster.status == before


@pytest.mark.parametrize(
    "typo",
    [builders.service(selector={"app": "wbe"}), builders.http_route(builders.rule(builders.backend("wbe")))],
    ids=lambda each: each["kind"],
)
def test_an_engine_and_a_watch_that_outlag_the_pending_mark_pass_no_change_that_waits(typo):
    cluster = Simulation(Random(0), builders.rollout(), *app().values())
    cluster.run()
    kind, before = typo["kind"], clone(cluster.get(typo["kind"]))
    write = Write(before, before | {"spec": before["spec"] | typo["spec"]}, "tool", cluster.now)
    cluster.store(at_once(judged(MemoryApi(cluster), write)).obj)
    cluster.command(set_pending, cluster.now, cluster.get("Deployment"), [])
    cluster.stale, cluster.stale_looks = {kind: {(kind, "web"): before}}, 100
    for _ in range(8):
        cluster.pass_time(APPLY_SECONDS)
        cluster.run_engine()
        assert state(cluster)[0] != "Ready"
    assert cluster.status.condition("Stalled").reason == "ChangeWaits"
