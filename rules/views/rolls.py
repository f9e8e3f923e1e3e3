"""When a workload's pods were really replaced and why, and which of them lack its config.

The workload alone tells only what its template has. Kubernetes' revisions and the pods tell what runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from rules.api.status import Action
from rules.config.names import HASH
from rules.config.revision import kept_for
from rules.config.snapshots.revisions import NUMBER
from rules.config.state import decode_state
from rules.config.workload import Workload, state_text_of
from rules.kube.objects import Json, annotations_of, count, dig, is_deleted
from rules.kube.timestamps import timestamp
from rules.marks import images_of, reload_hash_of, template_of
from rules.reload.explanation import Standing
from rules.template_changes import fields_between
from rules.text import listed
from rules.workloads import WORKLOAD_KINDS, Revision
from rules.workloads.base import WorkloadKind

_MOST_ROLLS: Final = 5
_RESTARTED_AT: Final = "kubectl.kubernetes.io/restartedAt"


@dataclass(frozen=True)
class Roll:
    # None where nothing is left that tells, such as the pods of a return to an earlier revision.
    at: str | None
    cause: str


def rolls_of(revisions: Sequence[Revision], actions: Sequence[Action]) -> list[Roll]:
    """Newest first."""
    known = sorted((each for each in revisions if each.source), key=_number)
    while any(each.pods for each in known) and not known[-1].pods:
        known.pop()
    rolls = []
    for index, revision in enumerate(known):
        if has_returned(revision.source, [each.source for each in known[:index]]):
            cause = f"it went back to an earlier revision, with {listed(images_of(revision.data))}"
            rolls.append(Roll(min(map(_created, revision.pods), default=None), cause))
        elif index:
            cause = ", ".join(_causes(known[index - 1], revision)) or "its pod template changed"
            rolls.append(Roll(_created(revision.source), cause))
    for action in actions:
        if action.verb == "restart" and action.time:
            at = timestamp(action.time)
            later = (index for index, roll in enumerate(rolls) if roll.at and roll.at > at)
            rolls.insert(next(later, len(rolls)), Roll(at, f"{action.user} asked for a restart"))
    return rolls[::-1][:_MOST_ROLLS]


def has_returned(kept: Json | None, before: Sequence[Json | None]) -> bool:
    """Kubernetes gives it a new number and keeps its time. The ReplicaSet that was undone may be gone."""
    is_older = any(_created(each) > _created(kept) for each in before)
    return is_older or f"{NUMBER}-history" in annotations_of(kept)


def _causes(before: Revision, after: Revision) -> Iterator[str]:
    if images := [image for image in images_of(after.data) if image not in images_of(before.data)]:
        yield f"the image became {listed(images)}"
    if reload_hash_of(before.data) != reload_hash_of(after.data):
        old, new = (decode_state(state_text_of(each.source)) for each in (before, after))
        differing = (
            [each for each in new.sources if old.sources.get(each) != new.sources[each]]
            if old and new
            else []
        )
        sources = differing or list(new.last.sources if new and new.last else ())
        # The first hash comes with some other change.
        if sources or (reload_hash_of(before.data) and reload_hash_of(after.data)):
            yield f"{listed(sources) or 'its config'} changed"
    was, restarted = (
        annotations_of(template_of(each.data)).get(_RESTARTED_AT, "") for each in (before, after)
    )
    if restarted > was:
        yield "it was restarted"
    if fields := [
        path for path in fields_between(before.data, after.data) if not path.endswith(_RESTARTED_AT)
    ]:
        yield f"{listed(fields)} changed"


def as_pods_have_them(
    rows: Sequence[Standing], workload: Workload, revisions: Sequence[Revision], waiting: str
) -> list[Standing]:
    """A source is not current while pods run that were started with other content."""
    pods = [(pod, each) for each in revisions for pod in each.pods if not is_deleted(pod)]
    wanted = workload.state.sources if workload.state else {}
    had = [
        _content(workload, stamp, revision)
        for pod, revision in pods
        if (stamp := annotations_of(pod).get(HASH, "")) != workload.stamp
    ]

    def corrected(row: Standing) -> Standing:
        if row.status == "current" and waiting and not revisions:
            return replace(row, status="unknown", note=f"some pods may have earlier content: {waiting}")
        behind = sum(each is None or each.get(row.source) != wanted.get(row.source) for each in had)
        if row.status not in ("current", "unknown") or not behind:
            return row
        have = "may have" if None in had else "have"
        note = f"{behind} of {len(pods)} pods {have} earlier content: {_why_behind(workload)}"
        return replace(row, status="waiting", note=note)

    return list(map(corrected, rows))


def noted_rolls(workload: Workload) -> list[Roll]:
    """What reload noted of the last change of the template, for when no revisions can be read."""
    if (last := workload.last_roll) is None:
        return []
    changed = [*([] if last.at else ["its pod template"]), *last.sources]
    return [Roll(timestamp(last.at) if last.at else None, f"{listed(changed)} changed")]


def counted_kind(obj: Json) -> WorkloadKind | None:
    kind = WORKLOAD_KINDS.get(obj["kind"])
    return kind if kind and kind.api_version == obj.get("apiVersion") else None


def why_waiting(obj: Json, workload: Workload) -> str:
    """Why its template has not reached all of its pods, from the workload alone."""
    if not (kind := counted_kind(obj)):
        return workload.caveat
    counts = kind.counts(obj)
    return _why_behind(workload) if counts.updated < counts.existing else ""


def _why_behind(workload: Workload) -> str:
    if workload.held:
        return "its Rollout holds the change, in a release or after an abort"
    return workload.caveat or "it has not finished rolling"


def _content(workload: Workload, stamp: str, revision: Revision) -> dict[str, str] | None:
    """Kubernetes copies a workload's annotations, and so its state, to each revision."""
    known = kept_for(workload.state, stamp) or decode_state(state_text_of(revision.source))
    return known.sources if known else None


def _number(revision: Revision) -> int:
    noted = annotations_of(revision.source).get(NUMBER, "")
    return int(noted) if noted.isdecimal() else count(revision.source, "revision")


def _created(obj: Json | None) -> str:
    return str(dig(obj, "metadata", "creationTimestamp") or "")
