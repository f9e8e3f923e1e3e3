"""A protected namespace that grows, in which several measures can take turns."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import apps, contenders
from benchmarks.arena import NAMESPACE, Arena, arena, until_idle
from benchmarks.objects import source
from benchmarks.releaser import create_and_await_pods
from benchmarks.watching import watched
from cluster.resources import DEPLOYMENTS, DISRUPTION_BUDGETS, NAMESPACES, ROLLOUTS
from rules.api.policy import DEFAULT, KIND, PROTECT
from rules.api.spec import API_VERSION
from rules.api.status import status_of
from rules.kube.objects import Json
from rules.protect.shapes import rollout_name
from tests.servers import wait_for_crds
from tidegate.sandbox.process import Process

ROUTED_ONE_IN = 5


def app(number: int) -> Iterator[Json]:
    """One pod, a ConfigMap and a Service, as most charts have. Some also have an Ingress and a budget."""
    name = f"app{number}"
    workload, (service, ingress) = apps.workload(name, 1), apps.route(name)
    template = workload["spec"]["template"]
    template["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": name}}]
    for labels in template["metadata"]["labels"], service["spec"]["selector"]:
        labels["part-of"] = "shop"
    yield from (source(f"configmap/{name}"), service, workload)
    if number % ROUTED_ONE_IN == 0:
        yield ingress
        selector = workload["spec"]["selector"]
        yield apps.manifest(DISRUPTION_BUDGETS, name, {"selector": selector, "maxUnavailable": 1})


def policy(*checks: Json) -> Json:
    """One step, which waits for approval. No check dials the pods' made-up addresses."""
    spec = {
        "strategy": {"canary": {"steps": [{"replicas": "50%", "traffic": "20%", "pause": {}}]}},
        "analysis": {"interval": "5s", "checks": list(checks)},
    }
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": DEFAULT}, "spec": spec}


def rollout_of(deployment: str) -> str:
    return rollout_name(DEPLOYMENTS.kind, deployment)


def is_ready(rollout: Json | None) -> bool:
    return bool(rollout and (ready := status_of(rollout).condition("Ready")) and ready.status == "True")


@dataclass
class Protected:
    here: Arena
    process: Process
    names: list[str] = field(default_factory=list)

    async def grow_to(self, workloads: int) -> None:
        """Returns once each is protected, and the cluster is at rest."""
        objects = [obj for number in range(len(self.names), workloads) for obj in app(number)]
        self.names = apps.names(workloads)
        await create_and_await_pods(self.here, objects)
        async with watched(self.here.api, ROLLOUTS) as rollouts:
            await rollouts.until_each(list(map(rollout_of, self.names)), is_ready, "Ready")
        await until_idle(self.process)


@contextlib.asynccontextmanager
async def protected(*flags: str, audit_policy: Path | None = None) -> AsyncIterator[Protected]:
    """With no workload yet, and `tidegate run` with these flags."""
    async with arena(workloads=True, audit_policy=audit_policy) as here:
        with contenders.tidegate(here.plane, *flags) as running:
            wait_for_crds(here.plane.kubectl)
            await here.create([policy()])
            await here.api.merge_patch(NAMESPACES, "", NAMESPACE, {"metadata": {"labels": {PROTECT: "true"}}})
            yield Protected(here, running.process)
