"""Whether the canary is worse than stable, by a test that may be looked at after every interval.

If the canary is at most TOLERANCE times as bad, no interval is expected to multiply the wealth by more than
1, and the stakes add up to 1. By Ville's inequality it then reaches FAILS_AT once in FAILS_AT releases.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Final

from rules.api.analysis import LEAST_INTERVALS, Counts, Evidence

TOLERANCE: Final = 1.5
FAILS_AT: Final = 200
_TIMES_AS_BAD: Final = (2, 4, 8, 32)
# The cap forgives a burst, such as a cold start.
_LOG_CAP: Final = math.log(10)
_DOUBTFUL: Final = 2
# Where clients stick to a side, their requests fail together. So many are taken for one.
_REQUESTS_OF_A_VISIT: Final = 5


def beside(canary: Counts, stable: Counts) -> list[float]:
    """The logarithm of one interval's evidence for each alternative, when both sides served in it."""
    chance = TOLERANCE * canary.total / (TOLERANCE * canary.total + stable.total)
    bad = canary.bad + stable.bad
    return [canary.bad * math.log(r) - bad * math.log1p(chance * (r - 1)) for r in _TIMES_AS_BAD]


def against_earlier(canary: Counts, earlier: Counts) -> list[float]:
    """The same, against what stable served earlier.

    That one sample is used again and again, so its luck must not count: the rate is taken at the upper end
    of its 99.9% confidence interval.
    """
    rate = (earlier.bad + 3.1 * math.sqrt(earlier.bad) + 7) / earlier.total
    expected = TOLERANCE * rate * canary.total
    return [canary.bad * math.log(r) - (r - 1) * expected for r in _TIMES_AS_BAD]


def by_visits(logarithms: Sequence[float]) -> list[float]:
    """By Jensen's inequality, the bound above then holds for bad requests in groups of that size."""
    return [each / _REQUESTS_OF_A_VISIT for each in logarithms]


def weighed(before: Evidence, logarithms: Sequence[float]) -> Evidence:
    interval = before.intervals + 1
    # A fresh stake in each interval lets a late failure be caught, whatever was lost before.
    stake = 1 / (interval * (interval + 1))
    staked = [each + stake for each in before.wealth or [0.0] * len(logarithms)]
    wealth = [each * math.exp(min(log, _LOG_CAP)) for each, log in zip(staked, logarithms, strict=True)]
    calm = 0 if sum(wealth) > sum(staked) else before.calm + 1
    return Evidence(intervals=interval, wealth=wealth, calm=calm)


def strength(evidence: Evidence) -> float:
    return fmean(evidence.wealth or [0])


def has_failed(evidence: Evidence) -> bool:
    return strength(evidence) >= FAILS_AT


def is_rising(evidence: Evidence) -> bool:
    """Once there is some evidence, one lucky interval does not clear the canary."""
    return evidence.calm < (LEAST_INTERVALS if strength(evidence) >= _DOUBTFUL else 1)


def fails_at_one_look(logarithms: Sequence[float]) -> bool:
    return fmean(math.exp(min(log, 100)) for log in logarithms) >= FAILS_AT
