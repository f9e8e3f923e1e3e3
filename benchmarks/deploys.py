"""Deploys a second through the API server. Tidegate and Wave take turns, each on its own control plane."""

import asyncio
import contextlib
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks import contenders
from benchmarks.arena import NAMESPACE, Arena, arena, cpu_seconds
from benchmarks.objects import THREE_SOURCES, large_deployment, source
from benchmarks.results import Row, ratio
from cluster.resources import CONFIG_MAPS, DEPLOYMENTS
from rules.kube.objects import annotations_of
from tidegate.errors import Failure
from tidegate.sandbox.process import Process

_ROUNDS, _CLIENTS, _DEPLOYS_EACH = 7, 8, 10
# Each client takes its apps in turn, so that none is deployed again before a controller has seen the last.
_APPS_EACH = 5
_CASES = {"a new image": False, "a new image and a changed ConfigMap": True}


class Round(NamedTuple):
    """Deploys a second. Then, for each deploy: milliseconds of CPU, and changes of the pod template."""

    rate: float
    own: float
    control_plane: float
    rollouts: float


@dataclass
class Side:
    """No controller manager runs: its work is the same for both, and would only hide the difference."""

    here: Arena
    process: Process
    _versions: Iterator[int] = field(default_factory=itertools.count)

    async def install(self) -> None:
        apps = range(_CLIENTS * _APPS_EACH)
        await self.here.create(source(each) for app in apps for each in _sources_of(app))
        await self.round(with_config=True)
        for each in await self.here.api.list(DEPLOYMENTS, NAMESPACE):
            if not annotations_of(each["spec"]["template"]):
                raise Failure(f"{self.process.log.stem} put no hash on a Deployment")

    async def round(self, *, with_config: bool) -> Round:
        async def client(first: int) -> None:
            for turn in range(_DEPLOYS_EACH):
                await self._deploy(first + _CLIENTS * (turn % _APPS_EACH), with_config)

        generations, used, began = await self._generations(), self._used(), time.perf_counter()
        await asyncio.gather(*map(client, range(_CLIENTS)))
        seconds, count = time.perf_counter() - began, _CLIENTS * _DEPLOYS_EACH
        # What the controller has left to do is charged to this round, and does not slow the other side's.
        await asyncio.sleep(0.2)
        own, plane = (1000 * (now - then) / count for now, then in zip(self._used(), used, strict=True))
        return Round(count / seconds, own, plane, (await self._generations() - generations) / count)

    async def _deploy(self, app: int, with_config: bool) -> None:
        """By server-side apply, as Helm and Flux do it."""
        api, sources, version = self.here.api.managed_by("deployer"), _sources_of(app), next(self._versions)
        if with_config:
            await api.apply(CONFIG_MAPS, source(sources[0], seed=version + 1))
        workload = large_deployment(f"app-{app}", sources)
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = f"app:{version}"
        await api.apply(DEPLOYMENTS, workload)

    def _used(self) -> tuple[float, float]:
        return cpu_seconds(self.process), self.here.plane_cpu_seconds()

    async def _generations(self) -> int:
        stored = await self.here.api.list(DEPLOYMENTS, NAMESPACE)
        return sum(each["metadata"]["generation"] for each in stored)


def _sources_of(app: int) -> list[str]:
    return [f"{each}-{app}" for each in THREE_SOURCES]


@contextlib.asynccontextmanager
async def _side(wave: Path | None) -> AsyncIterator[Side]:
    """Tidegate's, unless Wave is given."""
    async with arena() as here:
        with contextlib.ExitStack() as stack:
            start = (
                contenders.wave(here.plane, wave, webhook=True) if wave else contenders.tidegate(here.plane)
            )
            running = stack.enter_context(start)
            if wave:
                stack.enter_context(contenders.registered(here.plane, running.url))
            side = Side(here, running.process)
            await side.install()
            yield side


def _rows(case: str, ours: Round, wave: Round | None = None) -> list[Row]:
    return [
        ratio(f"deploys of {case}, to Wave's", ours.rate, wave and wave.rate, "/s", least=1),
        ratio("  its own CPU for each", ours.own, wave and wave.own, "ms"),
        ratio("  the control plane's CPU for each", ours.control_plane, wave and wave.control_plane, "ms"),
        ratio("  changes of the Deployment for each", ours.rollouts, wave and wave.rollouts, ""),
    ]


async def measure(peers: contenders.Peers) -> list[Row]:
    async with contextlib.AsyncExitStack() as stack:
        sides = [await stack.enter_async_context(_side(each)) for each in dict.fromkeys([None, peers.wave])]
        rows = []
        for case, with_config in _CASES.items():
            turns = [[await side.round(with_config=with_config) for side in sides] for _ in range(_ROUNDS)]
            of_sides = zip(*turns, strict=True)
            rows += _rows(
                case, *(Round(*map(statistics.median, zip(*each, strict=True))) for each in of_sides)
            )
        return rows
