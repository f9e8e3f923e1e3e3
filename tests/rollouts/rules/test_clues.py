"""Which Services, routes, budgets and autoscalers a release reads, of all those in its namespace."""

import pytest

from cluster.resources import resource_for
from controller.rollouts.related import CLUES
from rules.kube.clues import fits
from rules.marks import pinned
from rules.release.model.field_owners import with_receipt
from rules.release.pods.budgets import excluding
from tests.rollouts import builders

WORDS = {"mine", "app=web", "tier=front", "Deployment/web", "web"}
OTHER = builders.service(selector={"app": "other"})


def budget(selector, name="budget"):
    return builders.thing("policy/v1", "PodDisruptionBudget", {"selector": selector}, name)


def autoscaler(kind):
    target = {"scaleTargetRef": {"kind": kind, "name": "web"}}
    return builders.thing("autoscaling/v2", "HorizontalPodAutoscaler", target)


CASES = {
    "a Service that selects the pods": (builders.service(), True),
    "one that shares only part of its selector": (builders.service(selector={"app": "web", "a": "b"}), False),
    "one with no selector": (builders.service(selector={}), False),
    "an ExternalName": (builders.service(type="ExternalName"), False),
    "one that another release has pinned": (
        pinned(builders.service(), "x", {"pod-template-hash": "1"}),
        True,
    ),
    "one that selects other pods": (OTHER, False),
    "but has our pin": (pinned(OTHER, "mine", {}), True),
    "or our pin under another's label": (pinned(OTHER, "x", {"stable.tidegate.dev/mine": "true"}), True),
    "or our receipt": (with_receipt(OTHER, OTHER, ["mine"]), True),
    "or a receipt that names nobody": (with_receipt(OTHER, OTHER), True),
    "or another's receipt": (with_receipt(OTHER, OTHER, ["x"]), False),
    "a budget of the pods": (budget({"matchLabels": {"app": "web"}}), True),
    "one of all pods": (budget({}), True),
    "one by expressions": (budget({"matchExpressions": [{"key": "app", "operator": "Exists"}]}), True),
    "one of no pod": (budget(None), False),
    "one of other pods": (budget({"matchLabels": {"app": "other"}}), False),
    "but without our canary": (excluding(budget({"matchLabels": {"app": "other"}}), ["mine"]), True),
    "the workload's autoscaler": (autoscaler("Deployment"), True),
    "that of another kind": (autoscaler("StatefulSet"), False),
    "an Ingress to the Service": (builders.ingress(), True),
    "one to another": (builders.ingress(builders.ingress_path(service="other")), False),
    "a route that gives it no weight": (builders.http_route(builders.rule(builders.backend(weight=0))), True),
}


@pytest.mark.parametrize(("obj", "is_found"), CASES.values(), ids=CASES)
def test_an_object_is_found_by_whom_it_concerns(obj, is_found):
    assert fits(CLUES[resource_for(obj["apiVersion"], obj["kind"])](obj), WORDS) == is_found
