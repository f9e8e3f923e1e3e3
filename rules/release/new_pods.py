"""Which revision a new pod of a held StatefulSet or DaemonSet runs.

Their controllers cannot be told. A DaemonSet gives every pod its present template, and so does a StatefulSet
under OnDelete, or once it has been so small that all its pods had that template.
"""

from collections.abc import Sequence
from typing import Final

from rules.kube.objects import Json, labels_of, with_value
from rules.kube.pod_edits import with_other_template
from rules.marks import Hold, hold_of, is_held, revision_of, template_of
from rules.release.admission import Admission
from rules.release.model.records import latest_stable
from rules.workloads import InPlaceKind, kind_of

# A DaemonSet takes a pod that has its generation for an updated one, whatever its hash.
_GENERATION_LABEL: Final = "pod-template-generation"


def admit_pod(pod: Json, workload: Json, revision_objects: Sequence[Json], records: list[Json]) -> Admission:
    kind = kind_of(workload)
    if not (isinstance(kind, InPlaceKind) and is_held(workload)) or kind.is_in_update(workload, pod):
        return Admission("passed", pod)
    revisions = kind.revisions(workload, revision_objects, [])
    given = next((each for each in revisions if each.hash == kind.hash_of_pod(pod)), None)
    newest = next((each for each in revisions if revision_of(each.data) == revision_of(workload)), None)
    is_kept_back = 0 <= kind.rank(workload, pod) < kind.own_partition(workload)
    is_due = hold_of(workload) == Hold.PROMOTING or kind.slot_of(pod) in kind.updated_slots(workload)
    if is_kept_back and given is not newest:
        return Admission("passed", pod)
    decision, wanted = (
        ("updated", newest) if is_due and not is_kept_back else ("stable", latest_stable(workload, records))
    )
    if given is None or wanted is None or revision_of(given.data) == revision_of(wanted.data):
        return Admission("passed", pod)
    result = with_other_template(pod, template_of(given.data), template_of(wanted.data), kind.placement)
    labels = {key: value for key, value in labels_of(result).items() if key != _GENERATION_LABEL}
    return Admission(
        decision, with_value(result, ("metadata", "labels"), labels | {kind.hash_label: wanted.hash})
    )
