"""Helm's records of its upgrades. Few reloads need them, so they are not watched."""

import asyncio

from cluster.api import Api
from cluster.resources import SECRETS
from controller.reload.workloads import resource_of
from rules.config.workload import Workload
from rules.kube.helm import ROLLING_BACK, UPGRADING, previous_name, read_record, release_of
from rules.kube.objects import Json, labels_of
from rules.reload.helm import is_yet_to_write

_PENDING = f"owner=helm,status in ({UPGRADING},{ROLLING_BACK})"


class HelmUpgrades:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def is_yet_to_write(self, workload: Workload) -> bool:
        namespace = workload.namespace
        if not (pending := await self._api.list(SECRETS, namespace, labels=_PENDING)):
            return False
        live = await self._api.find(resource_of(workload.kind), namespace, workload.name) or {}
        for secret in (each for each in pending if labels_of(each).get("name") == release_of(live)):
            previous = await self._api.find(SECRETS, namespace, previous_name(secret)) or {}
            if await asyncio.to_thread(_is_yet_to_write, live, secret, previous):
                return True
        return False


def _is_yet_to_write(workload: Json, secret: Json, previous: Json) -> bool:
    return is_yet_to_write(workload, read_record(secret), read_record(previous))
