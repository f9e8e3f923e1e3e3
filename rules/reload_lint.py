"""Reload annotations, offline: the webhook's warnings, and what only the files can show."""

from collections.abc import Iterator, Mapping

from rules.findings import Finding, Path, error, shown, warning
from rules.objects import Json, annotations_of, dig, mapping_at
from rules.reload import names
from rules.reload.intent import read_intent
from rules.reload.kinds import Kind, kind_of
from rules.reload.options import Options
from rules.reload.values import boolean, is_object_name, matches

_ANNOTATIONS = ("metadata", "annotations")
_OPT_INS = (names.RELOAD, names.RELOAD_ON)


def check_reload(obj: Json, sources: Mapping[str, Mapping[str, Json]]) -> Iterator[Finding]:
    """`sources` are the ConfigMaps and Secrets given for its namespace, by lower-case kind and name."""
    kind = kind_of(obj)
    for within in [(), kind.template] if kind else [()]:
        yield from _check_strings(obj, (*within, *_ANNOTATIONS))
    if kind:
        yield from _check_workload(obj, kind, sources)
        return
    annotations = annotations_of(obj)
    for key in _OPT_INS:
        if key in annotations:
            message = "has no effect on this kind of object; put it on the workload"
            yield warning((*_ANNOTATIONS, key), None, message)
    if isinstance(text := annotations.get(names.IGNORE), str) and boolean(text) is None:
        yield warning((*_ANNOTATIONS, names.IGNORE), text, 'has no effect; write "true" or "false"')


def _check_strings(obj: Json, path: tuple[str, ...]) -> Iterator[Finding]:
    for key, value in mapping_at(obj, *path).items():
        is_read = key.startswith((names.PREFIX, names.WAVE_DOMAIN)) or names.RELOADER_DOMAIN in key
        if is_read and not isinstance(value, str | None):
            yield error(
                (*path, key), value, "is not a string, as an annotation must be; write one, in quotes"
            )


def _check_workload(obj: Json, kind: Kind, sources: Mapping[str, Mapping[str, Json]]) -> Iterator[Finding]:
    intent, problems = read_intent(obj, kind, Options())
    for problem in problems:
        if isinstance(dig(obj, *problem.path), str | None):
            yield warning(problem.path, None, problem.message)
    for source_kind, rule in intent.rules.items():
        given = sources.get(source_kind, {})
        for name in filter(is_object_name, (*rule.listed, *rule.extras)) if given else ():
            if not any(matches(name, candidate) for candidate in given):
                fault = "which is not among those given for its namespace; create it, or mend the name"
            elif boolean(str(annotations_of(given.get(name)).get(names.IGNORE)).lower()):
                fault = f"which {names.IGNORE} keeps from causing a reload; remove one of the two"
            else:
                continue
            at = _listing(obj, kind, name)
            yield warning(at, None, f"lists {shown(f'{source_kind}/{name}')}, {fault}")


def _listing(obj: Json, kind: Kind, name: str) -> Path:
    """The annotation in which a source is listed."""
    for path in (_ANNOTATIONS, (*kind.template, *_ANNOTATIONS)):
        for key, value in mapping_at(obj, *path).items():
            if key.endswith(("/reload-on", ".com/reload", "-configmaps", "-secrets")) and name in str(value):
                return (*path, key)
    return _ANNOTATIONS
