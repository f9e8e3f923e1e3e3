"""Roll workloads when their ConfigMaps or Secrets change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from certs.hash_key import KEY_SECRET, KeyKeeper
from cluster.api import Api
from cluster.events import Recorder
from cluster.own_secret import OWN_LABELS
from cluster.queue import WorkQueue
from cluster.resources import CONFIG_MAPS
from cluster.sources import SourceReader
from controller.reload.announcing import ReloadCounter
from controller.reload.copies import CopyStore
from controller.reload.helm import HelmUpgrades
from controller.reload.history import History
from controller.reload.jobs import JobRecreator, ownable
from controller.reload.pending import PendingConfig
from controller.reload.reconciler import Reloader
from controller.reload.releases import Releases
from controller.reload.rotations import Rotations
from controller.reload.sources import VisibleSources
from controller.reload.workloads import SOURCE_RESOURCES, Workloads
from controller.reload.writers import ClusterWriter, Observer, Writer
from rules.config.kinds import ARGO_ROLLOUT, DEPLOYMENT_CONFIG, KINDS, kind_called
from rules.config.names import FIELD_MANAGER
from rules.config.options import OPTIONS_CONFIG_MAP, Options
from rules.config.sources import SECRET, Source, read_source, source_kind_called
from rules.kube.objects import Json, namespace_of
from rules.kube.selectors import parse_selector
from rules.reload.pacing import Pace
from tidegate.features.feature import BOTH_HALVES, Feature, Permission, Runtime, Work, run_all
from tidegate.features.freeze import freezes
from tidegate.features.namespaces import expect_deletions
from tidegate.settings import dns_label, duration, flag, items, number, one_of, parsed
from webhook.freeze import freeze_hooks
from webhook.hooks import SYSTEM_NAMESPACES, Hook
from webhook.reload import ReloadWebhook
from webhook.reload_scope import not_reviewed
from webhook.rollouts.helm import seeing_no_gate
from webhook.rollouts.pending import Pending
from webhook.source_guard import SourceGuard
from webhook.templates import seeing_stored_templates

# Where the controller tells `tidegate explain` of its options.
# The names of the features that build on this one.
SNAPSHOTS, CSI_ROTATION, RELEASES = "snapshots", "csi-rotation", "releases"


DRY_RUNS = Permission(["webhook"], "", ["podtemplates"], ["create"], own_namespace=True)


def _kind_to_skip(word: str) -> str:
    if kind := kind_called(word):
        return kind.name.lower()
    if source := source_kind_called(word):
        return source
    known = ", ".join([*(kind.plural for kind in KINDS), "configmaps", "secrets"])
    raise ValueError(f"{word!r} is not one of {known}")


@dataclass(frozen=True)
class ReloadSettings:
    reload_all: bool = flag(False, "Follow every workload that does not opt out, except Jobs.")
    watch_namespaces: tuple[str, ...] = items([], "Reload only in these namespaces.", dns_label)
    skip_namespaces: tuple[str, ...] = items([], "Never reload in these namespaces.", dns_label)
    namespace_selector: Json = parsed("", "Reload only in namespaces with these labels.", parse_selector)
    resource_selector: Json = parsed(
        "", "Follow only ConfigMaps and Secrets with these labels.", parse_selector
    )
    skip_kinds: tuple[str, ...] = items(
        [], "Kinds of workload or source to leave alone, such as jobs or secrets.", _kind_to_skip
    )
    reloader_annotations: bool = flag(True, "Honour Reloader's annotations.")
    wave_annotations: bool = flag(True, "Honour Wave's annotations.")
    settle: float = duration("2s", "How long a workload's sources must be quiet before it rolls.")
    max_wait: float = duration("30s", "The longest wait for that quiet.")
    max_rollouts: int = number(20, "Reloads under way at once, across kinds; 0 is no limit.")
    rollout_timeout: float = duration("5m", "How long a stuck reload counts against that limit.", least="1s")
    flap_limit: int = number(
        5, "Reloads of a workload in quick succession before it is backed off; 0 is never."
    )
    flap_backoff: float = duration("10s", "The first backoff. It doubles with each reload, up to 10m.")
    guard_sources: str = parsed(
        "off",
        "off, warn or deny. warn says what a write to a followed source will do; deny also refuses one that "
        "takes away a required key.",
        one_of("off", "warn", "deny"),
    )


@dataclass(frozen=True)
class _Shared:
    options: Options
    sources: SourceReader[Source]
    keeper: KeyKeeper


def _shared(runtime: Runtime, settings: ReloadSettings) -> _Shared:
    return runtime.shared("reload", lambda: _start_shared(runtime, settings))


def _start_shared(runtime: Runtime, settings: ReloadSettings) -> _Shared:
    options = Options(
        reload_all=settings.reload_all,
        reloader=settings.reloader_annotations,
        wave=settings.wave_annotations,
        skip_kinds=frozenset(settings.skip_kinds),
        watch_namespaces=frozenset(settings.watch_namespaces),
        skip_namespaces=frozenset(
            [*settings.skip_namespaces, *SYSTEM_NAMESPACES, runtime.settings.namespace]
        ),
        namespace_selector=settings.namespace_selector,
        resource_selector=settings.resource_selector,
        snapshots=SNAPSHOTS in runtime.enabled,
        only_namespaces=frozenset(runtime.settings.only_namespaces),
        csi_rotation=CSI_ROTATION in runtime.enabled,
    )
    sources = VisibleSources(
        runtime.cache,
        {kind: resource for kind, resource in SOURCE_RESOURCES.items() if kind not in options.skip_kinds},
        lambda obj: read_source(obj, options) if options.covers(namespace_of(obj)) else None,
    )
    for informer in sources.informers.values():
        runtime.watch(informer)
    keeper = KeyKeeper(
        runtime.api, runtime.cache, runtime.settings.namespace, store=not runtime.settings.observe
    )
    runtime.start(keeper.run, keeper.agreed)
    return _Shared(options, sources, keeper)


def copy_store(runtime: Runtime, api: Api) -> CopyStore:
    shared = _shared(runtime, runtime.enabled[FEATURE.name])
    return CopyStore(api, shared.sources, shared.keeper, shared.options, _workloads(runtime, shared.options))


def _workloads(runtime: Runtime, options: Options) -> Workloads:
    def start() -> Workloads:
        workloads = Workloads(runtime.cache, options)
        for kind, informer in workloads.informers.items():
            # OpenShift serves these from an API server of its own, whose outage must not hold up the rest.
            runtime.start(informer.run, None if kind == DEPLOYMENT_CONFIG.name else informer.synced)
        if workloads.namespaces:
            runtime.watch(workloads.namespaces)
        return workloads

    return runtime.shared("reload-workloads", start)


def pending_config(runtime: Runtime) -> PendingConfig | None:
    if FEATURE.name not in runtime.enabled:
        return None
    shared = _shared(runtime, runtime.enabled[FEATURE.name])
    return PendingConfig(_workloads(runtime, shared.options), shared.sources, shared.keeper)


def writes_left_to_others(runtime: Runtime) -> dict[str, str]:
    """The conditions of a hook whose work reload does, in the writes that it reviews."""
    settings = runtime.enabled.get(FEATURE.name)
    return not_reviewed(_shared(runtime, settings).options) if settings else {}


def _hooks(runtime: Runtime, settings: ReloadSettings) -> list[Hook]:
    shared = _shared(runtime, settings)
    api, observe = runtime.api, runtime.settings.observe
    copies = copy_store(runtime, api)
    pending = Pending(api) if RELEASES in runtime.enabled and not observe else None
    reload = ReloadWebhook(api, shared.sources, shared.keeper, shared.options, observe, copies, pending)
    hooks = [seeing_no_gate(seeing_stored_templates(reload.hook(), api, runtime.settings.namespace))]
    if settings.guard_sources != "off" and not observe:
        workloads, deny = _workloads(runtime, shared.options), settings.guard_sources == "deny"
        owned = partial(ownable, api, shared.options)
        hooks.append(SourceGuard(api, workloads, shared.keeper, shared.options, deny, owned).hook())
    if not observe:
        sources = [SOURCE_RESOURCES[kind] for kind in shared.sources.informers]
        hooks += freeze_hooks(api, runtime.settings.namespace, sources, _workloads(runtime, shared.options))
    return [hook for hook in hooks if hook.resources]


def _controller(runtime: Runtime, settings: ReloadSettings) -> Work:
    shared, own_namespace = _shared(runtime, settings), runtime.settings.namespace
    api = runtime.leader_api.managed_by(FIELD_MANAGER)
    workloads = _workloads(runtime, shared.options)
    history = History(api)
    expect_deletions(runtime)
    work: list[Work] = []
    writer: Writer = Observer()
    if not runtime.settings.observe:
        jobs = JobRecreator(api, own_namespace, runtime.recorder, shared.options)
        runtime.watch(jobs.follow_intents(runtime.cache))
        copies, counter = copy_store(runtime, runtime.leader_api), ReloadCounter(freezes(runtime))
        writer = ClusterWriter(api, runtime.recorder, jobs, copies, history, counter)
        work += [jobs.queue.run, lambda: _publish(api, own_namespace, shared.options)]
    pace = Pace(settings.settle, settings.max_wait, settings.flap_limit, settings.flap_backoff)
    # Nothing rolls under --observe, so no slot would ever come free.
    limit = 0 if runtime.settings.observe else settings.max_rollouts, settings.rollout_timeout
    rotations = Rotations(runtime.cache, shared.options) if shared.options.csi_rotation else None
    for informer in rotations.informers if rotations else ():
        runtime.watch(informer)
    releases = Releases(runtime.cache) if shared.options.snapshots and RELEASES in runtime.enabled else None
    for each in releases.informers if releases else ():
        runtime.watch(each)
    reloader = Reloader(
        workloads,
        shared.sources,
        shared.keeper,
        writer,
        history,
        pace,
        limit,
        rotations,
        releases,
        HelmUpgrades(api) if SECRET in shared.sources.informers else None,
        freezes(runtime),
    )
    work.append(reloader.queue.run)
    return lambda: run_all(work)


async def _publish(api: Api, namespace: str, options: Options) -> None:
    async def apply(name: str) -> None:
        data = {"format": "1", "options": msgspec.json.encode(options, order="deterministic").decode()}
        metadata = {"namespace": namespace, "name": name, "labels": OWN_LABELS}
        await api.apply(CONFIG_MAPS, {"metadata": metadata, "data": data})

    retrying = WorkQueue[str]("reload-options", apply, workers=1)
    retrying.add(OPTIONS_CONFIG_MAP)
    await retrying.run()


async def _clean_up(api: Api, own_namespace: str) -> Sequence[str]:
    jobs = JobRecreator(
        api.managed_by(FIELD_MANAGER), own_namespace, Recorder(api), Options(csi_rotation=True)
    )
    lines = await jobs.finish_all()
    await api.delete(CONFIG_MAPS, own_namespace, OPTIONS_CONFIG_MAP)
    return [
        *lines,
        "left the reload-hash and reload-state annotations: removing a hash would restart its workload",
        f"left Secret {own_namespace}/{KEY_SECRET}, so that a later install catches up on changes",
    ]


def _plurals(group: str) -> list[str]:
    return [kind.plural for kind in KINDS if kind.group == group]


FEATURE: Feature[ReloadSettings] = Feature(
    "reload",
    "Roll workloads when their ConfigMaps or Secrets change.",
    ReloadSettings,
    hooks=_hooks,
    controller=_controller,
    permissions=[
        Permission(BOTH_HALVES, "", ["configmaps", "secrets"], ["get", "list", "watch"]),
        Permission(BOTH_HALVES, "", ["secrets"], ["create"], own_namespace=True),
        Permission(
            BOTH_HALVES, "", ["secrets"], ["get", "list", "watch", "update"], [KEY_SECRET], own_namespace=True
        ),
        Permission(["webhook"], ARGO_ROLLOUT.group, [ARGO_ROLLOUT.plural], ["get"]),
        *(
            Permission(["controller"], group, _plurals(group), ["list", "watch", "patch"])
            for group in dict.fromkeys(kind.group for kind in KINDS)
        ),
        # For the source guard, and for copies.
        *(
            Permission(["webhook"], group, _plurals(group), ["list", "watch"])
            for group in dict.fromkeys(kind.group for kind in KINDS)
        ),
        Permission(["webhook"], "", ["namespaces"], ["get", "list", "watch"]),
        DRY_RUNS,
        Permission(["webhook"], "apps", ["replicasets", "controllerrevisions"], ["list"]),
        Permission(["controller"], "apps", ["replicasets", "controllerrevisions"], ["list", "patch"]),
        Permission(["controller"], "", ["pods"], ["list", "delete"]),
        Permission(BOTH_HALVES, "", ["persistentvolumeclaims", "services"], ["list"]),
        Permission(["controller"], "batch", ["cronjobs/status"], ["patch"]),
        Permission(["controller"], "batch", ["cronjobs"], ["get"]),
        Permission(["controller"], "batch", ["jobs"], ["get", "create", "delete"]),
        Permission(["controller"], "", ["namespaces"], ["list", "watch"]),
        Permission(
            ["controller"], "", ["secrets"], ["get", "list", "watch", "update", "delete"], own_namespace=True
        ),
        Permission(
            ["controller"],
            "",
            ["configmaps"],
            ["create", "patch", "delete"],
            [OPTIONS_CONFIG_MAP],
            own_namespace=True,
        ),
    ],
    clean_up=_clean_up,
    observes=True,
)
