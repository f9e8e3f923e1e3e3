"""Returns to an earlier template by workloads that have no Rollout. Only Kubernetes keeps a trace of them."""

from collections.abc import Sequence
from datetime import datetime

from rules.config.snapshots.revisions import number_of
from rules.config.state import decode_state
from rules.config.workload import state_text_of
from rules.kube.objects import Json, condition_of, count, dig, labels_of, mappings_at
from rules.marks import CANARY_LABEL, ROLLOUT_LABEL
from rules.views.rolls import has_returned


def may_be_undone(workload: Json, since: datetime) -> bool:
    """Whether its revisions are worth reading."""
    if {ROLLOUT_LABEL, CANARY_LABEL} & labels_of(workload).keys() or count(
        workload, "metadata", "generation"
    ) < 3:
        return False
    state = decode_state(state_text_of(workload))
    # Config that changes back brings a revision back too, and that is a reload.
    if state and state.last and state.last.at:
        return False
    times = _progress(workload) or _times(mappings_at(workload, "metadata", "managedFields"))
    return any(time >= since for time in times)


def undo_time(workload: Json, kept: Sequence[Json]) -> datetime | None:
    """`kept` are its own ReplicaSets or ControllerRevisions. None unless the latest is one that came back."""
    *others, latest = sorted(kept, key=number_of)
    if not has_returned(latest, others):
        return None
    # Scaling writes a ReplicaSet too, but is no progress.
    writes = [
        each for each in mappings_at(latest, "metadata", "managedFields") if not each.get("subresource")
    ]
    if (end := min([*sorted(_times(writes))[-1:], *_progress(workload)], default=None)) is None:
        return None
    # The undo's own write is exact, but one that only removes fields leaves no entry.
    made = [datetime.fromisoformat(each["metadata"]["creationTimestamp"]) for each in kept]
    entries = mappings_at(workload, "metadata", "managedFields")
    edits = _times([each for each in entries if dig(each, "fieldsV1", "f:spec", "f:template")])
    return max((time for time in edits if max(made) < time <= end), default=end)


def _progress(workload: Json) -> list[datetime]:
    """When a Deployment last rolled."""
    time = condition_of(workload, "Progressing").get("lastUpdateTime")
    return [datetime.fromisoformat(time)] if time else []


def _times(entries: Sequence[Json]) -> list[datetime]:
    return [datetime.fromisoformat(each["time"]) for each in entries if each.get("time")]
