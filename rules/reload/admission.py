"""What the webhook does with one write to a workload."""

from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from rules.config import names
from rules.config.deployment_configs import with_images_from
from rules.config.hashing import HashKey, fingerprint, unstamped
from rules.config.intent import Intent, is_managed_elsewhere, read_intent
from rules.config.kinds import DEPLOYMENT_CONFIG, JOB, Kind
from rules.config.options import Options
from rules.config.revision import Comparison, comparable, compare, kept_for
from rules.config.snapshots.marker import decode_marker, kept_marker, marker_text
from rules.config.sources import Sources
from rules.config.state import MISSING, PENDING, LastRoll, ReloadState, decode_state, encode_state
from rules.config.workload import (
    Workload,
    read_workload,
    refers_to_a_deployment,
    stamp_of,
    state_text_of,
    workload_ref_of,
)
from rules.kube.objects import Json, annotations_of, dig, labels_of, mapping_at, with_value
from rules.reload.announcement import not_followed_across, undone
from rules.reload.keeping import without
from rules.reload.stamping import TOO_LARGE, Return, baseline, restamped, restored

_NOT_ROLLED_BACK = (
    f"{names.HASH} from an earlier revision was not restored. An undo does not roll back ConfigMaps or "
    "Secrets: restore their content and the pods follow. In an exported manifest, remove this annotation."
)
_NOT_RESTORED = (
    f"{names.HASH} from an earlier revision was not restored. Config comes back only by a rollout undo, and "
    "only what that revision has copies of. In an exported manifest, remove Tidegate's annotations."
)
_ONLY_A_ROTATION = (
    "An undo does not take back the rotation of a Secret. Restore its content, and the pods follow."
)
_NEXT_ROLLOUT = (
    f"{names.SNAPSHOT} takes effect at the next rollout; until then the pods read the live sources"
)


@dataclass(frozen=True)
class Write:
    kind: Kind
    namespace: str
    new: Json
    old: Json | None
    field_manager: str = ""

    def returns_to(self, workload: Workload) -> Return | None:
        """The earlier revision that an undo or an abort brings back, if its config is kept.

        A manifest that was exported from it looks the same, and would take back every later change at
        each apply. But tools that apply manifests name a field manager; kubectl's undo does not.
        """
        may_undo = not self.field_manager or self.field_manager.startswith(("kubectl-rollout", "tidegate"))
        if (
            self.old is None
            or self.kind is JOB
            or not (may_undo and (workload.intent.snapshot or workload.keeps))
        ):
            return None
        stamp, asked = stamp_of(self.new, self.kind), self.marker_of(self.new)
        text = asked if workload.intent.snapshot and asked != self.marker_of(self.old) else ""
        # A replace that drops the stamp drops the state too.
        if workload.keeps and stamp != workload.stamp and state_text_of(self.new):
            # On a second call, only our own new state knows a stamp that the first call made.
            for state in workload.state, decode_state(state_text_of(self.new)):
                if kept_for(state, stamp):
                    text = kept_marker(
                        replace(workload, state=state), stamp, workload.references, workload.mounted
                    )
                    break
        if (content := decode_marker(text)) is None:
            return None
        is_abort = self.field_manager == names.RELEASE_MANAGER
        return Return(stamp, asked, content, fingerprint(self.kind.template_of(self.old)) if is_abort else "")

    @property
    def tries_anew(self) -> bool:
        """Whether it brings a new pod spec, which may need the config as it is written."""
        new, old = (self.kind.template_of(each).get("spec") for each in (self.new, self.old))
        # kubectl's undo also brings back the state that its revision had.
        is_stale = state_text_of(self.new) not in ("", state_text_of(self.old))
        is_undo = self.field_manager.startswith("tidegate") or (is_stale and not self.field_manager)
        return self.old is not None and self.starts_pods and new != old and not is_undo

    def marker_of(self, obj: Json | None) -> str:
        return marker_text(self.kind.template_of(obj))

    @property
    def may_be_undo(self) -> bool:
        """kubectl's undo names no field manager, and changes only the template and the annotations."""
        new, old = (
            (mapping_at(each, "spec") | {"template": None}, labels_of(each)) for each in (self.new, self.old)
        )
        return self.field_manager in ("", "kubectl-rollout") and bool(self.kind.revisions) and new == old

    @cached_property
    def starts_pods(self) -> bool:
        if self.old is None:
            return True
        new, old = self.kind.template_of(self.new), self.kind.template_of(self.old)
        if self.kind is DEPLOYMENT_CONFIG:
            new = with_images_from(old, new)
            old = with_images_from(new, old)
        # Almost all of a Job's template is immutable, and a new stamp would make any write to it fail.
        return self.kind is not JOB and new != old and unstamped(new) != unstamped(old)


@dataclass(frozen=True)
class Outcome:
    """`stamp`, `state` and `copies` are the annotations as they are to be stored.

    With `is_idle_undo`, the write seems to be an undo, and changes nothing.
    """

    decision: str
    reason: str
    stamp: str
    state: str
    copies: str
    warnings: list[str] = field(default_factory=list)
    is_idle_undo: bool = False


@dataclass(frozen=True)
class NeedsSources:
    """The answer depends on the config. `workload` is the new object with the stored stamp and state.

    With `for_stamp`, the write differs from what is stored only in its stamp.
    """

    workload: Workload
    warnings: list[str]
    for_stamp: bool = False


def triage(write: Write, options: Options) -> Outcome | NeedsSources:
    if write.field_manager == names.FIELD_MANAGER:
        return _from_controller(write)
    intent, problems = read_intent(write.new, write.kind, options, write.old)
    warnings = [str(problem) for problem in problems]
    stamp, state = stamp_of(write.old, write.kind), state_text_of(write.old)
    if workload_ref := workload_ref_of(write.new, write.kind):
        if intent.rules and not refers_to_a_deployment(write.new, write.kind):
            warnings.append("spec.workloadRef: reload follows only a Deployment; refer to one")
        reason = f"its template is that of {workload_ref.get('kind')} {workload_ref.get('name')}"
        return Outcome("skipped", reason, stamp_of(write.new, write.kind), "", "", warnings)
    stored = None if intent.rules else decode_state(state)
    is_referenced = bool(stored and stored.via and not intent.explicit)
    if not (intent.rules or is_referenced):
        return not_followed(write, warnings)
    may_return = bool(intent.snapshot) or names.ROLLOUT in labels_of(write.old)
    is_return = may_return and write.returns_to(as_stored(write, intent))
    if write.old and write.field_manager == names.RELEASE_MANAGER and not is_return:
        # A new stamp would make the stable template, which an abort has put back, into a new revision.
        own = stamp_of(write.new, write.kind)
        return Outcome("kept", "a release wrote it", own, state, write.marker_of(write.new))
    if write.starts_pods or is_return:
        return NeedsSources(as_stored(write, intent), warnings)
    is_new_wish = intent.snapshot and not read_intent(write.old or {}, write.kind, options)[0].snapshot
    if is_new_wish and names.ROLLOUT not in labels_of(write.old):
        warnings.append(_NEXT_ROLLOUT)
    if not state and not _was_followed(write, options):
        return NeedsSources(as_stored(write, intent), warnings)
    if _stale_warning(write, stamp, intent):
        return NeedsSources(as_stored(write, intent), warnings, for_stamp=True)
    return _kept(write, warnings)


def _kept(write: Write, warnings: list[str], *, is_idle_undo: bool = False) -> Outcome:
    stored = stamp_of(write.old, write.kind), state_text_of(write.old), write.marker_of(write.old)
    return Outcome("kept", "the pod template is unchanged", *stored, warnings, is_idle_undo)


def _for_stamp(write: Write, need: NeedsSources, found: Comparison, key: HashKey) -> Outcome:
    marks, asked = (
        restamped(need.workload, found, key, LastRoll(tuple(found.changed))),
        stamp_of(write.new, write.kind),
    )
    if asked == marks.stamp and write.may_be_undo and found.changed and not found.missing:
        reason = "an undo went to the config that the sources hold"
        return Outcome("stamped", reason, asked, encode_state(marks.state), marks.copies or "", need.warnings)
    if asked == marks.stamp or _has_own_stamp(write, found, key):
        return _kept(write, need.warnings)
    stale = _stale_warning(write, need.workload.stamp, need.workload.intent)
    return _kept(write, need.warnings + stale, is_idle_undo=write.may_be_undo)


def _has_own_stamp(write: Write, found: Comparison, key: HashKey) -> bool:
    """As on a second call, when a later webhook has turned the template into the stored one."""
    return stamp_of(write.new, write.kind) in map(
        key.content, (found.current, found.current | found.rejected)
    )


def not_followed(write: Write, warnings: list[str]) -> Outcome:
    # Dropping the stamp would restart the pods; a state left behind would be stale at the next opt-in.
    stamp = stamp_of(write.new if write.starts_pods else write.old, write.kind)
    if not write.starts_pods:
        copies = write.marker_of(write.old)
    else:
        # A canary is its Deployment's revision. Any other pods would be left on copies that nothing renews.
        copies = write.marker_of(write.new) if is_managed_elsewhere(write.new, write.kind) else ""
    return Outcome("skipped", "it does not opt in to reloads", stamp, "", copies, warnings)


def decide(write: Write, need: NeedsSources, sources: Sources, key: HashKey) -> Outcome:
    workload, key = need.workload, need.workload.key_among(key)
    earlier = write.returns_to(workload)
    if (state := workload.state) and (state.rejected or state.blamed) and write.tries_anew and not earlier:
        workload = replace(workload, state=replace(state, rejected={}, blamed={}))
    found = compare(workload, sources, key)
    if write.old and write.starts_pods and not earlier and (state := comparable(workload.state, key)):
        found = without(state.blamed, found)
    if need.for_stamp:
        return _for_stamp(write, need, found, key)
    if not write.starts_pods:
        marks, decision, reason = baseline(workload, found, key), "baseline", "opted in while running"
    elif write.old is None:
        marks, decision, reason = restamped(workload, found, key, None), "stamped", "created"
    else:
        marks = restamped(workload, found, key, LastRoll(tuple(found.changed)))
        decision, reason = "stamped", "the pod template changed"
        reason += f", and so did {', '.join(found.changed)}" if found.changed else ""
    warnings = need.warnings + [not_followed_across(each, write.namespace) for each in found.not_allowed]
    # When another webhook has changed the object, we are called again, and see our own new marker.
    if earlier and not (write.starts_pods and (marks.stamp, marks.copies) == (earlier.stamp, earlier.copies)):
        marks = restored(workload, found, key, earlier)
        is_same = earlier.content.key == key.id and marks.state and marks.state.sources == found.known
        if is_same and not (write.starts_pods or earlier.aborted):
            return _kept(write, [*warnings, _ONLY_A_ROTATION], is_idle_undo=write.may_be_undo)
        decision, reason = "restored", "an undo brought back an earlier revision's config"
        warnings += [undone(marks.state.rejected)] if marks.state and marks.state.rejected else []
    if not marks.fit(workload):
        return not_followed(write, [*need.warnings, TOO_LARGE])
    if absent := [source for source, entry in found.current.items() if entry in (PENDING, MISSING)]:
        reason += f"; waiting for {', '.join(absent)}"
    stale = (
        _stale_warning(write, marks.stamp, workload.intent) if write.old and decision != "restored" else []
    )
    if stale and not _has_own_stamp(write, found, key):
        warnings += stale
    copies = write.marker_of(write.old) if marks.copies is None else marks.copies
    return Outcome(decision, reason, marks.stamp, encode_state(marks.state), copies, warnings)


def to_store(write: Write, outcome: Outcome) -> Json:
    """The new object with its stamp, marker and state."""
    stamped = _annotated(write.new, write.kind.template, names.HASH, outcome.stamp)
    stamped = _annotated(stamped, write.kind.template, names.COPIES, outcome.copies)
    return _annotated(stamped, (), names.STATE, outcome.state)


def _from_controller(write: Write) -> Outcome:
    stamp, text = stamp_of(write.new, write.kind), state_text_of(write.new)
    last, before = _last_roll(decode_state(text)), _last_roll(decode_state(state_text_of(write.old)))
    if last and last != before:
        return Outcome(
            "rolled", f"{', '.join(last.sources)} changed", stamp, text, write.marker_of(write.new)
        )
    return Outcome(
        "baseline", "the config was noted, with no rollout", stamp, text, write.marker_of(write.new)
    )


def _last_roll(state: ReloadState | None) -> LastRoll | None:
    return state.last if state else None


def _was_followed(write: Write, options: Options) -> bool:
    """If so its baseline is the controller's to write: a re-apply must not look like a change."""
    return write.old is not None and bool(read_intent(write.old, write.kind, options)[0].rules)


def as_stored(write: Write, intent: Intent) -> Workload:
    # A restore from a backup brings the config of the stable revision, and what was rejected.
    is_restore = write.old is None and names.ROLLOUT in labels_of(write.new)
    return replace(
        read_workload(write.new, write.kind, write.namespace, intent),
        stamp=stamp_of(write.old, write.kind),
        state=decode_state(state_text_of(write.new if is_restore else write.old)),
        # A replace drops the label, and the hold puts it back only after this review.
        rollout=labels_of(write.old or write.new).get(names.ROLLOUT, ""),
        uid=dig(write.old, "metadata", "uid") or "",
        generation=dig(write.old, "metadata", "generation") or 0,
    )


def _stale_warning(write: Write, admitted: str, intent: Intent) -> list[str]:
    asked, stored = stamp_of(write.new, write.kind), stamp_of(write.old, write.kind)
    if asked in (admitted, stored):
        return []
    # An undo to a revision with no stamp keeps a state; a plain `replace` drops both.
    was_reloaded = (last := _last_roll(decode_state(state_text_of(write.old)))) and last.sources
    warning = _NOT_RESTORED if intent.snapshot else _NOT_ROLLED_BACK
    return [warning] if asked or (state_text_of(write.new) and was_reloaded) else []


def _annotated(obj: Json, within: tuple[str, ...], key: str, value: str) -> Json:
    """An empty value removes the annotation."""
    holder = dig(obj, *within)
    if not isinstance(holder, dict) or annotations_of(holder).get(key, "") == value:
        return obj
    annotations = annotations_of(holder) | {key: value}
    if not value:
        del annotations[key]
    return with_value(obj, (*within, "metadata", "annotations"), annotations)
