"""Flagger's built-in metrics and MetricTemplates, as checks with the same bounds."""

import re
from dataclasses import dataclass
from typing import Final

from rules.api.spec import canary_name
from rules.convert.checks import NoCounterpart, add_check, datadog_source, source_of
from rules.convert.draft import Draft, take_identity
from rules.convert.fields import Field
from rules.kube.objects import Json, name_of

_SUCCESS_RATE, _DURATION = "request-success-rate", "request-duration"
_VARIABLE: Final = re.compile(r"\{\{-?\s*([\w.]+)\s*-?\}\}(-canary|-primary)?")


@dataclass(frozen=True)
class _Proxy:
    requests: str
    canary: str
    succeeded: str
    histogram: str
    # Flagger judges nginx by the mean in seconds, and the meshes by the 99th percentile in milliseconds.
    by_mean: bool = False

    def query(self, metric: str) -> str:
        def rate(series: str, more: str = "") -> str:
            return f"rate({series}{{{self.canary}{more}}}[{{{{ interval }}}}])"

        if metric == _SUCCESS_RATE:
            return f"100 * sum({rate(self.requests, f', {self.succeeded}')}) / sum({rate(self.requests)})"
        if self.by_mean:
            return f"1000 * sum({rate(f'{self.histogram}_sum')}) / sum({rate(f'{self.histogram}_count')})"
        return f"histogram_quantile(0.99, sum by (le) ({rate(f'{self.histogram}_bucket')}))"


_PROXIES: Final = {
    "istio": _Proxy(
        "istio_requests_total",
        'reporter="destination", destination_workload_namespace="{{ namespace }}", '
        'destination_workload="{{ target }}"',
        'response_code!~"5.."',
        "istio_request_duration_milliseconds",
    ),
    "linkerd": _Proxy(
        "response_total",
        'direction="inbound", namespace="{{ namespace }}", deployment="{{ target }}"',
        'classification!="failure"',
        "response_latency_ms",
    ),
    "nginx": _Proxy(
        "nginx_ingress_controller_requests",
        'namespace="{{ namespace }}", ingress="{{ ingress }}", canary!=""',
        'status!~"5.."',
        "nginx_ingress_controller_response_duration_seconds",
        by_mean=True,
    ),
}


def convert_metrics(draft: Draft, spec: Field, analysis: Field, provider: str) -> None:
    threshold = analysis["threshold"]
    for metric in analysis["metrics"]:
        try:
            check = _query(draft, spec, metric, provider) | _bounds(metric)
        except NoCounterpart as why:
            draft.lose_gate(metric, str(why))
            continue
        # Flagger rolls back at its threshold, so it tolerates one failure fewer.
        tolerated = max(threshold.take(1) - 1, 0)
        add_check(draft, metric, check | ({"failureLimit": tolerated} if tolerated else {}))
        if tolerated:
            threshold.note("changed", "is counted for each check alone, and not for all together")
    if draft.checks and "matches" not in draft.steps[-1] and draft.style == "blueGreen":
        analysis["metrics"].note("todo", "need requests, and the step sends none; test the canary Service")


def _query(draft: Draft, spec: Field, metric: Field, provider: str) -> Json:
    name, address = metric["name"].required(""), spec["metricsServer"]
    if ref := metric["templateRef"]:
        namespace = ref["namespace"].take("") or None
        if not (template := draft.find("flagger.app", "MetricTemplate", ref["name"].required(""), namespace)):
            raise NoCounterpart("names a MetricTemplate that was not given")
        source = template.root["spec"]["provider"]
        if (kind := source["type"].peek("prometheus")) not in ("prometheus", "datadog"):
            raise NoCounterpart(f"asks {kind}, and only prometheus and datadog are converted")
        take_identity(template.root)
        source["type"].take("")
        if kind == "datadog":
            return _datadog(
                metric, source, _filled(draft, spec, metric, template.root["spec"]["query"].required(""))
            )
        for key in ("secretRef", "headers", "insecureSkipVerify"):
            source[key].drop("belongs to the source, which the operator sets up")
        address, query = source["address"], template.root["spec"]["query"].required("")
    elif metric["query"]:
        query = metric["query"].required("")
    elif name in (_SUCCESS_RATE, _DURATION) and provider in _PROXIES:
        query = _PROXIES[provider].query(name)
    else:
        raise NoCounterpart(f"has no query here; the built-in ones are converted for {', '.join(_PROXIES)}")
    query = _filled(draft, spec, metric, query)
    if not address:
        metric.note("todo", "asks the source named default; start Tidegate with --metric-sources default=URL")
    return source_of(address, address.take("")) | {"query": query}


def _datadog(metric: Field, source: Field, query: str) -> Json:
    address = source["address"].take("") or "https://api.datadoghq.com"
    metric.note("changed", "is judged on its whole interval, not on one old point; check a count's bounds")
    asked = {"query": " ".join(query.split()), "window": f"{metric['interval'].seconds(60)}s"}
    return datadog_source(source, source["secretRef"]["name"].take(""), address) | {"datadog": asked}


def _filled(draft: Draft, spec: Field, metric: Field, query: str) -> str:
    target = draft.workload
    names = {
        "name": name_of(draft.source.obj),
        "namespace": "${namespace}",
        "service": spec["service"]["name"].peek("") or target,
        "ingress": spec["ingressRef"]["name"].peek("") or target,
        "route": spec["routeRef"]["name"].peek("") or target,
    }

    def value(found: re.Match[str]) -> str:
        variable, suffix = found[1], found[2] or ""
        if variable == "target":
            # In Flagger the target runs the new pods, and its primary copy the old.
            return target if suffix == "-primary" else canary_name(target)
        if variable == "interval":
            return metric["interval"].take("1m") + suffix
        if variable in names:
            return names[variable] + suffix.removesuffix("-primary")
        if variable.startswith("variables.") and (given := metric["templateVariables"][variable[10:]]):
            return given.take("") + suffix
        raise NoCounterpart(f"uses the variable {variable}, which has no value")

    filled = _VARIABLE.sub(value, query).strip()
    if "{{" in filled:
        raise NoCounterpart("has a query with more of Go's templates than variables")
    if (metric["templateRef"] or metric["query"]) and not re.search(r"\{\{-?\s*target\b", query):
        metric.note("todo", f"must measure the new pods, which now belong to {canary_name(target)}; check it")
    return filled


def _bounds(metric: Field) -> Json:
    if limits := metric["thresholdRange"]:
        return {key: limits[key].take(0.0) for key in ("min", "max") if limits[key]}
    is_a_floor = metric["name"].value == _SUCCESS_RATE and not metric["templateRef"]
    return {"min" if is_a_floor else "max": metric["threshold"].take(0.0)}
