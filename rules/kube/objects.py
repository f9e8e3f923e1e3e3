"""Reading Kubernetes objects as raw JSON, where any level may be absent."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, TypeAlias, TypeVar

import msgspec

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MANAGED_BY = "app.kubernetes.io/managed-by"


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where the path leaves the mappings."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def mapping_at(value: Any, *path: str) -> Json:
    # Not by way of `dig`: a decision of the engine calls this hundreds of times.
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def mappings_at(value: Any, *path: str) -> list[Json]:
    """The mappings in the list at `path`."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def annotations_of(obj: Any) -> dict[str, str]:
    return mapping_at(obj, "metadata", "annotations")


def labels_of(obj: Any) -> dict[str, str]:
    return mapping_at(obj, "metadata", "labels")


def name_of(obj: Any) -> str:
    return str(dig(obj, "metadata", "name") or "")


def namespace_of(obj: Any) -> str:
    return str(dig(obj, "metadata", "namespace") or "")


def is_deleted(obj: Any) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def is_owned_by(obj: Any, uid: str) -> bool:
    return any(owner.get("uid") == uid for owner in mappings_at(obj, "metadata", "ownerReferences"))


def with_value(obj: Json, path: tuple[str, ...], value: Any) -> Json:
    """A copy that has `value` at `path`, and shares all else with `obj`."""
    key, rest = path[0], path[1:]
    return obj | {key: with_value(mapping_at(obj, key), rest, value) if rest else value}


def uid_of(obj: Json | None) -> str:
    return str(dig(obj, "metadata", "uid") or "")


def count(obj: Json | None, *path: str) -> int:
    return int(dig(obj, *path) or 0)


def condition_of(obj: Json | None, kind: str) -> Json:
    for condition in mappings_at(obj, "status", "conditions"):
        if condition.get("type") == kind:
            return condition
    return {}


def is_ready(pod: Json) -> bool:
    return condition_of(pod, "Ready").get("status") == "True" and not is_deleted(pod)


def is_current(workload: Json) -> bool:
    """Whether its controller has acted on the latest spec."""
    return count(workload, "status", "observedGeneration") >= count(workload, "metadata", "generation")


def clone(obj: Json) -> Json:
    """As `deepcopy`, in a tenth of the time."""
    copy: Json = msgspec.json.decode(msgspec.json.encode(obj))
    return copy


def decoded(text: object, kind: type[T]) -> T | None:
    """None for whatever is not JSON of that type, such as an annotation that is absent or damaged."""
    try:
        return msgspec.json.decode(text, type=kind) if text and isinstance(text, str) else None
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None


def with_entries(obj: Json, part: str, entries: Mapping[str, str | None]) -> Json:
    """A copy with these `labels` or `annotations` set; None removes one."""
    result, before = clone(obj), mapping_at(obj, "metadata", part)
    if merged := {key: value for key, value in {**before, **entries}.items() if value is not None}:
        result["metadata"][part] = merged
    elif before:
        del result["metadata"][part]
    return result


def picked(source: Json, *keys: str) -> Json:
    return {key: deepcopy(source[key]) for key in keys if key in source}


def containers_of(pod_spec: Json) -> list[Json]:
    """The init containers, and then the others."""
    return [*mappings_at(pod_spec, "initContainers"), *mappings_at(pod_spec, "containers")]
