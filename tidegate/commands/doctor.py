"""`tidegate doctor`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import typer

from cluster.api import Api
from cluster.errors import ClusterError, Forbidden
from cluster.resources import ROLLOUTS, Resource
from rules.kube.objects import Json
from rules.text import printable
from tidegate.commands.options import Context, Format, Kubeconfig, Output, print_as
from tidegate.doctor.access import access
from tidegate.doctor.admission import admission
from tidegate.doctor.analysis import analysis
from tidegate.doctor.argocd import argocd
from tidegate.doctor.bypass import bypass
from tidegate.doctor.certificates import certificates
from tidegate.doctor.changes import changes
from tidegate.doctor.confinement import confinement
from tidegate.doctor.csi_rotation import csi_rotation
from tidegate.doctor.freeze import freeze
from tidegate.doctor.health import controller, other_reloaders, registration
from tidegate.doctor.policies import policies
from tidegate.doctor.protect import protect
from tidegate.doctor.reload import reload
from tidegate.doctor.result import Result
from tidegate.doctor.routers import routers
from tidegate.doctor.scripts import scripts
from tidegate.doctor.sources import sources
from tidegate.doctor.version import kubernetes_version
from tidegate.installation import Installation, OwnNamespace
from tidegate.terminal import say

Check = Callable[[Api, Installation], AsyncIterator[Result]]
_CHECKS: dict[str, Check] = {
    "version": kubernetes_version,
    "registration": registration,
    "certificates": certificates,
    "admission": admission,
    "controller": controller,
    "access": access,
    "confinement": confinement,
    "reload": reload,
    "bypass": bypass,
    "freeze": freeze,
    "changes": changes,
    "protect": protect,
    "analysis": analysis,
    "sources": sources,
    "routers": routers,
    "argocd": argocd,
    "scripts": scripts,
    "csi-rotation": csi_rotation,
    "policies": policies,
    "rivals": other_reloaders,
}
_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "red"}


def doctor(
    namespace: OwnNamespace = "",
    kubeconfig: Kubeconfig = "",
    context: Context = "",
    output: Output = Format.text,
) -> None:
    """Check that Tidegate is registered, trusted, reached, leading and permitted. Exits 1 if not."""
    results = asyncio.run(_examine(kubeconfig, context, namespace))
    healthy = all(result.status != "failed" for _, result in results)
    if output is not Format.text:
        checks = [{"check": check, **asdict(result)} for check, result in results]
        print_as(output, {"healthy": healthy, "checks": checks})
    else:
        for check, result in results:
            say(f"{result.status:<8} {check:<13} {printable(result.message)}", _STYLES[result.status])
            if result.cure:
                say(f"{'':<22} {printable(result.cure)}")
    raise typer.Exit(0 if healthy else 1)


@dataclass(frozen=True)
class _ListingOnce(Api):
    """Several checks go through every Rollout."""

    lists: dict[Resource, asyncio.Task[Sequence[Json]]] = field(default_factory=dict)

    async def list(self, resource: Resource, namespace: str = "", **options: Any) -> Sequence[Json]:
        if resource != ROLLOUTS or namespace or options != {"optional": True}:
            return await super().list(resource, namespace, **options)
        if resource not in self.lists:
            self.lists[resource] = asyncio.create_task(super().list(resource, **options))
        return await self.lists[resource]


async def _examine(kubeconfig: str, context: str, namespace: str) -> list[tuple[str, Result]]:
    async with _ListingOnce.connect(kubeconfig, context) as api:
        found = await Installation.find(api, namespace)
        gathered = await asyncio.gather(*(_run(check, api, found) for check in _CHECKS.values()))
    return [(name, result) for name, results in zip(_CHECKS, gathered, strict=True) for result in results]


async def _run(check: Check, api: Api, found: Installation) -> list[Result]:
    try:
        return [result async for result in check(api, found)]
    except ClusterError as error:
        cure = "Run this as a cluster administrator." if isinstance(error, Forbidden) else "Run this again."
        return [Result("failed", f"could not be checked: {error}", cure)]
