"""Groups, order and freezes on a real API server."""

import json

import pytest

from rules.api.status import status_of
from rules.config.names import HASH
from rules.kube.objects import annotations_of
from tests.reload.objects import OPT_IN, config_map, env_from
from tests.rollouts import builders
from tests.rollouts.site import deployment, image_of, rollout
from tests.support import eventually, metric

AT_ONCE = {"replicas": 1, "pause": {"duration": 0}}


def configured(name):
    workload = builders.renamed(deployment(), name)
    workload["metadata"]["annotations"] = OPT_IN
    workload["spec"]["template"]["spec"]["containers"][0] |= env_from("configmap/shared")
    return workload


def plan(name, step=AT_ONCE, **spec):
    result = builders.renamed(rollout(step, routing=None), name)
    return result | {"spec": result["spec"] | spec}


def wait_for(site, name, reason):
    def reached():
        status = status_of(site.get("Rollout", name) or {})
        assert (ready := status.condition("Ready")) and ready.reason == reason, status
        return status

    return eventually(reached)


def install(site, *plans):
    names = [each["metadata"]["name"] for each in plans]
    site.kubectl.apply(config_map("shared", {"n": "1"}), *map(configured, names), *plans)
    eventually(lambda: len(site.get("ControllerRevision", "")) == len(names))
    for name in names:
        wait_for(site, name, "UpToDate")


def test_a_chart_ends_alike_and_a_cycle_is_refused(site):
    first = plan("web", {"replicas": 1}, group="shop")
    install(site, first, plan("worker", group="shop"), plan("mail", after=["web"]), plan("other"))
    refused = site.kubectl.send("apply", objects=[plan("web", after=["mail"])], check=False)
    assert "makes a cycle, web after mail after web" in refused.stderr

    site.kubectl.apply(config_map("shared", {"n": "2"}))
    wait_for(site, "worker", "WaitingForGroup")
    assert wait_for(site, "mail", "WaitingForTurn").release is None
    eventually(lambda: status_of(site.get("Rollout", "other")).last_outcome == "Promoted")
    assert site.command("abort", "web").returncode == 0
    for name, reason in {"worker": "PartnerFailed", "mail": "Aborted", "other": "PartnerFailed"}.items():
        message = wait_for(site, name, reason).condition("Stalled").message
        assert "Rollout web failed with the same configmap/shared" in message

    site.kubectl.apply(config_map("shared", {"n": "3"}))
    wait_for(site, "web", "WaitingForApproval")
    site.approve()
    ends = [wait_for(site, name, "UpToDate").history[-1] for name in ("web", "worker", "mail", "other")]
    assert {each.outcome for each in ends} == {"Promoted"} and ends[0].end_time < ends[2].start_time


def test_a_freeze_holds_releases_and_reloads_but_no_undo(site):
    def tidegate(*arguments):
        done = site.plane.tidegate(*arguments, "-n", site.namespace)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def stamp():
        return annotations_of(site.get("Deployment", "plain")["spec"]["template"])[HASH]

    install(site, plan("web"))
    site.kubectl.apply(configured("plain"))
    site.set_image("web:2")
    eventually(lambda: site.status.last_outcome == "Promoted")
    before = stamp()

    assert "is frozen" in tidegate("freeze", "--reason", "sale")
    assert "(sale): this change to Deployment web waits" in site.set_image("web:3").stderr
    assert wait_for(site, "web", "Frozen").release is None
    shown = tidegate("rollout", "status", "web")
    assert "/web: Frozen, " in shown and "(sale)" in shown and "(sale)" in tidegate("explain", "deploy/plain")
    tidegate("rollout", "undo", "web", "--to-revision=1")
    eventually(lambda: site.serves("web:1") and not site.status.release)

    told = site.kubectl.send("apply", objects=[config_map("shared", {"n": "2"})]).stderr
    assert "no workload is reloaded for ConfigMap shared" in told
    assert "(sale)" in site.wait_for_event("ReloadWaiting")[0]
    assert wait_for(site, "web", "Frozen").release is None and stamp() == before

    assert "is thawed" in tidegate("thaw")
    eventually(lambda: stamp() != before)
    assert wait_for(site, "web", "UpToDate").history[-1].sources == ["configmap/shared"]
    assert image_of(site.get("Deployment")) == "web:1" and "not frozen" in tidegate("thaw")


@pytest.mark.alone
def test_a_freeze_of_all_namespaces_shows_everywhere_and_keeps_a_teams_reason(plane, server, kubectl):
    def said(*arguments):
        done = plane.tidegate(*arguments)
        return done.stdout + done.stderr

    own, count = kubectl.namespace, len(kubectl.get("namespaces")["items"])
    assert "--reason: say why" in said("freeze", "-A")
    assert "there is no namespace 'nowhere'" in said("freeze", "-n", "nowhere", "--reason=x")
    said("freeze", "-n", own, "--reason=migration")
    try:
        assert "Every namespace is frozen" in said("freeze", "-A", "--reason=outage")
        eventually(lambda: 1 < metric(server, "tidegate_frozen_namespaces") <= count)
        doctor = said("doctor")
        assert "(outage); no release" in doctor and f"tidegate thaw -n {own}" in doctor
        assert "(migration)" in said("explain", f"ns/{own}")
    finally:
        thawed = said("thaw", "-A")
    assert "Namespace default is thawed" in thawed and "(migration)" in thawed
    eventually(lambda: metric(server, "tidegate_frozen_namespaces") == 0)
    log = "audit", str(plane.audit_log), "--webhook=freeze", f"--name={own}", "-ojson"
    eventually(
        lambda: (
            [json.loads(line)["decision"] for line in plane.tidegate(*log).stdout.splitlines()]
            == ["frozen", "thawed"]
        )
    )


@pytest.mark.alone
def test_reloads_that_a_freeze_holds_count_once_and_only_at_the_thaw(site, server):
    def reloads():
        return metric(server, "tidegate_reloads_total", kind="Deployment")

    install(site, plan("web"))
    before = reloads()
    site.plane.tidegate("freeze", "--reason=sale", "-n", site.namespace)
    eventually(lambda: metric(server, "tidegate_frozen_namespaces") > 0)
    for count, value in enumerate("23", 1):
        site.kubectl.apply(config_map("shared", {"n": value}))
        eventually(lambda count=count: len(site.wait_for_event("ReloadHeld")) == count)
    assert reloads() == before
    site.plane.tidegate("thaw", "-n", site.namespace)
    eventually(lambda: site.status.last_outcome == "Promoted")
    assert reloads() == before + 1
