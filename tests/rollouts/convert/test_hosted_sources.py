"""Argo's and Flagger's metrics of Datadog and of Amazon's managed Prometheus."""

import pytest

from tests.rollouts.convert.samples import ARGO, FLAGGER, Converted, objects_in
from tests.rollouts.convert.test_argo import with_metric
from tests.rollouts.convert.test_nothing_is_lost import leaves, silently_lost

ROLE = "arn:aws:iam::111111111111:role/reader"
FORMULA = {
    "apiVersion": "v2",
    "interval": "2m",
    "aggregator": "sum",
    "queries": {"sum": "sum:errors{service:{{args.service}}}.as_count()", "b": "sum:ok{*} + sum:bad{*}"},
    "formula": "moving_rollup(sum, 60, 'sum') / b",
    "secretRef": {"name": "team-keys", "namespaced": True},
    "requestTimeout": "30s",
}
SIGNED = {
    "address": "https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/ws-0a1b2c3d-4e5f",
    "query": "up",
    "authentication": {"sigv4": {"region": "eu-west-1", "roleArn": ROLE, "profile": "p"}},
}


def test_argos_queries_and_formula_become_one_expression():
    result = with_metric(provider={"datadog": FORMULA}, successCondition="default(result, 0) <= 0.05")
    [check] = result.checks
    query = "moving_rollup(sum:errors{service:a}.as_count(), 60, 'sum') / (sum:ok{*} + sum:bad{*})"
    assert check["datadog"] == {"query": query, "window": "120s", "aggregator": "sum"}
    assert (check["source"], check["max"]) == ("team-keys", 0.05)
    assert "no data: the release then waits" in result.said("changed", "successCondition")
    assert "--metric-sources team-keys=SITE" in result.said("todo", "datadog")


def test_argos_defaults_are_kept():
    [check] = with_metric(provider={"datadog": {"query": "avg:a{*} /\n avg:b{*}\n"}}).checks
    assert check["datadog"] == {"query": "avg:a{*} / avg:b{*}", "window": "300s", "aggregator": "last"}
    assert "source" not in check


@pytest.mark.parametrize(
    ("success", "failure", "bounds"),
    [
        ("max(result) <= 2 && min(result) >= 1", None, [{"min": 1, "max": 2}]),
        (None, "max(result) > 2", [{"max": 2}]),
        ("max(result) >= 2", None, []),
        (None, "min(result) > 2", []),
    ],
)
def test_a_condition_on_groups_is_kept_only_if_it_bounds_them_all(success, failure, bounds):
    checks = with_metric(successCondition=success, failureCondition=failure).checks
    assert [{key: one[key] for key in ("min", "max") if key in one} for one in checks] == bounds


@pytest.mark.parametrize(
    "datadog",
    [
        {},
        {"queries": {"a": "avg:a{*}", "b": "avg:b{*}"}},
        {"query": "avg:a{rollouts_pod_template_hash:a}"},
        {"query": "default_zero(avg:a{*})"},
    ],
)
def test_what_cannot_be_asked_leaves_its_step_to_a_person(datadog):
    result = with_metric(provider={"datadog": datadog})
    assert not result.checks and "waits for approval" in result.said("dropped", "spec.metrics[0]")


def test_a_workspace_is_a_source_of_its_own_and_the_flags_for_signing_are_given():
    result = with_metric(provider={"prometheus": SIGNED})
    assert result.checks[0]["source"] == "ws-0a1b2c3d"
    assert result.said("todo", "sigv4").endswith(f"start it with --sigv4-roles ws-0a1b2c3d={ROLE}")
    result = with_metric(provider={"prometheus": SIGNED | {"address": "https://amp.example.com"}})
    assert "--sigv4-sources amp=eu-west-1" in result.said("todo", "sigv4")


@pytest.mark.parametrize("provider", [{"datadog": FORMULA}, {"prometheus": SIGNED}], ids=["datadog", "sigv4"])
def test_every_field_of_these_providers_is_carried_or_named(provider):
    objects = objects_in(ARGO)
    objects[1]["spec"]["metrics"][0]["provider"] = provider
    paths = [path for path, _ in leaves(objects[1]) if "provider" in path]
    assert Converted(objects).checks and not list(silently_lost(objects, 1, paths))


def test_flaggers_template_keeps_its_site_and_its_interval():
    objects = objects_in(FLAGGER)
    objects[1]["spec"] = {
        "provider": {
            "type": "datadog",
            "address": "https://api.datadoghq.eu",
            "secretRef": {"name": "datadog"},
        },
        "query": "sum:hits{\n  kube_namespace:{{ namespace }},\n  kube_deployment:{{ target }}\n}.as_count()",
    }
    result = Converted(objects)
    query = "sum:hits{ kube_namespace:${namespace}, kube_deployment:web-canary }.as_count()"
    assert result.checks == [
        {"name": "errors", "datadog": {"query": query, "window": "120s"}, "max": 1, "failureLimit": 2}
    ]
    assert "--metric-sources datadog=https://api.datadoghq.eu" in result.said("todo", "provider")
