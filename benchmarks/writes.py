"""The time of every kind of write that Tidegate reviews, in a small protected namespace and a large one."""

import asyncio
import contextlib
import itertools
import json
import signal
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from statistics import median

from benchmarks import write_cases
from benchmarks.arena import NAMESPACE, cpu_seconds
from benchmarks.protected import Protected, is_ready, protected, rollout_of
from benchmarks.results import Row
from benchmarks.watching import watched
from benchmarks.write_cases import AT_REST, PLAIN, RELEASING, Write
from cluster.errors import ApiError
from cluster.resources import (
    DEPLOYMENTS,
    MUTATING_WEBHOOKS,
    PODS,
    REPLICA_SETS,
    ROLLOUTS,
    VALIDATING_WEBHOOKS,
)
from rules.api.status import StepState, status_of
from rules.kube.objects import Json
from tests.servers import wait_for_crds
from tidegate.errors import Failure
from webhook.registrar import CONFIGURATION_NAME
from webhook.tokens import tokens_in

FEW, WORKLOADS = 10, 1000
_CONFIGURATIONS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
# The cluster is at rest when it uses less than this share of a core for this long.
_REST_SHARE, _REST_SECONDS = 0.2, 0.15


@dataclass(frozen=True)
class Times:
    """Milliseconds for each write. `unreached` are the registered hooks that reviewed none of them."""

    ours: dict[str, float]
    without: dict[str, float]
    unreached: list[str]
    failed: list[str]


class Trial:
    def __init__(self, site: Protected) -> None:
        self._site, self._api, self._turns = site, site.here.api, itertools.count()

    async def prepare(self) -> None:
        api, here = self._api, self._site.here
        await here.create(write_cases.places())
        wait_for_crds(here.plane.kubectl)
        await api.merge_patch(DEPLOYMENTS, NAMESPACE, RELEASING, write_cases.new_image(RELEASING, "app:2"))
        async with watched(api, ROLLOUTS) as rollouts:
            await rollouts.until_each([rollout_of(RELEASING)], _is_paused, "paused")
            await here.create(write_cases.fixtures())
            await rollouts.until_each(["written"], is_ready, "Ready")
        await api.delete(ROLLOUTS, PLAIN, "leaving")

    async def medians(self, runs: int) -> dict[str, float]:
        """Dry runs come first, as the others start releases."""
        (pod,), (replica_set,) = [
            await self._api.list(kind, NAMESPACE, labels=f"app={AT_REST}") for kind in (PODS, REPLICA_SETS)
        ]
        turns = [write_cases.cases(next(self._turns), pod, replica_set) for _ in range(runs)]
        await self._rest()
        return {
            name: median([await self._milliseconds(name, turn[name]) for turn in turns])
            for name in sorted(turns[0], key=lambda name: turns[0][name].real)
        }

    async def _milliseconds(self, name: str, write: Write) -> float:
        path = write.resource.path(write.namespace, write.name, write.subresource)
        query = {"fieldManager": write.manager, "dryRun": None if write.real else "All"}
        form = "application/merge-patch+json" if write.method == "PATCH" else "application/json"
        if write.real:
            await self._rest()
        began = time.perf_counter()
        try:
            await self._api.request(write.method, path, write.body, query, form)
        except ApiError as error:
            if not (write.is_refused and "denied the request" in str(error)):
                raise Failure(f"could not {name}: {error}") from error
        return 1000 * (time.perf_counter() - began)

    async def _rest(self) -> None:
        """For three seconds at most."""

        def used() -> float:
            return cpu_seconds(self._site.process) + self._site.here.plane_cpu_seconds()

        for _ in range(round(3 / _REST_SECONDS)):
            before = used()
            await asyncio.sleep(_REST_SECONDS)
            if used() - before < _REST_SHARE * _REST_SECONDS:
                return

    async def hooks(self) -> set[str]:
        found = [await self._api.get(each, "", CONFIGURATION_NAME) for each in _CONFIGURATIONS]
        return {hook for each in found for hook in tokens_in(each)}

    def reviews(self) -> list[Json]:
        """Only those of the benchmark's own writes."""
        lines = self._site.process.log.read_text().split("\n")[:-1]
        logged = (json.loads(line) for line in lines if '"event":"admission"' in line)
        return [each for each in logged if each["user"] == "admin"]

    @contextlib.asynccontextmanager
    async def without_tidegate(self) -> AsyncIterator[None]:
        """It puts its hooks back when it goes on."""
        self._site.process.signal(signal.SIGSTOP)
        try:
            for each in _CONFIGURATIONS:
                await self._api.delete(each, "", CONFIGURATION_NAME)
            await self._rest()
            yield
        finally:
            self._site.process.signal(signal.SIGCONT)


def _is_paused(rollout: Json) -> bool:
    return status_of(rollout).current_step_state == StepState.PAUSED


async def times_in(site: Protected, runs: int) -> Times:
    """It needs ten apps, and leaves the last five of those changed."""
    trial = Trial(site)
    await trial.prepare()
    hooks, earlier = await trial.hooks(), len(trial.reviews())
    ours = await trial.medians(runs)
    reviews = trial.reviews()[earlier:]
    async with trial.without_tidegate():
        without = await trial.medians(runs)
    failed = sorted({each["webhook"] for each in reviews if each["decision"] == "error"})
    return Times(ours, without, sorted(hooks - {each["webhook"] for each in reviews}), failed)


def rows_of(found: dict[int, Times]) -> list[Row]:
    def figure(name: str) -> str:
        return " | ".join(f"{each.ours[name]:.0f} ms ({each.without[name]:.0f})" for each in found.values())

    last = found[max(found)]
    return [
        Row("workloads", " | ".join(f"{size:,}" for size in found) + "; in brackets, with no Tidegate"),
        *(Row(name, figure(name)) for name in sorted(last.ours, key=lambda name: -last.ours[name])),
        Row(
            "hooks that failed or ran out of time", ", ".join(last.failed) or "none", "none", not last.failed
        ),
        Row("hooks not timed", ", ".join(last.unreached) or "none", "none", not last.unreached),
    ]


async def measure(_: object, workloads: int = WORKLOADS, runs: int = 3) -> list[Row]:
    found = {}
    for size in sorted({FEW, max(FEW, workloads)}):
        async with protected() as site:
            await site.grow_to(size)
            found[size] = await times_in(site, runs)
    return rows_of(found)
