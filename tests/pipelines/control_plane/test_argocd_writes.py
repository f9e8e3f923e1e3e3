"""Writes as Argo CD makes them, on a real API server."""

import json

import pytest

from rules.changes import WAITING_ANNOTATION, waits_for
from rules.kube.objects import LAST_APPLIED, annotations_of, condition_of, dig, with_value
from tests import crds
from tests.pipelines.applications import STATE, in_phase, overtaken
from tests.rollouts import builders
from tests.rollouts.site import Site, deployment, rollout
from tests.support import eventually


@pytest.fixture(scope="session")
def kinds(plane):
    crds.install(plane.kubectl, "gateway", "istio", "argo-cd")


@pytest.fixture
def site(plane, kinds, server, kubectl):
    return Site(plane, kubectl)


def apply(site, *objects, server_side=False):
    flags = ["--field-manager=argocd-controller", f"--server-side={server_side}", "--validate=false"]
    return json.loads(site.kubectl.send("apply", *flags, "--output=json", objects=objects).stdout)


def test_a_sync_that_waits_for_a_release_makes_way_for_a_revert(site):
    apply(site, deployment(), builders.service(), builders.http_route())
    path = f"/apis/argoproj.io/v1alpha1/namespaces/{site.namespace}/applications"
    api, reverted = site.plane.kubectl.api, overtaken(site.namespace)
    waiting = with_value(reverted, ("status", "sync", "revision"), "change")
    assert api.request("POST", path, waiting)[0] == 201

    def write(application):
        metadata = api.read(f"{path}/shop")["metadata"]
        return json.loads(api.request("PUT", f"{path}/shop", application | {"metadata": metadata})[1])

    # No Rollout looks after the Deployment yet.
    assert dig(write(reverted), *STATE, "phase") == "Running"
    apply(site, rollout())
    site.wait_for_rest()
    assert dig(write(waiting), *STATE, "phase") == "Running"
    ended = write(reverted)
    assert dig(ended, *STATE, "phase") == "Terminating"
    assert "operationState" not in write(in_phase(ended, "Failed"))["status"]


def test_a_written_rollout_shows_on_its_workload_and_a_fix_is_never_taken_for_the_failure(site):
    apply(site, deployment(), builders.service(), builders.http_route(), rollout())
    site.wait_for_rest()
    assert apply(site, deployment("web:2"))["spec"]["paused"]
    eventually(
        lambda: condition_of(site.get("Deployment"), "Reconciling").get("reason") == "WaitingForApproval"
    )
    site.abort()
    eventually(lambda: condition_of(site.get("Deployment"), "Stalled"))
    fixed = apply(site, deployment("web:3"))
    assert condition_of(fixed, "Reconciling") and not condition_of(fixed, "Stalled")


@pytest.mark.parametrize("server_side", [False, True])
def test_a_route_whose_change_waits_differs_from_the_revert(site, server_side):
    apply(site, deployment(), builders.service(), builders.http_route(), rollout(), server_side=server_side)
    site.wait_for_rest()
    apply(site, builders.http_route(builders.rule(builders.backend("wbe"))), server_side=server_side)
    route = site.get("HTTPRoute")
    applied = [each for each in route["metadata"]["managedFields"] if each["operation"] == "Apply"]
    # Argo CD finds in these what its manifest no longer has.
    assert WAITING_ANNOTATION in (json.dumps(applied) if server_side else annotations_of(route)[LAST_APPLIED])
    assert not waits_for(apply(site, builders.http_route(), server_side=server_side))
