"""Runs Argo Rollouts, Flagger and Kruise Rollouts with the same app and steps, and no leader election."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence

import yaml
from aiohttp import web

from benchmarks import apps
from benchmarks.apps import Plan
from benchmarks.arena import NAMESPACE, Arena
from benchmarks.contenders import Build, Peers, started
from benchmarks.releaser import KruiseStyle, Releaser
from cluster.resources import DEPLOYMENTS, resource_for
from rules.kube.objects import Json, dig, name_of
from tests.servers import wait_for_crds
from tidegate.errors import Failure
from tidegate.sandbox.process import Process, free_port

_UNTHROTTLED = 1000


def documents(build: Build, pattern: str) -> list[Json]:
    if not (files := sorted(build.source.glob(pattern))):
        raise Failure(f"{build.source} has no {pattern}; give the folder of {build.program.name}'s source")
    return [each for file in files for each in yaml.load_all(file.read_bytes(), yaml.CSafeLoader) if each]


class _Peer(Releaser):
    def __init__(self, build: Build) -> None:
        self._build = build

    @contextlib.contextmanager
    def _started(
        self, here: Arena, objects: list[Json], flags: Sequence[str], port: int, *variables: str
    ) -> Iterator[Process]:
        kubectl = here.plane.kubectl
        kubectl.send("apply", "--server-side", "--force-conflicts", objects=objects)
        wait_for_crds(kubectl)
        # Kruise reads its Lua scripts from the working directory. A GOGC of ours must not inflate a peer.
        env = [
            "env",
            f"--chdir={self._build.source}",
            "--unset=GOGC",
            f"POD_NAMESPACE={NAMESPACE}",
            *variables,
        ]
        with started(
            here.plane, self._build.program.name, [*env, self._build.program, *flags], port
        ) as process:
            yield process


class ArgoRollouts(_Peer):
    """Its Rollout holds the template in place of a Deployment, and its user makes the canary Service."""

    title = "Argo Rollouts"
    resource = template_holder = resource_for("argoproj.io/v1alpha1", "Rollout")

    @contextlib.asynccontextmanager
    async def running(self, here: Arena, *, throttled: bool = True) -> AsyncIterator[Process]:
        port = free_port()
        flags = [f"--healthzPort={port}", f"--metricsPort={free_port()}", "--leader-elect=false"]
        flags += [] if throttled else [f"--qps={_UNTHROTTLED}", f"--burst={_UNTHROTTLED}"]
        with self._started(here, documents(self._build, "manifests/crds/*-crd.yaml"), flags, port) as process:
            yield process

    def app(self, name: str, plan: Plan) -> list[Json]:
        return [*apps.route(name), apps.service(f"{name}-canary", name)]

    def rollout(self, name: str, plan: Plan) -> Json:
        pause = {"duration": plan.pause_seconds} if plan.pause_seconds else {}
        canary = {
            "stableService": name,
            "canaryService": f"{name}-canary",
            "trafficRouting": {"nginx": {"stableIngress": name}},
            "steps": [step for weight in plan.weights for step in ({"setWeight": weight}, {"pause": pause})],
            "scaleDownDelaySeconds": plan.grace_seconds,
        }
        spec = apps.workload(name, plan.replicas)["spec"] | {"strategy": {"canary": canary}}
        return apps.manifest(self.resource, name, spec)

    def canary_ingress(self, name: str) -> str:
        return f"{name}-{name}-canary"

    def is_paused(self, rollout: Json) -> bool:
        return bool(dig(rollout, "status", "phase") == "Paused")

    async def abort(self, here: Arena, rollout: Json) -> None:
        patch = {"status": {"abort": True}}
        await here.api.merge_patch(self.resource, NAMESPACE, name_of(rollout), patch, subresource="status")


class Flagger(_Peer):
    """It acts once an interval, which is 10 s at least. Hooks stand in for a pause and for an abort."""

    title = "Flagger"
    resource = resource_for("flagger.app/v1beta1", "Canary")

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        self._hook_port = free_port()
        self._aborted: set[str] = set()

    async def _hook(self, request: web.Request) -> web.Response:
        agrees = request.match_info["type"] == "rollback" and (await request.json())["name"] in self._aborted
        return web.Response(status=200 if agrees else 403)

    @contextlib.asynccontextmanager
    async def running(self, here: Arena, *, throttled: bool = True) -> AsyncIterator[Process]:
        hooks = web.Application()
        hooks.router.add_post("/{type}", self._hook)
        runner, port = web.AppRunner(hooks), free_port()
        # No Canary has a metric, so nothing needs to answer at that address.
        flags = [f"-port={port}", f"-metrics-server=http://127.0.0.1:{free_port()}", "-log-level=info"]
        flags += [f"-kubeconfig={here.plane.kubeconfig_of('tidegate')}", "-mesh-provider=nginx"]
        flags += [] if throttled else [f"-kubeconfig-qps={_UNTHROTTLED}", f"-kubeconfig-burst={_UNTHROTTLED}"]
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", self._hook_port).start()
            with self._started(
                here, documents(self._build, "artifacts/flagger/crd.yaml"), flags, port
            ) as process:
                yield process
        finally:
            await runner.cleanup()

    def rollout(self, name: str, plan: Plan) -> Json:
        hooks = [
            {"name": kind, "type": kind, "url": f"http://127.0.0.1:{self._hook_port}/{kind}"}
            for kind in (() if plan.pause_seconds else ("confirm-promotion", "rollback"))
        ]
        interval = f"{plan.pause_seconds or 10}s"
        spec = {
            "targetRef": apps.reference(DEPLOYMENTS, name),
            "ingressRef": apps.reference(apps.INGRESSES, name),
            "service": {"port": 80, "targetPort": 8080},
            "analysis": {
                "interval": interval,
                "threshold": 5,
                "stepWeights": plan.weights,
                "webhooks": hooks,
            },
        }
        return apps.manifest(self.resource, name, spec)

    def is_at_rest(self, rollout: Json) -> bool:
        return dig(rollout, "status", "phase") in ("Initialized", "Succeeded")

    def is_paused(self, rollout: Json) -> bool:
        return bool(dig(rollout, "status", "phase") == "WaitingPromotion")

    async def abort(self, here: Arena, rollout: Json) -> None:
        self._aborted.add(name_of(rollout))


class KruiseRollouts(_Peer, KruiseStyle):
    """It has no abort: a release is taken back by applying the stable template."""

    title = "Kruise Rollouts"
    resource = resource_for("rollouts.kruise.io/v1beta1", "Rollout")

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        # It keeps its first webhooks in an annotation, so a second start needs the same port.
        self._port = free_port()

    def _webhooks(self, url: str) -> list[Json]:
        """As its kustomization leaves them, but with a URL in place of the Service."""
        (patch,) = documents(self._build, "config/webhook/patch_manifests.yaml")
        selectors = {hook["name"]: hook for hook in patch["webhooks"]}
        configurations = documents(self._build, "config/webhook/manifests.yaml")
        for configuration in configurations:
            configuration["metadata"] = {"name": f"kruise-rollout-{name_of(configuration)}"}
            for hook in configuration["webhooks"]:
                hook |= selectors.get(hook["name"], {})
                hook["clientConfig"] = {"url": url + hook["clientConfig"]["service"]["path"]}
        return configurations

    def _definitions(self, url: str) -> list[Json]:
        crds = documents(self._build, "config/crd/bases/*.yaml")
        webhook = {"clientConfig": {"url": f"{url}/convert"}, "conversionReviewVersions": ["v1", "v1beta1"]}
        for crd in crds:
            if len(crd["spec"]["versions"]) > 1:
                crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return crds

    @contextlib.asynccontextmanager
    async def running(self, here: Arena, *, throttled: bool = True) -> AsyncIterator[Process]:
        port = self._port
        url = f"https://127.0.0.1:{port}"
        flags = ["--feature-gates=AdvancedDeployment=true"]
        flags += ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
        variables = [
            "WEBHOOK_HOST=127.0.0.1",
            f"WEBHOOK_PORT={port}",
            f"WEBHOOK_CERT_DIR={here.plane.folder}/kruise",
        ]
        objects = [*self._definitions(url), *self._webhooks(url)]
        with self._started(here, objects, flags, port, *variables) as process:
            yield process

    async def abort(self, here: Arena, rollout: Json) -> None:
        await self.set_image(here, [name_of(rollout)], apps.STABLE_IMAGE)


def release_peers(peers: Peers) -> dict[str, Releaser | None]:
    """None for a peer that is absent."""
    return {
        Flagger.title: Flagger(peers.flagger) if peers.flagger else None,
        KruiseRollouts.title: KruiseRollouts(peers.kruise_rollouts) if peers.kruise_rollouts else None,
        ArgoRollouts.title: ArgoRollouts(peers.argo_rollouts) if peers.argo_rollouts else None,
    }
