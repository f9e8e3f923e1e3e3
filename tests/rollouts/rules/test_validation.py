"""The rules for Tidegate's and Kruise's Rollouts."""

from copy import deepcopy

import pytest

from rules.lint import Bundle
from rules.routing.ingress import INGRESS_CLASSES
from rules.validation import Neighbours, check_spec
from tests.rollouts.builders import (
    DESTINATION_RULE,
    GATEWAY,
    ISTIO,
    NGINX,
    SUBSETS,
    TESTERS,
    VIRTUAL_SERVICE,
    as_kruise,
    backend,
    deployment,
    http_route,
    provider,
    rollout,
    rule,
    service,
)
from tests.rollouts.routers import ROUTINGS
from tests.support import ROOT

ONE = {"replicas": 1}
ROUTING = {"service": "web", **GATEWAY}
STEP, ROUTES = "canary.steps[0]", "canary.trafficRoutings[0]"
TWO_HEADERS = {"headers": [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]}
QUERY = {"queryParams": [{"name": "a", "value": "1"}]}
PATH = {"path": {"value": "/cart"}}
SET_HEADER = {"set": [{"name": "a", "value": "1"}]}


def with_spec(base=None, **fields):
    result = deepcopy(base or rollout())
    result["spec"] |= fields
    return result


def matching(*matches, **options):
    return rollout({**ONE, "matches": list(matches)}, **options)


def ingress_class(name):
    return {"ingress": {"name": "web", "classType": name}}


def summary(findings):
    assert all(";" in finding.message for finding in findings), "each finding names its cure"
    return [(f.severity, f.field.removeprefix("spec.").removeprefix("strategy.")) for f in findings]


def check(obj, *others, stored=None):
    return summary(check_spec(obj, Bundle([obj, *others]).neighbours_of(obj), stored))


def errors(obj, *others, stored=None):
    return [field for severity, field in check(obj, *others, stored=stored) if severity == "error"]


KRUISE_REFUSES = {
    "kind": (rollout(workload={"kind": "Job", "apiVersion": "batch/v1"}), "workloadRef.kind"),
    "blue-green kind": (rollout(style="blueGreen", workload={"kind": "StatefulSet"}), "workloadRef.kind"),
    "no style": (with_spec(strategy={}), "strategy"),
    "both styles": (
        with_spec(strategy={"canary": {"steps": [ONE]}, "blueGreen": {"steps": [ONE]}}),
        "strategy",
    ),
    "two routings": (rollout(trafficRoutings=[ROUTING, ROUTING]), "canary.trafficRoutings"),
    "negative grace": (
        rollout(routing={**GATEWAY, "gracePeriodSeconds": -1}),
        f"{ROUTES}.gracePeriodSeconds",
    ),
    "no service": (rollout(routing={**GATEWAY, "service": ""}), f"{ROUTES}.service"),
    "no route": (rollout(routing={}), ROUTES),
    "no ingress name": (rollout(routing={"ingress": {}}), f"{ROUTES}.ingress.name"),
    "no route name": (rollout(routing={"gateway": {}}), f"{ROUTES}.gateway.httpRouteName"),
    "no steps": (rollout(steps=[]), "canary.steps"),
    "51 steps": (rollout(steps=[ONE] * 51), "canary.steps"),
    "no replicas": (rollout({"traffic": "5%"}), f"{STEP}.replicas"),
    **{
        f"replicas {value!r}": (rollout({"replicas": value}), f"{STEP}.replicas")
        for value in (0, -1, "0%", "101%", "50", "1.5%", True)
    },
    "partition limit": (
        rollout({"replicas": "51%", "traffic": "5%"}, enableExtraWorkloadForCanary=False),
        f"{STEP}.replicas",
    ),
    "blue-green traffic": (
        rollout({**ONE, "traffic": "101%"}, style="blueGreen"),
        "blueGreen.steps[0].traffic",
    ),
    **{
        f"traffic {value!r}": (rollout({**ONE, "traffic": value}), f"{STEP}.traffic")
        for value in ("0%", "101%", "20", 20)
    },
    "fewer pods": (rollout({"replicas": 2}, ONE), "canary.steps[1].replicas"),
    "smaller share": (rollout({"replicas": "20%"}, {"replicas": "10%"}), "canary.steps[1].replicas"),
    "header name": (
        matching({"headers": [{"name": "a b", "value": "1"}]}),
        f"{STEP}.matches[0].headers[0].name",
    ),
    "relative path": (matching({"path": {"value": "cart"}}), f"{STEP}.matches[0].path.value"),
}


@pytest.mark.parametrize(("obj", "field"), KRUISE_REFUSES.values(), ids=list(KRUISE_REFUSES))
def test_what_kruise_refuses_is_refused_for_both(obj, field):
    assert errors(obj) == errors(as_kruise(obj)) == [field]


def test_the_workload_is_required():
    obj = with_spec(workloadRef=None)
    assert errors(obj) == ["workloadRef.name", "workloadRef.kind", "workloadRef.apiVersion"]
    assert errors(as_kruise(obj)) == ["workloadRef.kind"]


KRUISE_WRONGLY_ACCEPTS = {
    "traffic with no routing": (rollout(routing=None), f"{STEP}.traffic"),
    "matches with no routing": (matching(TESTERS, routing=None), f"{STEP}.matches"),
    "empty match": (matching({}), f"{STEP}.matches[0]"),
    "broken expression": (
        matching({"headers": [{"name": "a", "type": "RegularExpression", "value": "(?=x)"}]}),
        f"{STEP}.matches[0].headers[0].value",
    ),
    "broken path expression": (
        matching({"path": {"type": "RegularExpression", "value": "["}}),
        f"{STEP}.matches[0].path.value",
    ),
    "line break": (
        matching({"headers": [{"name": "a", "value": "1\n2"}]}),
        f"{STEP}.matches[0].headers[0].value",
    ),
    "negative pause": (rollout({**ONE, "pause": {"duration": -1}}), f"{STEP}.pause.duration"),
    "idle modifier": (rollout({**ONE, "requestHeaderModifier": SET_HEADER}), f"{STEP}.requestHeaderModifier"),
    "ingress class": (rollout(routing=ingress_class("traefik")), f"{ROUTES}.ingress.classType"),
    "long service": (rollout(routing={**GATEWAY, "service": "s" * 64}), f"{ROUTES}.service"),
    "long ingress": (rollout(routing={"ingress": {"name": "i" * 254}}), f"{ROUTES}.ingress.name"),
    "long workload": (rollout(workload={"name": "d" * 254}), "workloadRef.name"),
    "no workload name": (rollout(workload={"name": ""}), "workloadRef.name"),
    "threshold": (rollout(failureThreshold="many"), "canary.failureThreshold"),
    "no custom refs": (rollout(routing={"customNetworkRefs": []}), f"{ROUTES}.customNetworkRefs"),
    "subset alone": (
        rollout(routing={"customNetworkRefs": [DESTINATION_RULE]}),
        f"{ROUTES}.customNetworkRefs",
    ),
    "custom kind": (
        rollout(routing={"customNetworkRefs": [{**VIRTUAL_SERVICE, "kind": "Mapping"}]}),
        f"{ROUTES}.customNetworkRefs[0].kind",
    ),
    "nginx, two headers": (matching(TWO_HEADERS, routing=NGINX), f"{STEP}.matches[0].headers[1]"),
    "nginx, two matches": (matching(TESTERS, TESTERS, routing=NGINX), f"{STEP}.matches[1].headers[0]"),
    "nginx, path": (matching(PATH, routing=NGINX), f"{STEP}.matches[0].path"),
    "nginx, query": (matching(QUERY, routing=NGINX), f"{STEP}.matches[0].queryParams"),
    "nginx beside a gateway": (matching(PATH, routing=NGINX | GATEWAY), f"{STEP}.matches[0].path"),
    "nginx, modifier": (
        rollout({**ONE, "traffic": "5%", "requestHeaderModifier": SET_HEADER}, routing=NGINX),
        f"{STEP}.requestHeaderModifier.set",
    ),
    "one service, gateway": (
        rollout(disableGenerateCanaryService=True),
        "canary.disableGenerateCanaryService",
    ),
    "one service, no label": (
        rollout(routing=SUBSETS, disableGenerateCanaryService=True),
        "canary.disableGenerateCanaryService",
    ),
    "unknown field": (rollout({**ONE, "wieght": 5}), f"{STEP}.wieght"),
}


@pytest.mark.parametrize(("obj", "field"), KRUISE_WRONGLY_ACCEPTS.values(), ids=list(KRUISE_WRONGLY_ACCEPTS))
def test_what_kruise_wrongly_accepts_is_refused_for_ours_and_a_warning_for_its(obj, field):
    assert check(obj) == [("error", field)]
    assert check(as_kruise(obj)) == [("warning", field)]


@pytest.mark.parametrize(
    ("obj", "field"),
    [
        (rollout(ONE, workload={"kind": "ReplicaSet"}), "workloadRef.kind"),
        (
            rollout(
                ONE,
                workload={"kind": "DaemonSet"},
                enableExtraWorkloadForCanary=False,
                patchPodTemplateMetadata={"labels": {"a": "b"}},
            ),
            "canary.patchPodTemplateMetadata",
        ),
        (
            rollout(ONE, workload={"kind": "CloneSet", "apiVersion": "apps.kruise.io/v1alpha1"}),
            "workloadRef.kind",
        ),
        (rollout(name="r" * 64), "metadata.name"),
        (
            rollout(patchPodTemplateMetadata={"labels": {"pod-template-hash": "x"}}),
            "canary.patchPodTemplateMetadata.labels",
        ),
    ],
)
def test_what_tidegate_cannot_carry_out_is_refused_by_name(obj, field):
    assert check(obj) == [("error", field)]
    assert check(as_kruise(obj)) == []


@pytest.mark.parametrize(
    "obj",
    [
        rollout(),
        rollout(ONE, {"replicas": "100%"}, routing=None),
        rollout({"replicas": "50%"}, ONE),
        rollout({"replicas": "100%", "traffic": "0%"}, style="blueGreen"),
        rollout(routing={**GATEWAY, "service": "s" * 63, "gracePeriodSeconds": 0}),
        matching(TWO_HEADERS | QUERY | PATH, TESTERS, routing=GATEWAY | ISTIO),
        matching(QUERY, routing=ingress_class("mse")),
        rollout(
            routing=SUBSETS,
            disableGenerateCanaryService=True,
            patchPodTemplateMetadata={"labels": {"istio.service.tag": "gray"}},
        ),
    ],
)
def test_sound_rollouts_have_no_findings(obj):
    assert check(obj) == check(as_kruise(obj)) == []


def test_partition_style_is_accepted_with_a_warning_of_how_it_differs():
    [finding] = check_spec(rollout(enableExtraWorkloadForCanary=False), Neighbours())
    assert finding.severity == "warning"
    assert "new pods run in an extra Deployment" in finding.message


IMMUTABLE = {
    "workloadRef": rollout(workload={"name": "other"}),
    "canary.trafficRoutings": rollout(routing={**GATEWAY, "gracePeriodSeconds": 9}),
    "blueGreen": rollout(style="blueGreen"),
    "canary": rollout(enableExtraWorkloadForCanary=False),
    "canary.steps": rollout(ONE, ONE),
}


@pytest.mark.parametrize("field", IMMUTABLE)
@pytest.mark.parametrize("phase", ["Progressing", "Terminating", "Healthy"])
def test_fields_that_are_immutable_during_a_release(field, phase):
    stored = rollout() | {"status": {"phase": phase}}
    frozen = [] if phase == "Healthy" else [field]
    assert errors(as_kruise(IMMUTABLE[field]), stored=as_kruise(stored)) == frozen
    # One upgrade may change the image, which opens a release, and then any of the others.
    assert errors(IMMUTABLE[field], stored=stored) == (frozen if field == "workloadRef" else [])


def test_an_update_that_leaves_an_invalid_spec_alone_is_admitted():
    broken = rollout(steps=[])
    assert check(broken, rollout(name="other"), stored=deepcopy(broken)) == []


@pytest.mark.parametrize(
    ("other", "field"),
    [
        (rollout(ONE, routing=None), "workloadRef.name"),
        (rollout(routing=NGINX, workload={"name": "other"}), f"{ROUTES}.service"),
        (
            rollout(routing={**GATEWAY, "service": "b"}, workload={"name": "b"}),
            f"{ROUTES}.gateway.httpRouteName",
        ),
    ],
)
def test_two_rollouts_on_one_object(other, field):
    other["metadata"]["name"] = "other"
    assert check(rollout(), other) == ([] if field.endswith("httpRouteName") else [("error", field)])
    assert check(rollout(), as_kruise(other)) == [("warning", field)]
    kruises = "error" if field == "workloadRef.name" else "warning"
    assert check(as_kruise(rollout()), as_kruise(other)) == [(kruises, field)]
    other["metadata"]["namespace"] = "elsewhere"
    assert check(rollout(), other) == []


@pytest.mark.parametrize(
    ("obj", "neighbour", "field"),
    [
        (rollout(), deployment(probe=False), "workloadRef.name"),
        (rollout(), service(selector={"app": "other"}), f"{ROUTES}.service"),
        (rollout(), http_route(rule(backend("other"))), f"{ROUTES}.gateway.httpRouteName"),
        (matching(PATH), http_route(rule(path="/api")), STEP),
        (rollout({**ONE, "traffic": "60%"}), deployment(), f"{STEP}.traffic"),
        (
            rollout({**ONE, "traffic": "9%"}, {**ONE, "traffic": "5%"}),
            deployment(),
            "canary.steps[1].traffic",
        ),
        (
            rollout(routing={**GATEWAY, "service": "wbe"}),
            http_route(rule(backend("wbe"))),
            f"{ROUTES}.service",
        ),
    ],
)
def test_other_objects_only_warn(obj, neighbour, field):
    assert check(obj, deployment(), service(), http_route(), neighbour) == [("warning", field)]


def test_a_pinned_service_still_selects_the_pods():
    assert check(rollout(), deployment(), service(selector={"app": "web", "pod-template-hash": "abc"})) == []


def test_the_documented_abilities_are_the_declared_ones():
    manual = (ROOT / "docs/reference/routers.md").read_text()
    for routing in (GATEWAY, ISTIO, *map(ingress_class, INGRESS_CLASSES), *ROUTINGS.values()):
        can = provider(routing).abilities
        cells = [
            can.name,
            ", ".join(can.matches) or "no",
            "one" if can.one_condition_only else "many" if can.matches else "none",
            "yes" if can.cookie_header else "no",
            ", ".join(can.modifiers) or "no",
            "yes" if can.subsets else "no",
            "yes" if can.mirrors else "no",
        ]
        assert f"| {' | '.join(cells)} |" in manual
