"""Argo CD prunes first, and may apply the workload minutes later, in another wave."""

import asyncio
from dataclasses import dataclass

from controller.snapshots.pruning import RESOURCES, Keeper
from controller.snapshots.reconciler import APPLY_SECONDS
from rules import argocd
from rules.kube.objects import Json, name_of, namespace_of, uid_of

_SYNC_SECONDS = 600


@dataclass(frozen=True)
class KeeperAcrossWaves:
    """Holds the content of what Argo CD has deleted, for as long as a template has yet to drop it."""

    keeper: Keeper
    poll_seconds: float = APPLY_SECONDS / 5

    def concerns(self, before: Json, after: Json | None) -> bool:
        return self.keeper.concerns(before, after)

    async def keep(self, before: Json, after: Json | None, user: str) -> None:
        # A person who deletes a Secret means to revoke it, whoever had applied it.
        later = [self._follow(before)] if after is None and argocd.is_its_account(user) else []
        await asyncio.gather(self.keeper.keep(before, after), *later)

    async def _follow(self, deleted: Json) -> None:
        resource, users = RESOURCES[deleted["kind"].lower()], set[str]()
        for _ in range(int(_SYNC_SECONDS / self.poll_seconds)):
            await asyncio.sleep(self.poll_seconds)
            earlier, users = users, self._users(deleted)
            if not (earlier or users):
                return
            found = await self.keeper.store.api.find(resource, namespace_of(deleted), name_of(deleted))
            if found and uid_of(found) != uid_of(deleted):
                return
            if earlier - users:
                await self.keeper.keep(deleted, None)

    def _users(self, source: Json) -> set[str]:
        source_id = f"{source['kind'].lower()}/{name_of(source)}"
        released = self.keeper.store.workloads.released(namespace_of(source))
        return {each.uid for each in released if source_id in each.references}
