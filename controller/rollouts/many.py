"""A cache for a command that stands in for the controller on many Rollouts."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from cluster.api import Api
from cluster.cache import Cache
from cluster.resources import Resource
from controller.rollouts.watches import Watches

# Each look at a Rollout is two dozen reads, and the watches are about as many.
_MANY = 8
_EVERYTHING = Resource("*", "", "*", "")


@contextlib.asynccontextmanager
async def for_many(api: Api, rollouts: int) -> AsyncIterator[Api]:
    """`api` itself if they are few, or if the user may not watch every kind everywhere."""
    if rollouts < _MANY or api.only or not await api.may("watch", _EVERYTHING):
        yield api
        return
    watches = Watches(Cache(api))
    watches.markable(())
    running = asyncio.create_task(watches.cache.run())
    try:
        await asyncio.sleep(0)
        yield watches.cache.api()
    finally:
        running.cancel()
        await asyncio.wait([running])
