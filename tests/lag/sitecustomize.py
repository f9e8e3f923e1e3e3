"""Makes the watches and the controllers' writes of a Tidegate, or of the stand-in, late. See `plugin.py`."""

import asyncio
import contextlib
import random
import sys
import time

LAG_SECONDS = 0.6


def slow_down(is_stand_in):
    from cluster.api import Api

    request, watch = Api.request, Api.watch

    async def late_request(api, method, path, *arguments, **options):
        # Only a leader's Api is fenced. A webhook's writes stay quick, since a timeout waits on them.
        is_controllers = is_stand_in or api.may_write is not Api.may_write
        if is_controllers and method != "GET" and random.random() < 0.7:
            await asyncio.sleep(random.uniform(0, LAG_SECONDS))
        return await request(api, method, path, *arguments, **options)

    async def late_watch(api, *arguments, **options):
        last_pause = 0
        async with contextlib.aclosing(watch(api, *arguments, **options)) as events:
            async for event in events:
                # Between two pauses a busy watch catches up.
                if time.monotonic() - last_pause > LAG_SECONDS and random.random() < 0.5:
                    await asyncio.sleep(random.uniform(0, 1.5 * LAG_SECONDS))
                    last_pause = time.monotonic()
                yield event

    Api.request, Api.watch = late_request, late_watch


if "tidegate.sandbox.stand_in" in sys.orig_argv:
    slow_down(is_stand_in=True)
elif any(word.startswith("--metrics-port=") for word in sys.orig_argv):
    slow_down(is_stand_in=False)
