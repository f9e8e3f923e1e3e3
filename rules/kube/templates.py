"""Telling a changed pod template from one that only looks so, before the rest of admission has had it."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from rules.kube.objects import Json, mappings_at

_Path: TypeAlias = tuple[str, ...]


def added_fields(new: Json, old: Json) -> set[_Path]:
    """The fields that `old` has nowhere, if they are all that differs. The API server may yet drop them."""
    if new == old or None in _differences(new, old, ()):
        return set()
    known = fields_of(old)
    return fields_of(new) - known if known.isdisjoint(_differences(new, old, ())) else set()


def fields_of(value: Json) -> set[_Path]:
    """Without the positions in lists."""
    return set(_walk(value, ()))


def with_claims_as_volumes(pod_spec: Json, workload: Json) -> Json:
    """So that a StatefulSet's pod spec is valid by itself."""
    claims = [each["metadata"]["name"] for each in mappings_at(workload, "spec", "volumeClaimTemplates")]
    own = mappings_at(pod_spec, "volumes")
    missing = sorted(set(claims).difference(each.get("name") for each in own))
    return pod_spec | {"volumes": [*own, *({"name": name, "emptyDir": {}} for name in missing)]}


def may_be_rewritten_to(old: Json, new: Json) -> bool:
    """Whether two pod specs differ only as by a webhook that moves images to a mirror, or pins them."""
    for field in new.keys() & {"containers", "initContainers"}:
        images = {each.get("name"): each.get("image", "") for each in mappings_at(old, field)}
        containers = [
            each | {"image": theirs}
            if _could_become(each.get("image", ""), theirs := images.get(each.get("name"), ""))
            else each
            for each in mappings_at(new, field)
        ]
        new = new | {field: containers}
    return new == old


def _could_become(image: str, other: str) -> bool:
    return f"{other.rpartition('/')[2]}@".startswith(f"{image.rpartition('/')[2]}@")


def _walk(value: Any, at: _Path) -> Iterator[_Path]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (*at, key)
            yield from _walk(inner, (*at, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _walk(inner, at)


def _differences(new: Any, old: Any, at: _Path) -> Iterator[_Path | None]:
    """Each field that only `new` has at its place, and None for any other difference."""
    if new == old:
        return
    if isinstance(new, dict) and isinstance(old, dict) and old.keys() <= new.keys():
        for key, inner in new.items():
            yield from _differences(inner, old[key], (*at, key)) if key in old else [(*at, key)]
    elif isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        for pair in zip(new, old, strict=True):
            yield from _differences(*pair, at)
    else:
        yield None
