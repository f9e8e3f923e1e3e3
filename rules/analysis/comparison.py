"""A `compare` check: from two readings of the counters to one interval's evidence."""

import math
from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from rules.analysis import sequential
from rules.analysis.presets import PRESETS, blind_spot, preset_queries
from rules.analysis.promql import placeholders_in, rendered
from rules.analysis.subject import Side, Subject
from rules.api.analysis import CheckStatus, Compare, Comparison, Counters, Counts, Verdict
from rules.release.status.verdicts import with_sample, with_verdict

# A scrape may be slower than the interval, so a short silence is not yet a lack of data.
_PATIENT_INTERVALS: Final = 3
# With fewer requests than this beside the canary, stable's counters from before the release say more.
_LEAST_REFERENCE: Final = 100
# New pods have cold caches. Where nobody chose the threshold, this share of their requests may pass it.
_WARMING_UP: Final = 0.1
UNEXPOSED: Final = "waiting for the canary to get requests"
NO_REFERENCE: Final = "stable has served no request to compare with"
UNTOLD: Final = "these series hold both revisions, so they do not show that the canary got a request"


def queries_of(compare: Compare, subject: Subject, side: Side) -> tuple[str, str]:
    """The queries for the bad requests and for all."""
    if compare.preset:
        return preset_queries(compare, subject, side)
    return rendered(compare.bad, side, subject.namespace), rendered(compare.total, side, subject.namespace)


def counts_of(bad: Sequence[float], total: Sequence[float]) -> Counts | None:
    """A counter that was never raised has no series: no bad requests, provided that `total` has one."""
    counts = Counts(bad=float(sum(bad)), total=float(sum(total)))
    return counts if total and math.isfinite(counts.bad + counts.total) else None


def stable_side_is_shared(subject: Subject, *queries: str) -> bool:
    """Whether these queries, asked of stable, count the new pods too."""
    used = placeholders_in(*queries)
    if used & {"pods", "revision"}:
        return False
    if "name" in used:
        return subject.workload_is_shared
    return "service" in used and subject.service_is_shared


def is_shared(compare: Compare, subject: Subject) -> bool:
    if compare.preset:
        return PRESETS[compare.preset].is_shared(subject)
    return stable_side_is_shared(subject, compare.total)


def is_positional(compare: Compare) -> bool:
    return bool(compare.preset) and PRESETS[compare.preset].is_positional


def begun(state: CheckStatus, subject: Subject, queries: str, what: str = "the route has") -> CheckStatus:
    """For series that may just have changed sides. This reading may be of a scrape from before they did."""
    known = replace(state.comparison or Comparison(), counters=Counters(queries=queries))
    return _unweighed(replace(state, comparison=known), subject, f"{what} just changed")


def increase(before: Counts | None, after: Counts | None) -> Counts | None:
    """None if it cannot be told, as after a counter's reset."""
    if before is None or after is None or after.total < before.total or after.bad < before.bad:
        return None
    total = after.total - before.total
    # A scrape can land between the two queries.
    return Counts(bad=min(after.bad - before.bad, total), total=total)


def judged(
    state: CheckStatus, compare: Compare, subject: Subject, before: Counters | None, after: Counters
) -> CheckStatus:
    """`before` and `after` are readings of the same queries."""
    known, before = state.comparison or Comparison(), before or Counters()
    shared = is_shared(compare, subject)
    if known.earlier is None and not subject.workload_is_shared:
        known = replace(known, earlier=after.stable)
    canary, stable = increase(before.canary, after.canary), increase(before.stable, after.stable)
    mixed_in = 0.0
    if shared and stable:
        mixed_in = stable.total * (1 if subject.is_behind_router else subject.stable_share)
    if shared:
        canary = stable and stable + (canary or Counts())
    alone = shared or subject.stable_is_idle
    if canary is None or (stable is None and not alone):
        # A side that has no series for a while goes on from its last value, not from zero.
        start = replace(after, canary=after.canary or before.canary, stable=after.stable or before.stable)
        lacking = "stable" if shared or after.canary else "the canary"
        has_series = after.stable if lacking == "stable" else after.canary
        why = "the counters have just begun, or were reset" if has_series else f"{lacking} has no counters"
        return _unweighed(replace(state, comparison=replace(known, counters=start)), subject, why)
    if not canary.total or not (alone or (stable and stable.total)):
        # The interval goes on, so that the two sides are compared over the same time.
        idle = "stable" if canary.total else "the canary" if stable and stable.total else "either side"
        why = f"no new request to {idle} was counted"
        return _unweighed(replace(state, comparison=replace(known, counters=before)), subject, why)
    known, stable = replace(known, counters=after), None if alone else stable
    forgiven = _WARMING_UP if subject.check.is_auto and compare.preset.endswith("-slow") else 0
    if (added := with_interval(known, canary, stable, forgiven, is_sticky=subject.is_sticky)) is None:
        return _unweighed(replace(state, comparison=known), subject, NO_REFERENCE)
    known = replace(added, mixed_in=known.mixed_in + mixed_in)
    state = with_sample(state, subject.now, canary.share, stable.share if stable else None)
    verdict = verdict_of(known, compare.min_requests)
    return with_verdict(replace(state, comparison=known), *_told(*verdict, compare, subject))


def with_interval(
    known: Comparison, canary: Counts, stable: Counts | None, forgiven: float = 0, *, is_sticky: bool = False
) -> Comparison | None:
    """Without `stable`, against what it served earlier. None if that is nothing."""
    blamed = replace(canary, bad=max(0, canary.bad - forgiven * canary.total))
    if stable:
        logarithms, known = sequential.beside(blamed, stable), replace(known, stable=known.stable + stable)
    elif reference := _reference(known):
        logarithms = sequential.against_earlier(blamed, reference)
    else:
        return None
    logarithms = sequential.by_visits(logarithms) if is_sticky else logarithms
    return replace(
        known, canary=known.canary + canary, evidence=sequential.weighed(known.evidence, logarithms)
    )


def figures(counts: Counts) -> str:
    return f"{counts.bad:.0f} of {counts.total:.0f} requests bad ({100 * counts.share:.2f}%)"


def _reference(known: Comparison) -> Counts | None:
    reference = known.stable
    if reference.total < _LEAST_REFERENCE and known.earlier:
        reference += known.earlier
    return reference if reference.total > 0 else None


def verdict_of(known: Comparison, min_requests: int = 0) -> tuple[Verdict, str]:
    stable = known.stable if known.stable.total else known.earlier or Counts()
    mixed = f" with about {known.mixed_in:.0f} of stable's among them" if known.mixed_in else ""
    message = f"canary {figures(known.canary)}{mixed}, stable {figures(stable)}"
    if sequential.has_failed(known.evidence):
        return Verdict.FAILED, message
    if sequential.is_rising(known.evidence):
        level = f"{sequential.strength(known.evidence):.1f} of {sequential.FAILS_AT}"
        return Verdict.PENDING, f"{message}; the evidence against the canary is rising ({level})"
    if known.canary.total - known.mixed_in < min_requests:
        return Verdict.PENDING, f"{message}; minRequests is {min_requests}"
    return Verdict.PASSING, message


def _told(verdict: Verdict, message: str, compare: Compare, subject: Subject) -> tuple[Verdict, str]:
    if verdict == Verdict.FAILED:
        return verdict, message
    if subject.is_behind_router and is_shared(compare, subject):
        cure = PRESETS[compare.preset].how_to_part if compare.preset else "select by ${pods}"
        return Verdict.NO_DATA, f"{UNTOLD}; {cure}"
    step = subject.release.routed if subject.release else None
    unseen = blind_spot(compare.preset, subject.ports, subject.routes, step)
    return verdict, f"{message}; {unseen}" if unseen else message


def _unweighed(state: CheckStatus, subject: Subject, why: str) -> CheckStatus:
    last = state.samples[-1].time if state.samples else state.start_time
    is_patient = subject.since(last) < _PATIENT_INTERVALS * subject.interval
    return with_verdict(state, Verdict.PENDING if is_patient else Verdict.NO_DATA, why)


def judged_once(compare: Compare, subject: Subject, before: Counters, after: Counters) -> tuple[Verdict, str]:
    """The verdict on one stretch of time by itself. A series that began within it began at zero."""
    canary = increase(before.canary or Counts(), after.canary) or after.canary
    stable = increase(before.stable or Counts(), after.stable) or after.stable
    shared = is_shared(compare, subject)
    if subject.release is None or shared:
        served = stable and stable + (canary or Counts())
        if not (served and served.total):
            return Verdict.NO_DATA, "no request was counted"
        if subject.release is None:
            return Verdict.PASSING, f"stable {figures(served)}; there is no canary"
        canary = served
    if not (canary and canary.total):
        return Verdict.NO_DATA, "no request to the canary was counted"
    if stable and stable.total and not (shared or subject.stable_is_idle):
        logarithms = sequential.beside(canary, stable)
    elif (stable := before.stable) and stable.total > 0:
        logarithms = sequential.against_earlier(canary, stable)
    else:
        return Verdict.NO_DATA, NO_REFERENCE
    logarithms = sequential.by_visits(logarithms) if subject.is_sticky else logarithms
    verdict = Verdict.FAILED if sequential.fails_at_one_look(logarithms) else Verdict.PASSING
    return _told(verdict, f"canary {figures(canary)}, stable {figures(stable)}", compare, subject)
