"""Keeps what an apply takes from a stable revision, and deletes it again once no pod needs it."""

import asyncio
from dataclasses import dataclass
from functools import partial

import structlog

from cluster.api import Api
from cluster.cache import Cache
from cluster.errors import ApiError
from cluster.events import Recorder
from cluster.informer import Informer, Key
from cluster.queue import WorkQueue
from cluster.resources import CONTROLLER_REVISIONS, RESOURCE_QUOTAS, SERVICE_ACCOUNTS
from controller.reload.copies import CopyStore
from controller.reload.workloads import SOURCE_RESOURCES, resource_of
from controller.snapshots.reconciler import APPLY_SECONDS, DEPENDENTS, each_of
from rules.config.lacks import is_taken, lacks_of
from rules.config.names import KEPT_FOR
from rules.config.options import Options
from rules.config.protected import is_protected_by
from rules.config.references import mounted, references
from rules.config.snapshots import pruning
from rules.config.snapshots.dependents import is_active, template_in
from rules.config.snapshots.marker import copies_in, kept_marker
from rules.config.snapshots.quotas import shortage
from rules.config.sources import is_secret, read_source
from rules.config.workload import Workload
from rules.kube.objects import Json, is_deleted, labels_of, mapping_at, name_of, namespace_of, uid_of
from rules.marks import HOLD_LABEL, RECORD_LABEL, ROLLOUT_LABEL, TEMPLATE_HASH_LABEL, reload_hash_of
from rules.protect.renames import PODS_OF
from rules.release.model.records import stable_record
from rules.reload.source_guard import is_guarded

RESOURCES = SOURCE_RESOURCES | {pruning.SERVICE_ACCOUNT: SERVICE_ACCOUNTS}
_POLL_SECONDS = 0.5
_PUT_BACK = "was deleted, and is put back"
log = structlog.get_logger()


def _spec(obj: Json) -> Json:
    return mapping_at(obj, "spec", "template", "spec")


async def _stable_of(api: Api, obj: Json, mark: str) -> Json | None:
    records = await api.list(CONTROLLER_REVISIONS, namespace_of(obj), labels=f"{RECORD_LABEL}={mark}")
    return stable_record(obj, list(records))


def _stand_in_id(source_id: str, obj: Json, stable: Json) -> str:
    pod_hash = labels_of(mapping_at(stable, "spec", "template")).get(TEMPLATE_HASH_LABEL, "")
    return pruning.stand_in_id(source_id, uid_of(obj), pod_hash)


@dataclass(frozen=True)
class Keeper:
    """Gets an object's old content from an admission review, and holds it while the apply goes on."""

    store: CopyStore
    recorder: Recorder

    def concerns(self, before: Json, after: Json | None) -> bool:
        namespace, workloads = namespace_of(before), self.store.workloads
        lost = after is None or any(
            mapping_at(before, field).keys() - mapping_at(after, field) for field in ("data", "binaryData")
        )
        return bool((lost and workloads.released(namespace)) or workloads.naming(namespace, _id(before)))

    async def keep(self, before: Json, after: Json | None) -> None:
        """The rest of the apply may bring the Rollout, or the template that no longer names the object."""
        namespace, workloads = namespace_of(before), self.store.workloads
        for workload in workloads.naming(namespace, _id(before)) if is_guarded(after or before) else ():
            if workload.keeps and is_protected_by(workload.rollout):
                await self._keep_required(workload, before, after)
        looked_at: list[Workload] | None = None
        for _ in range(int(APPLY_SECONDS / _POLL_SECONDS)):
            released = workloads.released(namespace)
            if released != looked_at:
                looked_at = released
                if after is None and any(is_protected_by(each.rollout) for each in released):
                    await self._keep_for_renamed(before)
                for workload in released:
                    if after is not None and _id(before) in workload.references:
                        await self._copy(workload, before)
                    if workload.held and not await self._keep_for(workload, before, after):
                        looked_at = None
            await asyncio.sleep(_POLL_SECONDS)

    async def _copy(self, workload: Workload, before: Json) -> None:
        """In case the source changed before its revision's copy was made."""
        for kept in workload.state.kept if workload.state else ():
            marker = kept_marker(workload, kept.stamp, workload.references, workload.mounted)
            for copy in copies_in(marker, workload.references):
                if copy.source == _id(before) and not self.store.cached(workload.namespace, copy):
                    await self.store.make(workload.namespace, copy, before)

    async def _keep_required(self, workload: Workload, before: Json, after: Json | None) -> None:
        """By a stand-in, which leaves the name free for whoever deletes an object to make it anew."""
        object_id, options = _id(before), self.store.options
        old, new = read_source(before, options), read_source(after, options) if after else None
        if not is_taken(workload.references[object_id], old, new):
            return
        obj = await self._live(workload)
        stable = obj and await _stable_of(self.store.api, obj, workload.rollout)
        if obj and stable and all(object_id in references(_spec(each)) for each in (obj, stable)):
            what = "has lost keys, which are kept" if after else "was deleted, and its content is kept"
            await self._stand_in(workload, before, _stand_in_id(object_id, obj, stable), what)

    async def _keep_for_renamed(self, before: Json) -> None:
        namespace, api = namespace_of(before), self.store.api
        if pruning.is_helms_hook(before) or self.store.workloads.naming(namespace, _id(before)):
            return
        for keeper in await api.list(CONTROLLER_REVISIONS, namespace, labels=PODS_OF):
            if _id(before) in pruning.names_in(_spec(mapping_at(keeper, "data"))):
                kept = pruning.put_back(before, labels_of(keeper)[PODS_OF])
                await self._create(keeper, before, kept, _PUT_BACK)

    async def _live(self, workload: Workload) -> Json | None:
        named = f"metadata.name={workload.name}"
        found = await self.store.api.list(resource_of(workload.kind), workload.namespace, fields=named)
        return next((each for each in found if not is_deleted(each)), None)

    async def _keep_for(self, workload: Workload, before: Json, after: Json | None) -> bool:
        """False if it is too early to tell."""
        api, namespace, object_id = self.store.api, workload.namespace, _id(before)
        obj = await self._live(workload)
        if obj is None or (stable := await _stable_of(api, obj, workload.rollout)) is None:
            return obj is None
        if after is None:
            # Another workload that still names it may be the next to be applied.
            if is_secret(object_id) and self.store.workloads.naming(namespace, object_id):
                return False
            if pruning.is_helms_hook(before) or not pruning.is_pruned(object_id, _spec(stable), _spec(obj)):
                return True
            if still := await api.find(RESOURCES[before["kind"].lower()], namespace, name_of(before)):
                return uid_of(still) != uid_of(before)
            await self._create(
                workload.subject, before, pruning.put_back(before, workload.rollout), _PUT_BACK
            )
            return True
        use, options = references(_spec(stable)).get(object_id), self.store.options
        old, new = read_source(before, options), read_source(after, options)
        is_mounted = object_id in mounted(_spec(stable))
        is_lost = use and pruning.has_lost_keys(object_id, use, old, new, is_mounted=is_mounted)
        if (
            use
            and is_lost
            and not kept_marker(workload, reload_hash_of(stable), {object_id: use}, mounted(_spec(stable)))
        ):
            what = "has lost keys, which are kept"
            await self._stand_in(workload, before, _stand_in_id(object_id, obj, stable), what)
        return True

    async def _stand_in(self, workload: Workload, before: Json, stand_in_id: str, what: str) -> None:
        quotas = await self.store.api.list(RESOURCE_QUOTAS, workload.namespace)
        if cause := shortage(quotas, before["kind"].lower()):
            self._tell_failure(workload.subject, before, cause)
        else:
            await self._create(
                workload.subject, before, pruning.stand_in(before, stand_in_id, workload.rollout), what
            )

    async def _create(self, subject: Json, before: Json, kept: Json, what: str) -> None:
        try:
            await self.store.api.managed_by(pruning.FIELD_MANAGER).create(
                RESOURCES[before["kind"].lower()], kept
            )
        except ApiError as error:
            if error.reason != "AlreadyExists" and not error.namespace_terminating:
                self._tell_failure(subject, before, str(error))
        else:
            message = f"{_id(before)} {what} for as long as the stable pods need it."
            self.recorder.record(subject, "PrunedConfigKept", message)

    def _tell_failure(self, subject: Json, before: Json, cause: str) -> None:
        message = f"New stable pods need {_id(before)} as it was, and it could not be kept: {cause}."
        self.recorder.record(subject, "SnapshotUnavailable", message, warning=True)


def _id(obj: Json) -> str:
    return f"{obj['kind'].lower()}/{name_of(obj)}"


class Sweeper:
    """Looks at each kept object every `grace` seconds, and soon after a workload beside it has gone."""

    def __init__(self, cache: Cache, store: CopyStore, grace: float) -> None:
        self.queue = WorkQueue[tuple[str, str, str]]("pruned-config", self._reconcile)
        self._api, self._grace = store.api, grace
        self.informers: dict[str, Informer[str]] = {}
        for kind, resource in RESOURCES.items():
            if kind not in store.options.skip_kinds:
                informer = cache.informer(resource, uid_of, labels=KEPT_FOR)
                informer.subscribe(partial(lambda kind, key, *_: self.queue.add((kind, *key), grace), kind))
                self.informers[kind] = informer
        for workloads in store.workloads.informers.values():
            workloads.subscribe(self._on_workload)

    def _on_workload(self, key: Key, old: Workload | None, new: Workload | None) -> None:
        for kind, informer in self.informers.items() if old and old.rollout and not new else ():
            for namespace, name in informer.items:
                if namespace == key[0]:
                    self.queue.add((kind, namespace, name), min(APPLY_SECONDS, self._grace))

    async def _reconcile(self, key: tuple[str, str, str]) -> float | None:
        kind, namespace, name = key
        obj = await self._api.find(RESOURCES[kind], namespace, name)
        if obj is None or not pruning.is_tidegates(obj):
            return None
        if await is_needed(self._api, obj):
            return self._grace
        await self._api.delete(RESOURCES[kind], namespace, name, version=obj["metadata"]["resourceVersion"])
        log.info("kept object deleted", namespace=namespace, kind=kind, name=name)
        return None


async def is_needed(api: Api, kept: Json) -> bool:
    """By a pod, by whatever may start one, or by a stable revision: one that is held, or lacks its source."""
    kept_id, mark = _id(kept), labels_of(kept)[KEPT_FOR]
    async for obj in each_of(api, DEPENDENTS, namespace_of(kept)):
        if is_active(obj) and kept_id in pruning.names_in(mapping_at(template_in(obj), "spec")):
            return True
        if HOLD_LABEL in labels_of(obj) and (stable := await _stable_of(api, obj, mark)):
            named = pruning.names_in(_spec(stable))
            if kept_id in named.union(_stand_in_id(each, obj, stable) for each in named):
                return True
        is_own = is_protected_by(mark) and labels_of(obj).get(ROLLOUT_LABEL) == mark
        if is_own and not is_deleted(obj) and await _stands_in(api, kept, obj):
            return True
    return False


async def _stands_in(api: Api, kept: Json, workload: Json) -> bool:
    stable = await _stable_of(api, workload, labels_of(kept)[KEPT_FOR])
    used = references(_spec(stable or {}))
    for source in (each for each in used if stable and _stand_in_id(each, workload, stable) == _id(kept)):
        live = await api.find(RESOURCES[kept["kind"].lower()], namespace_of(kept), source.partition("/")[2])
        return bool(lacks_of(used, {source: read_source(live, Options()) if live else None}))
    return False
