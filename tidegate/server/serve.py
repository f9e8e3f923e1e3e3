"""Starts the webhook, the controller or both, and stops them in order."""

import asyncio
import contextlib
import gc
import signal
import socket
import uuid
from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import structlog
import yaml

from certs.rotation import Wanted
from certs.serving import ServingContext
from certs.sources import Certificates, FileCertificates, OwnCertificates
from cluster.api import Api
from cluster.errors import Conflict
from cluster.events import Recorder
from cluster.lease import Lease
from cluster.own_secret import OWN_LABELS
from cluster.resources import CRDS, NAMESPACES
from tidegate.features.feature import Feature, Runtime, Work, run_all
from tidegate.server.allocator import give_free_memory_back
from tidegate.server.listeners import Listener, bind, health_routes, metrics_route
from tidegate.settings import CommonSettings, WebhookSettings
from webhook.app import admission_routes
from webhook.callers import Callers
from webhook.hooks import Address, Hook
from webhook.registrar import Registrar

Enabled = Sequence[tuple[Feature[Any], Any]]
log = structlog.get_logger()


class WebhookHalf:
    def __init__(self, settings: WebhookSettings, namespace: str) -> None:
        url = urlsplit(settings.url)
        self._settings = settings
        self._address = Address(settings.url, settings.service, namespace)
        self._name = url.hostname or f"{settings.service}.{namespace}.svc"
        self.host, port = settings.listen or ((self._name, url.port or 443) if settings.url else ("", 8443))
        self._socket = bind(self.host, port, "--url or --listen")
        # Only one process on a host can hold the port, so a restart may take its old Lease back at once.
        self.identity = f"{socket.gethostname()}_{self.host}:{port}"
        self._serving: tuple[Listener, asyncio.Task[None]] | None = None

    async def prepare(self, api: Api, features: Enabled) -> None:
        namespace = self._address.namespace
        # Behind a Service the namespace exists, and the account may not read it.
        if self._settings.url and not await api.find(NAMESPACES, "", namespace):
            with contextlib.suppress(Conflict):
                await api.create(NAMESPACES, {"metadata": {"name": namespace, "labels": OWN_LABELS}})
        for name in {name for feature, _ in features for name in feature.crds}:
            await api.apply(
                CRDS, yaml.load((files("manifests") / "crds" / name).read_bytes(), yaml.CSafeLoader)
            )

    async def start(
        self, tasks: asyncio.TaskGroup, runtime: Runtime, hooks: Sequence[Hook], is_ready: Callable[[], bool]
    ) -> asyncio.Task[None]:
        """Listens, then registers. Returns the task that keeps the registration."""
        client_ca = self._settings.client_ca
        tls = ServingContext(Path(client_ca) if client_ca else None)
        certificates = self._certificates(runtime.api, tls)
        await certificates.refresh()
        registrar = Registrar(runtime.api, runtime.cache, hooks, self._address, certificates)
        callers = Callers(registrar.tokens, bool(client_ca), self._settings.client_names)
        listener = Listener([*admission_routes(hooks, callers), *health_routes(is_ready)], tls.listening)
        self._serving = listener, tasks.create_task(listener.serve([self._socket]))
        registering = tasks.create_task(registrar.run())
        try:
            await registrar.registered.wait()
        except asyncio.CancelledError:
            registering.cancel()
            raise
        return registering

    async def stop(self) -> None:
        if self._serving:
            listener, serving = self._serving
            listener.stop(self._settings.drain if self._settings.service or self._settings.listen else 0)
            await serving

    def _certificates(self, api: Api, tls: ServingContext) -> Certificates:
        if self._settings.tls_dir:
            return FileCertificates(Path(self._settings.tls_dir), tls)
        lifetimes = (
            timedelta(seconds=self._settings.ca_lifetime),
            timedelta(seconds=self._settings.certificate_lifetime),
        )
        return OwnCertificates(api, self._address.namespace, Wanted(frozenset([self._name]), *lifetimes), tls)


class Service:
    def __init__(
        self, common: CommonSettings, webhook: WebhookSettings | None, controller: bool, features: Enabled
    ) -> None:
        self._common = common
        self._webhook = WebhookHalf(webhook, common.namespace) if webhook else None
        self._controller = controller
        self._features = features
        self._ready = False
        # Writers stop first, while the webhook still answers from caches that are still current.
        self._writers: list[asyncio.Task[None]] = []
        self._watchers: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with (
            Api.connect(self._common.kubeconfig, self._common.context) as api,
            asyncio.TaskGroup() as tasks,
        ):
            self._serve_metrics(tasks)
            self._watchers.append(tasks.create_task(give_free_memory_back()))
            recorder, confined = Recorder(api), api.confined_to(self._common.only_namespaces)
            self._writers.append(tasks.create_task(self._start(tasks, confined, recorder)))
            await stopping.wait()
            self._ready = False
            log.info("stopping")
            await _cancel(self._writers)
            if self._webhook:
                await self._webhook.stop()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(3):
                    await recorder.flush()
            await _cancel(self._watchers)

    def _serve_metrics(self, tasks: asyncio.TaskGroup) -> None:
        if self._common.metrics_port:
            host = self._common.metrics_address or (self._webhook.host if self._webhook else "")
            claimed = bind(host, self._common.metrics_port, "--metrics-port")
            listener = Listener([metrics_route(), *health_routes(lambda: self._ready)])
            self._watchers.append(tasks.create_task(listener.serve([claimed])))

    async def _start(self, tasks: asyncio.TaskGroup, api: Api, recorder: Recorder) -> None:
        identity = (
            self._webhook.identity if self._webhook else f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        )
        lease = Lease(api, self._common.namespace, identity)
        enabled = {feature.name: settings for feature, settings in self._features}
        runtime = Runtime(self._common, api, api.fenced(lease.held), recorder, enabled)
        hooks: list[Hook] = []
        work: list[Work] = []
        for feature, settings in self._features:
            if self._webhook and feature.hooks:
                hooks += (
                    each.within(self._common.only_namespaces) for each in feature.hooks(runtime, settings)
                )
            if self._controller and feature.controller:
                work.append(feature.controller(runtime, settings))

        if self._webhook:
            await self._webhook.prepare(api, self._features)
        self._watchers += [tasks.create_task(each()) for each in runtime.background]
        for synced in runtime.needed:
            await synced.wait()
        # Start-up's objects live for ever; unfrozen, each full collection would pause admissions for them.
        gc.freeze()
        if self._webhook:
            self._writers.append(await self._webhook.start(tasks, runtime, hooks, lambda: self._ready))
        if self._controller:
            self._writers.append(tasks.create_task(lease.lead(lambda: run_all(work))))
        self._ready = True
        log.info(
            "ready", features=[feature.name for feature, _ in self._features], observe=self._common.observe
        )


async def _cancel(tasks: Sequence[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
