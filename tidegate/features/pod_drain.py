"""Let the pods of a Rollout's workload drain before they stop."""

from dataclasses import dataclass
from math import ceil

from cluster.informer import Informer
from cluster.resources import DEPLOYMENTS, ROLLOUTS, SERVICES
from rules.drain import covered_by
from rules.marks import own_selector
from tidegate.features import reload
from tidegate.features.feature import Feature, Permission, Runtime
from tidegate.settings import duration
from webhook.drain import BY_TERM, DrainWebhook, is_exception
from webhook.hooks import Hook


@dataclass(frozen=True)
class DrainSettings:
    pre_stop_sleep: float = duration(
        "5s", "How long such a pod serves on after it is told to stop.", least="1s"
    )


def seconds_in(runtime: Runtime) -> int:
    """0 if the feature is off."""
    settings = runtime.enabled.get(FEATURE.name)
    return ceil(settings.pre_stop_sleep) if settings else 0


def _hooks(runtime: Runtime, _: DrainSettings) -> list[Hook]:
    if reload.RELEASES not in runtime.enabled:
        return []
    rollouts = runtime.cache.informer(ROLLOUTS, covered_by, optional=True)
    rollouts.index(BY_TERM, lambda key, covered: [(key[0], term) for term in covered.terms])
    selectors = runtime.cache.informer(SERVICES, lambda service: own_selector(service) or None)
    selectors.index(BY_TERM, lambda key, selector: [(key[0], min(selector.items()))])
    exceptions: Informer[bool] = runtime.watch(
        runtime.cache.informer(DEPLOYMENTS, lambda each: is_exception(each) or None)
    )
    webhook = DrainWebhook(
        runtime.api, runtime.watch(rollouts), runtime.watch(selectors), exceptions, seconds_in(runtime)
    )
    return [webhook.hook(runtime.settings.namespace)]


FEATURE = Feature(
    "pod-drain",
    "Give new pods a preStop sleep, if they are under a Rollout and behind a Service, and have no preStop.",
    DrainSettings,
    hooks=_hooks,
    informs_controller=True,
    permissions=[
        Permission(["webhook"], ROLLOUTS.group, [ROLLOUTS.plural], ["list", "watch"]),
        Permission(["webhook"], DEPLOYMENTS.group, [DEPLOYMENTS.plural], ["get", "list", "watch"]),
        Permission(["webhook"], SERVICES.group, [SERVICES.plural], ["list", "watch"]),
    ],
)
