"""Checks that could never give a verdict, or not the one that their author means."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Final

from rules.analysis import datadog, presets
from rules.analysis.jobs import unfit
from rules.analysis.presets import PRESETS
from rules.analysis.promql import LONGEST_QUERY, PLACEHOLDERS, outline, placeholders_in
from rules.analysis.web import is_plain_path, path_of
from rules.api.analysis import (
    AUTO_PRESETS,
    LONGEST_INTERVAL,
    PODS_CHECK,
    SHORTEST_INTERVAL,
    Check,
    Compare,
    Datadog,
    Probe,
    seconds_in,
)
from rules.api.spec import RolloutSpec
from rules.findings import Finding, Path, error, warning
from rules.kube.objects import Json
from rules.validation.tidegate import is_name

ANALYSIS: Final = ("spec", "analysis")
_MOST_CHECKS: Final = 10
_LONGEST_WINDOW: Final = 24 * 3600
_DATADOGS: Final = re.compile(r"\s*(avg|sum|min|max|count|p\d\d):")
_EQUALS_PODS: Final = re.compile(r"(?<!!)=\s*[\"'`]\$\{pods\}")


def is_short_name(name: str) -> bool:
    return is_name(name) and "." not in name and len(name) <= 63


def check_analysis(spec: RolloutSpec) -> Iterator[Finding]:
    if (analysis := spec.analysis) is None:
        return
    yield from _check_interval(ANALYSIS, analysis.interval)
    for field, time in (
        ("noTrafficTimeout", analysis.no_traffic_timeout),
        ("noMetricsTimeout", analysis.no_metrics_timeout),
        ("watchAfterPromotion", analysis.watch_after_promotion),
    ):
        if time and seconds_in(time) is None:
            yield error((*ANALYSIS, field), time, "is not a time; write one such as 0s or 5m")
    if len(analysis.checks) > _MOST_CHECKS:
        yield error((*ANALYSIS, "checks"), None, f"has over {_MOST_CHECKS} checks; remove some")
    names = [PODS_CHECK]
    for index, check in enumerate(analysis.checks[:_MOST_CHECKS]):
        path = (*ANALYSIS, "checks", index)
        if check.name in names:
            holder = "the built-in check" if check.name == PODS_CHECK else "an earlier check"
            yield error((*path, "name"), check.name, f"is the name of {holder}; choose another")
        yield from check_one(spec, path, check)
        names += filter(None, [check.name])


def check_one(spec: RolloutSpec, path: Path, check: Check) -> Iterator[Finding]:
    if not is_short_name(check.name):
        fault = "is not a name" if check.name else "is required"
        yield error(
            (*path, "name"), check.name or None, f"{fault}; use lower-case letters, digits and dashes"
        )
    if len(check.kinds) != 1:
        has = " and ".join(check.kinds) or "nothing to measure"
        yield error(
            path, None, f"has {has}; give each check one of compare, query, datadog, job, web and probe"
        )
        return
    for field, value, kinds in (
        ("min", check.min, ["query", "datadog"]),
        ("max", check.max, ["query", "datadog"]),
        ("failureLimit", check.failure_limit or None, ["query", "datadog", "web"]),
        ("source", check.source or None, ["compare", "query", "datadog"]),
    ):
        if value is not None and check.kinds[0] not in kinds:
            yield error((*path, field), value, f"applies only beside {' or '.join(kinds)}; remove it")
    if check.failure_limit < 0:
        yield error((*path, "failureLimit"), check.failure_limit, "is negative; write 0 or more")
    yield from _check_interval(path, check.interval)
    if check.source_name and not is_short_name(check.source_name):
        at = _source_path(path, check)
        yield error(at, check.source_name, "is not a source's name; write a name from --metric-sources")
    if check.compare:
        yield from _check_compare(spec, (*path, "compare"), check.compare)
    elif check.query:
        yield from _check_query(spec, (*path, "query"), check.query)
        yield from _check_bounds(path, check)
    elif check.datadog:
        yield from _check_datadog(spec, (*path, "datadog"), check.datadog)
        yield from _check_bounds(path, check)
    elif check.job:
        yield from _check_job(spec, (*path, "job"), check.job.cron_job)
    elif check.probe:
        yield from _check_probe((*path, "probe"), check.probe)
    elif check.web and not is_plain_path(path_of(check.web.path, "x", "x")):
        cure = "write one such as /gates/${name}, with no .., %, ? or host"
        yield error((*path, "web", "path"), check.web.path, f"is not a plain path; {cure}")


def _seconds(duration: str) -> float:
    return seconds_in(duration) or 0


def _check_interval(path: Path, interval: str) -> Iterator[Finding]:
    if interval and not SHORTEST_INTERVAL <= _seconds(interval) <= LONGEST_INTERVAL:
        yield error((*path, "interval"), interval, "is not from 1s to 1h; write one such as 30s")


def _check_probe(path: Path, probe: Probe) -> Iterator[Finding]:
    if probe.path and not is_plain_path(probe.path):
        cure = "write one such as /healthz, with no .., %, ? or host"
        yield error((*path, "path"), probe.path, f"is not a plain path; {cure}")
    if not 0 <= probe.port < 2**16:
        yield error((*path, "port"), probe.port, "is not a port; write one from 1 to 65535")


def _check_bounds(path: Path, check: Check) -> Iterator[Finding]:
    if check.min is None and check.max is None:
        yield error((*path, check.kinds[0]), None, "can never fail; add min or max")
    for field, bound in (("min", check.min), ("max", check.max)):
        if bound is not None and not math.isfinite(bound):
            yield error((*path, field), None, "is not a finite number; write one, or leave it out")
    if check.min is not None and check.max is not None and check.min > check.max:
        yield error((*path, "min"), check.min, f"is above the max of {check.max:g}; swap them")


def _check_job(spec: RolloutSpec, path: Path, cron_job: str) -> Iterator[Finding]:
    if not is_name(cron_job):
        fault = "is not an object's name" if cron_job else "is required"
        yield error((*path, "cronJob"), cron_job or None, f"{fault}; name a CronJob in this namespace")
    if spec.steps and not spec.steps[0].routes_traffic:
        cure = "give that step traffic or matches"
        yield warning(path, None, f"cannot keep requests from the first step's pods while it runs; {cure}")


def _check_datadog(spec: RolloutSpec, path: Path, asked: Datadog) -> Iterator[Finding]:
    for field, time, least in (("window", asked.window, 1), ("delay", asked.delay, 0)):
        if time and ((seconds := seconds_in(time)) is None or not least <= seconds <= _LONGEST_WINDOW):
            yield error((*path, field), time, f"is not from {least}s to 24h; write one such as 2m")
    if asked.aggregator not in ("", *datadog.AGGREGATORS):
        cure = f"use one of {', '.join(datadog.AGGREGATORS)}"
        yield error((*path, "aggregator"), asked.aggregator, f"is not an aggregator; {cure}")
    path, text = (*path, "query"), asked.query
    if len(text) > LONGEST_QUERY:
        yield error(path, None, f"has over {LONGEST_QUERY} characters; shorten it")
    elif findings := list(_check_placeholders(spec, path, text)):
        yield from findings
    elif "${pods}" in re.sub(r"(?i)\bin\s*\(\s*\$\{pods\}\s*\)", "", text):
        yield error(path, "${pods}", "is a list of names; write pod_name IN (${pods})")
    elif fault := (query := datadog.outline(text)).fault:
        yield error(path, text or None, fault)
    elif query.rollup > max(datadog.window_of(asked), 1):
        yield error(path, text, f"has a rollup of {query.rollup}s; give a window that is at least as long")
    elif query.is_zero_without_data:
        cure = "divide by a metric with no default_zero, such as all requests"
        yield error(path, None, f"has a value even if its tags match nothing; {cure}")


def _check_placeholders(spec: RolloutSpec, path: Path, query: str) -> Iterator[Finding]:
    used = placeholders_in(query)
    if unknown := sorted(used - set(PLACEHOLDERS)):
        known = ", ".join(f"${{{name}}}" for name in PLACEHOLDERS)
        yield error(path, f"${{{unknown[0]}}}", f"is not a placeholder; use {known}")
    elif "service" in used and spec.canary_service == spec.stable_service:
        yield error(path, "${service}", "has no canary Service to stand for; select by ${pods}")


def _check_query(spec: RolloutSpec, path: Path, query: str, *, is_counter: bool = False) -> Iterator[Finding]:
    yield from _check_placeholders(spec, path, query)
    if (used := placeholders_in(query)) - set(PLACEHOLDERS):
        return
    try:
        shape = outline(query)
    except (ValueError, OverflowError) as fault:
        cure = "write Datadog's under datadog.query" if _DATADOGS.match(query) else "mend it"
        yield error(path, query, f"is not PromQL that can be run ({str(fault)[:120]}); {cure}")
        return
    if _EQUALS_PODS.search(query):
        yield warning(path, "${pods}", "is a pattern, so = fits no pod if there are several; write =~")
    if not shape.gives_numbers:
        yield error(path, query, "gives a range or a string; write a query that gives numbers")
    elif is_counter and shape.window:
        yield error(path, query, "has a range, but Tidegate takes the differences; give the bare counter")
    elif is_counter and not used - {"namespace"}:
        yield error(path, query, 'is the same for the canary and stable; select by pod=~"${pods}"')


def _check_compare(spec: RolloutSpec, path: Path, compare: Compare) -> Iterator[Finding]:
    if compare.min_requests < 0:
        yield error((*path, "minRequests"), compare.min_requests, "is negative; write 0 or more")
    if compare.slower_than and not compare.preset.endswith("-slow"):
        yield error((*path, "slowerThan"), compare.slower_than, "applies only to a -slow preset; remove it")
    elif compare.slower_than and not _seconds(compare.slower_than):
        yield error((*path, "slowerThan"), compare.slower_than, "is not a time; write one such as 500ms")
    if compare.preset and not (compare.bad or compare.total):
        yield from _check_preset((*path, "preset"), compare.preset)
    elif compare.bad and compare.total and not compare.preset:
        yield from _check_query(spec, (*path, "bad"), compare.bad, is_counter=True)
        yield from _check_query(spec, (*path, "total"), compare.total, is_counter=True)
        if compare.bad == compare.total:
            yield error((*path, "bad"), None, "is the same as total, so it can never fail; narrow it")
    else:
        yield error(path, None, "needs one kind of counters; give either a preset, or both bad and total")


def _check_preset(path: Path, preset: str) -> Iterator[Finding]:
    if preset not in (known := [*PRESETS, *AUTO_PRESETS]):
        close = get_close_matches(preset[:100], known, n=1)
        cure = f"did you mean {close[0]}?" if close else f"the presets are {', '.join(known)}"
        yield error(path, preset, f"is not a preset; {cure}")


def check_presets(spec: RolloutSpec, routes: Sequence[Json], stored: RolloutSpec | None) -> Iterator[Finding]:
    """Against the routes. A fault that the stored spec has too must not keep other edits out."""
    for index, preset in (used := _presets(spec)).items():
        path = (*ANALYSIS, "checks", index, "compare", "preset")
        if fault := _refusal(preset, spec, routes):
            is_kept = stored and stored.routing == spec.routing and preset in _presets(stored).values()
            is_old = stored and is_kept and _refusal(preset, stored, routes)
            yield (warning if is_old else error)(path, preset, fault)
            continue
        unrouted = [number for number, step in enumerate(spec.steps, 1) if not step.routes_traffic]
        if unrouted and PRESETS[preset].may_split:
            fault = f"counts both revisions together at step {unrouted[0]}, which hides small faults"
            yield warning(path, preset, f"{fault}; give the step traffic or matches")
        if "traefik-slow" not in used.values() and (unseen := presets.blind_spot(preset, (), routes, None)):
            yield warning(path, preset, f"misses some faults: {unseen}; add traefik-slow for the hangs")


def _refusal(preset: str, spec: RolloutSpec, routes: Sequence[Json]) -> str:
    return presets.unfit(preset, spec, routes) or presets.unpassable(preset, spec)


def _presets(spec: RolloutSpec) -> dict[int, str]:
    compares = (check.compare for check in _checks(spec))
    return {index: one.preset for index, one in enumerate(compares) if one and one.preset in PRESETS}


def cron_jobs_of(spec: RolloutSpec) -> set[str]:
    return {check.job.cron_job for check in _checks(spec) if check.job and is_name(check.job.cron_job)}


def check_references(
    spec: RolloutSpec,
    sources: Collection[str],
    cron_jobs: Mapping[str, Json | None],
    sites: Collection[str] = (),
) -> Iterator[Finding]:
    """`cron_jobs` has None for one that does not exist, and no entry for one that nothing is known of.

    `sites` are the sources that are known to be Datadog.
    """
    for index, check in enumerate(_checks(spec)):
        path = (*ANALYSIS, "checks", index)
        if check.job:
            name = check.job.cron_job
            if name in cron_jobs and (fault := unfit(cron_jobs[name], name, spec)):
                yield warning((*path, "job", "cronJob"), None, fault)
        elif check.kinds and check.source_name not in ("", *sources) and not check.can_scrape:
            cure = f"--metric-sources names {', '.join(sources) or 'none'}"
            yield warning(_source_path(path, check), check.source_name, f"is not a source here; {cure}")
        elif (check.query or check.compare) and check.source_name in sites:
            fault = "is Datadog, which has no PromQL; write a datadog check, or name a Prometheus"
            yield warning(_source_path(path, check), check.source_name, fault)


def _checks(spec: RolloutSpec) -> list[Check]:
    return spec.analysis.checks[:_MOST_CHECKS] if spec.analysis else []


def _source_path(path: Path, check: Check) -> Path:
    return (*path, "web", "source") if check.web else (*path, "source")
