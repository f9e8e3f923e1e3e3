"""Runs the engine in a command, with the user's own rights, for when no controller does.

A controller may be running all the same. Each write names the version that it replaces, so the two agree.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from cluster.api import Api
from cluster.cache import CachedApi
from cluster.errors import ClusterError, Conflict
from cluster.resources import ROLLOUTS, TRAFFIC_ROUTINGS
from controller.rollouts.driver import ReleaseDriver
from controller.rollouts.naming import rollouts_naming, workload_key
from controller.rollouts.observe import observe
from controller.rollouts.orphans import Orphans
from controller.rollouts.routing.scripts import ScriptsRunning
from controller.rollouts.shared_routing.driver import SharedDriver
from controller.rollouts.shared_routing.observe import observe as observe_shared
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.api.shared_routing import is_traffic_routing, shared_by
from rules.kube.objects import Json, annotations_of, is_deleted, labels_of, name_of, namespace_of, uid_of
from rules.kube.timestamps import timestamp
from rules.marks import FIELD_MANAGER, ROLLOUT_LABEL, Hold, is_paused, left_paused, with_hold
from rules.release.engine.haste import ONLY_THE_CANARY_SERVES
from rules.release.model.actions import Notice, Wait
from rules.release.model.observed import Observed, route_target_of
from rules.routing import scripted_in
from rules.routing.scripts.calls import ScriptedKind
from rules.shared_routing.observed import SharedObserved
from rules.workloads.base import LEFT_PAUSED_ANNOTATION
from scripting.library import ScriptLibrary

_POLL_SECONDS = 0.5
_LONGEST_SECONDS = 180


@dataclass(frozen=True)
class StandIn:
    api: Api
    scripts: ScriptLibrary
    tell: Callable[[str], None]
    # Each Rollout and TrafficRouting is taken for deleted.
    uninstalls: bool = False

    @classmethod
    def for_routes_of(cls, api: Api, owners: Sequence[Json | None], tell: Callable[[str], None]) -> Self:
        """A script's change is undone without the script, so only its kind must be known."""
        routings = filter(None, (route_target_of(owner).routing for owner in owners if owner))
        refs = (ref for routing in routings for _, ref in scripted_in(routing))
        return cls(api, ScriptLibrary([ScriptedKind(ref.api_version, ref.kind) for ref in refs]), tell)

    @property
    def _live(self) -> Api:
        return self.api.cache.live if isinstance(self.api, CachedApi) else self.api

    def driver(self, owner: Json, neighbours: Sequence[Json]) -> ReleaseDriver | SharedDriver:
        async def look(live_kinds: Collection[str] = ()) -> Observed | None:
            api = self.api.confirming(live_kinds) if isinstance(self.api, CachedApi) else self.api
            if (live := await find_again(api, owner)) is None:
                return None
            seen = await observe(api, self._as_seen(live), neighbours, self.scripts)
            return replace(seen, keeps_stable=self.uninstalls and not is_deleted(live))

        async def look_at_shared() -> SharedObserved | None:
            live = await find_again(self._live, owner)
            return await observe_shared(self._live, self._as_seen(live), self.scripts) if live else None

        if is_traffic_routing(owner):
            return SharedDriver(self.api, look_at_shared, self._notice)
        return ReleaseDriver(self.api, look, self._notice, confirm=None if self.api is self._live else look)

    async def carry_on(
        self, rollout: Json, is_done: Callable[[Json, Wait], bool], neighbours: Sequence[Json] = ()
    ) -> None:
        """One write at a time, with its TrafficRouting following. Raises ClusterError if it cannot."""
        driver = self.driver(rollout, neighbours or await rollouts_naming(self.api, *workload_key(rollout)))
        shared = await shared_routing_of(self.api, rollout)
        follower, is_over = self.driver(shared, ()) if shared else None, False

        async def step() -> Wait | None:
            nonlocal is_over
            wait = None if is_over else await driver.advance(1)
            live = await find_again(self.api, rollout)
            is_over = wait is None or live is None or is_done(live, wait)
            if wait and wait.blocked == ONLY_THE_CANARY_SERVES:
                raise ClusterError(wait.message)
            following = await follower.advance() if follower else None
            if not is_over:
                return wait
            return following if following and following.seconds is not None else None

        await until(step, _LONGEST_SECONDS)

    async def clear_lost(self, obj: Json) -> None:
        """Finalises what a Rollout that is gone has left on a workload or Service, if anything."""
        mark = labels_of(obj).get(ROLLOUT_LABEL)
        if LEFT_PAUSED_ANNOTATION in annotations_of(obj) and obj["kind"] in WORKLOAD_RESOURCES:
            # An earlier version left it so. Held again under a name of its own, it is like any other.
            mark, paused = mark or uid_of(obj), is_paused(obj)
            held = with_hold(left_paused(obj, None), mark, Hold.HELD if paused else None, paused=paused)
            await self.api.managed_by(FIELD_MANAGER).replace(WORKLOAD_RESOURCES[obj["kind"]], held)
        if mark and not await self.api.find(ROLLOUTS, namespace_of(obj), mark):
            orphans, key = (
                Orphans(self._live, self._live, self._notice, self.scripts),
                (namespace_of(obj), mark),
            )
            await until(lambda: orphans.advance(key), _LONGEST_SECONDS)

    def _as_seen(self, live: Json) -> Json:
        deletion = {"deletionTimestamp": timestamp(datetime.now(UTC))} if self.uninstalls else {}
        return live | {"metadata": deletion | live["metadata"]}

    def _notice(self, _: Json, notice: Notice) -> None:
        self.tell(notice.message)


async def find_again(api: Api, owner: Json) -> Json | None:
    resource = TRAFFIC_ROUTINGS if is_traffic_routing(owner) else ROLLOUTS
    return await api.find(resource, namespace_of(owner), name_of(owner))


async def shared_routing_of(api: Api, rollout: Json) -> Json | None:
    name = shared_by(rollout)
    return await api.find(TRAFFIC_ROUTINGS, namespace_of(rollout), name) if name else None


async def until(step: Callable[[], Awaitable[Wait | None]], seconds: float) -> None:
    """Until a step gives None. Raises ClusterError, with what it waits for, once the time is up."""
    clock, wait = asyncio.get_running_loop().time, Wait("it keeps changing", 0)
    deadline = clock() + seconds
    while clock() < deadline:
        with contextlib.suppress(Conflict, ScriptsRunning):
            if (latest := await step()) is None:
                return
            if (wait := latest).seconds == 0:
                continue
        await asyncio.sleep(_POLL_SECONDS)
    raise ClusterError(wait.message)
