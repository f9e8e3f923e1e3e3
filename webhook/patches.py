"""The JSON patch of an admission answer."""

from collections.abc import Iterator

import jsonpatch

from rules.kube.objects import Json


def patch_between(before: Json, after: Json) -> list[Json]:
    """Let `after` share the parts of `before` that do not change: those cost nothing to compare."""
    return list(_operations("", before, after))


def _operations(path: str, before: object, after: object) -> Iterator[Json]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if key not in after:
                yield {"op": "remove", "path": _pointer(path, key)}
            elif key not in before:
                yield {"op": "add", "path": _pointer(path, key), "value": after[key]}
            elif before[key] is not after[key]:
                yield from _operations(_pointer(path, key), before[key], after[key])
    elif before == after:
        return
    elif isinstance(before, list) and isinstance(after, list):
        # Without optimisation there is no `move`, which is slow to find and hard to read in an audit log.
        for each in jsonpatch.JsonPatch.from_diff(before, after, optimization=False).patch:
            yield each | {"path": path + each["path"]}
    else:
        yield {"op": "replace", "path": path, "value": after}


def _pointer(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
