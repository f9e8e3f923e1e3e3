"""Says what a write to a followed ConfigMap or Secret will do, and may refuse one that would break pods."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Protocol

from certs.hash_key import KeyKeeper
from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import CONFIG_MAPS, NAMESPACES, SECRETS
from rules.config.kinds import JOB
from rules.config.names import SNAPSHOT_OF
from rules.config.options import Options
from rules.config.sources import read_source
from rules.config.workload import Workload
from rules.kube.objects import Json, is_deleted
from rules.reload.jobs import why_not_recreated
from rules.reload.source_guard import Impact, impact_of, is_guarded
from webhook.hooks import Hook
from webhook.reload_scope import covered_namespaces
from webhook.review import Review, Verdict

_MOST_LIVE_READS = 32
_LIST_SECONDS = 1.5
CHANGES_CONTENT = " || ".join(
    [
        "request.operation != 'UPDATE'",
        *(
            f"object.?{field}.orValue({{}}) != oldObject.?{field}.orValue({{}})"
            for field in ("data", "binaryData")
        ),
    ]
)


class Followers(Protocol):
    def following(self, kind: str, source: tuple[str, str]) -> list[Workload]: ...

    async def read_again(self, workload: Workload) -> Workload | None: ...


@dataclass(frozen=True)
class SourceGuard:
    api: Api
    workloads: Followers
    keeper: KeyKeeper
    options: Options
    deny: bool
    # What a Job in that namespace must not own, if it is to be run again.
    ownable: Callable[[str], Awaitable[list[Json]]]

    def hook(self) -> Hook:
        return Hook(
            "source-guard",
            self.handle,
            [each for each in (CONFIG_MAPS, SECRETS) if each.kind.lower() not in self.options.skip_kinds],
            mutating=False,
            operations=["CREATE", "UPDATE", "DELETE"],
            timeout=3,
            conditions={"changes-content": CHANGES_CONTENT},
            namespace_selector=covered_namespaces(self.options),
            object_selector={"matchExpressions": [{"key": SNAPSHOT_OF, "operator": "DoesNotExist"}]},
        )

    async def handle(self, review: Review) -> Verdict:
        # The review of one item of a deleted collection has no name of its own.
        written = review.object or review.old_object or {}
        kind, name = review.kind.kind.lower(), written["metadata"]["name"]
        if not (workloads := self.workloads.following(kind, (review.namespace, name))):
            return Verdict("passed", "no workload follows it")
        before, after = (
            read_source(obj, self.options) if obj else None for obj in (review.old_object, review.object)
        )
        source = f"{kind}/{name}"
        impact = impact_of(source, before, after, workloads, self.keeper.key)
        if impact.broken and self.deny and is_guarded(written):
            if is_deleted(await self.api.find(NAMESPACES, "", review.namespace)):
                return Verdict("passed", "its namespace is being deleted")
            # The same command may have changed or deleted the workloads a moment ago.
            fresh = await asyncio.gather(*map(self.workloads.read_again, impact.broken[:_MOST_LIVE_READS]))
            confirmed = [*impact.rolled, *filter(None, fresh), *impact.broken[_MOST_LIVE_READS:]]
            impact = impact_of(source, before, after, confirmed, self.keeper.key)
            if impact.broken:
                return Verdict("denied", impact.breaks, denial=impact.refusal, code=403)
        impact, refusals = await self._without_refused_jobs(impact, review.namespace)
        warnings = [impact.rolls] * bool(impact.rolled) + refusals + [impact.breaks] * bool(impact.broken)
        if not warnings:
            return Verdict("passed", "no workload is affected")
        return Verdict("warned", "; ".join(warnings), warnings=warnings)

    async def _without_refused_jobs(self, impact: Impact, namespace: str) -> tuple[Impact, list[str]]:
        if not (jobs := [each for each in impact.rolled if each.kind is JOB]):
            return impact, []
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                objects = await self.ownable(namespace)
        except (ClusterError, TimeoutError):
            return impact, [f"{impact.source}: a Job is not run again if it owns other objects"]
        refused = {each.name: why for each in jobs if (why := why_not_recreated(each.uid, objects))}
        rolled = [each for each in impact.rolled if not (each.kind is JOB and each.name in refused)]
        told = [f"{impact.source}: Job {name} will not be run again: {why}" for name, why in refused.items()]
        return replace(impact, rolled=rolled), told
