"""Steady work for a large cluster. Each piece waits until Tidegate has done its part, or counts as failed."""

import asyncio
import itertools
import random
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from benchmarks import large_cluster
from benchmarks.large_cluster import App
from benchmarks.protected import is_ready
from cluster.api import Api
from cluster.errors import ApiError, ClusterError, Conflict
from cluster.resources import DEPLOYMENTS, NAMESPACES, ROLLOUTS, Resource, resource_for
from controller.rollouts.requests import steer
from rules.api.status import RolloutStatus, StepState, status_of
from rules.config.kinds import DEPLOYMENT
from rules.config.workload import stamp_of
from rules.kube.objects import Json, name_of
from rules.release.offers import Request
from rules.release.verbs import NotNow
from tidegate.errors import Failure
from tidegate.terminal import say

_RELOAD_EVERY, _REPLACE_EVERY, _RELEASE_EVERY, _NAMESPACE_EVERY = 1, 2, 6, 60
_PATIENCE_SECONDS, _POLL_SECONDS = 300, 3
_TRIES = 6
_DELETED_FIRST = {ROLLOUTS.kind: 0, DEPLOYMENTS.kind: 1}
# A piece of work takes an app and its turn, and gives the app back as it then is.
_Work = Callable[[App, int], Awaitable[App]]


def _resource_of(obj: Json) -> Resource:
    return resource_for(obj["apiVersion"], obj["kind"])


async def create(api: Api, objects: Iterable[Json]) -> None:
    """In their order. Like a deploy tool, it tries again when a busy cluster does not answer."""
    for obj in objects:
        for attempt in range(1, _TRIES + 1):
            try:
                await api.create(_resource_of(obj), obj)
                break
            except ClusterError as error:
                if isinstance(error, Conflict) and attempt > 1:
                    break
                if attempt == _TRIES or (isinstance(error, ApiError) and error.code < 500):
                    raise Failure(f"cannot create {obj['kind']} {name_of(obj)}: {error}") from None
                await asyncio.sleep(attempt)


class Churn:
    def __init__(self, api: Api, apps: Sequence[App]) -> None:
        self.done: Counter[str] = Counter()
        self.failures: list[str] = []
        self._api = api
        shuffled = random.Random(0).sample(apps, len(apps))
        self._to_replace, staying = shuffled[::2], shuffled[1::2]
        self._to_reload = [app for app in staying if not app.rollout]
        self._to_release = [app for app in staying if app.has_pod]

    async def run(self, seconds: float) -> None:
        async def attempt(work: _Work, free: deque[App], app: App, turn: int) -> None:
            try:
                free.append(await work(app, turn))
            except (Failure, ClusterError, NotNow) as error:
                self.failures.append(f"{work.__name__} of {app.namespace}/{app.name}: {error}")
                say(self.failures[-1], stderr=True)

        async def repeat(work: _Work, apps: Iterable[App], interval: float) -> None:
            """A small cluster may have no app free, and misses that turn."""
            free = deque(apps)
            for turn in range(max(1, int(seconds / interval))):
                if free:
                    tasks.create_task(attempt(work, free, free.popleft(), turn))
                await asyncio.sleep(min(interval, seconds))

        guests = [App("guest", number, is_protected=True) for number in (0, 10, 2, 11)]
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(repeat(self.reload, self._to_reload, _RELOAD_EVERY))
            tasks.create_task(repeat(self.replace, self._to_replace, _REPLACE_EVERY))
            tasks.create_task(repeat(self.release, self._to_release, _RELEASE_EVERY))
            tasks.create_task(repeat(self.visit, guests, _NAMESPACE_EVERY))

    async def reload(self, app: App, turn: int) -> App:
        before = stamp_of(await self._api.get(DEPLOYMENTS, app.namespace, app.name), DEPLOYMENT)
        await self._change_a_source(app, turn)
        await self._until_workload(app, "reloaded", lambda obj: stamp_of(obj, DEPLOYMENT) != before)
        self.done["reloads"] += 1
        return app

    async def replace(self, old: App, _turn: int) -> App:
        """New names bring out whatever is kept for each name and never dropped."""
        for obj in sorted(old.objects(), key=lambda obj: _DELETED_FIRST.get(obj["kind"], 2)):
            await self._api.delete(_resource_of(obj), old.namespace, name_of(obj))
        await self.add(new := replace(old, generation=old.generation + 1))
        if old.rollout:
            await self._until(ROLLOUTS, old.namespace, old.rollout, "gone", lambda obj: obj is None)
            self.done["of them with a Rollout"] += 1
        self.done["workloads replaced"] += 1
        return new

    async def add(self, app: App) -> None:
        await create(self._api, app.objects())
        await self._until_workload(app, "stamped", lambda obj: stamp_of(obj, DEPLOYMENT))
        if app.rollout:
            await self._until(ROLLOUTS, app.namespace, app.rollout, "ready", is_ready)

    async def release(self, app: App, turn: int) -> App:
        verb, outcome = (Request("abort"), "Aborted") if turn % 4 == 3 else (Request("approve"), "Promoted")
        await self._change_a_source(app, turn)
        await self._until_status(
            app, "paused", lambda status: status.release and status.current_step_state == StepState.PAUSED
        )
        await steer(self._api, await self._api.get(ROLLOUTS, app.namespace, app.rollout), verb)
        await self._until_status(
            app,
            outcome.lower(),
            lambda status: (
                not status.release and (ended := status.condition("Succeeded")) and ended.reason == outcome
            ),
        )
        self.done[f"releases {outcome.lower()}"] += 1
        return app

    async def visit(self, app: App, turn: int) -> App:
        """A namespace comes, has one release, and goes, as a preview of a pull request does."""
        guest = replace(app, namespace=f"{app.namespace}-{turn}")
        await create(self._api, large_cluster.namespace_objects(guest.namespace, is_protected=True))
        await self.add(guest)
        await self.release(guest, turn)
        await self.delete_namespace(guest.namespace)
        return app

    async def delete_namespace(self, name: str) -> None:
        await self._api.delete(NAMESPACES, "", name)
        await self._until(NAMESPACES, "", name, "gone", lambda obj: obj is None)
        self.done["namespaces come and gone"] += 1

    async def _change_a_source(self, app: App, turn: int) -> None:
        changed = random.Random(turn).choice(app.sources(seed=turn + 1))
        await self._api.replace(_resource_of(changed), changed)

    async def _until_workload(self, app: App, what: str, holds: Callable[[Json | None], object]) -> None:
        await self._until(DEPLOYMENTS, app.namespace, app.name, what, holds)

    async def _until_status(self, app: App, what: str, holds: Callable[[RolloutStatus], object]) -> None:
        await self._until(
            ROLLOUTS, app.namespace, app.rollout, what, lambda obj: obj and holds(status_of(obj))
        )

    async def _until(
        self, resource: Resource, namespace: str, name: str, what: str, holds: Callable[[Json | None], object]
    ) -> None:
        deadline = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        for looks in itertools.count(1):
            if holds(found := await self._api.find(resource, namespace, name)):
                return
            if asyncio.get_running_loop().time() > deadline:
                raise Failure(f"{resource.kind} {name} was never {what}: {(found or {}).get('status')}")
            await asyncio.sleep(min(looks / 4, _POLL_SECONDS))
