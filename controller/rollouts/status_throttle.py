"""Spares the API server a write for each pod that turns ready, and for each timer that starts."""

import math
import time
from dataclasses import replace

import msgspec

from cluster.api import Api
from controller.rollouts.status import store_status, with_status
from rules.api.spec import spec_of
from rules.api.status import Release, RolloutStatus, status_of
from rules.kube.objects import Json
from rules.release.engine.minor_changes import is_minor
from rules.release.model.observed import Observed

_SECONDS = 5.0


class StatusThrottle:
    """For one Rollout. A minor change stays in memory for `_SECONDS`, and most are overtaken by then."""

    def __init__(self) -> None:
        self._stored = RolloutStatus()
        self._due = -math.inf
        self._unstored: Release | None = None

    @property
    def is_releasing(self) -> bool:
        return self._stored.release is not None

    @property
    def seconds_left(self) -> float:
        """Until what is in memory has to be written."""
        return max(0, self._due - time.monotonic()) if self._unstored else math.inf

    def recall(self, rollout: Json) -> Json:
        """The Rollout with the timers that are in memory, unless somebody has changed its release."""
        before, self._stored = self._stored, status_of(rollout)
        if before.release != self._stored.release:
            self._unstored = None
        if self._unstored is None:
            return rollout
        return with_status(rollout, msgspec.structs.replace(self._stored, release=self._unstored))

    async def keep(self, api: Api, seen: Observed, status: RolloutStatus) -> Observed:
        if time.monotonic() < self._due and is_minor(spec_of(seen.rollout), self._stored, status):
            self._unstored, self._due = status.release, min(self._due, time.monotonic() + _SECONDS)
            return replace(seen, rollout=with_status(seen.rollout, status))
        if status != self._stored:
            seen = await store_status(
                api, replace(seen, rollout=with_status(seen.rollout, self._stored)), status
            )
        self._stored, self._unstored, self._due = status, None, math.inf
        return replace(seen, rollout=with_status(seen.rollout, status))
