"""A cache for a command that stands in for the controller on many Rollouts."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import product

from cluster.api import Api
from cluster.cache import Cache
from cluster.resources import Resource
from controller.rollouts.watches import Watches

# Each look at a Rollout is two dozen reads, and the watches are about as many.
_MANY = 8
# For a list of one workload's pods, the API server goes through all of its namespace's.
_CROWDED = 50
_EVERYTHING = Resource("*", "", "*", "")


@contextlib.asynccontextmanager
async def for_many(api: Api, namespaces: Sequence[str]) -> AsyncIterator[Api]:
    """Takes each Rollout's namespace. Gives `api` itself for few, or if the user may not watch everything."""
    if len(namespaces) < _MANY or api.only or not await api.may("watch", _EVERYTHING):
        yield api
        return
    watches = Watches(Cache(api))
    watches.markable(())
    crowded = [name for name, count in Counter(namespaces).items() if count >= _CROWDED]
    for resource, name in product(watches.cache.by_namespace, crowded):
        store = watches.cache.store(resource, name, labels=None, keeps_up_to=math.inf)
        # It would be stopped if nobody followed it.
        store.readers.add((name,), lambda: None)
    running = asyncio.create_task(watches.cache.run())
    try:
        await asyncio.sleep(0)
        yield watches.cache.api()
    finally:
        running.cancel()
        await asyncio.wait([running])
