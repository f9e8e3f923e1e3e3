"""`spec.analysis`, and the evidence that is kept in the status."""

# ruff: noqa: RUF012 - msgspec gives each Struct its own copy of an empty default

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Final

from msgspec import field

from rules.api.part import Part, about
from rules.kube.durations import parse_duration

ANALYSIS_VERSION: Final = 1
# Raise it when presets count otherwise: their checks then start afresh, and no count meets an older kind.
PRESETS_VERSION: Final = 2
DEFAULT_SOURCE: Final = "default"
DATADOG_SOURCE: Final = "datadog"
# The check of the pods' own signals, which every analysis has.
PODS_CHECK: Final = "pods"
CHECK_LABEL: Final = "tidegate.dev/check"
SHORTEST_INTERVAL, DEFAULT_INTERVAL, LONGEST_INTERVAL = 1.0, 30.0, 3600.0
# The fewest intervals in which a comparison can fail.
LEAST_INTERVALS: Final = 3
# On a workload or its pod template: what a probe check is to GET.
PROBE_ANNOTATION: Final = "tidegate.dev/probe"
# These read whichever proxy leads to the pods.
AUTO_PRESETS: Final = ("auto-errors", "auto-slow")


def seconds_in(duration: str) -> float | None:
    try:
        return parse_duration(duration)
    except ValueError:
        return None


def _interval(duration: str, default: float) -> float:
    seconds = seconds_in(duration)
    return default if seconds is None else max(SHORTEST_INTERVAL, min(seconds, LONGEST_INTERVAL))


class Compare(Part):
    preset: Annotated[str, about("A proxy's counters, such as auto-errors or traefik-errors.")] = ""
    slower_than: Annotated[
        str, about("For a -slow preset: the histogram's bucket past which a request is bad.")
    ] = ""
    bad: Annotated[str, about("Instead of a preset: PromQL for a counter of bad requests.")] = ""
    total: Annotated[str, about("With bad: PromQL for the counter of all requests.")] = ""
    min_requests: Annotated[
        int, about("Requests that the canary must serve before a step passes. Defaults to 100.")
    ] = 100


class Datadog(Part):
    query: Annotated[str, about("Metrics and arithmetic, as in a monitor.")] = ""
    window: Annotated[str, about("The time that one value covers. Defaults to 1m.")] = ""
    delay: Annotated[str, about("How long ago the window ends, for late points. Defaults to 1m.")] = ""
    aggregator: Annotated[
        str, about("What reduces each metric's window. Defaults to sum for counts, percentile or avg.")
    ] = ""


class JobCheck(Part):
    cron_job: Annotated[str, about('A CronJob in this namespace, labelled tidegate.dev/check: "true".')] = ""


class WebCheck(Part):
    source: Annotated[str, about("A source that the operator has named.")] = ""
    path: Annotated[str, about("The path to GET, below the source's URL.")] = ""


class Probe(Part):
    path: Annotated[str, about("The path to GET. The workload's tidegate.dev/probe wins.")] = ""
    port: Annotated[int, about("The pods' port. Defaults to their HTTP port.")] = 0


class Check(Part):
    name: Annotated[str, about("Required. The check's name in the status.")] = ""
    source: Annotated[str, about('The metric source to ask. Defaults to "default", or "datadog".')] = ""
    compare: Annotated[Compare | None, about("Fail if the canary does worse than stable.")] = None
    query: Annotated[str, about("PromQL whose every value must be within min and max.")] = ""
    datadog: Annotated[Datadog | None, about("The same, asked of Datadog.")] = None
    min: Annotated[float | None, about("The least value that passes.")] = None
    max: Annotated[float | None, about("The greatest value that passes.")] = None
    failure_limit: Annotated[
        int, about("Failed measurements of a query, datadog or web check that are tolerated.")
    ] = 0
    job: Annotated[JobCheck | None, about("A Job that must succeed before any traffic.")] = None
    web: Annotated[WebCheck | None, about("An HTTP endpoint that must answer 2xx.")] = None
    probe: Annotated[Probe | None, about("Send requests to new and stable pods, and compare.")] = None
    interval: Annotated[str, about("The time between its measurements. Defaults to the analysis's.")] = ""

    @property
    def kinds(self) -> list[str]:
        """A valid check has one."""
        return [
            kind for kind in ("compare", "query", "datadog", "job", "web", "probe") if getattr(self, kind)
        ]

    @property
    def source_name(self) -> str:
        if self.job or self.probe:
            return ""
        default = DATADOG_SOURCE if self.datadog else DEFAULT_SOURCE
        return (self.web and self.web.source) or self.source or default

    @property
    def bounded_query(self) -> str:
        """The query to which min and max apply, in either language."""
        return self.datadog.query if self.datadog else self.query

    @property
    def is_auto(self) -> bool:
        return self.compare is not None and self.compare.preset in AUTO_PRESETS

    @property
    def can_scrape(self) -> bool:
        """Whether the proxy's own endpoints will do for a source."""
        return bool(self.compare and self.compare.preset and not self.source)


class Analysis(Part):
    interval: Annotated[str, about("The time between measurements. Defaults to 30s.")] = ""
    checks: Annotated[list[Check], about("Checks beside that of the pods. At most 10.")] = []
    no_traffic_timeout: Annotated[
        str, about("From a step's start: how long it waits for enough requests. Defaults to for ever.")
    ] = ""
    no_metrics_timeout: Annotated[
        str, about("How long steps wait for counters or probes that cannot be read. Defaults to for ever.")
    ] = ""
    watch_after_promotion: Annotated[
        str, about("How long the checks go on after the promotion, and can undo it. Defaults to 0s.")
    ] = ""

    @property
    def seconds(self) -> float:
        return _interval(self.interval, DEFAULT_INTERVAL)

    def seconds_of(self, check: Check) -> float:
        return _interval(check.interval, self.seconds)


class Verdict(StrEnum):
    PASSING = "Passing"
    PENDING = "Pending"
    NO_DATA = "NoData"
    UNAVAILABLE = "SourceUnavailable"
    FAILED = "Failed"
    SKIPPED = "Skipped"


class Lack(StrEnum):
    REQUESTS = "Requests"
    METRICS = "Metrics"


class Counts(Part):
    bad: Annotated[float, about("Bad requests.")] = 0.0
    total: Annotated[float, about("All requests.")] = 0.0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(bad=self.bad + other.bad, total=self.total + other.total)

    @property
    def share(self) -> float:
        return self.bad / self.total if self.total else 0.0


class Evidence(Part):
    intervals: Annotated[int, about("The intervals that have been weighed.")] = 0
    wealth: Annotated[list[float], about("The evidence for 2, 4, 8 and 32 times as bad.")] = []
    calm: Annotated[int, about("Intervals in a row in which the evidence did not rise.")] = 0


class Counters(Part):
    queries: Annotated[str, about("A digest of the queries that were read.")] = ""
    time: Annotated[datetime | None, about("When they were read.")] = None
    canary: Annotated[Counts | None, about("The canary's counters.")] = None
    stable: Annotated[Counts | None, about("Stable's counters.")] = None


class Comparison(Part):
    evidence: Annotated[Evidence, about("The sequential test.")] = field(default_factory=Evidence)
    counters: Annotated[Counters | None, about("Where the next interval begins.")] = None
    canary: Annotated[Counts, about("What the canary has served.")] = field(default_factory=Counts)
    mixed_in: Annotated[float, about("Stable's estimated part of that, where counters hold both.")] = 0.0
    stable: Annotated[Counts, about("What stable served beside it.")] = field(default_factory=Counts)
    earlier: Annotated[Counts | None, about("Stable's counters as the release began.")] = None
    quiet: Annotated[Counters | None, about("The counters when the canary's last changed.")] = None
    proxy: Annotated[str, about("The proxy that counts the requests.")] = ""
    scraped: Annotated[bool, about("Its own endpoints are read, and not Prometheus.")] = False


class PodReadiness(Part):
    name: Annotated[str, about("The pod.")] = ""
    ready_since: Annotated[str, about("When it became ready. Empty while it is not.")] = ""
    losses: Annotated[list[datetime], about("When it last lost readiness.")] = []


class TroubleRate(Part):
    kind: Annotated[str, about("Such as: web was OOM-killed.")] = ""
    per_pod: Annotated[float, about("How often it came, divided by the number of pods.")] = 0.0
    time: Annotated[datetime | None, about("When it last came.")] = None


class PodSignals(Part):
    readiness: Annotated[list[PodReadiness], about("The new pods that have been ready.")] = []
    stable_crashing: Annotated[float, about("The share of stable pods that crashed lately.")] = 0.0
    stable_unready: Annotated[float, about("The share that lost readiness lately.")] = 0.0
    stable_readiness: Annotated[list[PodReadiness], about("The stable pods that did so.")] = []
    stable_troubles: Annotated[
        list[TroubleRate] | None, about("What excuses the same trouble in the new pods.")
    ] = None
    suspect_time: Annotated[datetime | None, about("Since when a new pod is in trouble.")] = None


class Sample(Part):
    time: Annotated[datetime | None, about("When it was measured.")] = None
    canary: Annotated[
        float | None, about("The share of bad requests or troubled pods, a query's value, or an HTTP status.")
    ] = None
    stable: Annotated[float | None, about("The same for stable, where it has one.")] = None


class CheckStatus(Part):
    name: Annotated[str, about("The check's name.")] = ""
    kind: Annotated[str, about("pods, compare, query, datadog, job, web or probe.")] = ""
    digest: Annotated[str, about("A digest of the check. An edited check starts afresh.")] = ""
    verdict: Annotated[str, about("Passing, Pending, NoData, SourceUnavailable, Skipped or Failed.")] = ""
    message: Annotated[str, about("The figures, or what is missing.")] = ""
    time: Annotated[datetime | None, about("When it was last measured.")] = None
    start_time: Annotated[datetime | None, about("When there was first a canary to measure.")] = None
    lacks: Annotated[str, about("Requests or Metrics, if nothing else can hold a step.")] = ""
    lack_start_time: Annotated[datetime | None, about("Since when.")] = None
    failures: Annotated[int, about("Failed measurements of a query, datadog or web check.")] = 0
    job: Annotated[str, about("The Job that was created.")] = ""
    comparison: Annotated[Comparison | None, about("The state of a compare or probe check.")] = None
    pods: Annotated[PodSignals | None, about("The state of the pods check.")] = None
    samples: Annotated[list[Sample], about("The last 30 values, oldest first.")] = []


class Override(Part):
    step: Annotated[int, about("The step that was approved.")] = 0
    time: Annotated[datetime | None, about("When it passed.")] = None
    message: Annotated[str, about("What the checks were waiting for.")] = ""


class AnalysisStatus(Part):
    format_version: Annotated[int, about("The version of this field's layout.")] = 0
    revision: Annotated[str, about("The revision that is judged.")] = ""
    release_start_time: Annotated[datetime | None, about("When its release began.")] = None
    previous_time: Annotated[
        datetime | None, about("When the canary of the release before was last measured.")
    ] = None
    checks: Annotated[list[CheckStatus], about("Each check's verdict and evidence.")] = []
    overrides: Annotated[list[Override], about("Approvals that went past a check's hold.")] = []


class Answer(Part, omit_defaults=False):
    side: Annotated[str, about("canary or stable.")] = ""
    query: Annotated[str, about("What was asked.")] = ""
    value: Annotated[str, about("What came back.")] = ""


class CheckResult(Part, omit_defaults=False):
    name: Annotated[str, about("The check's name.")] = ""
    verdict: Annotated[str, about("Passing, Pending, NoData, SourceUnavailable, Skipped or Failed.")] = ""
    message: Annotated[str, about("The figures, or what is missing.")] = ""
    answers: Annotated[list[Answer], about("The queries and their values.")] = []


class CheckRun(Part):
    id: Annotated[str, about("Write a new one, with no results, to have each check run.")] = ""
    results: Annotated[list[CheckResult], about("The checks that have run.")] = []
    end_time: Annotated[datetime | None, about("When the last of them ended.")] = None
