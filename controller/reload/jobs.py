"""Runs a Job again. The new Job is stored before the old is deleted, so a crash between loses nothing.

The old Job stays while its pods stop, so that it can still be edited or deleted. It is then deleted alone:
the garbage collector would take all that it owns.
"""

import asyncio
import contextlib

import msgspec
import structlog
from msgspec.structs import replace

from cluster.api import Api
from cluster.cache import Cache
from cluster.errors import ApiError, Conflict, Forbidden, NotFound
from cluster.events import Recorder
from cluster.informer import Informer, Key
from cluster.own_secret import OWN_LABELS, data_of, encoded
from cluster.queue import WorkQueue
from cluster.resources import CONFIG_MAPS, JOBS, PODS, SECRETS, SERVICES, resource_for
from controller.reload.announcing import announce, count_reload
from rules.config.intent import read_intent
from rules.config.kinds import JOB
from rules.config.options import Options
from rules.config.progress import is_finished
from rules.config.workload import Workload, read_workload
from rules.kube.objects import Json, is_deleted, name_of
from rules.kube.pods import has_ended
from rules.kube.selectors import selector_text
from rules.reload.jobs import JobIntent, intent_for, old_pods, why_not_recreated
from rules.reload.stamping import Marks

INTENT_LABEL = "tidegate.dev/job-intent"
# Objects of any other kind lose their owner, and stay.
_OWNED_KINDS = (CONFIG_MAPS, SECRETS, SERVICES, resource_for("v1", "PersistentVolumeClaim"), JOBS)
_POLL_SECONDS = 0.5
log = structlog.get_logger()


def intent_in(secret: Json) -> JobIntent:
    return msgspec.json.decode(data_of(secret)["intent"], type=JobIntent)


async def waiting_jobs(api: Api, own_namespace: str) -> dict[str, JobIntent]:
    """By the name of their Secret."""
    return {
        name_of(each): intent_in(each) for each in await api.list(SECRETS, own_namespace, labels=INTENT_LABEL)
    }


async def ownable(api: Api, options: Options, namespace: str) -> list[Json]:
    """The objects that keep a Job which owns them from being created again."""
    kinds = [each for each in _OWNED_KINDS if each.kind.lower() not in options.skip_kinds]
    lists = await asyncio.gather(*(api.list(kind, namespace) for kind in kinds))
    return [each for found in lists for each in found]


async def obstacle_to(api: Api, job: Workload, options: Options) -> str:
    return why_not_recreated(job.uid, await ownable(api, options, job.namespace))


class JobRecreator:
    """Intents are Secrets in Tidegate's namespace, because a Job's spec may hold secret values."""

    def __init__(self, api: Api, namespace: str, recorder: Recorder, options: Options) -> None:
        self._api = api
        self._namespace = namespace
        self._recorder = recorder
        self._options = options
        self.queue = WorkQueue[Key]("jobs", self.advance)

    def follow_intents(self, cache: Cache) -> Informer[bool]:
        intents = cache.informer(SECRETS, lambda _: True, namespace=self._namespace, labels=INTENT_LABEL)
        intents.subscribe(lambda key, _old, new: self.queue.add(key) if new else None)
        return intents

    async def begin(self, workload: Workload, marks: Marks) -> None:
        """Raises a refusal, with nothing changed. A reload that has begun takes the later config."""
        name = f"tidegate-job-{workload.uid}"
        secret = await self._api.find(SECRETS, self._namespace, name)
        job = await self._api.get(JOBS, workload.namespace, workload.name)
        if job["metadata"]["resourceVersion"] != workload.version:
            raise Conflict(409, {"message": "the Job has changed"})
        if secret:
            if (earlier := intent_in(secret)).stopping and earlier.marks.stamp != marks.stamp:
                await self._store(secret, intent_for(job, marks, earlier))
            return
        if obstacle := await obstacle_to(self._api, workload, self._options):
            raise Forbidden(403, {"message": obstacle})
        intent = intent_for(job, marks)
        # The name is checked last, after validation and every admission check.
        with contextlib.suppress(Conflict):
            await self._api.create(JOBS, intent.job, dry_run=True)
        metadata = {"namespace": self._namespace, "name": name, "labels": OWN_LABELS | {INTENT_LABEL: "true"}}
        await self._api.create(SECRETS, {"metadata": metadata, "data": _data(intent)})

    async def advance(self, key: Key) -> float | None:
        if (secret := await self._api.find(SECRETS, *key)) is None:
            return None
        try:
            if not await self._step(secret):
                return _POLL_SECONDS
        except ApiError as error:
            if not isinstance(error, Conflict | NotFound):
                await self._store(secret, intent := replace(intent_in(secret), refusal=str(error)))
                self._recorder.record(
                    intent.job, "JobWaiting", intent.waiting, warning=True, once=True, announce=True
                )
            raise
        await self._api.delete(SECRETS, *key)
        return None

    async def finish_all(self) -> list[str]:
        """Completes what a controller that is gone has begun."""
        lines = []
        for name in await waiting_jobs(self._api, self._namespace):
            try:
                async with asyncio.timeout(120):
                    while again := await self._advance_past_conflicts(name):
                        await asyncio.sleep(again)
                lines.append(f"created again the Job that Secret {name} held")
            except (ApiError, TimeoutError) as error:
                lines.append(f"left Secret {name}, which holds a Job to create: {str(error) or 'timed out'}")
        await self._recorder.flush()
        return lines

    async def _advance_past_conflicts(self, name: str) -> float | None:
        with contextlib.suppress(Conflict):
            return await self.advance((self._namespace, name))
        return _POLL_SECONDS

    async def _step(self, secret: Json) -> bool:
        """Whether nothing is left to do."""
        intent = intent_in(secret)
        job = await self._api.find(JOBS, *intent.where)
        if job and job["metadata"]["uid"] != intent.old_uid:
            return True
        if job and not is_deleted(job):
            return await self._stop(secret, job)
        if intent.stopping:
            return True
        if job:
            await self._store(secret, intent_for(job, intent.marks, intent))
        elif not await self._clear_pods(intent, all_of_them=True):
            await self._create(intent)
            return True
        return False

    async def _stop(self, secret: Json, job: Json) -> bool:
        earlier = intent_in(secret)
        await self._store(secret, intent := intent_for(job, earlier.marks, earlier))
        if not read_intent(job, JOB, self._options)[0].rules:
            await self._set_parallelism(intent, job, intent.job["spec"]["parallelism"])
            return True
        # Unlike deleting its pods, this counts as no failure. Unlike suspending it, it hides no user's write.
        if not is_finished(job) and await self._set_parallelism(intent, job, 0):
            return False
        if await self._clear_pods(intent, all_of_them=is_finished(job)):
            return False
        await self._store(secret, replace(intent, stopping=False))
        version = job["metadata"]["resourceVersion"]
        try:
            return not await self._api.delete(JOBS, *intent.where, version=version, propagation="Orphan")
        except ApiError:
            await self._store(secret, intent)
            raise

    async def _set_parallelism(self, intent: JobIntent, job: Json, pods: int) -> bool:
        """Whether it had to be written."""
        if differs := job["spec"]["parallelism"] != pods:
            unchanged = {"resourceVersion": job["metadata"]["resourceVersion"]}
            await self._api.merge_patch(
                JOBS, *intent.where, {"metadata": unchanged, "spec": {"parallelism": pods}}
            )
            await self._hand_back(intent)
        return bool(differs)

    async def _clear_pods(self, intent: JobIntent, *, all_of_them: bool) -> bool:
        """Whether any is left. The Job's controller deletes only those that run."""
        namespace, labels = intent.where[0], selector_text(intent.selector)
        pods = old_pods(intent, await self._api.list(PODS, namespace, labels=labels)) if labels else []
        for pod in pods:
            if (all_of_them or has_ended(pod)) and not is_deleted(pod):
                await self._api.delete(PODS, namespace, name_of(pod), uid=pod["metadata"]["uid"])
        return bool(pods)

    async def _create(self, intent: JobIntent) -> None:
        namespace, name = intent.where
        try:
            job = await self._api.create(JOBS, intent.job)
        except ApiError as error:
            if not (isinstance(error, NotFound) or error.namespace_terminating):
                raise
            log.info("job not created again: its namespace is gone", namespace=namespace, name=name)
            return
        created = read_workload(job, JOB, namespace, read_intent(job, JOB, self._options)[0])
        count_reload(JOB.name)
        announce(self._recorder, created, job, intent.marks)
        await self._hand_back(intent)

    async def _hand_back(self, intent: JobIntent) -> None:
        """Otherwise the fields would be ours, and their owner's next server-side apply would conflict."""
        if intent.managed_fields:
            patch = {"metadata": {"managedFields": intent.managed_fields}}
            await self._api.merge_patch(JOBS, *intent.where, patch)

    async def _store(self, secret: Json, intent: JobIntent) -> None:
        """Updates `secret` too, for the next write."""
        if intent != intent_in(secret):
            secret |= await self._api.replace(SECRETS, secret | {"data": _data(intent)})


def _data(intent: JobIntent) -> dict[str, str]:
    return encoded({"intent": msgspec.json.encode(intent)})
