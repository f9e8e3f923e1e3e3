"""Peak memory, and how it and the start-up time grow with the cluster."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from benchmarks import contenders
from benchmarks.arena import Arena, arena, peak_megabytes, until_idle
from benchmarks.objects import deployment, source
from benchmarks.results import Row, ratio

_MOST_MEGABYTES = 120


class _Cost(NamedTuple):
    megabytes: float
    seconds: float


@contextlib.asynccontextmanager
async def _populated(deployments: int, secret_size: int) -> AsyncIterator[Arena]:
    """Each Deployment uses five Secrets of its own."""
    async with arena() as here:
        await here.create(source(f"secret/s{n}", secret_size) for n in range(5 * deployments))
        await here.create(
            deployment(f"d{n}", [f"secret/s{5 * n + k}" for k in range(5)]) for n in range(deployments)
        )
        yield here


async def _cost(starting: contextlib.AbstractContextManager[contenders.Running]) -> _Cost:
    """The time until it is ready, and the peak once it has dealt with every workload."""
    began = time.perf_counter()
    with starting as running:
        seconds = time.perf_counter() - began
        await until_idle(running.process)
        return _Cost(peak_megabytes(running.process), seconds)


async def _of_tidegate(deployments: int, secret_size: int) -> _Cost:
    async with _populated(deployments, secret_size) as here:
        return await _cost(contenders.tidegate(here.plane))


async def measure(peers: contenders.Peers) -> list[Row]:
    async with _populated(1000, 20_000) as here:
        ours = {
            command: await _cost(contenders.tidegate(here.plane, command=command))
            for command in ("run", "controller", "webhook")
        }
        theirs = {
            peer: await _cost(start(here.plane)) if start else None for peer, start in peers.starts().items()
        }
    target, whole = f"at most {_MOST_MEGABYTES} MB", ours["run"].megabytes
    rows = [
        Row(f"peak memory of `tidegate {name}`", f"{peak:.0f} MB", target, peak <= _MOST_MEGABYTES)
        for name, (peak, _) in ours.items()
    ]
    rows += [
        ratio(f"peak memory of `run` to {peer}'s", whole, cost.megabytes if cost else None, "MB", most=0.5)
        for peer, cost in theirs.items()
    ]
    small, tenfold = await _of_tidegate(1000, 2000), await _of_tidegate(10_000, 2000)
    return [
        *rows,
        ratio("peak memory, Secrets of 20 KB to 2 KB", whole, small.megabytes, "MB", most=1.1),
        ratio("peak memory, ten times the objects", tenfold.megabytes, small.megabytes, "MB", most=10),
        ratio("start-up, ten times the objects", tenfold.seconds, small.seconds, "s", most=10),
    ]
