"""A workload's kept revisions, and how the config of two of them differs."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rules.config.names import COPIES
from rules.config.references import Use, references
from rules.config.snapshots.dependents import template_in
from rules.config.snapshots.marker import Copy, copies_in, marker_text
from rules.config.snapshots.pods import marker_for
from rules.config.sources import SECRET, values_of
from rules.config.workload import Workload
from rules.kube.objects import Json, annotations_of, dig, is_owned_by, mapping_at, with_entries

NUMBER = "deployment.kubernetes.io/revision"


@dataclass(frozen=True)
class KeyChange:
    """`change` is added, removed or changed. Values are given only where they are a ConfigMap's text."""

    key: str
    change: str
    before: str | None = None
    after: str | None = None


@dataclass(frozen=True)
class SourceDiff:
    """`note` says why the two sides cannot be compared."""

    source: str
    keys: list[KeyChange] = field(default_factory=list)
    note: str = ""


def numbered_templates(workload: Json, kept: Iterable[Json]) -> dict[int, Json]:
    """Oldest first, by the numbers of `kubectl rollout history`. A CronJob's Jobs are counted from 1."""
    uid = dig(workload, "metadata", "uid")
    own = [each for each in kept if is_owned_by(each, uid)]
    own.sort(key=lambda each: dig(each, "metadata", "creationTimestamp"))
    numbered = {
        position if each["kind"] == "Job" else number_of(each): template_in(each)
        for position, each in enumerate(own, 1)
    }
    return dict(sorted(numbered.items()))


def marked(template: Json, workload: Workload) -> Json:
    """With the marker that its pods get. Under a Rollout, no template bears it."""
    marker = marker_for(template, workload)
    return with_entries(template, "annotations", {COPIES: marker}) if marker else template


def last_with_other_config(templates: dict[int, Json], than: Json) -> int | None:
    others = [
        number for number, each in templates.items() if marker_text(each) not in ("", marker_text(than))
    ]
    return max(others, default=None)


def copies_of(template: Json) -> dict[str, Copy]:
    referenced = references(mapping_at(template, "spec"))
    return {copy.source: copy for copy in copies_in(marker_text(template), referenced)}


def values_in_use(obj: Json | None, use: Use) -> dict[str, bytes]:
    values = values_of(obj) if obj else {}
    return {key: value for key, value in values.items() if use.keys is None or key in use.keys}


def diff_of(source: str, before: dict[str, bytes], after: dict[str, bytes]) -> SourceDiff:
    is_secret = source.startswith(f"{SECRET}/")
    changes = []
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key), after.get(key)
        if old != new:
            change = "added" if old is None else "removed" if new is None else "changed"
            changes.append(
                KeyChange(key, change) if is_secret else KeyChange(key, change, _text(old), _text(new))
            )
    return SourceDiff(source, changes)


def changed_lines(change: KeyChange) -> Iterator[str]:
    """As in a unified diff, without its headings."""
    before, after = ([] if text is None else text.split("\n") for text in (change.before, change.after))
    lines = list(difflib.unified_diff(before, after, lineterm="", n=1))[3:]
    return ("..." if line.startswith("@@") else line for line in lines)


def number_of(kept: Json) -> int:
    number = str(kept.get("revision") or annotations_of(kept).get(NUMBER, ""))
    return int(number) if number.isdecimal() else 0


def _text(value: bytes | None) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return f"({len(value or b'')} bytes of binary data)"
