"""Tidegate beside the other release controllers, each on a control plane of its own."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import median
from typing import TypeVar

from benchmarks import apps
from benchmarks.api_requests import POLICY, RequestLog, Requests
from benchmarks.apps import Plan
from benchmarks.arena import arena, peak_megabytes
from benchmarks.contenders import Peers
from benchmarks.release_peers import release_peers
from benchmarks.releaser import Releaser, Tidegate
from benchmarks.results import Row, ratio
from benchmarks.watching import Watched, watched
from cluster.resources import PODS
from rules.kube.objects import Json
from tidegate.terminal import say

T = TypeVar("T")
_RELEASES, _ROLLOUTS = 10, 1000
_SETTLE_SECONDS, _RESTING_SECONDS = 5, 45


async def _of_each(peers: Peers, measure: Callable[[Releaser], Awaitable[T]]) -> dict[str, T | None]:
    releasers = {Tidegate.title: Tidegate(), **release_peers(peers)}
    found: dict[str, T | None] = dict.fromkeys(releasers)
    for title, releaser in releasers.items():
        if releaser:
            found[title] = await measure(releaser)
            say(f"{title}: {found[title]}", stderr=True)
    return found


def _ratios(label: str, figures: dict[str, float | None], unit: str) -> list[Row]:
    ours = figures[Tidegate.title]
    assert ours is not None
    peers = [title for title in figures if title != Tidegate.title]
    return [ratio(f"{label}, to {title}", ours, figures[title], unit, most=1) for title in peers]


def _images(pods: Watched) -> Counter[str]:
    return Counter(pod["spec"]["containers"][0]["image"] for pod in pods.values())


async def _requests(releaser: Releaser) -> Requests:
    names, plan = apps.names(_RELEASES), Plan(weights=(25, 50), pause_seconds=10)
    async with arena(workloads=True, audit_policy=POLICY) as here, releaser.running(here):
        await releaser.create_apps(here, names, plan)
        await releaser.adopt(here, names, plan)
        async with (
            watched(here.api, releaser.resource) as rollouts,
            watched(here.api, apps.INGRESSES) as ingresses,
            watched(here.api, PODS) as pods,
        ):
            await asyncio.sleep(_SETTLE_SECONDS)
            log = RequestLog(here.plane.audit_log)
            log.take()
            await releaser.set_image(here, names, apps.NEW_IMAGE)
            canaries = [releaser.canary_ingress(name) for name in names]
            await asyncio.gather(*(_until_weights(ingresses, name, [*plan.weights, 0]) for name in canaries))
            promoted = {apps.NEW_IMAGE: _RELEASES * plan.replicas}
            await pods.until(lambda: _images(pods) == promoted, "only the new pods to be left")
            await rollouts.until_each(names, releaser.is_at_rest, "at rest")
            await asyncio.sleep(1)
            return log.take()


async def _until_weights(ingresses: Watched, name: str, weights: Sequence[int]) -> None:
    for weight in weights:

        def has_it(ingress: Json, weight: int = weight) -> bool:
            return apps.canary_weight(ingress) == weight

        await ingresses.until_each([name], has_it, f"at weight {weight}")


async def requests(peers: Peers) -> list[Row]:
    found = await _of_each(peers, _requests)
    totals = {title: each.total / _RELEASES if each else None for title, each in found.items()}
    details = [
        Row(f"  {title}", f"{each.reads / _RELEASES:.3g} are reads; {each.described(_RELEASES)}")
        for title, each in found.items()
        if each
    ]
    return [*_ratios("requests for a release", totals, "requests"), *details]


async def _abort_milliseconds(releaser: Releaser) -> list[float]:
    names, plan = apps.names(_RELEASES), Plan()
    async with arena(workloads=True) as here, releaser.running(here):
        await releaser.create_apps(here, names, plan)
        await releaser.adopt(here, names, plan)
        async with (
            watched(here.api, releaser.resource) as rollouts,
            watched(here.api, apps.INGRESSES) as ingresses,
        ):

            async def abort(turn: int, name: str) -> float:
                await _until_weights(ingresses, releaser.canary_ingress(name), plan.weights)
                # One a second, whenever the last one ended, so that they spread over Flagger's interval.
                await asyncio.sleep(_SETTLE_SECONDS + turn)
                began = time.perf_counter()
                await releaser.abort(here, rollouts[name])
                await _until_weights(ingresses, releaser.canary_ingress(name), [0])
                return 1000 * (time.perf_counter() - began)

            await releaser.set_image(here, names, apps.NEW_IMAGE)
            await rollouts.until_each(names, releaser.is_paused, "paused")
            return await asyncio.gather(*(abort(turn, name) for turn, name in enumerate(names)))


async def abort(peers: Peers) -> list[Row]:
    found = await _of_each(peers, _abort_milliseconds)
    medians = {title: median(times) if times else None for title, times in found.items()}
    ranges = [
        Row(f"  {title}", f"from {min(times):,.0f} to {max(times):,.0f} ms")
        for title, times in found.items()
        if times
    ]
    return [*_ratios("from an abort to the restored route", medians, "ms"), *ranges]


async def _megabytes(workloads: int, releaser: Releaser) -> float:
    # A minute is Flagger's default interval.
    names, plan = apps.names(workloads), Plan(replicas=1, pause_seconds=60)
    async with arena(workloads=True) as here:
        await releaser.create_apps(here, names, plan)
        async with releaser.running(here, throttled=False):
            await releaser.adopt(here, names, plan)
        async with releaser.running(here) as process:
            # Flagger is never idle, so each gets the same time.
            await asyncio.sleep(_RESTING_SECONDS)
            process.wait_until(lambda: process.running, releaser.title)
            return peak_megabytes(process)


async def memory(peers: Peers, workloads: int = _ROLLOUTS) -> list[Row]:
    found = await _of_each(peers, partial(_megabytes, workloads))
    return _ratios(f"peak memory with {workloads:,} Rollouts", found, "MB")
