"""Whether a Helm upgrade that has changed a workload's config is still on its way to the workload."""

from typing import Any, Final

from rules.kube.helm import Record
from rules.kube.objects import Json, mapping_at, name_of

# A Helm that was killed leaves its record pending for ever. This leaves a release time within Helm's 5m.
LONGEST_WAIT_SECONDS: Final = 120.0


def is_yet_to_write(workload: Json, upgrade: Record, previous: Record) -> bool:
    """That the upgrade is pending does not tell: it stays so while Helm waits for the release."""
    written = (each.find(workload["kind"], name_of(workload)) for each in (upgrade, previous))
    new, old, live = (mapping_at(each, "spec", "template") for each in (*written, workload))
    if not (new and old) or new == old:
        return False
    return not _is_part_of(new, live) or (_is_part_of(old, live) and not _is_part_of(old, new))


def _is_part_of(part: Any, whole: Any) -> bool:
    """The API server adds defaults, and drops what is empty."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part_of(value, whole.get(key)) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_part_of, part, whole))
    return part is None or part == whole or not (part or whole)
