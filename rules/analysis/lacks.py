"""What a comparison lacks: requests, or the metrics that would count them. A time limit can excuse either."""

from datetime import datetime
from typing import Final

from msgspec.structs import replace

from rules.analysis import sequential
from rules.analysis.subject import Subject
from rules.api.analysis import CheckStatus, Comparison, Counters, Counts, Lack, Verdict
from rules.release.status.verdicts import with_verdict

# Bad signs hold a step for this long, if no further request comes to settle them.
_DOUBT_SECONDS: Final = 60
# Requests that a split's weight should have brought a canary that has answered none.
_ODD, _IMPOSSIBLE = 10, 30
_SILENT_SECONDS: Final = 30


def with_lack(state: CheckStatus, lack: str, now: datetime) -> CheckStatus:
    start = state.lack_start_time if lack == state.lacks else now
    return replace(state, lacks=lack, lack_start_time=start if lack else None)


def unread(state: CheckStatus, now: datetime) -> CheckStatus:
    """Only what counts requests can be done without. A query, a Job or a gate is somebody's condition."""
    return with_lack(state, Lack.METRICS, now) if state.kind in ("compare", "probe") else state


def settled(state: CheckStatus, subject: Subject, *, is_odd: bool = False) -> CheckStatus:
    """For a measurement whose source has answered."""
    evidence = (state.comparison or Comparison()).evidence
    is_recent = state.samples and subject.since(state.samples[-1].time) < _DOUBT_SECONDS
    is_doubtful = is_odd or state.verdict == Verdict.FAILED or (is_recent and sequential.is_rising(evidence))
    return with_lack(state, "" if is_doubtful else Lack.REQUESTS, subject.now)


def after_reading(state: CheckStatus, subject: Subject, after: Counters, *, is_parted: bool) -> CheckStatus:
    """A request is counted when it ends, so a canary that lets all hang looks like one that gets none.

    `is_parted` says that the counters hold, for each side, what the route's weights send to it.
    """
    known = state.comparison or Comparison()
    quiet, step = known.quiet, subject.release and subject.release.routed
    # However many requests stable gets, they may be those of a few clients that stick to it.
    is_by_chance = is_parted and subject.is_behind_router and not subject.is_sticky
    weight = (step and is_by_chance and step.weight) or 0
    if not (weight and quiet and quiet.queries == after.queries and quiet.canary == after.canary):
        return settled(replace(state, comparison=replace(known, quiet=after if weight else None)), subject)
    served = (after.stable or Counts()).total - (quiet.stable or after.stable or Counts()).total
    expected, seconds = served * weight / (100 - weight), subject.since(quiet.time)
    if expected < _IMPOSSIBLE or seconds < _SILENT_SECONDS:
        if quiet.stable is None:
            state = replace(state, comparison=replace(known, quiet=after))
        return settled(state, subject, is_odd=expected >= _ODD and seconds < _DOUBT_SECONDS)
    assert subject.spec.analysis is not None
    message = (
        f"the canary answered no request in {seconds:.0f}s at {weight}%, while stable answered {served:.0f}: "
        "they hang, or the route sends it none"
    )
    # Without a time limit, a person is expected to look.
    verdict = Verdict.FAILED if subject.spec.analysis.no_traffic_timeout else Verdict.NO_DATA
    return settled(with_verdict(state, verdict, message), subject, is_odd=True)
