"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float, longest: float) -> float:
    """Doubles with each failure. The jitter keeps replicas from retrying in step."""
    return min(longest, first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.5, 1)
