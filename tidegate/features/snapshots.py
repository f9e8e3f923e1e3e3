"""Give each revision's pods immutable copies of its config."""

from dataclasses import dataclass
from typing import Any

from cluster.informer import Informer
from controller.snapshots.clean_up import clean_up
from controller.snapshots.pruning import RESOURCES, Keeper, Sweeper
from controller.snapshots.quotas import Quotas
from controller.snapshots.reconciler import DEPENDENTS, Snapshots
from controller.snapshots.strays import Strays
from controller.snapshots.waves import KeeperAcrossWaves
from tidegate.features import reload
from tidegate.features.feature import BOTH_HALVES, Feature, Permission, Runtime, Work, run_all
from tidegate.settings import duration
from webhook.hooks import Hook
from webhook.old_content import OldContent
from webhook.reload_scope import covered_namespaces
from webhook.snapshots import PodWebhook


@dataclass(frozen=True)
class SnapshotSettings:
    snapshot_grace: float = duration("5m", "How long a copy is kept after nothing needs it.", least="1s")


def _hooks(runtime: Runtime, _: SnapshotSettings) -> list[Hook]:
    if reload.FEATURE.name not in runtime.enabled:
        return []
    store = reload.copy_store(runtime, runtime.api)
    namespaces = covered_namespaces(store.options)
    hooks = [PodWebhook(store, store.workloads).hook(namespaces)]
    if reload.RELEASES in runtime.enabled:
        kinds = [resource for kind, resource in RESOURCES.items() if kind not in store.options.skip_kinds]
        keeper = KeeperAcrossWaves(Keeper(store, runtime.recorder))
        hooks.append(OldContent(keeper).hook(kinds, namespaces))
    return hooks


def _controller(runtime: Runtime, settings: SnapshotSettings) -> Work:
    if reload.FEATURE.name not in runtime.enabled:
        return lambda: run_all([])
    store, cache = reload.copy_store(runtime, runtime.leader_api), runtime.cache
    snapshots = Snapshots(cache, store, runtime.recorder, settings.snapshot_grace)
    quotas, strays = Quotas(cache, store, snapshots), Strays(cache, store, runtime.recorder)
    sweeper = Sweeper(cache, store, settings.snapshot_grace)
    informers: list[Informer[Any]] = [*snapshots.informers.values(), quotas.informer, strays.pods]
    for informer in *informers, *sweeper.informers.values():
        runtime.watch(informer)
    return lambda: run_all([snapshots.queue.run, quotas.queue.run, strays.queue.run, sweeper.queue.run])


FEATURE = Feature(
    reload.SNAPSHOTS,
    "Give each revision's pods immutable copies of its config, under a Rollout or where a workload asks.",
    SnapshotSettings,
    hooks=_hooks,
    controller=_controller,
    permissions=[
        Permission(BOTH_HALVES, "", ["configmaps", "secrets"], ["create"]),
        Permission(["webhook"], "", ["serviceaccounts"], ["get", "create"]),
        Permission(["webhook"], "", ["resourcequotas"], ["list"]),
        Permission(["webhook"], "", ["events"], ["create"]),
        Permission(["controller"], "", ["serviceaccounts"], ["get", "list", "watch", "delete"]),
        Permission(["controller"], "", ["resourcequotas"], ["list", "watch"]),
        # Apart, because the uninstall Job is given no rule that names Secrets.
        Permission(["controller"], "", ["configmaps"], ["get", "list", "delete"]),
        Permission(["controller"], "", ["secrets"], ["delete"]),
        *(
            Permission(
                ["controller"],
                group,
                [each.plural for each in DEPENDENTS if each.group == group],
                ["list", "watch"],
            )
            for group in dict.fromkeys(each.group for each in DEPENDENTS)
        ),
    ],
    clean_up=clean_up,
)
