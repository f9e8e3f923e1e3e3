"""Finds what there is of Tidegate in a cluster, however it was installed."""

import asyncio
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self, TypeVar

import typer

from cluster.api import Api
from cluster.lease import DURATION, LEASE_NAME
from cluster.resources import DEPLOYMENTS, LEASES, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Resource
from rules.kube.containers import main_containers_in
from rules.kube.objects import Json, dig, labels_of, mappings_at, name_of
from tidegate.errors import Failure
from tidegate.settings import CommonSettings, Half, dns_label, options_of, read_settings
from webhook.registrar import CONFIGURATION_NAME
from webhook.tokens import tokens_in

S = TypeVar("S")
CONFIGURATION_KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
_COMPONENT = "app.kubernetes.io/component"

OwnNamespace = Annotated[
    str,
    typer.Option(
        "--namespace",
        "-n",
        envvar="TIDEGATE_NAMESPACE",
        show_default=False,
        help="Tidegate's own namespace. Default: that of its webhook's Service, or tidegate-system.",
    ),
]


def selector_of(*halves: Half) -> str:
    return f"app.kubernetes.io/name=tidegate,{_COMPONENT} in ({','.join(halves)})"


def flag_values(deployment: Json | None, flag: str) -> list[str]:
    """One for each time that the flag is given. That of a switch is empty."""
    flags = (
        given.partition("=") for each in main_containers_in(deployment) for given in each.get("args", ())
    )
    return [value for name, _, value in flags if name == flag]


@dataclass(frozen=True)
class Installation:
    namespace: str
    configurations: dict[Resource, Json]
    deployments: dict[str, Json]
    """The chart's, by half. There are none under `tidegate run`."""

    @classmethod
    async def find(cls, api: Api, namespace: str = "") -> Self:
        configurations = {
            kind: found
            for kind in CONFIGURATION_KINDS
            if (found := await api.find(kind, "", CONFIGURATION_NAME))
        }
        services = (dig(hook, "clientConfig", "service", "namespace") for hook in _hooks(configurations))
        registered = next(filter(None, services), "")
        if namespace and registered not in ("", namespace):
            raise Failure(f"Tidegate runs in {registered}, not in {namespace}; leave --namespace out", 2)
        try:
            namespace = dns_label(namespace or registered or CommonSettings().namespace)
        except ValueError as error:
            raise Failure(f"--namespace: {error}", exit_code=2) from error
        deployments = await api.list(DEPLOYMENTS, namespace, labels=selector_of("webhook", "controller"))
        return cls(namespace, configurations, {labels_of(each)[_COMPONENT]: each for each in deployments})

    @property
    def hooks(self) -> Sequence[Json]:
        return _hooks(self.configurations)

    @property
    def tokens(self) -> dict[str, str]:
        return tokens_in({"webhooks": self.hooks})

    @property
    def reload_hook(self) -> Json | None:
        return next((hook for hook in self.hooks if hook["name"] == "reload.tidegate.dev"), None)

    @property
    def observes(self) -> bool:
        return self.has_flag("--observe")

    def has_flag(self, flag: str, half: Half = "webhook") -> bool:
        return bool(flag_values(self.deployments.get(half), flag))

    def with_list(self, settings: type[S], name: str, half: Half) -> S:
        """Default settings, but for one list: the Deployment's, or without one this command's variable."""
        option = next(each for each in options_of(settings) if each.name == name)
        deployment = self.deployments.get(half)
        values = flag_values(deployment, option.flag) if deployment else [os.getenv(option.variable, "")]
        return read_settings(settings, {name: values})

    def only_namespaces(self, half: Half = "controller") -> Sequence[str]:
        return sorted(set(self.with_list(CommonSettings, "only_namespaces", half).only_namespaces))

    def where_to_look(self, half: Half) -> str:
        if deployment := self.deployments.get(half):
            kubectl = f"kubectl -n {self.namespace}"
            return f"See `{kubectl} get pods` and `{kubectl} logs deployment/{name_of(deployment)}`."
        return (
            "Install the chart or start `tidegate run`; if that runs, see its log and give its --namespace."
        )


def _hooks(configurations: dict[Resource, Json]) -> list[Json]:
    return [hook for each in configurations.values() for hook in mappings_at(each, "webhooks")]


async def live_leader(api: Api, namespace: str) -> str:
    """Who renews the Lease, if anyone does. Only a change proves it: the times in it are another clock's."""
    first = dig(await api.find(LEASES, namespace, LEASE_NAME), "spec")
    spec, deadline = first, time.monotonic() + DURATION
    while holder := dig(spec, "holderIdentity"):
        if spec != first:
            return str(holder)
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(0.15)
        spec = dig(await api.find(LEASES, namespace, LEASE_NAME), "spec")
    return ""
