"""Handing field ownership back, so that the owner's next server-side apply meets no conflict.

A write always makes its author the manager of what it changed, so this takes two. The first carries a
receipt of who managed the fields; the second changes `managedFields` alone and removes the receipt.
"""

from collections.abc import Iterable
from typing import Final

import msgspec

from rules.api.spec import GROUP
from rules.kube.clues import Clues
from rules.kube.objects import (
    LAST_APPLIED,
    Json,
    annotations_of,
    clone,
    decoded,
    mapping_at,
    mappings_at,
    with_value,
)
from rules.marks import FIELD_MANAGER

RECEIPT_ANNOTATION: Final = "tidegate.dev/field-owners"
_POD_SPEC: Final = ("f:spec", "f:template", "f:spec")


class _Receipt(msgspec.Struct, omit_defaults=True):
    v: int
    owners: list[Json]
    by: tuple[str, ...] = ()


def owners_of(obj: Json) -> list[Json]:
    """Who manages which fields of the spec."""
    return [
        {**entry, "fieldsV1": {"f:spec": spec}}
        for entry in mappings_at(obj, "metadata", "managedFields")
        if (spec := mapping_at(entry, "fieldsV1", "f:spec"))
    ]


def template_managers(workload: Json) -> set[str]:
    entries = mappings_at(workload, "metadata", "managedFields")
    return {str(each.get("manager")) for each in entries if mapping_at(each, "fieldsV1", *_POD_SPEC)}


def edited_annotations(live: Json, desired: Json) -> list[str]:
    """Those of the object's owner, in which some proxies are configured."""
    theirs = {key: value for key, value in annotations_of(live).items() if not key.startswith(f"{GROUP}/")}
    return [key for key, value in theirs.items() if annotations_of(desired).get(key) != value]


def with_receipt(live: Json, desired: Json, by: Iterable[str] = ()) -> Json:
    """`by` are the marks of the releases that are to find the object, if it is not known to them by name."""
    settled = handed_back(live)
    edited: Json = {
        "f:metadata": {"f:annotations": {f"f:{key}": {} for key in edited_annotations(live, desired)}}
    }
    owners = owners_of(settled) + [
        {**entry, "fieldsV1": fields}
        for entry in mappings_at(settled, "metadata", "managedFields")
        if (fields := _common(mapping_at(entry, "fieldsV1"), edited))
    ]
    result = clone(desired)
    receipt = msgspec.json.encode(_Receipt(1, owners, tuple(sorted(by)))).decode()
    result["metadata"]["annotations"] = {**annotations_of(result), RECEIPT_ANNOTATION: receipt}
    return result


def has_owners_to_restore(obj: Json) -> bool:
    return RECEIPT_ANNOTATION in annotations_of(obj)


def receipt_clues(obj: Json) -> Clues:
    """One that names no release is for any to hand back."""
    if not has_owners_to_restore(obj):
        return ()
    receipt = decoded(annotations_of(obj)[RECEIPT_ANNOTATION], _Receipt)
    return tuple((mark,) for mark in receipt.by) if receipt and receipt.by else ((),)


def handed_back(obj: Json) -> Json:
    result = with_owners(obj, _owners(annotations_of(obj).get(RECEIPT_ANNOTATION)), FIELD_MANAGER)
    annotations_of(result).pop(RECEIPT_ANNOTATION, None)
    if not annotations_of(result):
        result["metadata"].pop("annotations", None)
    return result


def with_owners(obj: Json, owners: list[Json], manager: str) -> Json:
    """Each field that `manager` still manages goes to whoever had it. What others took since is theirs."""
    result = clone(obj)
    metadata = result["metadata"]
    entries = mappings_at(metadata, "managedFields")
    others = [entry for entry in entries if entry.get("manager") != manager]
    appliers = (each for each in owners if each.get("operation") == "Apply")
    heir = next((each for each in appliers if mapping_at(each, "fieldsV1", *_POD_SPEC)), None)
    for ours in (entry for entry in entries if entry.get("manager") == manager):
        for owner in owners:
            taken = _common(mapping_at(owner, "fieldsV1"), mapping_at(ours, "fieldsV1"))
            if owner is heir:
                taken = _union(taken, _brought_back(ours, owners))
            if not taken:
                continue
            if entry := next((entry for entry in others if _identity(entry) == _identity(owner)), None):
                entry["fieldsV1"] = _union(mapping_at(entry, "fieldsV1"), taken)
            else:
                others.append({**owner, "fieldsV1": taken})
    if entries:
        # The API server reads an empty list as "no change", and one empty entry as "clear".
        metadata["managedFields"] = others or [{}]
    return result


def as_if_applied(obj: Json, annotation: str, manager: str) -> Json:
    """So that the manager finds the annotation gone from its manifest, and applies that to remove it."""
    result = clone(obj)
    for entry in mappings_at(result, "metadata", "managedFields"):
        if _identity(entry) == (manager, "Apply", None, None):
            field: Json = {"f:metadata": {"f:annotations": {f"f:{annotation}": {}}}}
            entry["fieldsV1"] = _union(mapping_at(entry, "fieldsV1"), field)
    if applied := decoded(annotations_of(obj).get(LAST_APPLIED), dict):
        applied = with_value(applied, ("metadata", "annotations", annotation), "")
        annotations_of(result)[LAST_APPLIED] = msgspec.json.encode(applied).decode()
    return result


def _brought_back(ours: Json, owners: list[Json]) -> Json:
    """What an earlier template has and the applied one lacked. With no manager, no apply would remove it."""
    fields = mapping_at(ours, "fieldsV1", *_POD_SPEC)
    for owner in owners:
        fields = _without(fields, mapping_at(owner, "fieldsV1", *_POD_SPEC))
    return with_value({}, _POD_SPEC, fields) if fields else {}


def _owners(receipt: str | None) -> list[Json]:
    return found.owners if (found := decoded(receipt, _Receipt)) else []


def _identity(entry: Json) -> tuple[object, ...]:
    version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
    return entry.get("manager"), entry.get("operation"), entry.get("subresource"), version


def _common(left: Json, right: Json) -> Json:
    common: Json = {}
    for key in left.keys() & right.keys():
        below = _common(mapping_at(left, key), mapping_at(right, key))
        if below or not (left[key] or right[key]):
            common[key] = below
    return common


def _without(left: Json, right: Json) -> Json:
    rest = {key: _without(mapping_at(left, key), mapping_at(right, key)) for key in left}
    return {key: below for key, below in rest.items() if below or key not in right}


def _union(left: Json, right: Json) -> Json:
    return {key: _union(mapping_at(left, key), mapping_at(right, key)) for key in left | right}
