"""A fresh control plane for each measure, and readings of the processes on it."""

import asyncio
import contextlib
import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from pathlib import Path

from cluster.api import Api
from cluster.resources import DEPLOYMENTS, resource_for
from rules.kube.objects import Json
from tidegate.errors import Failure
from tidegate.sandbox.control_plane import ControlPlane
from tidegate.sandbox.process import Process

NAMESPACE = "default"


@dataclass(frozen=True)
class Arena:
    plane: ControlPlane
    api: Api

    async def create(self, objects: Iterable[Json]) -> None:
        remaining = iter(objects)

        async def work() -> None:
            for obj in remaining:
                await self.api.create(resource_for(obj["apiVersion"], obj["kind"]), obj)

        await asyncio.gather(*(work() for _ in range(8)))

    def plane_cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.plane.processes.values()))

    async def template_changes(self) -> AsyncIterator[str]:
        """Each Deployment's name whenever its pod template changes, from the moment of this call."""
        templates: dict[str, Json] = {}
        async for page in self.api.pages(DEPLOYMENTS, NAMESPACE):
            templates |= {each["metadata"]["name"]: each["spec"]["template"] for each in page["items"]}
        return self._changes(templates, page["metadata"]["resourceVersion"])

    async def _changes(self, templates: dict[str, Json], version: str) -> AsyncIterator[str]:
        while True:
            async with contextlib.aclosing(self.api.watch(DEPLOYMENTS, NAMESPACE, version)) as events:
                async for kind, obj in events:
                    version, name = obj["metadata"]["resourceVersion"], obj["metadata"].get("name")
                    if kind == "MODIFIED" and templates[name] != obj["spec"]["template"]:
                        templates[name] = obj["spec"]["template"]
                        yield name


@contextlib.asynccontextmanager
async def arena(*, workloads: bool = False, audit_policy: Path | None = None) -> AsyncIterator[Arena]:
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-bench-") as folder,
        ControlPlane(Path(folder), workloads=workloads, audit_policy=audit_policy) as plane,
    ):
        async with Api.connect(str(plane.kubeconfig)) as api:
            yield Arena(plane, api)


def peak_megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) * 1024 / 10**6


def cpu_seconds(process: Process) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def until_idle(process: Process) -> None:
    """Returns once the process has used next to no CPU for three seconds."""
    before = -1.0
    while (now := cpu_seconds(process)) - before > 0.03:
        before = now
        await asyncio.sleep(3)
    if not process.running:
        raise Failure(f"{process.log.stem} has ended:\n{process.log.read_text()[-2000:]}")
