"""The alert rules, and the names that they and the docs use."""

import re
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.support import ROOT, needs
from tools import chart, reference
from tools.generate import CHART

ALERTS = CHART / "files/alerts.yaml"
CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}


def labels_by_series():
    series = {metric.name: set(metric.labels) for metric in reference.metrics()}
    for metric in reference.metrics():
        if metric.type == "histogram":
            series |= {f"{metric.name}_{part}": {*metric.labels, "le"} for part in ("bucket", "sum", "count")}
    return series


def test_every_metric_and_label_that_is_named_exists():
    series = labels_by_series()
    for path in [
        ALERTS,
        CASES,
        CHART / "files/grafana.json",
        ROOT / "README.md",
        *(ROOT / "docs").rglob("*.md"),
    ]:
        text = path.read_text().replace('\\"', '"')  # as JSON writes a query's quotes
        for name, selector in re.findall(r"\b(tidegate_[a-z_]+)(\{[^}]*\})?", text):
            assert name in series, f"{path.name} names {name}"
            assert set(re.findall(r'(\w+)[=!]~?=?"', selector)) <= series[name], (
                f"{path.name}: {name}{selector}"
            )


def test_one_metric_alone_has_a_label_that_grows_with_the_cluster():
    growing = {"name", "namespace", "user", "uid", "rollout", "workload"}
    assert [name for name, labels in labels_by_series().items() if labels & growing] == [
        "tidegate_rollout_state"
    ]


def assert_promtool_passes(tests, folder):
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", folder / "test.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_alert_names_its_rollout_and_team_and_outlasts_a_change_of_leader(tmp_path):
    needs(shutil.which("promtool"), "promtool is missing: run .ci/install/promtool")
    named = {
        "rollout_namespace": "shop",
        "rollout": "protect.web",
        "kind": "Deployment",
        "workload": "web",
        "team": "pay",
    }
    own = ",".join(f'{key}="{value}"' for key, value in named.items())
    series = []
    for pod, values in {"a": "1+0x9 stale", "b": "_x10 1+0x10 stale"}.items():
        target = f'namespace="tidegate-system",pod="{pod}",instance="{pod}:9464"'
        series.append({"series": f"tidegate_leader{{{target}}}", "values": values})
        series.append(
            {"series": f'tidegate_rollout_state{{{target},{own},state="Blocked"}}', "values": values}
        )
    alert = {
        "exp_labels": named | {"namespace": "shop", "severity": "warning"},
        "exp_annotations": {
            "summary": "The release of web cannot go on.",
            "description": "See why with `tidegate rollout status protect.web -n shop`.",
        },
    }
    checks = [
        {"alertname": "TidegateReleaseBlocked", "eval_time": time, "exp_alerts": alerts}
        for time, alerts in {"14m": [], "16m": [alert], "22m": []}.items()
    ]
    assert_promtool_passes([{"interval": "1m", "input_series": series, "alert_rule_test": checks}], tmp_path)


def test_each_alert_fires_for_its_trouble_and_for_no_other(tmp_path):
    needs(shutil.which("promtool"), "promtool is missing: run .ci/install/promtool")
    cases = yaml.safe_load(CASES.read_text())
    assert set(cases["troubles"]) == set(RULES)

    def case(name, changes):
        values = {series: value for series, value in (cases["healthy"] | changes).items() if value}
        firing = [{"labels": f'{{alertname="{name}"}}', "value": 1}] if changes else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "name": name,
            "interval": "1m",
            "input_series": [{"series": series, "values": value} for series, value in values.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "90m", "exp_samples": firing}],
        }

    tests = [case(name, changes) for name, changes in {"healthy": {}, **cases["troubles"]}.items()]
    assert_promtool_passes(tests, tmp_path)


def test_the_chart_hands_the_rules_and_the_port_to_the_operator():
    flags = ["--set=monitoring.alerts=true,monitoring.podMonitor=true,monitoring.labels.release=prometheus"]
    objects = {each["kind"]: each for each in chart.render(CHART, *flags)}
    pod = objects["Deployment"]["spec"]["template"]
    monitor = objects["PodMonitor"]["spec"]

    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(ALERTS.read_text())
    assert objects["PrometheusRule"]["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] in [
        p["name"] for p in pod["spec"]["containers"][0]["ports"]
    ]
