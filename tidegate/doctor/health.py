"""Whether Tidegate is registered and running, and is alone at its job."""

import re
from collections.abc import AsyncIterator

from cluster.api import Api
from cluster.resources import DEPLOYMENTS, ENDPOINT_SLICES
from rules.kube.containers import main_containers_in
from rules.kube.objects import Json, dig, mappings_at, name_of, namespace_of
from rules.release.model.observed import SERVICE_NAME_LABEL
from tidegate.doctor.result import Result
from tidegate.installation import Installation, live_leader

# An image's repository, under whichever registry or mirror.
_OTHER_RELOADERS = {
    "Reloader": re.compile(r"(^|/)stakater/reloader[-\w]*([:@]|$)"),
    "Wave": re.compile(r"(^|/)(wave-k8s|pusher)/wave([:@]|$)"),
}


async def registration(api: Api, found: Installation) -> AsyncIterator[Result]:
    if not found.hooks:
        cure = f"Tidegate registers itself once it has started. {found.where_to_look('webhook')}"
        yield Result("failed", "no webhook is registered", cure)
        return
    yield Result("ok", ", ".join(hook["name"] for hook in found.hooks))
    if bare := [name for name, token in found.tokens.items() if not token]:
        message = f"any client can call {', '.join(bare)}, whose paths have no token yet"
        yield Result("warning", message, "They get one a minute after the last older webhook replica stops.")
    for service in {dig(hook, "clientConfig", "service", "name") for hook in found.hooks} - {None}:
        slices = await api.list(ENDPOINT_SLICES, found.namespace, labels=f"{SERVICE_NAME_LABEL}={service}")
        endpoints = [endpoint for each in slices for endpoint in mappings_at(each, "endpoints")]
        # A dual-stack Service lists each pod twice.
        ready = {dig(each, "targetRef", "uid") for each in endpoints if dig(each, "conditions", "ready")}
        message = f"ready pods behind Service {found.namespace}/{service}: {len(ready)}"
        if not ready:
            yield Result("failed", message, found.where_to_look("webhook"))
        elif len(ready) == 1:
            yield Result("warning", message, "Run two (chart value webhook.replicas), so that one can fail.")
        else:
            yield Result("ok", message)


async def controller(api: Api, found: Installation) -> AsyncIterator[Result]:
    if leader := await live_leader(api, found.namespace):
        yield Result("ok", f"{leader} holds the Lease")
    else:
        message = f"nobody renews the Lease in {found.namespace}, so nothing is reloaded, released or opened"
        yield Result("failed", message, found.where_to_look("controller"))


async def other_reloaders(api: Api, found: Installation) -> AsyncIterator[Result]:
    running = [
        f"{tool} runs as Deployment {namespace_of(deployment)}/{name_of(deployment)}"
        async for page in api.pages(DEPLOYMENTS)
        for deployment in page["items"]
        for tool, image in _OTHER_RELOADERS.items()
        if _runs(deployment, image)
    ]
    if not running:
        yield Result("ok", "neither Reloader nor Wave is running")
    for message in running:
        if found.observes or not found.reload_hook:
            yield Result("ok", f"{message}; Tidegate is not reloading")
        else:
            cure = "Remove it or scale it to 0. To compare the two first, run Tidegate with --observe."
            yield Result("failed", f"{message}, so one config change can restart a workload twice", cure)


def _runs(deployment: Json, image: re.Pattern[str]) -> bool:
    images = (each.get("image", "") for each in main_containers_in(deployment))
    return dig(deployment, "spec", "replicas") != 0 and any(map(image.search, images))
