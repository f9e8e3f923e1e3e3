import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from cluster.pool import ShrinkingPool

BURST = 5


@pytest.mark.parametrize(("pool", "kept_busy"), [(aiohttp.TCPConnector, BURST), (ShrinkingPool, 1)])
def test_after_a_burst_the_other_connections_fall_idle(pool, kept_busy):
    async def scenario():
        together = asyncio.Barrier(BURST)

        async def answer(request):
            if request.path == "/burst":
                await together.wait()
            return web.Response(text=str(request.transport.get_extra_info("peername")))

        async with RawTestServer(answer) as server, aiohttp.ClientSession(connector=pool()) as session:

            async def client_of(path):
                async with session.get(server.make_url(path)) as response:
                    return await response.text()

            burst = set(await asyncio.gather(*(client_of("/burst") for _ in range(BURST))))
            later = {await client_of("/") for _ in range(2 * BURST)}
        assert (len(burst), len(later), later <= burst) == (BURST, kept_busy, True)

    asyncio.run(scenario())
