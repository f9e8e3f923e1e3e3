"""A pool of aiohttp's connections that shrinks again after a burst."""

from typing import Any

import aiohttp


class ShrinkingPool(aiohttp.TCPConnector):
    """Takes the connection that was used last, so that the others fall idle and are closed.

    aiohttp takes them in turn. A request every second would so keep as many as the worst burst has opened,
    and each would in time carry a large reply, and keep half a megabyte of buffers.
    """

    def _release(self, key: Any, protocol: Any, **options: Any) -> None:
        super()._release(key, protocol, **options)
        if (idle := self._conns.get(key)) and idle[-1][0] is protocol:
            idle.rotate()
