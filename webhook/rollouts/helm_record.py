"""Learns from Helm's record of a release when an upgrade starts, and how Helm says that it ended."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from cluster.api import Api
from cluster.cache import Cache
from cluster.errors import Conflict, NotFound
from cluster.informer import Informer
from cluster.resources import ROLLOUTS, SECRETS, resource_for
from rules.api.policy import is_made
from rules.api.status import FORMAT_VERSION, RolloutStatus, status_of
from rules.changes import WAITS_LABEL, waits_for
from rules.kube.helm import DEPLOYED, FAILED, RECORD_TYPE, UPGRADING, Record, previous_name, read_record
from rules.kube.objects import Json, is_deleted, labels_of, name_of, namespace_of
from rules.marks import label_value
from rules.release import helm
from rules.release.model.observed import target_of
from rules.release.status.readiness import set_pending
from rules.workloads import kind_named
from webhook.hooks import SYSTEM_NAMESPACES, Hook, namespace_term
from webhook.review import UNRELATED, Review, Verdict
from webhook.rollouts.helm import show_on_workload
from webhook.rollouts.pending import store_status
from webhook.rollouts.traffic import GUARDED

_TIMEOUT, _DELETION_SECONDS, _POLL_SECONDS = 10, 7.0, 0.25
_STATUS = "metadata.?labels[?'status'].orValue('')"
_CONDITIONS = {
    "a-record": f"object.?type.orValue('') == '{RECORD_TYPE}'",
    "starts-or-ends": f"request.operation == 'CREATE' ? object.{_STATUS}.startsWith('pending-')"
    f" : oldObject.{_STATUS} == '{UPGRADING}' && object.{_STATUS} in {[FAILED, DEPLOYED]}",
}


def helm_releases(cache: Cache) -> Informer[str]:
    """Of each Rollout, so that an upgrade does not cost a list of them all."""
    informer: Informer[str] = cache.informer(
        ROLLOUTS, lambda each: helm.helm_release_of(each) or None, optional=True
    )
    informer.index("release", lambda key, name: [(key[0], name)])
    return informer


def _are_ready(rollouts: list[Json]) -> bool:
    return all(helm.standing(each)[0] == "Ready" for each in rollouts)


@dataclass(frozen=True)
class HelmRecords:
    api: Api
    releases: Informer[str]

    def hook(self, own_namespace: str) -> Hook:
        return Hook(
            "helm-record",
            self._handle,
            [SECRETS],
            mutating=False,
            timeout=_TIMEOUT,
            writes=True,
            conditions=_CONDITIONS,
            namespace_selector={
                "matchExpressions": [namespace_term("NotIn", [*SYSTEM_NAMESPACES, own_namespace])]
            },
            object_selector={"matchLabels": {"owner": "helm"}},
        )

    async def _handle(self, review: Review) -> Verdict:
        secret = review.object or {}
        keys = self.releases.keys_by("release", (review.namespace, labels_of(secret).get("name")))
        found = await asyncio.gather(*(self.api.find(ROLLOUTS, *key) for key in sorted(keys)))
        if review.dry_run or not (rollouts := [each for each in found if each]):
            return UNRELATED
        return await (self._start if review.operation == "CREATE" else self._end)(secret, rollouts)

    async def _start(self, secret: Json, rollouts: list[Json]) -> Verdict:
        if rejected := await self._repeated_failure(secret, rollouts):
            denial = f"this upgrade is the same as the last one, which failed: {rejected}"
            return Verdict("denied", "it would change nothing, and pass", denial=denial, code=403)
        leaving = [each for each in rollouts if is_deleted(each) and not is_made(each)]
        waiting = [
            each
            for resource in (() if _are_ready(rollouts) else GUARDED)
            for each in await self.api.list(resource, namespace_of(secret), labels=WAITS_LABEL, optional=True)
        ]
        record = await asyncio.to_thread(read_record, secret) if leaving or waiting else Record()
        deadline = time.monotonic() + _DELETION_SECONDS
        for rollout in leaving:
            # Helm would adopt it, find nothing to patch, and leave the workload with no Rollout.
            is_wanted = await asyncio.to_thread(record.find, ROLLOUTS.kind, name_of(rollout))
            if is_wanted and not await self._goes(rollout, deadline):
                denial = f"Rollout {name_of(rollout)} is being deleted; run Helm again once it has gone"
                return Verdict("denied", "the chart would lose its Rollout", denial=denial, code=403)
        reverted = [each for each in waiting if await asyncio.to_thread(helm.is_reverted, each, record)]
        noted = await asyncio.gather(
            *(
                self._note(each, partial(self._note_start, secret, reverted))
                for each in rollouts
                if not is_deleted(each)
            )
        )
        if all(each in rollouts for each in noted):
            return Verdict("passed", "the upgrade finds nothing left from the last")
        return Verdict("noted", "the upgrade tries a change again, or takes one back")

    async def _repeated_failure(self, secret: Json, rollouts: list[Json]) -> str:
        """Client-side, Helm would write nothing, skip the paused Deployment, and report a success."""
        is_stalled = any(helm.standing(each)[0] == "Stalled" for each in rollouts)
        if not (is_stalled and labels_of(secret).get("status") == UPGRADING and previous_name(secret)):
            return ""
        previous = await self.api.find(SECRETS, namespace_of(secret), previous_name(secret)) or {}
        if not (rejected := helm.rejected_in(previous, rollouts)):
            return ""
        old, new = [await asyncio.to_thread(read_record, each) for each in (previous, secret)]
        is_same = new.manifest and new.manifest == old.manifest
        return rejected[0] if is_same and new.apply_method != "ssa" else ""

    @staticmethod
    def _note_start(secret: Json, reverted: list[Json], rollout: Json, status: RolloutStatus) -> bool:
        own = [each for each in reverted if waits_for(each) == label_value(name_of(rollout))]
        return helm.note_start(status, secret, own, datetime.now(UTC))

    async def _end(self, secret: Json, rollouts: list[Json]) -> Verdict:
        def note_end(_: Json, status: RolloutStatus) -> bool:
            helm.note_end(status, secret, datetime.now(UTC))
            return False

        noted = await asyncio.gather(*(self._note(each, note_end) for each in rollouts))
        if _are_ready(noted):
            return Verdict("passed", "every Rollout of the Helm release is ready")
        warnings = helm.told_at_end(secret, noted, await asyncio.to_thread(read_record, secret))
        decision = "warned" if noted == rollouts else "noted"
        return Verdict(decision, "Helm has finished, and a Rollout is not ready", warnings=warnings)

    async def _note(self, rollout: Json, change: Callable[[Json, RolloutStatus], bool]) -> Json:
        """Returns the Rollout as it then is. If `change` returns true, it is also marked as pending."""
        with contextlib.suppress(NotFound):
            while (status := status_of(rollout)).format_version == FORMAT_VERSION:
                if workload := await self._workload(rollout) if change(rollout, status) else None:
                    set_pending(status, datetime.now(UTC), workload, [])
                if status == status_of(rollout):
                    break
                with contextlib.suppress(Conflict):
                    rollout = await store_status(self.api, rollout, status)
                    if workload:
                        await show_on_workload(self.api, workload, rollout)
                    break
                rollout = await self.api.get(ROLLOUTS, namespace_of(rollout), name_of(rollout))
        return rollout

    async def _workload(self, rollout: Json) -> Json | None:
        target = target_of(rollout)
        resource = resource_for(kind_named(target.kind).api_version, target.kind)
        return await self.api.find(resource, namespace_of(rollout), target.workload)

    async def _goes(self, rollout: Json, deadline: float) -> bool:
        while await self.api.find(ROLLOUTS, namespace_of(rollout), name_of(rollout)):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True
