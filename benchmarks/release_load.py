"""What Tidegate's releases cost the API server: one alone, 40 that wait, and 200 at once."""

import asyncio
import time
from collections.abc import Sequence

from benchmarks import apps
from benchmarks.api_requests import POLICY, RequestLog, Requests
from benchmarks.apps import Plan
from benchmarks.arena import NAMESPACE, Arena, arena, cpu_seconds, until_idle
from benchmarks.contenders import Peers
from benchmarks.releaser import Tidegate, create_and_await_pods
from benchmarks.results import Row, ratio
from benchmarks.watching import watched
from cluster.resources import PODS, ROLLOUTS, resource_for
from rules.kube.objects import Json, mappings_at
from tidegate.sandbox.process import Process

_TIDEGATE = Tidegate()
_ROUTES = {"with an Ingress": True, "with no route": False}
_MOST_READS, _ROUNDS = 40, 3
_WAITING, _WINDOW_SECONDS = 40, 20
AT_ONCE = 200


async def _seconds_to_first_pause(here: Arena, names: Sequence[str]) -> float:
    async with watched(here.api, ROLLOUTS) as rollouts:
        began = time.perf_counter()
        await _TIDEGATE.set_image(here, names, apps.NEW_IMAGE)
        await rollouts.until_each(names, _TIDEGATE.is_paused, "paused")
        return time.perf_counter() - began


async def _requests_to_first_pause(here: Arena, process: Process, name: str, plan: Plan) -> Requests:
    await _TIDEGATE.create_apps(here, [name], plan)
    await _TIDEGATE.adopt(here, [name], plan)
    await until_idle(process)
    log = RequestLog(here.plane.audit_log)
    log.take()
    await _seconds_to_first_pause(here, [name])
    # The write that reports the pause need not be the last request.
    await asyncio.sleep(1)
    return log.take()


async def first_pause(_: Peers) -> list[Row]:
    rows = []
    for label, routed in _ROUTES.items():
        async with arena(workloads=True, audit_policy=POLICY) as here, _TIDEGATE.running(here) as process:
            rounds = [
                await _requests_to_first_pause(here, process, name, Plan(routed=routed))
                for name in apps.names(_ROUNDS)
            ]
        worst = max(rounds, key=lambda requests: requests.reads)
        figure = f"{worst.reads}, beside {worst.total - worst.reads} writes"
        rows += [
            Row(
                f"reads to the first pause, {label}",
                figure,
                f"at most {_MOST_READS}",
                worst.reads <= _MOST_READS,
            ),
            Row("  all requests", worst.described()),
        ]
    return rows


def _is_blocked(rollout: Json) -> bool:
    conditions = mappings_at(rollout, "status", "conditions")
    return any(each["type"] == "Blocked" and each["status"] == "True" for each in conditions)


async def _window(here: Arena, log: RequestLog) -> tuple[Requests, float]:
    """Tidegate's requests, and the API server's use of a core in percent."""
    server = here.plane.processes["kube-apiserver"]
    log.take()
    before = cpu_seconds(server)
    await asyncio.sleep(_WINDOW_SECONDS)
    return log.take(), 100 * (cpu_seconds(server) - before) / _WINDOW_SECONDS


async def waiting(_: Peers) -> list[Row]:
    names, plan = apps.names(_WAITING), Plan()
    async with arena(workloads=True, audit_policy=POLICY) as here, _TIDEGATE.running(here) as process:
        log = RequestLog(here.plane.audit_log)
        await _TIDEGATE.create_apps(here, names, plan)
        await _TIDEGATE.adopt(here, names, plan)
        await until_idle(process)
        at_rest, load_at_rest = await _window(here, log)
        await _TIDEGATE.set_image(here, names, "never-ready")
        async with watched(here.api, ROLLOUTS) as rollouts:
            await rollouts.until_each(names, _is_blocked, "blocked by its pods")
        await asyncio.sleep(1)
        until_blocked = log.take()
        requests, load = await _window(here, log)
    rate = f"{requests.total / _WINDOW_SECONDS:.3g}"
    return [
        Row(f"requests a second while {_WAITING} releases wait", rate, "none", not requests.total),
        Row(f"  all in {_WINDOW_SECONDS} s", requests.described()),
        Row(f"  all in {_WINDOW_SECONDS} s with no release", at_rest.described()),
        Row("  each release, until it reports its pods", until_blocked.described(_WAITING)),
        ratio("the API server's CPU, to that with no release", load, load_at_rest, "% of a core"),
    ]


async def _until_quiet(here: Arena) -> None:
    await until_idle(here.plane.processes["stand-in"])
    await until_idle(here.plane.processes["kube-controller-manager"])


async def _seconds_without_tidegate(here: Arena, plan: Plan, count: int) -> tuple[float, float]:
    """Creates what the releases would, waits for its pods, and removes it again. The time and CPU time."""
    one_pod = Plan(replicas=1, routed=plan.routed)
    objects = [obj for name in apps.names(count, "plain") for obj in apps.app(name, one_pod)]
    await _until_quiet(here)
    began, before = time.perf_counter(), _control_plane_seconds(here)
    await create_and_await_pods(here, objects)
    seconds = time.perf_counter() - began, _control_plane_seconds(here) - before
    for obj in objects:
        await here.api.delete(
            resource_for(obj["apiVersion"], obj["kind"]), NAMESPACE, obj["metadata"]["name"]
        )
    async with watched(here.api, PODS) as pods:
        await pods.until(lambda: len(pods.values()) == count * plan.replicas, "the plain pods to go")
    return seconds


def _control_plane_seconds(here: Arena) -> float:
    return sum(map(cpu_seconds, here.plane.processes.values()))


async def at_once(_: Peers, workloads: int = AT_ONCE) -> list[Row]:
    rows, names = [], apps.names(workloads)
    for label, routed in _ROUTES.items():
        # The grace period is a wait by choice, which the plain Deployments do not make.
        plan = Plan(replicas=1, routed=routed, grace_seconds=0)
        async with arena(workloads=True) as here:
            await _TIDEGATE.create_apps(here, names, plan)
            plain, plain_used = await _seconds_without_tidegate(here, plan, workloads)
            async with _TIDEGATE.running(here) as process:
                await _TIDEGATE.adopt(here, names, plan)
                await _until_quiet(here)
                before = cpu_seconds(process), _control_plane_seconds(here)
                ours = await _seconds_to_first_pause(here, names)
                used = cpu_seconds(process) - before[0], _control_plane_seconds(here) - before[1]
        rows += [
            ratio(f"{workloads} releases {label}, to plain Deployments", ours, plain, "s", most=2),
            Row("  CPU time", f"Tidegate {used[0]:.3g} s, the control plane {used[1]:.3g} s"),
            Row("  CPU time of the plain Deployments", f"{plain_used:.3g} s"),
        ]
    return rows
