"""Tidegate's record of the pod templates that have been stable: one ControllerRevision for each."""

from collections.abc import Sequence
from typing import Final

from rules.api.spec import MAX_ROLLBACK_REVISIONS
from rules.kube.inheritance import inheriting, set_apart
from rules.kube.objects import Json, count, dig, labels_of, mapping_at, uid_of, with_value
from rules.kube.owners import reference_to
from rules.kube.selectors import selects
from rules.marks import (
    RECORD_LABEL,
    TEMPLATE_HASH_LABEL,
    is_held,
    reload_hash_of,
    revision_of,
    template_digest_of,
)
from rules.release.model.actions import Create, Delete, Update, Write
from rules.release.model.observed import Observed
from rules.workloads import Revision, kind_of
from rules.workloads.stable_template import noted_stable

FORMAT_VERSION: Final = 1
_HASH_PATH: Final = ("spec", "template", "metadata", "labels", TEMPLATE_HASH_LABEL)


def in_order(records: list[Json]) -> list[Json]:
    """The records that this version can read, oldest first."""
    readable = [each for each in records if dig(each, "data", "formatVersion") == FORMAT_VERSION]
    return sorted(readable, key=lambda record: count(record, "revision"))


def revision_in(record: Json) -> str:
    return revision_of(record["data"])


def template_hash_in(record: Json) -> str:
    return labels_of(dig(record, "data", "spec", "template")).get(TEMPLATE_HASH_LABEL, "")


def of_workload(seen: Observed) -> list[Json]:
    return _own(seen.workload, seen.records)


def _own(workload: Json | None, records: Sequence[Json]) -> list[Json]:
    """Without those of an earlier Deployment of the same name."""
    uid = uid_of(workload)
    return [record for record in in_order(list(records)) if record["data"].get("workloadUid") == uid]


def inherited_stable(workload: Json | None, records: Sequence[Json]) -> Revision | None:
    """That of an earlier workload of this name, until this one has a ready pod and so its own record."""
    noted = noted_stable(workload) if is_held(workload) and not _own(workload, records) else None
    if noted is None:
        return None
    return Revision(noted.hash, with_value(noted.data, _HASH_PATH, noted.hash))


def latest_stable(workload: Json, records: Sequence[Json]) -> Revision | None:
    if own := _own(workload, records):
        return Revision(template_hash_in(own[-1]), own[-1]["data"])
    return inherited_stable(workload, records)


def stable_record(workload: Json, records: Sequence[Json]) -> Json | None:
    """Reads like the workload with its stable template."""
    stable = latest_stable(workload, records)
    return stable.data if stable else None


def is_recorded(seen: Observed) -> bool:
    """Whether the Deployment's template is the latest stable one."""
    return list(map(revision_in, of_workload(seen)[-1:])) == [revision_of(seen.workload or {})]


def recorded(seen: Observed, stable: Revision) -> Write | None:
    """Makes this template the latest record, and then drops the oldest."""
    template = mapping_at(stable.data, "spec", "template")
    if stable.hash:
        # Whatever the kind, a record keeps the hash where a ReplicaSet has it.
        template = with_value(template, ("metadata", "labels", TEMPLATE_HASH_LABEL), stable.hash)
    data = {
        "formatVersion": FORMAT_VERSION,
        "workloadUid": uid_of(seen.workload),
        "spec": {"template": template},
    }
    records, revision = in_order(seen.records), revision_of(stable.data)
    number = max((count(each, "revision") for each in seen.records), default=0) + 1
    same = next((each for each in records if revision_in(each) == revision), None)
    if same is None and stable.size and not stable.ready:
        # A broken first install is nothing to return to.
        return None
    if same is None:
        metadata = {
            "generateName": f"{seen.mark[:40].rstrip('.')}-{revision}-",
            "namespace": seen.namespace,
            "labels": {RECORD_LABEL: seen.mark},
            "ownerReferences": [reference_to(seen.rollout, controller=True)],
        }
        typed = {"apiVersion": "apps/v1", "kind": "ControllerRevision"}
        return Create(
            typed
            | {"metadata": _like_workload(metadata, seen.workload or {}), "data": data, "revision": number}
        )
    # A ControllerRevision's data is immutable.
    if same["data"] != data:
        return Delete(same)
    if same is not records[-1]:
        return Update(same | {"revision": number})
    return Delete(records[0]) if len(records) > MAX_ROLLBACK_REVISIONS + 1 else None


def _like_workload(metadata: Json, workload: Json) -> Json:
    """With the workload's labels, yet outside its selector: it would adopt a record that lost its owner."""
    metadata, selector = inheriting(metadata, workload, "record"), mapping_at(workload, "spec", "selector")
    labels, keys = metadata["labels"], mapping_at(selector, "matchLabels")
    if kind_of(workload).revision_kind == "ControllerRevision" and selects(selector, labels):
        if keys:
            labels[min(keys)] = set_apart(labels[min(keys)], "record")
        else:
            metadata["labels"] = {RECORD_LABEL: labels[RECORD_LABEL]}
    return metadata


def is_in_window(seen: Observed, revisions: int) -> bool:
    return was_stable_lately(seen.workload or {}, seen.records, revisions)


def was_stable_lately(workload: Json, records: Sequence[Json], revisions: int) -> bool:
    """Whether the workload's template is one of this many stable ones before the present one.

    A Secret may have been rotated since, so the config may also be what the stable pods have now.
    """
    records = [record["data"] for record in reversed(_own(workload, records))]
    return any(
        template_digest_of(earlier) == template_digest_of(workload)
        and reload_hash_of(workload) in (reload_hash_of(earlier), reload_hash_of(records[0]))
        for earlier in records[1 : revisions + 1]
    )
