"""Labels a namespace full of running workloads, lets it rest, and takes the label off."""

import asyncio
import contextlib
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from benchmarks import apps, contenders
from benchmarks.api_requests import POLICY, RequestLog, Requests
from benchmarks.arena import NAMESPACE, Arena, arena, cpu_seconds, peak_megabytes, until_idle
from benchmarks.protected import app, is_ready, rollout_of
from benchmarks.releaser import create_and_await_pods
from benchmarks.results import Row
from benchmarks.watching import watched
from cluster.resources import (
    CONFIG_MAPS,
    CONTROLLER_REVISIONS,
    DEPLOYMENTS,
    NAMESPACES,
    REPLICA_SETS,
    ROLLOUTS,
)
from rules.api.policy import PROTECT
from rules.kube.objects import Json, annotations_of, labels_of, name_of
from tidegate.errors import Failure
from tidegate.sandbox.process import Process

WORKLOADS, IDLE_SECONDS = 1000, 60
_MOST_SECONDS = 60


@dataclass
class Cost:
    """`seconds` is until the work shows as done. The rest is counted until Tidegate is idle again."""

    seconds: float = 0
    # The last of those, in which only copies of config were left to delete.
    copy_seconds: float = 0
    own_cpu: float = 0
    plane_cpu: float = 0
    requests: Requests = field(default_factory=lambda: Requests(Counter()))
    reviews: int = 0


@dataclass(frozen=True)
class Figures:
    explain_seconds: float
    labelling: Cost
    idle: Cost
    unlabelling: Cost
    megabytes: tuple[float, float]
    errors: int


class _Log(RequestLog):
    def _counts(self, event: Json) -> bool:
        """Before a silent watch is opened again, a list of one object tells whether etcd was restored."""
        return super()._counts(event) and not event["requestURI"].endswith("limit=1")


def _logged(process: Process) -> list[Json]:
    return [json.loads(line) for line in process.log.read_text().split("\n")[:-1] if line.startswith("{")]


@dataclass(frozen=True)
class _Trial:
    here: Arena
    process: Process
    names: list[str]
    log: RequestLog

    def _used(self) -> tuple[float, float, int]:
        reviews = sum(line["event"] == "admission" for line in _logged(self.process))
        return cpu_seconds(self.process), sum(map(cpu_seconds, self.here.plane.processes.values())), reviews

    @contextlib.asynccontextmanager
    async def _costing(self) -> AsyncIterator[Cost]:
        cost, before, began = Cost(), self._used(), time.perf_counter()
        yield cost
        cost.seconds, plane = time.perf_counter() - began, self._used()[1]
        await until_idle(self.process)
        own, _, reviews = self._used()
        cost.own_cpu, cost.plane_cpu, cost.reviews = own - before[0], plane - before[1], reviews - before[2]
        cost.requests = self.log.take()

    async def _set_label(self, word: str | None) -> None:
        await self.here.api.merge_patch(NAMESPACES, "", NAMESPACE, {"metadata": {"labels": {PROTECT: word}}})

    @property
    def _rollouts(self) -> list[str]:
        return list(map(rollout_of, self.names))

    def explain(self) -> float:
        began, done = (
            time.perf_counter(),
            self.here.plane.tidegate("explain", f"ns/{NAMESPACE}", "-o", "json"),
        )
        if done.returncode or len(json.loads(done.stdout)["protection"]["workloads"]) != len(self.names):
            raise Failure(f"explain did not tell of every workload: {done.stderr}")
        return time.perf_counter() - began

    async def label(self) -> Cost:
        """Protected: the Rollout is Ready, the template is recorded, and the config has its copy."""
        api, count = self.here.api, len(self.names)
        async with (
            watched(api, ROLLOUTS) as rollouts,
            watched(api, CONTROLLER_REVISIONS) as records,
            watched(api, CONFIG_MAPS) as config,
        ):
            with_copies = len(config.values()) + count
            async with self._costing() as cost:
                await self._set_label("true")
                await rollouts.until_each(self._rollouts, is_ready, "Ready")
                await records.until(lambda: len(records.values()) == count, "the records")
                await config.until(lambda: len(config.values()) == with_copies, "the copies")
        return cost

    async def rest(self, seconds: float) -> Cost:
        """An annotation makes the engine look at each Rollout, as it does by itself every ten minutes."""
        patch = {"metadata": {"annotations": {"looked-at": "again"}}}
        async with self._costing() as cost:
            await asyncio.sleep(seconds)
            for name in self._rollouts:
                await self.here.api.merge_patch(ROLLOUTS, NAMESPACE, name, patch)
        return cost

    async def unlabel(self) -> Cost:
        api = self.here.api
        async with (
            watched(api, ROLLOUTS) as rollouts,
            watched(api, CONTROLLER_REVISIONS) as records,
            watched(api, DEPLOYMENTS) as workloads,
            watched(api, CONFIG_MAPS) as config,
            self._costing() as cost,
        ):
            await self._set_label(None)
            await workloads.until_each(self.names, _is_unmarked, "without marks")
            await rollouts.until(lambda: not rollouts.values(), "the Rollouts to go")
            await records.until(lambda: not records.values(), "the records to go")
            began = time.perf_counter()
            await config.until_each(list(map(name_of, config.values())), _is_unmarked, "deleted")
            cost.copy_seconds = time.perf_counter() - began
        return cost


def _is_unmarked(obj: Json) -> bool:
    return not any("tidegate.dev/" in key for key in (*labels_of(obj), *annotations_of(obj)))


async def run(workloads: int, idle_seconds: float) -> Figures:
    async with arena(workloads=True, audit_policy=POLICY) as here:
        await create_and_await_pods(here, [obj for number in range(workloads) for obj in app(number)])
        await until_idle(here.plane.processes["kube-controller-manager"])
        # Copies would otherwise outlast the label by five minutes.
        with contenders.tidegate(here.plane, "--snapshot-grace=1s") as running:
            process = running.process
            await until_idle(process)
            trial = _Trial(here, process, apps.names(workloads), _Log(here.plane.audit_log))
            trial.log.take()
            explained, before = trial.explain(), peak_megabytes(process)
            costs = await trial.label(), await trial.rest(idle_seconds), await trial.unlabel()
            errors = sum(line["level"] == "error" for line in _logged(process))
            figures = Figures(explained, *costs, (before, peak_megabytes(process)), errors)
        if len(await here.api.list(REPLICA_SETS, NAMESPACE)) != workloads:
            raise Failure("the label restarted a workload")
    return figures


def _rows(cost: Cost, workloads: int) -> list[Row]:
    cpu = f"Tidegate {cost.own_cpu:.1f} s, the control plane {cost.plane_cpu:.1f} s"
    return [
        Row("  CPU time", cpu),
        Row(
            "  requests for each",
            f"{cost.requests.total / workloads:.1f}: {cost.requests.described(workloads)}",
        ),
        Row("  reviews for each", f"{cost.reviews / workloads:.2g}"),
    ]


async def measure(_: object, workloads: int = WORKLOADS, idle_seconds: float = IDLE_SECONDS) -> list[Row]:
    found = await run(workloads, idle_seconds)
    seconds, idle = found.labelling.seconds, found.idle.requests
    target = (
        (f"at most {_MOST_SECONDS} s", seconds <= _MOST_SECONDS) if workloads == WORKLOADS else ("", None)
    )
    return [
        Row(f"protecting {workloads:,} workloads", f"{seconds:.1f} s", *target),
        *_rows(found.labelling, workloads),
        Row(
            f"requests in {idle_seconds:g} idle seconds and a resync",
            idle.described(),
            "none",
            not idle.total,
        ),
        Row("  CPU time", f"Tidegate {found.idle.own_cpu:.1f} s"),
        Row("taking the label off", f"{found.unlabelling.seconds:.1f} s"),
        Row("  of which only the copies were left", f"{found.unlabelling.copy_seconds:.1f} s"),
        *_rows(found.unlabelling, workloads),
        Row("explain ns, before the label", f"{found.explain_seconds:.1f} s"),
        Row("peak memory", "{:.0f} MB before the label, {:.0f} MB in all".format(*found.megabytes)),
        Row("errors in the log", str(found.errors), "none", not found.errors),
    ]
