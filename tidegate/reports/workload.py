"""The reload rule for one workload, run on what the cluster holds now."""

import contextlib
import time
from dataclasses import asdict

import msgspec

from certs.hash_key import KEY_SECRET, key_in
from cluster.api import Api
from cluster.errors import Forbidden
from cluster.own_secret import data_of
from cluster.resources import CONFIG_MAPS, NAMESPACES, PODS, SECRETS, Resource
from controller.reload.jobs import obstacle_to, waiting_jobs
from controller.reload.rotations import pods_for, read_classes
from controller.reload.workloads import SOURCE_RESOURCES, resource_of
from controller.rollouts.naming import rollouts_naming
from controller.rollouts.workloads import revision_objects_of
from rules.api.status import status_of
from rules.bypass import described, is_bypassed, off_command
from rules.config.hashing import HashKey
from rules.config.intent import read_intent
from rules.config.kinds import ARGO_ROLLOUT, DEPLOYMENT, JOB, Kind
from rules.config.options import OPTIONS_CONFIG_MAP, Options
from rules.config.revision import candidates, patterns_of
from rules.config.scope import why_not_followed
from rules.config.sharing import located
from rules.config.sources import PROVIDER_CLASS, read_source
from rules.config.windows import Opening, opening_at
from rules.config.workload import Workload, read_workload, under
from rules.freeze import freeze_of, thaw_command
from rules.kube.objects import Json, dig, mapping_at, name_of
from rules.kube.selectors import selector_text
from rules.kube.timestamps import timestamp
from rules.reload.explanation import Standing, as_refused, class_standing, standings, with_skipped
from rules.text import printable
from rules.views.draining import drain_notes
from rules.views.rolls import as_pods_have_them, counted_kind, noted_rolls, rolls_of, why_waiting
from rules.workloads import Revision
from tidegate.errors import Failure
from tidegate.reports.snapshot import snapshot_report
from webhook.hooks import SYSTEM_NAMESPACES

COPY_STATUSES = {
    "same": "it equals the source",
    "differs": "these pods and the source differ",
    "gone": "new pods read the live source",
    "live": "these pods have no copy, and read the live source",
    "unknown": "you may not read it",
}


async def find_workload(api: Api, kind: Kind, namespace: str, name: str, own_namespace: str = "") -> Json:
    obj = await api.find(resource_of(kind), namespace, name)
    if obj is None:
        if kind is JOB and own_namespace and (waiting := await _waiting(api, own_namespace, namespace, name)):
            raise Failure(waiting[0])
        what, hint = kind.name, ""
        if kind is ARGO_ROLLOUT:
            what, hint = "Argo Rollout", "; for a Tidegate Rollout, use `tidegate rollout status`"
        raise Failure(f"there is no {what} {name!r} in namespace {namespace!r}; check the name and -n{hint}")
    return obj


async def published_options(api: Api, own_namespace: str) -> tuple[Options, list[str]]:
    """The settings that reload runs with, and a note if they had to be assumed."""
    published = dig(await if_allowed(api, CONFIG_MAPS, own_namespace, OPTIONS_CONFIG_MAP), "data", "options")
    notes = []
    if published:
        options = msgspec.json.decode(published, type=Options)
    else:
        skipped = frozenset([*SYSTEM_NAMESPACES, own_namespace])
        options = Options(skip_namespaces=skipped, snapshots=True, csi_rotation=True)
        notes.append(
            f"Default settings are assumed: ConfigMap {own_namespace}/{OPTIONS_CONFIG_MAP} cannot be read. "
            "Tidegate's controller has not run with that namespace, or you lack the right."
        )
    return options, notes


async def workload_report(api: Api, kind: Kind, obj: Json, own_namespace: str) -> Json:
    namespace, name = obj["metadata"]["namespace"], name_of(obj)
    options, notes = await published_options(api, own_namespace)
    workload = await _holder(api, read_as_workload(obj, kind, options), options)
    where = await if_allowed(api, NAMESPACES, "", namespace) or {"metadata": {"name": namespace}}
    why_not = why_not_followed(obj, workload, where, options)
    opening = opening_at(time.time(), workload.intent.windows)
    rows = [] if why_not else await _standings(api, workload, options, own_namespace, opening)
    rows = [] if why_not else with_skipped(rows, obj, workload, options)
    rollout, (pods, revisions) = await _rollout_of(api, obj), await _running(api, obj)
    waiting = why_waiting(obj, workload)
    rows = as_pods_have_them(rows, workload, revisions, waiting)
    rolls = rolls_of(revisions, status_of(rollout or {}).actions) or (
        [] if waiting else noted_rolls(workload)
    )
    followed = [row.source for row in rows if row.status != "not followed"]
    if kind is JOB and not why_not:
        notes += await _waiting(api, own_namespace, namespace, name)
        with contextlib.suppress(Forbidden):
            if obstacle := await obstacle_to(api, workload, options):
                notes.append(f"A reload is refused: {obstacle}.")
                rows = as_refused(rows)
    notes += _release_notes(obj, rollout, pods)
    if freeze := freeze_of(where):
        notes.append(f"Its namespace is {freeze}. To end that, run: {thaw_command(namespace)}")
    return {
        "kind": kind.name,
        "namespace": namespace,
        "name": name,
        "followed": not why_not,
        "reason": why_not,
        "hash": workload.stamp,
        "lastRoll": last_roll_of(workload),
        "rolls": list(map(asdict, rolls)),
        "waiting": waiting,
        "rollout": name_of(rollout) or None,
        "window": None if why_not or workload.intent.windows is None else _window(opening),
        "sources": list(map(asdict, rows)),
        "snapshot": await snapshot_report(api, obj, workload, followed),
        "warnings": [str(problem) for problem in read_intent(obj, kind, options)[1]],
        "notes": notes + ([f"Note that {workload.caveat}."] if workload.caveat and not why_not else []),
    }


async def _rollout_of(api: Api, obj: Json) -> Json | None:
    rollouts = list[Json]()
    with contextlib.suppress(Forbidden):
        rollouts += await rollouts_naming(api, obj["metadata"]["namespace"], obj["kind"], name_of(obj))
    return next(iter(rollouts), None)


async def _running(api: Api, obj: Json) -> tuple[list[Json], list[Revision]]:
    """The pods that it selects, and its revisions, as far as the user may read them."""
    pods, revisions = list[Json](), list[Revision]()
    if (kind := counted_kind(obj)) and (selector := selector_text(mapping_at(obj, "spec", "selector"))):
        with contextlib.suppress(Forbidden):
            pods += await api.list(PODS, obj["metadata"]["namespace"], labels=selector)
            revisions += kind.revisions(obj, await revision_objects_of(api, obj), kind.own_pods(obj, pods))
    return pods, revisions


def _release_notes(obj: Json, rollout: Json | None, pods: list[Json]) -> list[str]:
    if is_bypassed(obj, rollout):
        return [printable(f"Its releases are {described(rollout)}. To end that, run: {off_command(obj)}")]
    return drain_notes(rollout, pods) if rollout else []


async def _waiting(api: Api, own_namespace: str, namespace: str, name: str) -> list[str]:
    with contextlib.suppress(Forbidden):
        return [
            f"{intent.waiting}. {cure_for(own_namespace, secret)}" if intent.refusal else f"{intent.waiting}."
            for secret, intent in (await waiting_jobs(api, own_namespace)).items()
            if intent.where == (namespace, name)
        ]
    return []


def cure_for(own_namespace: str, secret: str) -> str:
    give_up = f"kubectl delete secret {secret} -n {own_namespace}"
    return f"Tidegate tries again until the cause is gone. To give the Job up, run: {give_up}"


def read_as_workload(obj: Json, kind: Kind, options: Options) -> Workload:
    return read_workload(obj, kind, obj["metadata"]["namespace"], read_intent(obj, kind, options)[0])


async def _holder(api: Api, workload: Workload, options: Options) -> Workload:
    """Of an Argo Rollout and the Deployment that it refers to, either may be asked about."""
    if workload.refers_to:
        deployment = await api.find(resource_of(DEPLOYMENT), workload.namespace, workload.refers_to)
        return under(workload, read_as_workload(deployment, DEPLOYMENT, options)) if deployment else workload
    if workload.state and workload.state.via:
        rollout = await api.find(resource_of(ARGO_ROLLOUT), workload.namespace, workload.state.via)
        return under(read_as_workload(rollout, ARGO_ROLLOUT, options), workload) if rollout else workload
    return workload


async def _standings(
    api: Api, workload: Workload, options: Options, own_namespace: str, opening: Opening
) -> list[Standing]:
    existing: dict[str, list[str]] = {}
    for kind in filter(lambda kind: patterns_of(workload, kind), SOURCE_RESOURCES):
        with contextlib.suppress(Forbidden):
            existing[kind] = [
                name_of(each) for each in await api.list(SOURCE_RESOURCES[kind], workload.namespace)
            ]
    sources, unread = {}, set()
    for source in candidates(workload, lambda kind: existing.get(kind, ())):
        kind, namespace, name = located(source, workload.namespace)
        try:
            found = await api.find(SOURCE_RESOURCES[kind], namespace, name)
            sources[source] = read_source(found, options) if found else None
        except Forbidden:
            unread.add(source)
    key = key_in(data_of(await if_allowed(api, SECRETS, own_namespace, KEY_SECRET) or {}))
    key = key and workload.key_among(key)
    rows = standings(workload, sources, unread, key, opening)
    return rows + await _class_standings(api, workload, options, key, opening)


async def _class_standings(
    api: Api, workload: Workload, options: Options, key: HashKey | None, opening: Opening
) -> list[Standing]:
    def each_mounted(status: str, note: str) -> list[Standing]:
        return [Standing(f"{PROVIDER_CLASS}/{name}", None, status, note) for name in workload.classes]

    if not options.csi_rotation:
        return each_mounted("not followed", "Tidegate runs without --csi-rotation")
    try:
        classes = await read_classes(api, workload, options)
        pods = await pods_for(api, workload, classes, key)
    except Forbidden:
        return each_mounted("unknown", "you may not list pods, or the CSI driver's objects")
    return [class_standing(workload, each, pods, key, opening) for each in classes]


async def if_allowed(api: Api, resource: Resource, namespace: str, name: str) -> Json | None:
    try:
        return await api.find(resource, namespace, name)
    except Forbidden:
        return None


def last_roll_of(workload: Workload) -> Json | None:
    if (last := workload.last_roll) is None:
        return None
    at = timestamp(last.at) if last.at else None
    return {"by": "tidegate" if at else "apply", "at": at, "sources": list(last.sources)}


def _window(opening: Opening) -> Json:
    return {
        "open": opening.is_open,
        "opensAt": timestamp(opening.opens) if opening.opens else None,
        "note": "open" if opening.is_open else f"closed; reloads wait {opening.until}",
    }
