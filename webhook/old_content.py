"""Hears of what a write takes from a ConfigMap, Secret or ServiceAccount. It never denies or delays one."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import structlog

from cluster.errors import ClusterError
from cluster.resources import Resource
from rules.config.names import SNAPSHOT_OF
from rules.config.snapshots.pruning import can_be_put_back
from rules.kube.objects import Json, name_of
from webhook.hooks import Hook
from webhook.review import UNRELATED, Review, Verdict
from webhook.source_guard import CHANGES_CONTENT

# Each holds an object of up to 1 MiB for some seconds.
_MOST_AT_ONCE = 200
log = structlog.get_logger()


class Keeper(Protocol):
    def concerns(self, before: Json, after: Json | None) -> bool: ...

    async def keep(self, before: Json, after: Json | None, user: str) -> None: ...


@dataclass(frozen=True)
class OldContent:
    keeper: Keeper
    _keeping: set[asyncio.Task[None]] = field(default_factory=set)

    def hook(self, resources: Sequence[Resource], namespace_selector: Json) -> Hook:
        return Hook(
            "old-content",
            self.handle,
            resources,
            mutating=False,
            operations=["UPDATE", "DELETE"],
            timeout=2,
            writes=True,
            conditions={
                "changes-content": CHANGES_CONTENT,
                "not-helms-record": "oldObject.?type.orValue('') != 'helm.sh/release.v1'",
            },
            namespace_selector=namespace_selector,
            object_selector={"matchExpressions": [{"key": SNAPSHOT_OF, "operator": "DoesNotExist"}]},
        )

    async def handle(self, review: Review) -> Verdict:
        before, after = review.old_object, review.object
        if review.dry_run or not before or not (after or can_be_put_back(before)):
            return UNRELATED
        if not self.keeper.concerns(before, after):
            return UNRELATED
        if len(self._keeping) >= _MOST_AT_ONCE:
            return Verdict("passed", "too many objects are changing at once")
        task = asyncio.create_task(self._keep(before, after, review.user_info.username))
        self._keeping.add(task)
        task.add_done_callback(self._keeping.discard)
        return Verdict("noted", "its old content is kept if a stable revision needs it")

    async def _keep(self, before: Json, after: Json | None, user: str) -> None:
        try:
            await self.keeper.keep(before, after, user)
        except ClusterError as error:
            log.warning("old content not kept", kind=before["kind"], name=name_of(before), error=str(error))
