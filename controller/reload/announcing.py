"""Tells of a reload that has been written."""

from prometheus_client import Counter

from cluster.events import Recorder
from cluster.informer import Informer, Key
from rules.config.workload import Workload
from rules.kube.objects import Json, labels_of
from rules.marks import ROLLOUT_LABEL, is_held
from rules.reload.announcement import announcement
from rules.reload.stamping import Marks

_RELOADS = Counter("tidegate_reloads_total", "Workloads rolled because their config changed.", ["kind"])


def count_reload(kind: str) -> None:
    _RELOADS.labels(kind).inc()


class ReloadCounter:
    """In a freeze a Rollout holds the new stamp. However often that changes, it rolls once, at the thaw."""

    def __init__(self, freezes: Informer[str]) -> None:
        self._freezes = freezes
        # The kind and name of each such workload, by namespace.
        self._held: dict[str, set[tuple[str, str]]] = {}
        freezes.subscribe(self._on_freeze)

    def count(self, workload: Workload, stored: Json, *, to_stable: bool) -> None:
        if not (is_held(stored) and self._freezes.get(("", workload.namespace))):
            count_reload(workload.kind.name)
            return
        held = self._held.setdefault(workload.namespace, set())
        (held.discard if to_stable else held.add)((workload.kind.name, workload.name))

    def _on_freeze(self, key: Key, _old: str | None, new: str | None) -> None:
        for kind, _ in () if new else self._held.pop(key[1], ()):
            count_reload(kind)


def announce(
    recorder: Recorder, workload: Workload, stored: Json, marks: Marks, *, to_stable: bool = False
) -> None:
    """`stored` is the workload as the write left it, with any hold."""
    held_by = labels_of(stored).get(ROLLOUT_LABEL, "") if is_held(stored) else None
    reason, message = announcement(workload, marks.changed, held_by, to_stable=to_stable)
    recorder.record(stored, reason, message, announce=True, sources=marks.changed, hash=marks.stamp)
