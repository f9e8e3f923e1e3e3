"""The wall time of every command and of the dashboard's answers, with kubectl's nearest command beside it."""

import asyncio
import contextlib
import json
import os
import shlex
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp

from benchmarks.arena import NAMESPACE
from benchmarks.protected import Protected, app, protected, rollout_of
from benchmarks.results import Row
from benchmarks.watching import watched
from cluster.resources import DEPLOYMENTS, ROLLOUTS
from rules.api.status import StepState, status_of
from rules.kube.objects import Json
from tests.node_ports.clouds import fakes, setups
from tests.servers import Server
from tidegate.cli import COMMANDS, load_command
from tidegate.errors import Failure
from tidegate.sandbox.control_plane import MANIFESTS, TIDEGATE
from tidegate.terminal import say

FEW, WORKLOADS = 10, 1000
_TO_CONVERT = Path(__file__).parent.parent / "tests/rollouts/convert/argo.yaml"
_PATCH = """patch deploy/{app} -p '{{"metadata": {{"labels": {{"at": "{now}"}}}}}}'"""
_PARSE = "label --local -o name a=b -f "
# Each command's line, and kubectl's. These need no release, and leave things as they were.
_AT_REST = {
    "--help": "--help",
    "completion bash": "completion bash",
    # The rest of its time is a control plane's, which has nothing to do with this one.
    "demo --help": "",
    "lint {manifests}": _PARSE + "{manifests}",
    "plan {planned}": _PARSE + "{planned}",
    "convert {argo}": _PARSE + "{argo}",
    "audit {audit}": "",
    "explain deploy/{app}": "describe deploy/{app}",
    "explain svc/{app}": "describe svc/{app}",
    "explain ns/default": "get deployments,services,ingresses,rollouts",
    "doctor": "get deployments,rollouts -A",
    "rollout list": "get rollouts",
    "rollout wait --timeout 2m": "get rollouts",
    "freeze --reason test": "annotate --overwrite ns/default at={now}",
    "thaw": "annotate --overwrite ns/default at={now}",
    "bypass deploy/{app} --reason test": _PATCH,
    "bypass deploy/{app} --off": _PATCH,
    "cloud resolve openstack:subnet/front": "",
    "cloud api-ingress --cloud gce --cluster shop": "",
    "cloud subnets create back --network shop --cidr 10.5.1.0/28": "",
    "cloud subnets list": "",
    "cloud subnets delete back": "",
}
_PAUSED = {
    "rollout status deploy/{app}": "rollout status --watch=false deploy/{app}",
    "rollout check deploy/{app}": "",
    "rollout history deploy/{app}": "rollout history deploy/{app}",
    "changes": "events",
}
_ABORT, _RETRY, _APPROVE, _UNDO, _RESTART = (
    {f"rollout {verb} deploy/{{app}}": _PATCH} for verb in ("abort", "retry", "approve", "undo", "restart")
)
_PROMOTE = {"rollout promote --full deploy/{app}": _PATCH}
_ONCE = {"bypass -A --force --reason test": "", "bypass -A --off": ""}
_UNINSTALL = {"uninstall --yes": ""}
_SERVERS = ("webhook", "controller", "run")
_PAGES = {
    "session": "get namespaces",
    "releases": "get rollouts -A",
    "releases/default/{rollout}": "describe rollouts/{rollout}",
    "workloads": "get deployments,statefulsets,daemonsets,cronjobs,jobs -A",
    "workloads/default/deployment/{app}": "describe deploy/{app}",
    "changes": "events -A",
}


def untimed() -> list[str]:
    """The commands that the command line has, and no line here runs."""

    def paths(path: str, command: Any) -> Iterator[str]:
        inner = getattr(command, "commands", {})
        yield from (each for name in inner for each in paths(f"{path} {name}", inner[name]))
        yield from [] if inner else [path]

    tables = _AT_REST, _PAUSED, _ABORT, _RETRY, _APPROVE, _UNDO, _PROMOTE, _RESTART, _ONCE, _UNINSTALL
    lines = [*(line for table in tables for line in table), *_SERVERS, "dashboard"]
    every = (path for name in COMMANDS for path in paths(name, load_command(name)))
    return [path for path in every if not any(f"{line} ".startswith(f"{path} ") for line in lines)]


@dataclass
class Times:
    ours: list[float] = field(default_factory=list)
    kubectl: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        ours = median(self.ours)
        return f"{ours:.2f} s" + (f" ({ours / median(self.kubectl):.1f}x)" if self.kubectl else "")


@contextlib.contextmanager
def _environment(folder: Path) -> Iterator[dict[str, str]]:
    """With the clouds' SDKs pointed at fakes on loopback."""
    with fakes.serving(fakes.FakeGce()) as gce, fakes.serving(fakes.FakeOpenStack()) as openstack:
        network = openstack.add("networks", name="shop")
        openstack.add("subnets", name="front", cidr="10.5.0.0/28", network_id=network)
        own = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith(setups.SDK_VARIABLES) or name.lower().endswith("_proxy"))
        }
        yield (
            own
            | setups.gce_environment(gce.url, folder)
            | setups.openstack_environment(openstack.url, folder)
        )


class _Trial:
    """Each line is run once for each of `subjects`."""

    def __init__(self, site: Protected, env: dict[str, str], subjects: Sequence[str]) -> None:
        self.times = defaultdict[str, Times](Times)
        self._site, self._plane, self._api, self._subjects = site, site.here.plane, site.here.api, subjects
        self._env = env | {"KUBECONFIG": str(self._plane.kubeconfig), "HOME": str(self._plane.folder)}
        manifests = self._plane.folder / "manifests.yaml"
        objects = (obj for number in range(len(site.names)) for obj in app(number))
        manifests.write_text("".join(f"---\n{json.dumps(obj, indent=1)}\n" for obj in objects))
        self._files = {
            "manifests": manifests,
            "planned": MANIFESTS / "examples/planned-rollout.yaml",
            "argo": _TO_CONVERT,
            "audit": self._plane.audit_log,
        }

    async def run(self) -> None:
        # It fills kubectl's cache of discovery, which a user has.
        await self._seconds([self._plane.kubectl.program], "get rollouts/{rollout}", self._subjects[0])
        await self._time(_AT_REST)
        await self._release("app:2")
        await self._time(_PAUSED)
        await self._dashboard()
        await self._time(_ABORT, until=lambda rollout: not status_of(rollout).release)
        await self._time(_RETRY, until=_is_paused)
        await self._time(_APPROVE, until=_has_ended)
        await self._time(
            _UNDO, until=lambda rollout: len(status_of(rollout).history) > 2 and _has_ended(rollout)
        )
        await self._release("app:3")
        await self._time(_PROMOTE, until=_has_ended)
        await self._time(_RESTART, until=lambda rollout: not status_of(rollout).restart)
        await self._time(_ONCE, runs=1)
        self._servers()
        await self._time(_UNINSTALL, runs=1)

    async def _time(
        self, lines: dict[str, str], *, until: Callable[[Json], object] | None = None, runs: int | None = None
    ) -> None:
        for subject in self._subjects[:runs]:
            for line, nearest in lines.items():
                self.times[line].ours.append(await self._seconds(TIDEGATE, line, subject))
                await self._time_kubectl(line, nearest, subject)
        self._tell(*lines)
        if until:
            await self._until(until, f"at rest after {next(iter(lines))}")

    async def _time_kubectl(self, line: str, nearest: str, subject: str) -> None:
        if nearest:
            self.times[line].kubectl.append(
                await self._seconds([self._plane.kubectl.program], nearest, subject)
            )

    def _tell(self, *lines: str) -> None:
        for line in lines:
            say(f"{len(self._site.names):,} workloads: {line}: {self.times[line]}", stderr=True)

    def _filled(self, line: str, subject: str) -> str:
        files = {name: shlex.quote(str(path)) for name, path in self._files.items()}
        return line.format(app=subject, rollout=rollout_of(subject), now=time.time_ns(), **files)

    async def _start(self, *command: str | Path) -> asyncio.subprocess.Process:
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        return await asyncio.create_subprocess_exec(
            *command, env=self._env, stdin=nothing, stdout=pipe, stderr=pipe
        )

    async def _seconds(self, program: Sequence[str | Path], line: str, subject: str) -> float:
        began = time.perf_counter()
        child = await self._start(*program, *shlex.split(self._filled(line, subject)))
        said = b"".join(await child.communicate()).decode()
        if child.returncode:
            raise Failure(f"`{line}` ended with status {child.returncode}:\n{said[-2000:]}")
        return time.perf_counter() - began

    async def _release(self, image: str) -> None:
        for name in self._subjects:
            containers = (await self._api.get(DEPLOYMENTS, NAMESPACE, name))["spec"]["template"]["spec"]
            changed = {"containers": [each | {"image": image} for each in containers["containers"]]}
            await self._api.merge_patch(
                DEPLOYMENTS, NAMESPACE, name, {"spec": {"template": {"spec": changed}}}
            )
        await self._until(_is_paused, "paused")

    async def _until(self, holds: Callable[[Json], object], what: str) -> None:
        async with watched(self._api, ROLLOUTS) as rollouts:
            await rollouts.until_each(list(map(rollout_of, self._subjects)), holds, what)

    async def _dashboard(self) -> None:
        async with self._opened_dashboard() as (url, session):
            for page, nearest in _PAGES.items():
                for subject in self._subjects:
                    began = time.perf_counter()
                    async with session.get(f"{url}api/{self._filled(page, subject)}") as answer:
                        if (body := await answer.text()) and answer.status != 200:
                            raise Failure(f"the dashboard answered {page} with {answer.status}: {body}")
                    self.times[f"dashboard: {page}"].ours.append(time.perf_counter() - began)
                    await self._time_kubectl(f"dashboard: {page}", nearest, subject)
                self._tell(f"dashboard: {page}")

    @contextlib.asynccontextmanager
    async def _opened_dashboard(self) -> AsyncIterator[tuple[str, aiohttp.ClientSession]]:
        began, child = time.perf_counter(), await self._start(*TIDEGATE, "dashboard")
        try:
            assert child.stdout is not None
            url, _, token = (await child.stdout.readline()).decode().strip().partition("#token=")
            if not token:
                raise Failure(f"the dashboard printed no link: {(await child.communicate())[1].decode()}")
            self.times["dashboard, until its link"].ours.append(time.perf_counter() - began)
            async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session:
                yield url, session
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()

    def _servers(self) -> None:
        self._site.process.stop()
        for command in _SERVERS:
            began = time.perf_counter()
            with Server(self._plane, command=command) as server:
                self.times[f"{command}, until ready"].ours.append(time.perf_counter() - began)
                server.stop()
            self._tell(f"{command}, until ready")


def _is_paused(rollout: Json) -> bool:
    return bool((status := status_of(rollout)).release and status.current_step_state == StepState.PAUSED)


def _has_ended(rollout: Json) -> bool:
    return not status_of(rollout).release


async def times_in(site: Protected, runs: int) -> dict[str, Times]:
    """It uninstalls Tidegate, so another measure on the same site must come first."""
    with _environment(site.here.plane.folder) as env:
        trial = _Trial(site, env, site.names[:runs])
        await trial.run()
    return trial.times


async def measure(_: object, workloads: int = WORKLOADS, runs: int = 3) -> list[Row]:
    found = {}
    for size in sorted({min(FEW, workloads), workloads}):
        async with protected(audit_policy=MANIFESTS / "audit-policy.yaml") as site:
            await site.grow_to(size)
            found[size] = await times_in(site, runs)
    slowest_first = sorted(found[workloads], key=lambda line: -median(found[workloads][line].ours))
    heading = Row("workloads", " | ".join(f"{size:,}" for size in found) + "; in brackets, to kubectl")
    rows = [Row(line, " | ".join(str(times[line]) for times in found.values())) for line in slowest_first]
    return [heading, *rows, Row("commands not timed", ", ".join(untimed()) or "none", "none", not untimed())]
