"""Give each workload of a labelled namespace a Rollout."""

from collections.abc import Callable
from functools import partial

from cluster.resources import (
    CONTROLLER_REVISIONS,
    ENDPOINT_SLICES,
    NAMESPACES,
    NETWORK_POLICIES,
    ROLLOUT_POLICIES,
    ROLLOUTS,
)
from controller.protect.clean_up import clean_up
from controller.protect.reconciler import Protector
from controller.protect.renames import Renames
from controller.protect.survey import RIVALS
from rules.protect.choice import is_served
from tidegate.features import reload
from tidegate.features.feature import Feature, NoSettings, Permission, Runtime, Work, may, run_all
from tidegate.features.namespaces import expect_deletions
from tidegate.features.nearby import nearby
from webhook.breakage import Breakage
from webhook.hooks import Hook
from webhook.lost_sources import LostSources
from webhook.protect import label_hook
from webhook.renames import rename_hooks


def _covers(runtime: Runtime) -> Callable[[str], bool]:
    return partial(is_served, own=runtime.settings.namespace, only=runtime.settings.only_namespaces)


def _hooks(runtime: Runtime, _: NoSettings) -> list[Hook]:
    if reload.RELEASES not in runtime.enabled:
        return []
    api = runtime.api
    hooks = [label_hook(api, _covers(runtime)), *Breakage(api, nearby(runtime)).hooks()]
    if runtime.settings.observe:
        return hooks
    if reload.FEATURE.name in runtime.enabled:
        store = reload.copy_store(runtime, api)
        hooks.append(LostSources(api, store.workloads, store.options).hook())
    return [hook for hook in (*hooks, *rename_hooks(api, nearby(runtime))) if hook.resources]


def _controller(runtime: Runtime, _: NoSettings) -> Work:
    if reload.RELEASES not in runtime.enabled:
        return partial(run_all, [])
    expect_deletions(runtime)
    protector = Protector(runtime.cache, runtime.recorder, _covers(runtime))
    return partial(run_all, [protector.run, Renames(runtime.cache, runtime.recorder).run])


FEATURE = Feature(
    "protect",
    "Give a Rollout to each workload that tidegate.dev/protect covers. Needs --releases.",
    NoSettings,
    hooks=_hooks,
    controller=_controller,
    permissions=[
        Permission(["webhook"], ROLLOUT_POLICIES.group, [ROLLOUT_POLICIES.plural], ["list"]),
        Permission(["controller"], ROLLOUTS.group, [ROLLOUTS.plural], ["list", "create", "update", "delete"]),
        *may("webhook", [NAMESPACES], "get"),
        *may("webhook", [NETWORK_POLICIES], "list"),
        *may("webhook", [CONTROLLER_REVISIONS], "create"),
        *may("controller", [ENDPOINT_SLICES], "create", "update", "delete"),
        *may("controller", (NAMESPACES, *RIVALS), "list", "watch"),
    ],
    clean_up=clean_up,
)
