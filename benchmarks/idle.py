"""What Tidegate writes while nothing changes, with all three jobs in use."""

import asyncio
import collections
import json
from pathlib import Path

from benchmarks import contenders
from benchmarks.arena import arena, until_idle
from benchmarks.objects import deployment, source
from benchmarks.results import Row
from tidegate.sandbox.control_plane import MANIFESTS

_SECONDS = 60
_POLICY = Path(__file__).with_name("writes-policy.yaml")
_ROLLOUT = {
    "apiVersion": "tidegate.dev/v1alpha1",
    "kind": "Rollout",
    "metadata": {"name": "app"},
    "spec": {
        "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"},
        "strategy": {"canary": {"enableExtraWorkloadForCanary": True, "steps": [{"replicas": 1}]}},
    },
}


async def measure(_: contenders.Peers) -> list[Row]:
    async with arena(workloads=True, audit_policy=_POLICY) as here:
        kubectl, audit_log = here.plane.kubectl, here.plane.audit_log
        with contenders.tidegate(here.plane) as running:
            for example in "reload/app.yaml", "node-ports.yaml":
                kubectl.within("")("apply", "-f", MANIFESTS / "examples" / example)
            kubectl.apply(source("configmap/app"), deployment("app", ["configmap/app"]), _ROLLOUT)
            kubectl("wait", "rollout/app", "--for=jsonpath={.status.phase}=Healthy")
            kubectl.apply(source("configmap/app", seed=1))
            kubectl(
                "wait", "rollout/app", "--for=jsonpath={.status.canaryStatus.currentStepState}=StepPaused"
            )
            await until_idle(running.process)
            before = len(audit_log.read_text().splitlines())
            await asyncio.sleep(_SECONDS)
            lines = audit_log.read_text().splitlines()[before:]
    writes = collections.Counter(json.loads(line)["objectRef"]["resource"] for line in lines)
    figure = ", ".join(f"{count} to {resource}" for resource, count in writes.items())
    return [
        Row(f"API writes in {_SECONDS} idle seconds", figure, "the Lease alone", set(writes) == {"leases"})
    ]
