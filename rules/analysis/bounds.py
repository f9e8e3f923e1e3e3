"""A `query` or `datadog` check: every value must be within the bounds."""

import math
from collections.abc import Sequence
from datetime import datetime

from rules.analysis import datadog
from rules.analysis.comparison import UNTOLD, stable_side_is_shared
from rules.analysis.promql import outline, placeholders_in
from rules.analysis.subject import Subject
from rules.api.analysis import Check, CheckStatus, Verdict
from rules.release.status.verdicts import with_failure, with_sample, with_verdict


def judged(
    state: CheckStatus,
    check: Check,
    subject: Subject,
    canary: Sequence[float],
    stable: Sequence[float],
    previous_canary_time: datetime | None = None,
    span: datadog.Span | None = None,
) -> CheckStatus:
    """`span` is the time that Datadog was asked about."""
    is_shared = stable_side_is_shared(subject, check.bounded_query)
    nothing = "null" if span else "NaN"
    values = [*canary, *stable] if is_shared else canary
    if (value := _worst(check, values)) is None:
        answer = f"only {nothing} or infinity" if values else "no series"
        return with_verdict(state, Verdict.NO_DATA, f"the query returned {answer}")
    # Dated so, a late value cannot pass a step that began after it.
    state = with_sample(state, span.end if span else subject.now, value, _worst(check, stable))
    # The last point is the same however long the window is.
    is_partial = span and not span.is_whole and check.datadog and check.datadog.aggregator != "last"
    unfinished = with_verdict(
        state, Verdict.PENDING, f"{value:g} so far; the canary's first window is not over"
    )
    if _excess(check, value) <= 0:
        if not all(map(math.isfinite, values)):
            return with_verdict(state, Verdict.NO_DATA, f"one of the query's series is {nothing} or infinite")
        if is_shared and subject.is_behind_router:
            return with_verdict(state, Verdict.NO_DATA, f"{UNTOLD}; select by ${{pods}}")
        return (
            unfinished if is_partial else with_verdict(state, Verdict.PASSING, f"{value:g} is within bounds")
        )
    is_above = check.max is not None and value > check.max
    if is_partial and not is_above and check.datadog and datadog.is_total(check.datadog):
        return unfinished
    message = (
        f"{value:g} is above the max of {check.max:g}"
        if is_above
        else (f"{value:g} is below the min of {check.min:g}")
    )
    # Only pods' names are new in every release. The previous canary lived up to an interval longer.
    if previous_canary_time and "pods" not in placeholders_in(check.bounded_query):
        window = _reach(check, subject, span)
        if window and subject.since(previous_canary_time) < window + subject.interval:
            message += f", but the query's {window:g}s window still holds the previous canary"
            return with_verdict(state, Verdict.PENDING, message)
    return with_failure(state, check, message)


def _reach(check: Check, subject: Subject, span: datadog.Span | None) -> float:
    """The seconds that the query looks back, if that may be to before this canary."""
    if span is None:
        return outline(check.query).window
    lookback = datadog.outline(check.bounded_query).lookback
    return lookback and round(lookback + subject.since(span.start))


def _excess(check: Check, value: float) -> float:
    above = -math.inf if check.max is None else value - check.max
    return max(above, -math.inf if check.min is None else check.min - value)


def _worst(check: Check, values: Sequence[float]) -> float | None:
    # A division by zero gives infinity as readily as NaN, so neither is a measurement.
    return max(filter(math.isfinite, values), key=lambda value: _excess(check, value), default=None)
