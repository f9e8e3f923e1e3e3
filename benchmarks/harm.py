"""The requests that a version which fails them all can harm, under Tidegate, Flagger and Argo Rollouts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import ClassVar

import yaml

from benchmarks.contenders import Build, Peers
from benchmarks.lab import fresh_lab
from benchmarks.release_peers import documents
from benchmarks.results import Row, ratio
from benchmarks.shop import Shop, failures, prepared
from rules.kube.objects import Json
from tests.lab.lab import Lab, child_of, wait_until, why_unavailable
from tests.lab.layout import PROMETHEUS_PORT, PROXY_METRICS_PORT
from tests.servers import wait_for_crds
from tidegate.errors import Failure
from tidegate.terminal import say

_TRIALS, _APART_SECONDS = 3, 3
_TARGET_SECONDS, _QUIET_SECONDS, _LONGEST_SECONDS = 15, 15, 130
_PROMETHEUS = f"http://127.0.0.1:{PROMETHEUS_PORT}"
_TRAEFIK, _ARGO = "traefik.io/v1alpha1", "argoproj.io/v1alpha1"


def _object(api_version: str, kind: str, spec: Json, name: str = "web") -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _ingress_route(shop: Shop) -> Json:
    backend = {"name": "web", "kind": "TraefikService", "port": 80}
    route = {"match": f"Host(`{shop.host}`)", "kind": "Rule", "services": [backend]}
    return _object(_TRAEFIK, "IngressRoute", {"entryPoints": ["web"], "routes": [route]})


class _Tidegate:
    title = "Tidegate"

    def objects(self, shop: Shop, chart: dict[str, Json]) -> list[Json]:
        return list(chart.values())

    def adopt(self, shop: Shop) -> None:
        shop.wait_until_it_serves()
        shop.protect()


class _Flagger:
    """The Canary of its tutorial "Traefik Canary Deployments", without the load tester's two hooks."""

    title = "Flagger"
    crds = "artifacts/flagger/crd.yaml"

    def flags(self, lab: Lab) -> list[str]:
        kubeconfig = lab.environment["KUBECONFIG"]
        return [f"-kubeconfig={kubeconfig}", "-mesh-provider=traefik", f"-metrics-server={_PROMETHEUS}"]

    def objects(self, shop: Shop, chart: dict[str, Json]) -> list[Json]:
        metrics = [
            {"name": "request-success-rate", "interval": "1m", "thresholdRange": {"min": 99}},
            {"name": "request-duration", "interval": "1m", "thresholdRange": {"max": 500}},
        ]
        analysis = {"interval": "10s", "threshold": 10, "maxWeight": 50, "stepWeight": 5, "metrics": metrics}
        spec = {
            "provider": "traefik",
            "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "progressDeadlineSeconds": 60,
            "service": {"port": 80, "targetPort": 8080},
            "analysis": analysis,
        }
        canary = _object("flagger.app/v1beta1", "Canary", spec)
        return [chart["ConfigMap"], chart["Secret"], chart["Deployment"], _ingress_route(shop), canary]

    def adopt(self, shop: Shop) -> None:
        shop.wait_for_phase("canaries.flagger.app/web", "Initialized")


class _ArgoRollouts:
    """The "Background Analysis" of its page on analysis, with Traefik's router and counters."""

    title = "Argo Rollouts"
    crds = "manifests/crds/*-crd.yaml"
    _SERVICES: ClassVar = ("web-stable", "web-canary")

    def flags(self, lab: Lab) -> list[str]:
        # Flagger has the default port.
        return ["--leader-elect=false", "--healthzPort=8081"]

    def objects(self, shop: Shop, chart: dict[str, Json]) -> list[Json]:
        series = f'traefik_service_requests_total{{service=~"{shop.namespace}-web-canary-.*"'
        query = f'sum(irate({series},code!~"5.*"}}[5m])) / sum(irate({series}}}[5m]))'
        metric = {
            "name": "success-rate",
            "interval": "5m",
            "successCondition": "result[0] >= 0.95",
            "failureLimit": 3,
            "provider": {"prometheus": {"address": _PROMETHEUS, "query": query}},
        }
        steps = [({"setWeight": weight}, {"pause": {"duration": "10m"}}) for weight in (20, 40, 60, 80)]
        canary = dict(zip(("stableService", "canaryService"), self._SERVICES, strict=True)) | {
            "trafficRouting": {"traefik": {"weightedTraefikServiceName": "web"}},
            "analysis": {"templates": [{"templateName": "web"}], "startingStep": 2},
            "steps": [step for pair in steps for step in pair],
        }
        weighted = {"services": [{"name": name, "port": 80} for name in self._SERVICES]}
        return [
            chart["ConfigMap"],
            chart["Secret"],
            *(_object("v1", "Service", chart["Service"]["spec"], name) for name in self._SERVICES),
            _object(_TRAEFIK, "TraefikService", {"weighted": weighted}),
            _ingress_route(shop),
            _object(_ARGO, "AnalysisTemplate", {"metrics": [metric]}),
            _object(_ARGO, "Rollout", chart["Deployment"]["spec"] | {"strategy": {"canary": canary}}),
        ]

    def adopt(self, shop: Shop) -> None:
        shop.wait_for_phase("rollouts.argoproj.io/web", "Healthy")


@dataclass(frozen=True)
class _Harm:
    """`seconds` run from the first failed request to the last."""

    requests: int
    seconds: float
    has_ended: bool

    def __str__(self) -> str:
        return f"{self.requests} in {self.seconds:.1f} s" + ("" if self.has_ended else ", and going on")


def _trial(lab: Lab, releaser: _Tidegate | _Flagger | _ArgoRollouts, number: int) -> _Harm:
    time.sleep(number * _APART_SECONDS)
    shop = Shop(lab, f"{releaser.title.split()[0].lower()}{number}")

    def apply(version: str, *kinds: str) -> None:
        rendered = lab.run(*shop.helm("template", f"--set=version={version}")).stdout
        objects = releaser.objects(shop, {each["kind"]: each for each in yaml.safe_load_all(rendered)})
        chosen = [each for each in objects if each["kind"] in kinds or not kinds]
        # Through JSON, so that objects which share a part get no YAML aliases.
        lab.apply(json.loads(json.dumps(chosen)), f"--namespace={shop.namespace}")

    apply("v1")
    releaser.adopt(shop)
    shop.wait_until_it_serves()
    assert not failures(shop.sample(3)), f"{shop.host} failed before its release"
    with shop.load() as replies:

        def failed_at() -> list[float]:
            return sorted(reply.sent_at for reply in list(replies) if not reply.ok)

        def has_ended() -> bool:
            return time.time() - failed_at()[-1] > _QUIET_SECONDS

        apply("failing", "Deployment", "Rollout")
        wait_until(lambda: any(each.body == "failing" for each in replies), f"{shop.host}'s new version")
        while not (ended := has_ended()) and time.time() - failed_at()[0] < _LONGEST_SECONDS:
            time.sleep(1)
    times = failed_at()
    harm = _Harm(len(times), times[-1] - times[0], ended)
    say(f"{shop.namespace}: {harm} {dict(failures(replies))}", stderr=True)
    return harm


@contextlib.contextmanager
def _running(lab: Lab, program: Path, flags: Sequence[str]) -> Iterator[None]:
    command, path = lab.command("env", "--unset=GOGC", program, *flags), lab.folder / f"{program.name}.log"
    with (
        path.open("w") as log,
        subprocess.Popen(command, env=lab.environment, stdout=log, stderr=log) as entered,
    ):
        try:
            yield
        finally:
            if entered.poll() is not None:
                raise Failure(f"{program.name} ended early: {path.read_text()[-1000:]}")
            os.kill(child_of(entered.pid), signal.SIGKILL)  # nsenter passes no signal on.


def _prometheus(lab: Lab) -> contextlib.AbstractContextManager[None]:
    if not (program := shutil.which("prometheus")):
        raise Failure("the peers need Prometheus; put `prometheus` on the PATH")
    job = {"job_name": "traefik", "static_configs": [{"targets": [f"127.0.0.1:{PROXY_METRICS_PORT}"]}]}
    config = lab.folder / "prometheus.yaml"
    # The interval of the Prometheus in Flagger's chart.
    config.write_text(json.dumps({"global": {"scrape_interval": "5s"}, "scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={lab.folder}/prometheus"]
    return _running(lab, Path(program), [*flags, f"--web.listen-address=127.0.0.1:{PROMETHEUS_PORT}"])


def compare(lab: Lab, peers: Peers) -> list[Row]:
    builds: dict[_Flagger | _ArgoRollouts, Build | None] = {
        _Flagger(): peers.flagger,
        _ArgoRollouts(): peers.argo_rollouts,
    }
    present = {peer: build for peer, build in builds.items() if build}
    with contextlib.ExitStack() as stack:
        if present:
            stack.enter_context(_prometheus(lab))
        for peer, build in present.items():
            lab.apply(documents(build, peer.crds), "--server-side")
            wait_for_crds(lab.kubectl)
            stack.enter_context(_running(lab, build.program, peer.flags(lab)))
        releasers: list[_Tidegate | _Flagger | _ArgoRollouts] = [_Tidegate(), *present]
        with ThreadPoolExecutor(_TRIALS * len(releasers)) as pool:
            runs = {
                each.title: [pool.submit(_trial, lab, each, n) for n in range(_TRIALS)] for each in releasers
            }
        harms = {title: [run.result() for run in each] for title, each in runs.items()}
    medians = {title: median(harm.requests for harm in each) for title, each in harms.items()}
    longest = max(harm.seconds for harm in harms[_Tidegate.title])
    return [
        Row("on traffic, at worst", f"{longest:.1f} s", f"{_TARGET_SECONDS} s", longest <= _TARGET_SECONDS),
        *(
            ratio(
                f"harmed, to {peer.title}",
                medians[_Tidegate.title],
                medians.get(peer.title),
                "requests",
                most=0.5,
            )
            for peer in builds
        ),
        *(Row(f"  {title}", "; ".join(map(str, each))) for title, each in harms.items()),
    ]


async def measure(peers: Peers) -> list[Row]:
    if reason := why_unavailable():
        return [Row("requests harmed", f"not measured: {reason}")]
    with fresh_lab() as lab, prepared(lab):
        return compare(lab, peers)
