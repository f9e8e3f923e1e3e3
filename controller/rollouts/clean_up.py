"""For `tidegate uninstall`: finalises each Rollout and TrafficRouting as if deleted, and deletes none."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import DEPLOYMENTS, ROLLOUTS, SERVICES, TRAFFIC_ROUTINGS
from controller.rollouts.many import for_many
from controller.rollouts.naming import by_workload, workload_key
from controller.rollouts.stand_in import StandIn, find_again, until
from controller.rollouts.status import patch_status
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.api import shared_routing
from rules.api.shared_routing import SharedPhase, SharedStatus, is_traffic_routing
from rules.api.status import FORMAT_VERSION, Phase, RolloutStatus
from rules.kube.objects import Json, count, dig, is_deleted, name_of, namespace_of
from rules.marks import FIELD_MANAGER, FINALIZER, HOLD_LABEL, ROLLOUT_LABEL
from rules.release.engine.gate import gate_closed
from rules.release.model.actions import Wait
from scripting.library import ScriptLibrary

_LONGEST_SECONDS = 600
_AT_ONCE = 16


async def clean_up(api: Api, scripts: ScriptLibrary) -> Sequence[str]:
    """Tries every one, then raises ClusterError if any could not be let go."""
    rollouts = await api.list(ROLLOUTS, optional=True)
    held = filter(_has_finalizer, await api.list(TRAFFIC_ROUTINGS, optional=True))
    lines, failures, slots = list[str](), list[str](), asyncio.Semaphore(_AT_ONCE)

    async def attempt(work: Callable[[StandIn, Json], Awaitable[None]], obj: Json, api: Api) -> None:
        subject = f"{obj['kind']} {namespace_of(obj)}/{name_of(obj)}"

        def tell(line: str) -> None:
            line = line.replace("the Rollout was deleted", "Tidegate is being uninstalled")
            lines.append(f"{subject}: {line}")

        try:
            # A release waits for its TrafficRouting and that for it, so the two never compete for a slot.
            async with contextlib.nullcontext() if is_traffic_routing(obj) else slots:
                await work(StandIn(api, scripts, tell, uninstalls=True), obj)
        except ClusterError as error:
            failures.append(f"{subject} could not be finalised: {error}")

    let_go = partial(_let_go, by_workload(rollouts))
    async with for_many(api, list(map(namespace_of, rollouts))) as reader:
        await asyncio.gather(*(attempt(let_go, owner, reader) for owner in (*rollouts, *held)))
    workloads = [each for resource in WORKLOAD_RESOURCES.values() for each in await api.list(resource)]
    for obj in (*workloads, *await api.list(SERVICES, labels=ROLLOUT_LABEL)):
        await attempt(StandIn.clear_lost, obj, api)
    if failures:
        raise ClusterError("\n".join([*lines, *failures]))
    return lines


async def pause_gated(api: Api) -> None:
    """While the webhooks are still registered, for a gate holds nothing without them."""
    for deployment in await api.list(DEPLOYMENTS, labels=HOLD_LABEL):
        if write := gate_closed(deployment):
            await api.managed_by(FIELD_MANAGER).replace(DEPLOYMENTS, write.desired)


async def _let_go(
    rollouts: Mapping[tuple[str, str, str], Sequence[Json]], stand_in: StandIn, owner: Json
) -> None:
    driver = stand_in.driver(owner, () if is_traffic_routing(owner) else rollouts[workload_key(owner)])

    async def step() -> Wait | None:
        wait, live = await driver.advance(), await find_again(stand_in.api, owner)
        # The status and the finalizer may both be gone before the workload is let go.
        is_at_rest = wait is not None and wait.seconds != 0
        return None if live is None or (is_at_rest and await _finished(stand_in.api, live)) else wait

    await until(step, _LONGEST_SECONDS)
    if _has_finalizer(owner):
        stand_in.tell("finalizer removed")


async def _finished(api: Api, owner: Json) -> bool:
    message = "Tidegate is uninstalled"
    fresh = (
        SharedStatus(format_version=shared_routing.FORMAT_VERSION, phase=SharedPhase.INITIAL, message=message)
        if is_traffic_routing(owner)
        else RolloutStatus(format_version=FORMAT_VERSION, phase=Phase.INITIAL, message=message)
    )
    if count(owner, "status", "formatVersion") > fresh.format_version:
        raise ClusterError("a newer Tidegate wrote its status; uninstall with that version")
    if dig(owner, "status", "release") is not None or _has_finalizer(owner):
        return False
    if not is_deleted(owner):
        await patch_status(api, owner, fresh)
    return True


def _has_finalizer(owner: Json) -> bool:
    finalizer = shared_routing.FINALIZER if is_traffic_routing(owner) else FINALIZER
    return finalizer in (dig(owner, "metadata", "finalizers") or ())
