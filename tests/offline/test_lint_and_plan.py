"""`tidegate lint` and `tidegate plan`."""

import json
from copy import deepcopy

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rules.api.spec import spec_of
from rules.findings import errors_in
from rules.kube.objects import dig
from rules.lint import Bundle, as_stored
from rules.own_keys import WRITTEN
from rules.release.model.observed import route_target_of
from rules.routing import providers_of
from rules.views.preview import preview
from tests import crds
from tests.rollouts import builders
from tests.rollouts.builders import NGINX, TESTERS, deployment, http_route, ingress, rollout, rule, thing
from tests.rollouts.generated import seeded
from tests.support import run_tidegate
from tidegate.demo.stage import EXAMPLES
from tidegate.offline.linting import lint_files
from tidegate.offline.planning import plans_in
from tidegate.offline.rehearsal import rehearse
from tools.public_names import annotations_and_labels

REFUSED, PLANNED = EXAMPLES / "refused-rollout.yaml", EXAMPLES / "planned-rollout.yaml"


@pytest.fixture
def lint(tmp_path):
    def run(*objects, namespace="default"):
        (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects))
        return lint_files([str(tmp_path / "all.yaml")], namespace)

    return run


def annotated(obj, annotations):
    obj["metadata"]["annotations"] = annotations
    return obj


def secret(annotations):
    return thing("v1", "Secret", None, "db", annotations=annotations)


def test_lint_prints_each_finding_by_file_and_line():
    done = run_tidegate("lint", REFUSED)
    *findings, total = done.stdout.splitlines()
    assert done.returncode == 1
    assert [line.split(": ")[:3] for line in findings] == [
        [f"{REFUSED}:{line}", "error", "Rollout checkout"] for line in (15, 16, 18, 19)
    ]
    assert total == "1 object checked: 4 errors, 0 warnings"


def test_json_from_standard_input_beside_a_missing_file():
    done = run_tidegate("lint", "-o", "json", "-n", "shop", "-", "absent.yaml", stdin=REFUSED.read_bytes())
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == 2
    assert (findings[0]["file"], findings[0]["severity"]) == ("absent.yaml", "unreadable")
    assert findings[-1] == {
        "file": "<stdin>",
        "line": 19,
        "severity": "error",
        "kind": "Rollout",
        "namespace": "shop",
        "name": "checkout",
        "field": "spec.strategy.canary.steps[1].pause.duration",
        "message": "-60 is negative; write 0 or more seconds, or leave it out to wait for approval",
    }


def test_warnings_pass_unless_strict_and_users_text_cannot_drive_the_terminal():
    text = json.dumps(annotated(deployment(), {"tidegate.dev/\x1b[2J\n[red]": ""})).encode()
    done = run_tidegate("lint", "-", stdin=text)
    assert (done.returncode, done.stdout.count("\n"), "\x1b" in done.stdout) == (0, 2, False)
    assert run_tidegate("lint", "--strict", "-", stdin=text).returncode == 1


def test_text_that_the_terminal_cannot_encode_is_escaped():
    text = json.dumps(rollout(name="café")).encode()
    done = run_tidegate("lint", "-", stdin=text, env={"PYTHONIOENCODING": "ascii"})
    assert r'"caf\xe9" is not an object' in done.stdout


@pytest.mark.parametrize(
    ("obj", "severity", "words"),
    [
        (annotated(deployment(), {"tidegate.dev/reload": True}), "error", "in quotes"),
        (
            annotated(deployment(), {"tidegate.dev/relaod": "true"}),
            "warning",
            "did you mean tidegate.dev/reload?",
        ),
        (annotated(deployment(), {"tidegate.dev/reload-on": "configmap/("}), "warning", "RE2"),
        (
            annotated(deployment(), {"tidegate.dev/reload-on": "cm/ap, secret/db"}),
            "warning",
            "not among those",
        ),
        (
            annotated(deployment(), {"tidegate.dev/reload-on": "cm/app"}),
            "warning",
            "keeps from causing a reload",
        ),
        (annotated(builders.service(), {"tidegate.dev/reload": "true"}), "warning", "put it on the workload"),
        (annotated(builders.service(), {"tidegate.dev/ignore": "true"}), "warning", "on a ConfigMap or"),
        (secret({"tidegate.dev/reload-settle": "3s"}), "warning", "put it on the workload"),
        (secret({"secret.reloader.stakater.com/reload": "db"}), "warning", "put it on the workload"),
        (secret({"tidegate.dev/ignroe": "true"}), "warning", "did you mean tidegate.dev/ignore?"),
        (secret({"tidegate.dev/ignore": "always"}), "warning", 'write "true"'),
        (secret({"reloader.stakater.com/match": "True"}), "warning", 'write "true"'),
        (thing("apps/v1", "Deployment", {}, labels={"tidegate.dev/reload": "true"}), "warning", "as a label"),
        (rollout() | {"apiVersion": "tidegate.dev/v1beta1"}, "error", "write tidegate.dev/v1alpha1"),
        (rollout() | {"apiVersion": "rollouts.kruise.io/v1alpha1"}, "warning", "is not checked"),
        (rollout(name=""), "error", "is not an object's name"),
    ],
)
def test_reload_annotations_and_what_the_api_server_would_refuse(lint, obj, severity, words):
    ignored = annotated(thing("v1", "ConfigMap", None, "app"), {"tidegate.dev/ignore": "true"})
    [entry] = lint(obj, ignored).entries
    assert entry.severity == severity
    assert words in entry.message


def test_a_listed_source_that_reloader_ignores_warns(lint):
    workload = annotated(deployment(), {"secret.reloader.stakater.com/reload": "db"})
    [entry] = lint(workload, secret({"reloader.stakater.com/ignore": "true"})).entries
    assert "reloader.stakater.com/ignore keeps from causing a reload" in entry.message


def test_annotations_in_their_place_or_inherited_pass(lint):
    inherited = {"annotations": {"tidegate.dev/reload": "true"}, "ownerReferences": [{"controller": True}]}
    source = secret({"reloader.stakater.com/match": "true", "tidegate.dev/ignore": "false"})
    assert lint(thing("apps/v1", "ReplicaSet", {}, **inherited), source).entries == []


def test_objects_are_cross_checked_within_their_namespace(lint):
    unprobed = deployment(probe=False)
    unprobed["metadata"]["namespace"] = "shop"
    assert lint(rollout(), unprobed).entries == []
    [entry] = lint(rollout(), unprobed, namespace="shop").entries
    assert "no readinessProbe" in entry.message


@pytest.mark.parametrize("shaped", [dict, builders.as_kruise])
def test_only_pods_behind_a_service_need_a_readiness_probe(lint, shaped):
    worker = shaped(rollout({"replicas": 1}, routing=None)), deployment(probe=False)
    assert lint(*worker).entries == []
    assert lint(*worker, builders.service(selector={"app": "web", "tier": "other"})).entries == []
    [entry] = lint(*worker, thing("v1", "Service", {"selector": {"app": "web"}}, "any")).entries
    assert "no readinessProbe" in entry.message


def test_a_rollout_is_checked_against_the_routes_of_its_service_and_no_others():
    def leading_to(service, name):
        route = ingress(builders.ingress_path(service=service)) | {"metadata": {"name": name}}
        route["spec"]["rules"][0]["host"] = f"{name}.test"
        return route

    others = [leading_to(f"app-{n}", f"app-{n}") for n in range(50)]
    given = [rollout(routing=NGINX), ingress(), *others, leading_to("web", "second")]
    bundle = Bundle(stored := [as_stored(obj, "default") for obj in given])
    assert [obj["metadata"]["name"] for obj in bundle.neighbours_of(stored[0]).related] == ["web", "second"]
    assert any("Ingress second also names Service web" in each.message for each in bundle.check(stored[0]))


def test_no_key_of_tidegates_own_is_called_a_typo(lint):
    """A new key needs a line in rules/own_keys.py."""
    names = (name.removeprefix("metadata ") for name in annotations_and_labels())
    keys = {key: "true" for key in names if key.startswith("tidegate.dev/")}
    assert {"tidegate.dev/update-strategy", "tidegate.dev/left-paused"} <= keys.keys()
    workload = annotated(deployment(), keys)
    annotated(workload["spec"]["template"], dict(keys))
    said = [str(entry) for entry in lint(workload, secret(dict(keys))).entries]
    assert [line for line in said if "not one of Tidegate's" in line or "did you mean" in line] == []


def test_what_tidegate_writes_on_a_workload_draws_no_warning(lint):
    assert lint(annotated(deployment(), dict.fromkeys(WRITTEN, "x"))).entries == []


def test_the_shipped_examples_are_valid():
    examples = [path for path in EXAMPLES.rglob("*.yaml") if path != REFUSED]
    assert {path.name: lint_files([str(path)], "default").exit_code for path in examples} == {
        path.name: 0 for path in examples
    }


@crds.needs_test_data
def test_the_corpus_passes():
    for project in ("kruise", "argo"):
        for path in (crds.TEST_DATA / "corpus" / project).iterdir():
            report = lint_files([str(path)], "default")
            faults = [(entry.severity, entry.line) for entry in report.entries if entry.severity != "warning"]
            # That file's AnalysisTemplate has an unquoted {{ }}, which is not YAML to kubectl either.
            assert faults == ([("unreadable", 101)] if path.name == "rollout-linkerd.yaml" else [])
            assert report.valid == report.manifests != []


def test_plan_prints_pods_traffic_and_route_diffs():
    done = run_tidegate("plan", PLANNED)
    assert (done.returncode, done.stderr) == (0, "")
    _, first, second, last = done.stdout.strip().split("\n\n")
    assert "1 new beside 4 stable" in first
    assert 'header X-Tester = "yes"' in first
    assert "+      - name: X-Tester" in first
    assert all(words in second for words in ("2 new", "30% to the new", "wait 60 s", "+      weight: 70"))
    assert "-    - name: checkout-canary" in last


def test_plan_shows_no_invalid_rollout():
    done = run_tidegate("plan", "-o", "json", REFUSED)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["rollouts"], len(answer["findings"])) == (1, [], 4)


def test_a_plan_of_a_canary_ingress_with_no_workload_given(lint):
    report = lint(
        rollout({"replicas": "20%", "traffic": "20%"}, {"replicas": "50%"}, routing=NGINX), ingress()
    )
    [unsized], [sized] = plans_in(report, None), plans_in(report, 6)
    assert [stage["newPods"] for stage in unsized["stages"]] == [None] * 3
    assert [stage["newPods"] for stage in sized["stages"]] == [2, 3, 6]
    first, second, last = sized["stages"]
    assert first["routes"][0]["route"] == "Ingress web-canary"
    assert "+    nginx.ingress.kubernetes.io/canary-weight: '20'" in first["routes"][0]["diff"]
    assert "-kind: Ingress" in second["routes"][0]["diff"]
    assert second["traffic"] == "spread over all pods, about 33% to the new"
    assert last["routes"] == []


def test_a_blue_green_plan_switches_all_traffic_and_tells_where_it_would_wait(lint):
    steps = {"replicas": 1, "matches": [{"path": {"value": "/cart"}}]}
    [plan] = plans_in(
        lint(rollout(steps, style="blueGreen"), deployment(), http_route(rule(path="/api"))), None
    )
    first, switch, _ = plan["stages"]
    assert "fits the step's matches" in first["routes"][0]["fault"]
    assert (switch["newPods"], switch["traffic"]) == (5, "100% to the new pods")


def test_a_field_left_blank_is_absent_as_it_is_in_a_cluster(lint):
    blanks = rollout({"replicas": 1, "traffic": "20%", "pause": None, "matches": None})
    report = lint(blanks, http_route(rule(matches=None)))
    [plan] = plans_in(report, None)
    assert (report.entries, plan["stages"][0]["then"]) == ([], "wait for approval")


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if key not in ("apiVersion", "kind") or "metadata" not in value:
            yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


MODIFIED = {"replicas": 1, "traffic": "5%", "requestHeaderModifier": {"set": [{"name": "a", "value": "1"}]}}
MATCHED = {"replicas": 1, "matches": [TESTERS | {"path": {"value": "/api/v2"}}]}
WORLD = [
    rollout(MODIFIED, MATCHED, routing=builders.GATEWAY | builders.SUBSETS),
    builders.as_kruise(rollout(routing=NGINX)),
    rollout(routing=NGINX | {"service": "b"}, name="b", workload={"name": "b"}),
    builders.argo_rollout(
        {"setWeight": 5}, stableService="web", trafficRouting={"nginx": {"stableIngress": "web"}}
    ),
    annotated(deployment(), {"tidegate.dev/reload-on": "configmap/app"}),
    builders.service(),
    http_route(rule(builders.backend(weight=3), builders.backend("other"), path="/api")),
    ingress(builders.ingress_path(service="b"), annotations={"a": "b"}),
    builders.virtual_service(
        {"match": [{"uri": {"prefix": "/api"}}], "rewrite": {"uri": "/"}, "route": [builders.destination()]}
    ),
    builders.destination_rule(subsets=[{"name": "v1"}]),
]
ALREADY_PLANNED = set()
ODD_VALUES = [None, True, -1, 10**19, 1.5, "", "x", "\x00", [], [None], [[]], {}, {"a": None}]


@seeded(300)
@given(st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(ODD_VALUES)), min_size=1, max_size=3))
def test_a_value_of_any_type_anywhere_is_a_finding_and_never_a_crash(changes):
    world = json.loads(json.dumps(WORLD))
    for position, value in changes:
        spots = [spot for obj in world for spot in places(obj)]
        holder, key = spots[position % len(spots)]
        holder[key] = deepcopy(value)
    world = [as_stored(obj, "default") for obj in world]
    bundle = Bundle(world)
    for obj in world:
        findings = bundle.check(obj)
        assert all(str(finding).isprintable() for finding in findings)
        if obj["apiVersion"].startswith("tidegate") and not errors_in(findings):
            # Running the engine is slow, and most changes leave what it reads alone.
            neighbours = bundle.neighbours_of(obj)
            routes = [neighbours.get(each.ref) for each in providers_of(route_target_of(obj))]
            replicas = dig(neighbours.get(spec_of(obj).workload_ref), "spec", "replicas")
            if (inputs := repr((obj, routes, replicas))) not in ALREADY_PLANNED:
                ALREADY_PLANNED.add(inputs)
                assert preview(obj, neighbours, rehearse).stages[-1].name == "Promotion"


@pytest.mark.parametrize(("value", "cure"), [(None, "write sticky: {}"), (True, "{} for the defaults")])
def test_a_sticky_that_is_bare_or_true_is_told_what_to_write(lint, value, cure):
    (entry,) = (each for each in lint(builders.rollout(sticky=value)).entries if "sticky" in each.field)
    assert cure in entry.message
