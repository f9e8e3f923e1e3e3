"""A `datadog` check: what is asked of Datadog's scalar API, about which time, and what its reply means."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final, Self

import msgspec

from rules.analysis.promql import PLACEHOLDERS, filled, names_of
from rules.analysis.subject import Side
from rules.api.analysis import Datadog, seconds_in
from rules.kube.objects import Json, name_of

PATH: Final = "/api/v2/query/scalar"
AGGREGATORS: Final = ("avg", "min", "max", "sum", "last", "percentile", "mean", "l2norm", "area")
# Each header's file: as Datadog's chart and Argo Rollouts name it, then as Flagger does.
KEY_FILES: Final = {
    "DD-API-KEY": ("api-key", "datadog_api_key"),
    "DD-APPLICATION-KEY": ("app-key", "datadog_application_key"),
}
DEFAULT_WINDOW, DEFAULT_DELAY = 60.0, 60.0
# Such as `sum:hits{env:prod} by {host}.as_count()`.
_METRIC: Final = re.compile(
    r"(?<![\w.])(?:[a-z][\w.]*(?:\([^()]{0,80}\))?:)?[A-Za-z][\w.]*\{[^{}]*\}"
    r"(?: ?by ?\{[^{}]*\}| ?\.\w+\([^()]*\))*"
)
_TERM: Final = re.compile(r"\bquery\d+\b")
# An innermost pair of brackets, with its function if it has one.
_CALL: Final = re.compile(r"(?<!\w)(\w*) ?\(([^()]*)\)")
_DEFAULTS: Final = ("default_zero", "default")
# No Kubernetes name has an underscore.
_NOTHING: Final = "no_such_name"


@dataclass(frozen=True)
class Query:
    """People write one expression, as in a monitor. The API takes its metrics and its arithmetic apart."""

    formula: str
    metrics: dict[str, str]

    @classmethod
    def of(cls, text: str) -> Self:
        metrics: dict[str, str] = {}

        def term(found: re.Match[str]) -> str:
            metrics[name := f"query{len(metrics) + 1}"] = found[0]
            return name

        tidy = " ".join(text.split()).replace("{ ", "{").replace(" }", "}")
        return cls(_METRIC.sub(term, tidy), metrics)

    @property
    def fault(self) -> str:
        """Only what Datadog is known to refuse. Its functions are left to it."""
        if not self.metrics:
            return "names no metric; write one such as avg:queue.depth{pod_name IN (${pods})}"
        if not re.fullmatch(r"[\w .,'\"()+*/-]*", self.formula) or not _is_balanced(self.formula):
            return "is not metrics joined by arithmetic and functions; mend it, and give bounds as min or max"
        for tags in re.findall(r"\{([^{}]*)\}", " ".join(self.metrics.values())):
            unlisted = re.sub(r"(?i)\bin ?\([^()]*\)", "IN ", tags)
            if re.search(r"(?i)(?<![^ ()])(and|or|not|in)[ (]", unlisted) and re.search("[,!]", unlisted):
                return "mixes , or ! with AND, OR, NOT or IN, which Datadog refuses; write AND and NOT"
        return ""

    @property
    def is_zero_without_data(self) -> bool:
        """Whether every metric has a default, be it that of a whole expression around it."""
        formula, count = self.formula, 1
        while count:
            formula, count = _CALL.subn(lambda call: " " if call[1] in _DEFAULTS else f" {call[2]} ", formula)
        return not _TERM.search(formula)

    @property
    def rollup(self) -> int:
        """The seconds in its widest bucket."""
        found = re.findall(r"\.rollup\((?:[^()]*?, ?)?(\d{1,9}) ?\)", " ".join(self.metrics.values()))
        return max([1, *map(int, found)])

    @property
    def lookback(self) -> int:
        """The seconds before its window that it reads too."""
        found = re.findall(r", ?(\d{1,9}) ?, ?['\"]?(?:avg|min|max|sum|count)\b", self.formula)
        return max(map(int, found), default=0)


def outline(query: str) -> Query:
    """For a query that still has its placeholders."""
    return Query.of(filled(query, dict.fromkeys(PLACEHOLDERS, "a-name")))


def is_total(datadog: Datadog) -> bool:
    """Whether its value grows with the window, as a count does and a ratio does not."""
    query = outline(datadog.query)
    adds = any(_aggregator_of(one, datadog.aggregator) in ("sum", "area") for one in query.metrics.values())
    return adds and not _TERM.search(query.formula.partition("/")[2])


def _is_balanced(text: str) -> bool:
    depth = 0
    for character in text:
        if (depth := depth + (character == "(") - (character == ")")) < 0:
            return False
    return depth == 0


def _aggregator_of(metric: str, chosen: str) -> str:
    if chosen:
        return chosen
    if re.match(r"p\d[\d.]*:", metric):
        return "percentile"
    return "sum" if ".as_count()" in metric else "avg"


def rendered(query: str, side: Side, namespace: str) -> str:
    names = {key: [value] for key, value in names_of(side, namespace).items()}
    names["pods"] = sorted(map(name_of, side.pods))
    # Only a status or a label that was edited by hand can hold anything else.
    values = {key: ", ".join(re.sub(r"[^-\w.]", "_", one) for one in each) for key, each in names.items()}
    return filled(query, {key: value or _NOTHING for key, value in values.items()})


@dataclass(frozen=True)
class Span:
    start: datetime
    end: datetime
    # False while the canary is younger than the window.
    is_whole: bool = True

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def window_of(datadog: Datadog) -> float:
    return seconds_in(datadog.window) or DEFAULT_WINDOW


def span_of(datadog: Datadog, now: datetime, since: datetime | None) -> Span:
    """Whole buckets, with none that is still filling and none from before `since`."""
    delay, bucket = seconds_in(datadog.delay), outline(datadog.query).rollup
    end = (now.timestamp() - (DEFAULT_DELAY if delay is None else delay)) // bucket * bucket
    whole = end - math.ceil(window_of(datadog) / bucket) * bucket
    start = max(whole, math.ceil(since.timestamp() / bucket) * bucket) if since else whole
    return Span(datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC), start == whole)


def request_of(query: Query, aggregator: str, span: Span) -> Json:
    queries = [
        {"data_source": "metrics", "name": name, "query": one, "aggregator": _aggregator_of(one, aggregator)}
        for name, one in query.metrics.items()
    ]
    times = {"from": round(span.start.timestamp() * 1000), "to": round(span.end.timestamp() * 1000)}
    attributes = times | {"queries": queries, "formulas": [{"formula": query.formula}]}
    return {"data": {"type": "scalar_request", "attributes": attributes}}


class _Column(msgspec.Struct):
    type: str = "number"
    values: list[Any] | None = None


class _Attributes(msgspec.Struct):
    columns: list[_Column] | None = None


class _Data(msgspec.Struct):
    attributes: _Attributes | None = None
    errors: str | None = None


class Reply(msgspec.Struct):
    data: _Data | None = None
    # A string inside a 200, and a list beside any other status.
    errors: str | list[str | Json] | None = None

    @property
    def error(self) -> str:
        errors = self.errors or (self.data and self.data.errors) or ""
        if isinstance(errors, str):
            return errors
        return "; ".join(
            one if isinstance(one, str) else str(one.get("detail") or one.get("title")) for one in errors
        )

    def values(self) -> list[float]:
        """One for each group, and NaN for one that has none. Raises ValueError for what is no result."""
        if self.data is None:
            raise ValueError("no data")
        columns = (self.data.attributes and self.data.attributes.columns) or []
        values = [value for column in columns if column.type == "number" for value in column.values or ()]
        numbers = msgspec.convert(values, list[float | None])
        return [math.nan if number is None else number for number in numbers]
