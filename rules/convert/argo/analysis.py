"""The metrics of AnalysisTemplates, as checks."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Final

from rules.analysis.datadog import Query
from rules.analysis.hosted import workspace_region
from rules.api.analysis import CHECK_LABEL
from rules.api.spec import canary_service_name
from rules.convert.argo.conditions import bounds_of
from rules.convert.argo.workload import HASH_LABEL
from rules.convert.checks import NoCounterpart, add_check, datadog_source, source_of
from rules.convert.draft import Draft, take_identity, take_metadata
from rules.convert.fields import Field, Source
from rules.kube.objects import Json, dig, name_of

_ARGUMENT: Final = re.compile(r"\{\{\s*args\.([^\s{}]+)\s*\}\}")
_LABEL_PATH: Final = re.compile(r"metadata\.(labels|annotations)\[['\"](.+)['\"]\]")
# In a formula: a quoted argument, a function with its bracket, or what may be a query's name.
_WORD: Final = re.compile(r"'[^']*'|\"[^\"]*\"|\w+\(?")
_LONGEST_CRON_JOB_NAME: Final = 52


def convert_analysis(draft: Draft, analysis: Field, step: Json | None) -> None:
    """`step` is the one that waits for it, or None for an analysis in the background."""
    if not analysis:
        return
    templates = list(_templates(draft, analysis["templates"], step, set()))
    specs = [template.root["spec"] for template in templates]
    # Argo merges the templates' arguments, and the Rollout's values come first.
    given = [*analysis["args"], *(argument for spec in specs for argument in spec["args"])]
    dry_runs = [each["metricName"].peek("") for owner in (analysis, *specs) for each in owner["dryRun"]]
    metrics = _Metrics(draft, step, given)
    before = len(draft.checks)
    for metric in (metric for spec in specs for metric in spec["metrics"]):
        if any(_is_named(pattern, metric["name"].peek("")) for pattern in dry_runs):
            metric.drop("is a dry run, and every check of Tidegate's can stop a release")
            continue
        try:
            metrics.convert(metric)
        except NoCounterpart as why:
            draft.lose_gate(metric, str(why), step)
    if step and any("job" not in each.check for each in draft.checks[before:]):
        analysis.note("changed", "is measured during every step, and one with no data waits")
    analysis["startingStep"].drop("has no counterpart: checks run from the first step")


def _is_named(pattern: str, name: str) -> bool:
    """Argo takes an expression here. Any but the usual ones leave the metric a real check."""
    return name == pattern or (pattern.endswith(".*") and name.startswith(pattern[:-2]))


def _templates(draft: Draft, references: Field, step: Json | None, seen: set[Source]) -> Iterator[Source]:
    for reference in references:
        name = reference["templateName"].required("")
        if reference["clusterScope"].take(False):
            template = draft.find("argoproj.io", "ClusterAnalysisTemplate", name, namespace="")
        else:
            template = draft.find("argoproj.io", "AnalysisTemplate", name)
        if template is None:
            draft.lose_gate(reference, "names a template that was not given", step)
        elif template not in seen and len(seen) < 100:
            seen.add(template)
            take_identity(template.root)
            yield template
            yield from _templates(draft, template.root["spec"]["templates"], step, seen)
        elif template not in seen:
            draft.lose_gate(reference, "is past the limit of 100 templates", step)


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


@dataclass
class _Metrics:
    draft: Draft
    step: Json | None
    arguments: list[Field]

    def convert(self, metric: Field) -> None:
        provider = metric["provider"]
        if provider["job"]:
            self._job(metric, provider["job"])
        elif provider["prometheus"]:
            self._query(metric, provider["prometheus"])
        elif provider["datadog"]:
            self._datadog(metric, provider["datadog"])
        else:
            kinds = " or ".join(kind for kind, _ in provider.entries()) or "no provider"
            raise NoCounterpart(f"asks {kinds}, and only prometheus, datadog and job are converted")

    def _query(self, metric: Field, prometheus: Field) -> None:
        query = self._text(prometheus["query"]).strip()
        if prometheus["rangeQuery"] or HASH_LABEL.replace("-", "_") in query:
            raise NoCounterpart('is a range query or selects by Argo\'s hash; rewrite it with pod=~"${pods}"')
        limits, address = self._limits(metric), self._text(prometheus["address"])
        check = source_of(prometheus["address"], address)
        check["query"] = self._of_new_pods(prometheus["query"], query, 'pod=~"${pods}"')
        if (authentication := prometheus["authentication"])["sigv4"]:
            self._signing(authentication["sigv4"], check.get("source", "default"), address)
        unshared = [each for key, each in authentication.entries() if key != "sigv4"]
        for each in (*unshared, prometheus["headers"], prometheus["insecure"]):
            each.drop("belongs to the source, which the operator sets up")
        add_check(self.draft, metric, check | limits, self.step)
        self._keep_time(metric)

    def _signing(self, sigv4: Field, source: str, address: str) -> None:
        region, role = self._text(sigv4["region"]), self._text(sigv4["roleArn"])
        flags = [f"--sigv4-roles {source}={role}"] if role else []
        if not (known := workspace_region(address)) or region not in ("", known):
            flags.append(f"--sigv4-sources {source}={region or 'REGION'}")
        also = f", and start it with {' '.join(flags)}" if flags else ""
        sigv4.note("todo", f"is done by Tidegate's controller; give its account an AWS role{also}")
        sigv4["profile"].drop("has no counterpart; set AWS_PROFILE for the controller")

    def _datadog(self, metric: Field, datadog: Field) -> None:
        at = datadog["query"] or datadog["queries"]
        query = " ".join((self._text(at) if datadog["query"] else self._formula(datadog)).split())
        if re.search(HASH_LABEL.replace("-", "[-_]"), query):
            raise NoCounterpart("selects by Argo's hash; rewrite it with pod_name IN (${pods})")
        limits = self._limits(metric)
        asked = {
            "query": self._of_new_pods(at, query, "pod_name IN (${pods})"),
            "window": f"{self._seconds(datadog['interval']) or 300}s",
            # In both of Argo's versions, the last point decides.
            "aggregator": self._text(datadog["aggregator"]) or "last",
        }
        datadog.note("changed", "is judged a minute late, when Datadog's points are complete; see its delay")
        datadog["apiVersion"].drop("has no counterpart: every query goes to v2")
        datadog["requestTimeout"].drop("has no counterpart: a reply may take 10s")
        datadog["secretRef"]["namespaced"].drop("has no counterpart: the Secret is in Tidegate's namespace")
        check = datadog_source(datadog, self._text(datadog["secretRef"]["name"])) | {"datadog": asked}
        add_check(self.draft, metric, check | limits, self.step)
        self._keep_time(metric)

    def _formula(self, datadog: Field) -> str:
        """With each query in the place of its name."""
        queries = {name: self._text(query).strip() for name, query in datadog["queries"].entries()}
        if not (formula := self._text(datadog["formula"])) and len(queries) != 1:
            raise NoCounterpart("needs a query, or queries and a formula")

        def inlined(word: re.Match[str]) -> str:
            if (query := queries.get(word[0])) is None:
                return word[0]
            return query if Query.of(query).formula.isidentifier() else f"({query})"

        return _WORD.sub(inlined, formula) if formula else next(iter(queries.values()))

    def _limits(self, metric: Field) -> Json:
        success, failure = metric["successCondition"], metric["failureCondition"]
        if not (condition := success or failure):
            raise NoCounterpart("has no condition")
        bounds = bounds_of(condition, self._text(condition), is_failure=not success)
        if success:
            failure.drop("has no counterpart beside a successCondition: what does not succeed fails")
        if (limit := self._number(metric["failureLimit"])) < 0:
            raise NoCounterpart("has its failureLimit turned off")
        return bounds | ({"failureLimit": limit} if limit else {})

    def _of_new_pods(self, at: Field, query: str, selector: str) -> str:
        if not self._their_canary.search(query):
            at.note("todo", f"may measure the old pods too; select the new ones with {selector}")
        return self._aimed_at_our_canary(at, query)

    def _keep_time(self, metric: Field) -> None:
        interval = self._seconds(metric["interval"])
        if interval:
            if self.draft.intervals and interval not in self.draft.intervals:
                metric["interval"].note("changed", "gives way to the shortest, for all checks share one")
            self.draft.intervals.append(interval)
        if self.step and "pause" in self.step:
            measurements = max(self._number(metric["count"]), 1)
            lasts = self._seconds(metric["initialDelay"]) + (measurements - 1) * interval
            self.step["pause"]["duration"] = max(self.step["pause"]["duration"], lasts)
            for each in filter(None, (metric["count"], metric["initialDelay"])):
                each.note("changed", "only sets how long the step lasts")

    def _job(self, metric: Field, job: Field) -> None:
        template: Json = {"spec": job["spec"].required({})}
        if metadata := take_metadata(job["metadata"]):
            template = {"metadata": metadata} | template
        template = _with_strings(template, lambda text: self._aimed_at_our_canary(job, self._filled(text)))
        for key in ("count", "interval", "failureLimit"):
            metric[key].drop("has no counterpart: the Job runs once, and must succeed")
        job.note("changed", "becomes a suspended CronJob, which Tidegate runs once, in the first step")
        for earlier in self.draft.checks:
            if earlier.origin == metric and dig(earlier.cron_job, "spec", "jobTemplate") == template:
                earlier.steps.append(self.step)
                return
        added = add_check(self.draft, metric, {"job": {}}, self.step)
        check, rollout = added.check["name"], name_of(self.draft.source.obj)
        name = f"{rollout[: _LONGEST_CRON_JOB_NAME - len(check) - 1].rstrip('.-')}-{check}"
        # A schedule is required, though a suspended CronJob never acts on it.
        spec = {"suspend": True, "schedule": "@yearly", "jobTemplate": template}
        added.check["job"]["cronJob"] = name
        added.cron_job = self.draft.new("batch/v1", "CronJob", name, spec, {"labels": {CHECK_LABEL: "true"}})

    def _aimed_at_our_canary(self, at: Field, text: str) -> str:
        """Argo's Service for the new pods will select all of them, or be gone."""
        if not self._their_canary.search(text):
            return text
        if not self.draft.routing:
            raise NoCounterpart("uses the canary Service, and with no route there is none")
        ours = canary_service_name(self.draft.routing["service"])
        if (aimed := self._their_canary.sub(lambda _: ours, text)) != text:
            at.note("changed", f"now names the Service {ours}")
        return aimed

    @property
    def _their_canary(self) -> re.Pattern[str]:
        strategy = self.draft.source.obj["spec"]["strategy"]
        name = dig(strategy, "canary", "canaryService") or dig(strategy, "blueGreen", "previewService")
        return re.compile(rf"(?<![a-z0-9-]){re.escape(name)}(?![a-z0-9-])" if name else "(?!)")

    def _text(self, at: Field) -> str:
        return self._filled(str(at.count_or_text())) if at else ""

    def _number(self, at: Field) -> int:
        if not re.fullmatch(r"-?[0-9]{0,9}", text := self._text(at)) or text == "-":
            raise NoCounterpart(f"has a {at.path[-1]} that is not a number")
        return int(text or 0)

    def _seconds(self, at: Field) -> int:
        return Field(at.source, at.path, self._text(at) or None).seconds()

    def _filled(self, text: str) -> str:
        return _ARGUMENT.sub(lambda found: self._argument(found[1]), text)

    def _argument(self, name: str) -> str:
        named = [each for each in self.arguments if each["name"].peek("") == name]
        for argument in named:
            argument["name"].take("")
        for argument in named:
            if argument["value"]:
                return str(argument["value"].count_or_text())
            if argument["valueFrom"]:
                return self._from_field(name, argument["valueFrom"]["fieldRef"]["fieldPath"])
        raise NoCounterpart(f"uses the argument {name}, which has no value")

    def _from_field(self, name: str, path: Field) -> str:
        rollout = self.draft.source.obj
        found = _LABEL_PATH.fullmatch(path.peek(""))
        value = (
            dig(rollout, "metadata", *found.groups()) if found else dig(rollout, *path.peek("").split("."))
        )
        if path.value == "metadata.namespace":
            value = self.draft.namespace
        if not isinstance(value, str):
            raise NoCounterpart(f"uses the argument {name}, whose value is known only in the cluster")
        path.take("")
        path.note("changed", "is filled in now, once; give -n if the file names no namespace")
        return value
