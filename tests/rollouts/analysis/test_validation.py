"""Checks that are refused, and the operator's list of sources."""

import math
from copy import deepcopy

import pytest

from rules.analysis.jobs import job_of
from rules.api.spec import spec_of
from rules.validation import Neighbours, check_spec
from rules.validation.analysis import check_presets, check_references
from tests.rollouts import builders
from tests.rollouts.analysis.subjects import checked, subject
from tidegate.features.analysis import named_source

COUNTER = 'sum(paid{pod=~"${pods}"})'


def findings(*checks, **options):
    return [f"{one.severity} {one}" for one in check_spec(checked(*checks, **options), Neighbours())]


def test_every_kind_of_check_is_accepted():
    assert findings() == []
    assert (
        findings(
            {"name": "errors", "compare": {"preset": "traefik-errors"}},
            {"name": "slow", "compare": {"preset": "istio-slow", "slowerThan": "250ms"}},
            {"name": "paid", "compare": {"bad": 'sum(lost{pod=~"${pods}"})', "total": COUNTER}},
            {"name": "queue", "source": "thanos", "query": COUNTER, "min": 0, "max": 0.5, "failureLimit": 2},
            {"name": "smoke", "job": {"cronJob": "smoke"}},
            {"name": "freeze", "web": {"source": "gates", "path": "/${namespace}/v1.2/"}},
            interval="1m",
        )
        == []
    )


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ({}, "nothing to measure"),
        ({"query": "up", "max": 1, "job": {"cronJob": "a"}}, "has query and job"),
        ({"name": "pods", "query": "up", "max": 1}, "the built-in check"),
        ({"name": "My check", "query": "up", "max": 1}, "is not a name"),
        ({"query": "up"}, "add min or max"),
        ({"query": "up", "min": 2, "max": 1}, "swap them"),
        ({"query": "up", "max": math.nan}, "not a finite number"),
        ({"query": "up", "max": 10**400}, "not a number"),
        ({"query": "up", "min": 0, "max": "5%"}, "is not a number"),
        ({"query": "sum(up", "max": 1}, "is not PromQL"),
        ({"query": "avg:cpu{env:prod}", "max": 1}, "under datadog.query"),
        ({"query": "up[5m]", "max": 1}, "gives a range"),
        ({"query": "-" * 3000 + "up", "max": 1}, "over 100 operators"),
        ({"query": 'up{pod="${pod}"}', "max": 1}, "is not a placeholder"),
        ({"query": "up", "max": 1, "source": "http://prometheus"}, "is not a source's name"),
        ({"compare": {"preset": "treafik-errors"}}, "did you mean traefik-errors?"),
        ({"compare": {"preset": "nginx-errors"}}, "add that route"),
        ({"compare": {"preset": "istio-errors"}, "max": 1}, "applies only beside query"),
        ({"compare": {"preset": "istio-errors", "slowerThan": "1s"}}, "only to a -slow preset"),
        ({"compare": {"bad": COUNTER}}, "both bad and total"),
        ({"compare": {"bad": COUNTER, "total": COUNTER}}, "can never fail"),
        ({"compare": {"bad": "sum(lost)", "total": COUNTER}}, "the same for the canary and stable"),
        ({"compare": {"bad": 'rate(a{p=~"${pods}"}[1m])', "total": COUNTER}}, "the bare counter"),
        ({"job": {}}, "name a CronJob"),
        *(
            ({"web": {"path": path}}, "is not a plain path")
            for path in (
                "shop",
                "/a/../b",
                "/%2e%2e/",
                "//other",
                "/a?b",
                "/a\\b",
                "@other/",
                "/a\n",
                "/..;/",
            )
        ),
    ],
)
def test_a_bad_check_is_refused_with_its_cure(check, expected):
    found = findings({"name": "one", **check})
    assert found and found[0].startswith("error spec.analysis.checks[0]") and expected in found[0], found


def test_pods_that_are_matched_by_equality_are_warned_of():
    (found,) = findings({"name": "paid", "query": COUNTER.replace("=~", "="), "min": 1})
    assert found.startswith("warning") and "write =~" in found


def test_the_interval_and_the_number_and_names_of_checks_are_limited():
    check = {"name": "up", "query": "up", "min": 1}
    assert "is not from 1s to 1h" in findings(interval="30")[0]
    assert "an earlier check" in findings(check, check)[0]
    assert "over 10 checks" in findings(*({**check, "name": f"c{n}"} for n in range(11)))[0]


def test_a_step_that_sends_requests_through_the_stable_service_is_warned_of():
    checks = {"name": "a", "compare": {"preset": "traefik-slow"}}, {"name": "b", "job": {"cronJob": "b"}}
    early, together = findings(*checks, plan=builders.rollout({"replicas": 1}))
    assert together.startswith("warning") and "counts both revisions together at step 1" in together
    assert early.startswith("warning") and "cannot keep requests" in early


def served_by(controller):
    return builders.http_route() | {"status": {"parents": [{"controllerName": controller}]}}


GRPC_INGRESS = builders.ingress(annotations={"nginx.ingress.kubernetes.io/backend-protocol": "GRPC"})


@pytest.mark.parametrize(
    ("preset", "routing", "route", "expected"),
    [
        ("traefik-errors", builders.ISTIO, None, "needs this proxy to split"),
        (
            "nginx-slow",
            {"ingress": {"name": "web", "classType": "higress"}},
            None,
            "needs this proxy to split",
        ),
        ("envoy-gateway-errors", builders.NGINX, None, "needs this proxy to split"),
        ("traefik-slow", builders.GATEWAY, served_by("gateway.envoyproxy.io/c"), "envoyproxy.io/c serves"),
        ("envoy-gateway-slow", builders.GATEWAY, served_by("traefik.io/gateway-controller"), "traefik.io/"),
        ("nginx-errors", builders.NGINX, GRPC_INGRESS, "records no gRPC status"),
        ("nginx-slow", builders.NGINX, GRPC_INGRESS, None),
        ("traefik-errors", builders.GATEWAY, served_by("traefik.io/gateway-controller"), None),
        ("envoy-gateway-errors", builders.GATEWAY, served_by("example.com/renamed"), None),
        ("istio-errors", builders.GATEWAY, served_by("traefik.io/gateway-controller"), None),
    ],
)
def test_a_preset_that_can_have_no_data_is_refused_unless_it_is_stored_already(
    preset, routing, route, expected
):
    def found(severity, stored):
        neighbours = Neighbours({builders.provider(routing).ref.key: route})
        return [str(one) for one in check_spec(plan, neighbours, stored) if one.severity == severity]

    step = {"replicas": 1, "traffic": "100%"}
    plan = checked({"name": "a", "compare": {"preset": preset}}, plan=builders.rollout(step, routing=routing))
    errors, stored = found("error", None), deepcopy(plan)
    assert [expected in one for one in errors] == ([True] if expected else [])
    assert found("error", checked(plan=builders.rollout(routing=routing))) == errors
    plan["spec"]["strategy"]["paused"] = True
    assert found("error", stored) == [] and set(errors) <= set(found("warning", stored))


@pytest.mark.parametrize(
    ("step", "is_refused"),
    [
        ({"traffic": "20%"}, True),
        ({"traffic": "20%", "requestHeaderModifier": {"remove": ["a"]}}, False),
        ({"traffic": "100%"}, False),
        ({"matches": [builders.TESTERS]}, False),
    ],
)
def test_a_split_that_envoy_counts_as_one_is_refused(step, is_refused):
    check = {"name": "a", "compare": {"preset": "envoy-gateway-errors"}}
    found = findings(check, plan=builders.rollout({"replicas": 1} | step))
    errors = [one for one in found if one.startswith("error")]
    assert ["from stable's at step 1" in one for one in errors] == [True] * is_refused


def test_what_traefik_cannot_see_of_grpc_is_said_at_apply():
    def warned(*presets):
        checks = [{"name": one, "compare": {"preset": one}} for one in presets]
        spec = spec_of(checked(*checks, plan=builders.rollout({"replicas": 1, "traffic": "20%"})))
        return ["add traefik-slow" in str(one) for one in check_presets(spec, [{"kind": "GRPCRoute"}], None)]

    assert (warned("traefik-errors"), warned("traefik-errors", "traefik-slow")) == ([True], [])


def test_a_job_is_not_pointed_at_stable_where_the_canary_has_no_service():
    plan = checked({"name": "a", "job": {"cronJob": "smoke"}}, plan=builders.rollout(routing=builders.ISTIO))
    plan["spec"]["strategy"]["canary"]["disableGenerateCanaryService"] = True
    container = {"name": "smoke", "args": ["$(TIDEGATE_SERVICE)"]}
    cron_job = {
        "metadata": {"labels": {"tidegate.dev/check": "true"}},
        "spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [container]}}}}},
    }
    [found] = check_references(spec_of(plan), [], {"smoke": cron_job})
    assert "use TIDEGATE_POD_IPS" in str(found)
    [started] = job_of(cron_job, "smoke", subject(plan))["spec"]["template"]["spec"]["containers"]
    assert {"name": "TIDEGATE_SERVICE", "value": ""} in started["env"]


def test_an_unknown_source_and_an_unoffered_cron_job_are_warned_of():
    spec = spec_of(
        checked({"name": "a", "query": "up", "min": 1}, {"name": "b", "job": {"cronJob": "backup"}})
    )
    source, job = map(str, check_references(spec, ["thanos"], {"backup": {}}))
    assert "--metric-sources names thanos" in source and "is not offered as a check" in job
    offered = {"metadata": {"labels": {"tidegate.dev/check": "true"}}}
    assert list(check_references(spec, ["default"], {"backup": offered})) == []


@pytest.mark.parametrize(
    "entry", ["http://hunter2", "a=ftp://hunter2", "a=http://me:hunter2@host", "a=http://host?key=hunter2"]
)
def test_a_bad_source_is_refused_without_showing_its_url(entry):
    with pytest.raises(ValueError, match="source") as refusal:
        named_source(entry)
    assert "hunter2" not in str(refusal.value)
