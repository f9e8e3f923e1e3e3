"""From a change of one ConfigMap until all 500 of its Deployments are patched."""

import asyncio
import time

from benchmarks import contenders
from benchmarks.arena import arena, until_idle
from benchmarks.objects import deployment, source
from benchmarks.results import Row, ratio
from cluster.resources import CONFIG_MAPS

_DEPLOYMENTS = 500
_SHARED = "configmap/shared"


async def _seconds(start: contenders.Start) -> float:
    async with arena() as here:
        waiting = {f"d{n}" for n in range(_DEPLOYMENTS)}
        await here.create([source(_SHARED), *(deployment(name, [_SHARED]) for name in waiting)])
        with start(here.plane) as running:
            await until_idle(running.process)
            changes = await here.template_changes()
            began = time.perf_counter()
            await here.api.replace(CONFIG_MAPS, source(_SHARED, seed=1))
            async with asyncio.timeout(600):
                while waiting:
                    waiting.discard(await anext(changes))
            return time.perf_counter() - began


async def measure(peers: contenders.Peers) -> list[Row]:
    ours = await _seconds(lambda plane: contenders.tidegate(plane, "--settle=0s", "--max-rollouts=0"))
    theirs = {peer: await _seconds(start) if start else None for peer, start in peers.starts().items()}
    label = f"time to patch {_DEPLOYMENTS} Deployments"
    return [
        ratio(f"{label} to Reloader's", ours, theirs["Reloader"], "s", most=1),
        ratio(f"{label} to Wave's", ours, theirs["Wave"], "s"),
    ]
