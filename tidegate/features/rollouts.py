"""Refuse Rollout strategies that cannot work, and carry out those that can. Each has its own switch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cluster.api import Api
from cluster.resources import (
    AUTOSCALERS,
    CLAIMS,
    CONTROLLER_REVISIONS,
    CRDS,
    DEPLOYMENTS,
    DISRUPTION_BUDGETS,
    ENDPOINT_SLICES,
    INGRESS_CLASSES,
    NAMESPACES,
    PODS,
    REPLICA_SETS,
    ROLLOUT_POLICIES,
    ROLLOUTS,
    SERVICES,
)
from controller.rollouts.clean_up import clean_up
from controller.rollouts.reconciler import Releases
from controller.rollouts.watches import Watches
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.config.sources import SECRET
from scripting.library import ScriptLibrary
from tidegate.features import pod_drain, reload, shared_routing
from tidegate.features.feature import Feature, Permission, Runtime, Work, may
from tidegate.features.freeze import freezes
from tidegate.features.nearby import NEARBY_PERMISSIONS, nearby
from tidegate.features.routes import CONTROLLER_ROUTE_PERMISSIONS, WEBHOOK_ROUTE_PERMISSIONS
from tidegate.features.scripts import installed_kinds, library_of
from tidegate.installation import Installation
from tidegate.settings import flag, text
from webhook.freeze import freeze_hooks
from webhook.hooks import Hook
from webhook.protect import policy_hook
from webhook.rollouts.config_changes import ConfigChanges
from webhook.rollouts.creations import creation_hooks, workload_names
from webhook.rollouts.helm import STATUSES, helm_hooks, seeing_no_gate
from webhook.rollouts.helm_record import HelmRecords, helm_releases
from webhook.rollouts.hold import release_hooks
from webhook.rollouts.pending import Pending
from webhook.rollouts.rights import BINDINGS, ROLES, rights_hook
from webhook.rollouts.status import actions_hook
from webhook.rollouts.traffic import traffic_hooks
from webhook.rollouts.validate import KRUISE_ROLLOUTS, strategy_hooks
from webhook.templates import seeing_stored_templates

_READ = ("get", "list", "watch")
_OTHER_WORKLOADS = [each for each in WORKLOAD_RESOURCES.values() if each != DEPLOYMENTS]


@dataclass(frozen=True)
class StrategySettings:
    foreign_rollouts: bool = flag(True, "Also validate Kruise's and Argo's Rollouts, failing open.")


@dataclass(frozen=True)
class ReleaseSettings:
    team_label: str = text(
        "team", "The label of a Rollout, its workload or its Namespace that metrics give as `team`."
    )


STRATEGIES = Feature(
    "strategies",
    "Refuse Rollout strategies that cannot work.",
    StrategySettings,
    hooks=lambda runtime, settings: [
        *strategy_hooks(runtime.api, library_of(runtime), nearby(runtime), foreign=settings.foreign_rollouts),
        policy_hook(),
    ],
    crds=["rollout.yaml", "rolloutpolicy.yaml", shared_routing.CRD_FILE],
    permissions=[
        # A server-side apply that creates is checked by name, unlike a POST.
        Permission(
            ["webhook"],
            CRDS.group,
            [CRDS.plural],
            ["create", "patch"],
            [f"{each.plural}.{each.group}" for each in (ROLLOUTS, ROLLOUT_POLICIES)],
        ),
        *may("webhook", (ROLLOUTS, ROLLOUT_POLICIES, KRUISE_ROLLOUTS, DISRUPTION_BUDGETS), "list"),
        *WEBHOOK_ROUTE_PERMISSIONS,
        *shared_routing.VALIDATION_PERMISSIONS,
    ],
)


def _release_hooks(runtime: Runtime, _: ReleaseSettings) -> list[Hook]:
    hooks = [Pending(runtime.api).hook(reload.writes_left_to_others(runtime)), *release_hooks(runtime.api)]
    namespace = runtime.settings.namespace
    hooks = [seeing_no_gate(seeing_stored_templates(hook, runtime.api, namespace)) for hook in hooks]
    return [
        *creation_hooks(runtime.api, runtime.watch(workload_names(runtime.cache))),
        *hooks,
        *helm_hooks(runtime.api),
        *_config_hooks(runtime),
        *_record_hooks(runtime),
        *traffic_hooks(runtime.api, nearby(runtime)),
        actions_hook(),
        rights_hook(runtime.api, nearby(runtime)),
        *([] if reload.FEATURE.name in runtime.enabled else freeze_hooks(runtime.api, namespace)),
    ]


def _config_hooks(runtime: Runtime) -> list[Hook]:
    if reload.FEATURE.name not in runtime.enabled:
        return []
    store = reload.copy_store(runtime, runtime.api)
    hook = ConfigChanges(runtime.api, store.workloads, store.keeper, store.options).hook()
    return [hook] if hook.resources else []


def _record_hooks(runtime: Runtime) -> list[Hook]:
    """Helm's records are Secrets, so they are not sent to a Tidegate that may read none."""
    settings = runtime.enabled.get(reload.FEATURE.name)
    if settings is None or SECRET in settings.skip_kinds:
        return []
    records = HelmRecords(runtime.api, runtime.watch(helm_releases(runtime.cache)))
    return [records.hook(runtime.settings.namespace)]


def watches_of(runtime: Runtime) -> Watches:
    return runtime.shared(Watches, partial(Watches, runtime.cache))


def _controller(runtime: Runtime, settings: ReleaseSettings) -> Work:
    watches, pending_config = watches_of(runtime), reload.pending_config(runtime)
    scripts, drain_seconds = library_of(runtime), pod_drain.seconds_in(runtime)
    # For its metric.
    freezes(runtime)
    return Releases(
        runtime.leader_api,
        watches,
        runtime.recorder,
        pending_config,
        scripts,
        drain_seconds,
        settings.team_label,
    ).run


async def _clean_up(api: Api, own_namespace: str) -> Sequence[str]:
    """A script's change is undone without the script, so only the list of kinds is needed."""
    found = await Installation.find(api, own_namespace)
    return await clean_up(api, ScriptLibrary(installed_kinds(found.deployments.get("controller"))))


RELEASES = Feature(
    reload.RELEASES,
    "Carry out Rollouts.",
    ReleaseSettings,
    hooks=_release_hooks,
    controller=_controller,
    crds=STRATEGIES.crds,
    permissions=[
        *(permission for permission in STRATEGIES.permissions if permission.names),
        Permission(["webhook"], ROLLOUTS.group, [ROLLOUTS.plural], _READ),
        reload.DRY_RUNS,
        *may("webhook", ROLES, "get"),
        *may("webhook", BINDINGS, "list"),
        *NEARBY_PERMISSIONS,
        *may("webhook", [PODS], "list"),
        Permission(
            ["webhook"], REPLICA_SETS.group, [REPLICA_SETS.plural, CONTROLLER_REVISIONS.plural], ["list"]
        ),
        *may("controller", [ROLLOUTS], *_READ, "patch"),
        *may("controller", [ROLLOUT_POLICIES, NAMESPACES], *_READ),
        *may("webhook", [NAMESPACES], "get"),
        Permission(["webhook", "controller"], ROLLOUTS.group, [f"{ROLLOUTS.plural}/status"], ["patch"]),
        *may("webhook", STATUSES, "patch"),
        *may("controller", STATUSES, "patch"),
        *may("controller", (DEPLOYMENTS, SERVICES), *_READ, "create", "update", "delete"),
        *may("controller", _OTHER_WORKLOADS, *_READ, "update"),
        *CONTROLLER_ROUTE_PERMISSIONS,
        *shared_routing.RELEASE_PERMISSIONS,
        *may("controller", [PODS], "list", "watch", "update", "delete"),
        Permission(["controller"], PODS.group, [f"{PODS.plural}/eviction"], ["create"]),
        *may(
            "controller",
            [REPLICA_SETS, CONTROLLER_REVISIONS, DISRUPTION_BUDGETS],
            "list",
            "watch",
            "create",
            "update",
            "delete",
        ),
        *may("controller", [INGRESS_CLASSES], "list", "watch"),
        *may("controller", [CLAIMS], "get"),
        *may("controller", [AUTOSCALERS, ENDPOINT_SLICES], "list", "watch"),
    ],
    clean_up=_clean_up,
)
