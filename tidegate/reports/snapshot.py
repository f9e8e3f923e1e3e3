"""Which copies a workload's pods read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cluster.api import Api
from cluster.errors import Forbidden
from cluster.resources import PODS
from controller.reload.workloads import SOURCE_RESOURCES
from rules.config.options import Options
from rules.config.revision import gets_copy
from rules.config.snapshots.copies import same_content
from rules.config.snapshots.dependents import read_dependent
from rules.config.snapshots.marker import Copy, copies_in, kept_marker
from rules.config.snapshots.pods import pod_terms, workload_of, workload_terms
from rules.config.snapshots.revisions import copies_of
from rules.config.snapshots.strays import exposure
from rules.config.sources import read_source
from rules.config.workload import Workload
from rules.kube.objects import Json, is_deleted, labels_of, name_of
from rules.kube.pods import has_ended
from rules.kube.selectors import selector_text, selects


@dataclass
class _Readers:
    copy: Copy | None = None
    pods: list[str] = field(default_factory=list)


async def snapshot_report(api: Api, obj: Json, workload: Workload, followed: list[str]) -> Json | None:
    """One row for each source and copy that the template names, or that a pod reads."""
    kept = kept_marker(workload, workload.stamp, workload.references, workload.mounted)
    current = {copy.source: copy for copy in copies_in(kept, workload.references)}
    current = current or copies_of(workload.kind.template_of(obj))
    if not (current or workload.intent.snapshot):
        return None
    readers: dict[tuple[str, str], _Readers] = defaultdict(_Readers)
    for copy in current.values():
        readers[copy.source, copy.name].copy = copy
    wanted = {
        source
        for source in followed
        if source in workload.references and gets_copy(workload, source, workload.mounted)
    }
    notes = []
    try:
        selector = selector_text(workload.selector)
        pods = await api.list(PODS, workload.namespace, labels=selector) if selector else []
    except Forbidden:
        pods, notes = [], ["You may not list its pods, so none is shown."]
    for pod in filter(lambda pod: not has_ended(pod), pods):
        dependent = read_dependent(pod)
        copies = {copy.source: copy for copy in dependent.copies} if dependent else {}
        for source in copies.keys() | current.keys() | wanted:
            read = None if dependent is None or source in dependent.live else copies.get(source)
            group = readers[source, read.name if read else ""]
            group.copy = read
            group.pods.append(name_of(pod))
    if exposed := _exposure(workload, pods):
        notes.append(f"Note that {exposed}. {cure_of_exposure(workload)}")
    if later := sorted(wanted - current.keys()):
        notes.append(f"The pod template has no copy of {', '.join(later)}; the next rollout makes one.")
    if dropped := sorted(current.keys() - wanted):
        notes.append(f"From the next rollout on, the pods read the live {', '.join(dropped)}.")
    rows = [
        {
            "source": source,
            "copy": name or None,
            "current": source in current and current[source].name == name,
            "status": await _status(api, workload.namespace, group.copy),
            "pods": sorted(group.pods),
        }
        for (source, name), group in sorted(readers.items(), key=lambda item: item[0])
    ]
    return {"copies": rows, "notes": notes}


class Exposures:
    """As `exposure_of`, for many workloads: a namespace's pods are listed once."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._namespace, self._pods = "", defaultdict[object, list[Json]](list)

    async def of(self, workload: Workload) -> str:
        """Quickest if workloads come by namespace, as a list has them."""
        if not _may_be_exposed(workload):
            return ""
        if self._namespace != workload.namespace:
            self._namespace, self._pods = workload.namespace, defaultdict(list)
            for pod in await _pods(self._api, workload.namespace):
                for term in pod_terms(pod):
                    self._pods[term].append(pod)
        near = {name_of(pod): pod for term in workload_terms(workload) for pod in self._pods[term]}
        return _exposure(
            workload, (pod for pod in near.values() if selects(workload.selector, labels_of(pod)))
        )


async def exposure_of(api: Api, workload: Workload) -> str:
    """Which of its running pods have mounted files that a Rollout cannot protect, or nothing."""
    if not _may_be_exposed(workload):
        return ""
    return _exposure(workload, await _pods(api, workload.namespace, selector_text(workload.selector)))


def _may_be_exposed(workload: Workload) -> bool:
    return bool(workload.keeps and workload.mounted and workload.state and workload.state.kept)


async def _pods(api: Api, namespace: str, labels: str = "") -> Sequence[Json]:
    try:
        return await api.list(PODS, namespace, labels=labels)
    except Forbidden:
        return []


def cure_of_exposure(workload: Workload) -> str:
    return f"To protect them, run: tidegate rollout restart {workload.rollout} -n {workload.namespace}"


def _exposure(workload: Workload, pods: Iterable[Json]) -> str:
    own = [pod for pod in pods if workload_of(pod, [workload]) and not (has_ended(pod) or is_deleted(pod))]
    return exposure(workload, own) if workload.keeps else ""


async def _status(api: Api, namespace: str, copy: Copy | None) -> str:
    if copy is None:
        return "live"
    try:
        found = [
            await api.find(SOURCE_RESOURCES[copy.kind], namespace, name)
            for name in (copy.name, copy.source_name)
        ]
    except Forbidden:
        return "unknown"
    stored, source = (read_source(each, Options()) if each else None for each in found)
    if stored is None or not stored.is_copy:
        return "gone"
    return "same" if same_content(copy, stored, source) else "differs"
