"""What has changed in a cluster lately, from what Rollouts, workloads, Namespaces and Events keep anyway."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Final, TypeAlias

import msgspec

from rules import bypass, freeze
from rules.api.status import Action, RolloutStatus, status_of
from rules.config.state import decode_state
from rules.config.workload import state_text_of
from rules.kube.objects import (
    Json,
    is_current,
    labels_of,
    mapping_at,
    mappings_at,
    name_of,
    namespace_of,
    uid_of,
)
from rules.marks import CANARY_LABEL, images_of, is_held, is_paused
from rules.release.model.observed import target_of
from rules.views.history import Row, rows_of
from rules.views.listing import listing_of
from rules.views.undos import may_be_undone, undo_time
from rules.workloads import kind_of

# The reasons of the Events that belong on the timeline, by type of change.
EVENT_TYPES: Final = {
    "reload": ("Reloaded", "Rerun", "ReloadBackedOff"),
    "guard": (
        "ChangeDropped",
        "ChangeWaits",
        "ConfigHeld",
        "HeldAgain",
        "OldPodsKept",
        "PrunedConfigKept",
        "SourceMissing",
        "StableDown",
        "StableRestored",
    ),
    "bypass": ("Bypassed", "BypassEnded"),
}
_TYPE_OF: Final = {reason: kind for kind, reasons in EVENT_TYPES.items() for reason in reasons}
# An Event follows the write that it tells of by no more than this.
_SAME_TIME: Final = timedelta(seconds=10)
_Subject: TypeAlias = tuple[str, str, str]


class Change(msgspec.Struct, rename="camel"):
    """Also the JSON output, so a field is never renamed."""

    time: datetime
    # release, apply, undo, restart, retry, promote, reload, guard, bypass or freeze
    type: str
    namespace: str
    # Of the workload. For a freeze, of the Namespace.
    kind: str
    name: str
    what: str
    outcome: str
    # Only ever a name that the API server gave the webhook.
    user: str = ""
    rollout: str = ""
    revision: str = ""
    message: str = ""
    end_time: datetime | None = None
    actions: list[Action] = msgspec.field(default_factory=list)

    @property
    def subject(self) -> _Subject:
        return self.namespace, self.kind, self.name


def timeline(
    since: datetime,
    rollouts: Sequence[Json],
    workloads: Sequence[Json],
    namespaces: Sequence[Json],
    events: Sequence[Json],
    revisions: Sequence[Json] = (),
) -> list[Change]:
    """Oldest first. What began earlier is included if it was still going on at `since`.

    `revisions` are the ReplicaSets and ControllerRevisions of the workloads that `may_be_undone`.
    """
    subjects = {(namespace_of(each), name_of(each)): _subject(each) for each in rollouts}
    lasting = [change for each in rollouts for change in _of_rollout(each, since)]
    lasting += filter(None, map(_freeze, namespaces))
    reloads = [each for each in map(_last_reload, workloads) if each and each.time >= since]
    told = [each for each in _of_events(events, subjects) if each.time >= since]
    released = _Index(each for each in lasting if each.revision)
    # A reload that a Rollout holds is there as its release.
    reloads = [each for each in reloads if not released.carries(each)]
    known = _Index([*lasting, *reloads])
    told = [each for each in told if each.outcome not in ("Reloaded", "Bypassed") or not known.tells_of(each)]
    undos = _undos(workloads, revisions, since)
    return sorted([*lasting, *reloads, *undos, *told], key=lambda each: (each.time, each.subject))


class _Index:
    def __init__(self, changes: Iterable[Change]) -> None:
        self._by_subject: dict[_Subject, list[Change]] = {}
        for each in changes:
            self._by_subject.setdefault(each.subject, []).append(each)

    def carries(self, reload: Change) -> bool:
        sources = set(reload.what.split(", "))
        return any(
            each.time >= reload.time - _SAME_TIME and sources & set(each.what.split(", "))
            for each in self._by_subject.get(reload.subject, ())
        )

    def tells_of(self, event: Change) -> bool:
        others = self._by_subject.get(event.subject, ())
        return any(each.type == event.type and abs(each.time - event.time) <= _SAME_TIME for each in others)


def _subject(rollout: Json) -> _Subject:
    target = target_of(rollout)
    return namespace_of(rollout), target.kind, target.workload


def _of_rollout(rollout: Json, since: datetime) -> Iterator[Change]:
    status, subject = status_of(rollout), _subject(rollout)
    times = [*(each.end_time for each in status.history), *(each.time for each in status.actions)]
    is_recent = any(time is None or time >= since for time in times)
    for row in rows_of(status, []) if is_recent else ():
        if row.start_time is None or (row.end_time and row.end_time < since):
            continue
        undoer = next((each.user for each in row.actions if each.verb == "undo"), "")
        change = Change(row.start_time, "undo" if undoer else "release", *subject, _what(row), row.outcome)
        change.user, change.rollout, change.revision = (
            undoer or row.applied_by,
            name_of(rollout),
            row.revision,
        )
        change.message, change.end_time = row.message, row.end_time
        change.actions = [each for each in row.actions if each.verb != "undo"]
        if row.is_request:
            change.type, change.outcome = row.outcome.lower(), "Requested"
            change.user, change.actions = row.actions[0].user, []
        elif row.undone:
            change.outcome, change.message = "Undone", ""
        elif not row.outcome:
            listing = listing_of(rollout)
            change.outcome, change.message = listing.state, listing.message
        yield change
    last = status.applies[-1] if status.applies else None
    if last and last.time and last.time >= since and not _is_taken_up(last.revision, last.time, status):
        listing = listing_of(rollout)
        # It is frozen, blocked or rejected, or waits for its turn.
        if listing.state != "UpToDate":
            what, names = f"revision {last.revision}", (last.user, name_of(rollout), last.revision)
            yield Change(last.time, "apply", *subject, what, listing.state, *names, listing.message)
    if bypass.is_bypassed(rollout) and (record := bypass.record_of(rollout)):
        what = bypass.described(rollout)
        yield Change(_zoned(record.time), "bypass", *subject, what, "Bypassed", rollout=name_of(rollout))


def _is_taken_up(revision: str, time: datetime, status: RolloutStatus) -> bool:
    return any(
        (each.start_time or time) > time or (each.revision == revision and (each.end_time or time) >= time)
        for each in status.history
    )


def _what(row: Row) -> str:
    if row.is_request:
        return f"revision {row.revision}" if row.revision else "its pods"
    return ", ".join([*row.images, *row.sources, *row.fields]) or "the pod template"


def _freeze(namespace: Json) -> Change | None:
    record = freeze.record_of(namespace)
    if not (record and (what := freeze.freeze_of(namespace))):
        return None
    name = name_of(namespace)
    return Change(_zoned(record.time), "freeze", name, "Namespace", name, what, "Frozen", record.user)


def _last_reload(workload: Json) -> Change | None:
    """It outlasts its Event."""
    state = decode_state(state_text_of(workload))
    if not (state and state.last and 0 < state.last.at < 2**35) or CANARY_LABEL in labels_of(workload):
        return None
    subject = namespace_of(workload), workload["kind"], name_of(workload)
    time = datetime.fromtimestamp(state.last.at, UTC)
    return Change(
        time, "reload", *subject, ", ".join(state.last.sources), _unfinished(workload) or "Reloaded"
    )


def _undos(workloads: Sequence[Json], revisions: Sequence[Json], since: datetime) -> Iterator[Change]:
    kept: dict[str, list[Json]] = {}
    for each in revisions:
        for owner in mappings_at(each, "metadata", "ownerReferences"):
            kept.setdefault(owner["uid"], []).append(each)
    for workload in (each for each in workloads if uid_of(each) in kept and may_be_undone(each, since)):
        if (time := undo_time(workload, kept[uid_of(workload)])) and time >= since:
            subject = namespace_of(workload), workload["kind"], name_of(workload)
            outcome = _unfinished(workload) or "RolledBack"
            yield Change(time, "undo", *subject, ", ".join(images_of(workload)), outcome)


def _unfinished(workload: Json) -> str:
    """Why its template does not simply run."""
    pods = kind_of(workload).counts(workload)
    if is_held(workload):
        return "Pending"
    if pods.updated < pods.existing or not is_current(workload):
        return "Paused" if is_paused(workload) else "Rolling"
    return "NotReady" if pods.available < pods.desired else ""


def _of_events(events: Sequence[Json], subjects: dict[tuple[str, str], _Subject]) -> Iterator[Change]:
    for event in events:
        reason, time = event.get("reason", ""), event.get("lastTimestamp")
        if reason not in _TYPE_OF or not time:
            continue
        about, namespace = mapping_at(event, "involvedObject"), namespace_of(event)
        kind, name = about.get("kind", ""), about.get("name", "")
        own = (
            subjects.get((namespace, name))
            if str(about.get("apiVersion")).startswith("tidegate.dev/")
            else None
        )
        # The end of a release, which has its own entry.
        if own and reason == "Bypassed":
            continue
        subject: _Subject = own or (namespace, kind, name)
        what, rollout = event.get("message", ""), name if own else ""
        yield Change(datetime.fromisoformat(time), _TYPE_OF[reason], *subject, what, reason, rollout=rollout)


def _zoned(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC)
