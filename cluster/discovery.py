"""Which API groups the server has, asked for once on behalf of every informer whose kind is missing."""

import asyncio
import time

import msgspec

from cluster.errors import ClusterError
from cluster.resources import Resource
from cluster.transport import Transport
from rules.kube.objects import mappings_at

_POLL_SECONDS = 3.0


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._asking = asyncio.Lock()
        self._asked = -_POLL_SECONDS
        self._versions: set[str] | None = None

    async def wait_for(self, resource: Resource) -> None:
        """Returns when the kind is worth asking for again."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            async with self._asking:
                if time.monotonic() - self._asked >= _POLL_SECONDS:
                    self._asked, self._versions = time.monotonic(), await self._served()
            if self._versions is None or resource.api_version in self._versions:
                return

    async def _served(self) -> set[str] | None:
        try:
            groups = mappings_at(
                msgspec.json.decode(await self._transport.read("GET", "/apis", {})), "groups"
            )
        except ClusterError:
            return None
        return {version["groupVersion"] for group in groups for version in group["versions"]}
