"""What the hooks of several features share to find a write's neighbours. It has no switch of its own."""

from functools import partial

from cluster.resources import SERVICES
from tidegate.features import reload
from tidegate.features.feature import Runtime, may
from webhook.nearby import ROUTES, WORKLOADS, Nearby

# Granted with releases.
NEARBY_PERMISSIONS = may("webhook", (*WORKLOADS, SERVICES, *ROUTES), "get", "list", "watch")


def nearby(runtime: Runtime) -> Nearby:
    return runtime.shared(Nearby, partial(_start, runtime))


def _start(runtime: Runtime) -> Nearby:
    found = Nearby(runtime.api, runtime.cache if reload.RELEASES in runtime.enabled else None)
    for informer in found.informers:
        runtime.start(informer.run)
    return found
