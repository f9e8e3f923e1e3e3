"""The memory of `tidegate run` in a large cluster, with every feature on, through an hour of churn."""

import asyncio
import contextlib
import re
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path

from aiohttp import web

from benchmarks import large_cluster
from benchmarks.arena import Arena, arena, cpu_seconds, peak_megabytes
from benchmarks.churn import Churn, create
from benchmarks.large_cluster import App
from benchmarks.protected import is_ready, policy
from benchmarks.results import Row, ratio
from cluster.resources import DEPLOYMENTS, ROLLOUTS, Resource
from rules.config.workload import state_text_of
from rules.kube.objects import Json, dig, name_of
from tests.servers import Server, wait_for_crds
from tidegate.errors import Failure
from tidegate.features import FEATURES
from tidegate.sandbox.control_plane import answers
from tidegate.sandbox.process import free_port
from tidegate.terminal import say

WORKLOADS, CHURN_SECONDS = 10_000, 3600
_SAMPLES, _PRINTED_ONE_IN = 360, 6
_MOST_MEGABYTES, _MOST_GROWTH = 300, 1.02
# For one namespace, or for a start.
_SETTLE_SECONDS = 900
_WRITERS = 8


@contextlib.asynccontextmanager
async def receiver() -> AsyncIterator[tuple[str, Counter[str]]]:
    """Takes the notifications and answers the checks. Yields its URL, and its requests by method."""
    requests: Counter[str] = Counter()

    async def answer(request: web.BaseRequest) -> web.Response:
        requests[request.method] += 1
        return web.Response()

    runner, port = web.ServerRunner(web.Server(answer)), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}", requests
    finally:
        await runner.cleanup()


def every_feature(url: str) -> list[str]:
    return [
        *(f"--{feature.name}" for feature in FEATURES),
        "--guard-sources=warn",
        f"--scripted-kinds={large_cluster.SCRIPTED_KIND}",
        f"--metric-sources=gate={url}",
        f"--notify-url={url}",
    ]


def _resident_megabytes(pid: int) -> float:
    """With its children, which run scripts. One that has yet to start its program shows its parent's."""
    kilobytes, own = 0, Path(f"/proc/{pid}/cmdline").read_bytes()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_other = (folder / "cmdline").read_bytes() != own
            status = (folder / "status").read_text(errors="replace")
            if folder.name == str(pid) or (is_other and f"\nPPid:\t{pid}\n" in status):
                kilobytes += sum(map(int, re.findall(r"VmRSS:\s+(\d+) kB", status)))
    return kilobytes * 1024 / 10**6


def _tell(what: str) -> None:
    say(f"{time.strftime('%H:%M:%S')} {what}", stderr=True)


async def _create_all(here: Arena, groups: Iterable[Sequence[Json]], what: str) -> None:
    remaining = iter(groups)
    await asyncio.gather(
        *(create(here.api, (obj for group in remaining for obj in group)) for _ in range(_WRITERS))
    )
    _tell(f"created the {what}")


async def _until_all(
    here: Arena, resource: Resource, wanted: Iterable[tuple[str, str]], holds: Callable[[Json], bool]
) -> None:
    names: dict[str, set[str]] = {}
    for namespace, name in wanted:
        names.setdefault(namespace, set()).add(name)
    for namespace, behind in names.items():
        deadline = time.monotonic() + _SETTLE_SECONDS
        while behind := behind - set(map(name_of, filter(holds, await here.api.list(resource, namespace)))):
            if time.monotonic() > deadline:
                found = await here.api.find(resource, namespace, min(behind))
                raise Failure(f"{resource.kind} {namespace}/{min(behind)} never settled: {found}")
            await asyncio.sleep(3)
    _tell(f"the {resource.plural} have settled")


def _is_followed(deployment: Json) -> bool:
    return bool(state_text_of(deployment) and dig(deployment, "status", "observedGeneration"))


def _require_running(server: Server) -> None:
    server.process.wait_until(lambda: True, "nothing")


async def _restart(server: Server) -> None:
    """The next process has to list it all."""
    server.stop()
    server.start(wait=False)
    deadline = time.monotonic() + _SETTLE_SECONDS
    while not answers(f"{server.metrics_url}/readyz", None):
        _require_running(server)
        if time.monotonic() > deadline:
            raise Failure(f"Tidegate was not ready {_SETTLE_SECONDS} s after its restart")
        await asyncio.sleep(0.5)
    _tell(f"restarted: {_resident_megabytes(server.process.pid):.1f} MB")


async def _sample(server: Server, churn: Churn, seconds: float) -> list[float]:
    samples, began = list[float](), time.monotonic()
    for number in range(1, _SAMPLES + 1):
        await asyncio.sleep(began + seconds * number / _SAMPLES - time.monotonic())
        _require_running(server)
        samples.append(_resident_megabytes(server.process.pid))
        if number % _PRINTED_ONE_IN == 0:
            _tell(
                f"{time.monotonic() - began:.0f} s: {statistics.median(samples[-_PRINTED_ONE_IN:]):.1f} MB, "
                f"{cpu_seconds(server.process):.0f} s of CPU, {churn.done.total():,} pieces of work done"
            )
    return samples


async def _fill_with_sources(here: Arena, apps: Sequence[App]) -> None:
    """Before Tidegate and the workload controllers start, which would each hear of every one."""
    await create(here.api, large_cluster.script_objects())
    namespaces = {app.namespace: app.is_protected for app in apps}.items()
    groups = (large_cluster.namespace_objects(name, is_protected=label) for name, label in namespaces)
    await _create_all(here, groups, "namespaces")
    await _create_all(here, map(App.sources, apps), "sources")
    here.plane.start_workload_controllers()


async def _fill_with_workloads(here: Arena, apps: Sequence[App]) -> None:
    wait_for_crds(here.plane.kubectl)
    await create(here.api, [policy(large_cluster.GATE)])
    await _create_all(here, map(App.workload_objects, apps), "workloads")
    await _until_all(here, ROLLOUTS, ((app.namespace, app.rollout) for app in apps if app.rollout), is_ready)
    await _until_all(here, DEPLOYMENTS, ((app.namespace, app.name) for app in apps), _is_followed)


async def measure(_: object, workloads: int = WORKLOADS, churn_seconds: float = CHURN_SECONDS) -> list[Row]:
    apps = large_cluster.apps_of(workloads)
    async with arena() as here, receiver() as (url, requests):
        await _fill_with_sources(here, apps)
        with Server(here.plane, *every_feature(url)) as server:
            await _fill_with_workloads(here, apps)
            while_filled = peak_megabytes(server.process)
            _tell(f"filled: a peak of {while_filled:.1f} MB")
            await _restart(server)
            churn = Churn(here.api, apps)
            samples, _none = await asyncio.gather(
                _sample(server, churn, churn_seconds), churn.run(churn_seconds)
            )
            peak = max(peak_megabytes(server.process), *samples)
            errors = [line for line in server.log_lines() if line["level"] == "error"]
    for line in errors[:5]:
        say(str(line), stderr=True)
    work = {**churn.done, "checks": requests["GET"], "notifications": requests["POST"]}
    sixth, target = _SAMPLES // 6, f"under {_MOST_MEGABYTES} MB"
    medians = [statistics.median(samples[start : start + sixth]) for start in range(0, _SAMPLES, sixth)]
    return [
        Row("workloads", f"{len(apps):,}, with {sum(bool(app.rollout) for app in apps):,} Rollouts"),
        Row(
            "peak memory as the cluster fills",
            f"{while_filled:.0f} MB",
            target,
            while_filled < _MOST_MEGABYTES,
        ),
        Row("peak memory from a restart through the churn", f"{peak:.0f} MB", target, peak < _MOST_MEGABYTES),
        Row(
            f"median of each sixth of {churn_seconds:g} s",
            ", ".join(f"{each:.1f}" for each in medians) + " MB",
        ),
        ratio(
            "memory in the churn's last sixth to its second", medians[5], medians[1], "MB", most=_MOST_GROWTH
        ),
        Row(
            "work seen done",
            ", ".join(f"{n:,} {what}" for what, n in work.items()),
            "some of each",
            all(work.values()),
        ),
        Row("work that failed", str(len(churn.failures)), "none", not churn.failures),
        Row("errors in the log", str(len(errors)), "none", not errors),
    ]
