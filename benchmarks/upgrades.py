"""Rollouts caused by Helm upgrades that change the config and the image together."""

import asyncio
import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import contenders
from benchmarks.arena import arena, until_idle
from benchmarks.objects import deployment, source
from benchmarks.results import Row
from tidegate.errors import Failure
from tidegate.sandbox.control_plane import ControlPlane
from tidegate.sandbox.programs import HELM, ensure_programs

_UPGRADES = 20
# Longer than Tidegate's settle time, so that a late second rollout would be counted.
_PAUSE = 3


def _upgrade(helm: Path, plane: ControlPlane, version: int) -> None:
    chart, app = plane.folder / "chart", deployment("app", ["configmap/app"])
    app["spec"]["template"]["spec"]["containers"][0]["image"] = f"app:{version}"
    (chart / "templates").mkdir(parents=True, exist_ok=True)
    (chart / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": "app", "version": "1.0.0"}))
    (chart / "templates" / "config.yaml").write_text(json.dumps(source("configmap/app", seed=version)))
    (chart / "templates" / "app.yaml").write_text(json.dumps(app))
    homes = {f"HELM_{home}_HOME": str(plane.folder / "helm") for home in ("CACHE", "CONFIG", "DATA")}
    command = [str(helm), f"--kubeconfig={plane.kubeconfig}", "upgrade", "--install", "app", str(chart)]
    done = subprocess.run(command, env=os.environ | homes, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"helm upgrade failed: {done.stderr}")


@contextlib.contextmanager
def _wave_with_webhook(plane: ControlPlane, program: Path) -> Iterator[contenders.Running]:
    with contenders.wave(plane, program, webhook=True) as wave, contenders.registered(plane, wave.url):
        yield wave


async def _rollouts(helm: Path, start: contenders.Start) -> int:
    rollouts = 0

    async def count() -> None:
        nonlocal rollouts
        async for _ in changes:
            rollouts += 1

    async with arena() as here:
        with start(here.plane) as running:
            _upgrade(helm, here.plane, 0)
            await until_idle(running.process)
            changes = await here.template_changes()
            async with asyncio.TaskGroup() as tasks:
                counting = tasks.create_task(count())
                for version in range(1, _UPGRADES + 1):
                    await asyncio.to_thread(_upgrade, helm, here.plane, version)
                    await asyncio.sleep(_PAUSE)
                counting.cancel()
    return rollouts


async def measure(peers: contenders.Peers) -> list[Row]:
    helm = await asyncio.to_thread(ensure_programs, HELM) / "helm"
    label = f"rollouts for {_UPGRADES} Helm upgrades"
    ours = await _rollouts(helm, contenders.tidegate)
    rows = [Row(f"{label}, Tidegate", str(ours), f"exactly {_UPGRADES}", ours == _UPGRADES)]
    starts = peers.starts()
    starts["Wave with its webhook"] = partial(_wave_with_webhook, program=peers.wave) if peers.wave else None
    for name, start in starts.items():
        rows.append(Row(f"{label}, {name}", str(await _rollouts(helm, start)) if start else "absent"))
    return rows
