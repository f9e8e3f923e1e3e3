"""A Rollout's releases, with the numbers that `undo` takes and the people who steered them."""

from datetime import datetime
from itertools import pairwise
from typing import Final

import msgspec

from rules.api.status import Action, Apply, RolloutStatus, status_of
from rules.kube.objects import Json, dig
from rules.marks import images_of
from rules.release.model.context import FAILURES, PROMOTED, Ending
from rules.release.model.records import (
    in_order,
    revision_in,
)

_REQUESTS: Final = {"restart": "Restart", "retry": "Retry", "undo": "Undo", "promote": "Promote"}
_START_SECONDS: Final = 60
# Between the clocks of the webhook and the controller.
_SKEW_SECONDS: Final = 5


class Row(msgspec.Struct, rename="camel"):
    """Also the JSON output, so a field is never renamed."""

    revision: str
    # For `undo --to-revision`. None unless the revision is recorded as stable.
    number: int | None
    images: list[str]
    sources: list[str]
    # Empty while the release is open. `Stable` for a revision that was there without a release.
    outcome: str
    message: str
    start_time: datetime | None
    end_time: datetime | None
    actions: list[Action]
    # The other fields of the pod template that changed.
    fields: list[str] = msgspec.field(default_factory=list)
    # It was stable, until an undo or a check took it back.
    undone: bool = False
    # Empty for a change of config alone, and for a write that the webhook did not see.
    applied_by: str = ""

    @property
    def is_request(self) -> bool:
        return self.outcome in _REQUESTS.values()


def history_of(rollout: Json, records: list[Json]) -> list[Row]:
    """Oldest first. A request that belongs to no release, such as a restart, has a row of its own."""
    return rows_of(status_of(rollout), in_order(records))


def rows_of(status: RolloutStatus, records: list[Json]) -> list[Row]:
    numbers = {revision_in(record): record["revision"] for record in records}
    rows = [
        Row(
            each.revision,
            numbers.get(each.revision),
            each.images,
            each.sources,
            each.outcome,
            each.message,
            each.start_time,
            each.end_time,
            [],
            each.fields,
        )
        for each in status.history
    ]
    _name_appliers(rows, status.applies)
    released = {row.revision for row in rows}
    rows = sorted(
        [*(_unreleased(each) for each in records if revision_in(each) not in released), *rows], key=_start
    )
    _mark_undone(rows, status)
    alone = []
    for action in status.actions:
        if row := _release_of(action, rows):
            row.actions.append(action)
        elif outcome := _REQUESTS.get(action.verb):
            alone.append(Row(action.revision, None, [], [], outcome, "", action.time, action.time, [action]))
    return sorted([*rows, *alone], key=_start)


def _start(row: Row) -> float:
    return row.start_time.timestamp() if row.start_time else 0


def _name_appliers(rows: list[Row], applies: list[Apply]) -> None:
    """An apply accounts for a release only if no other revision's has begun in between."""
    since = 0.0
    for index, row in enumerate(rows):
        if index and rows[index - 1].revision != row.revision:
            since = _start(rows[index - 1])
        own = [
            (each.time.timestamp(), each.user)
            for each in applies
            if each.time and each.revision == row.revision
        ]
        before = [user for time, user in own if since < time <= _start(row)]
        just_after = [user for time, user in own if 0 < time - _start(row) <= _SKEW_SECONDS]
        row.applied_by = next(iter(before[-1:] + just_after), "")


def _release_of(action: Action, rows: list[Row]) -> Row | None:
    """A retry or an undo comes just before the release that it starts, if it starts one."""
    if action.verb == "restart":
        return None
    row = next((row for row in rows if row.revision == action.revision and not _is_after(action, row)), None)
    is_much_later = row and action.time and _start(row) - action.time.timestamp() > _START_SECONDS
    return None if is_much_later else row


def _mark_undone(rows: list[Row], status: RolloutStatus) -> None:
    stable = [row for row in rows if row.outcome in (PROMOTED, "Stable")]
    for action in status.actions:
        before = [row for row in stable if action.verb == "undo" and _is_after(action, row)]
        if before and before[-1].revision != action.revision:
            before[-1].undone = True
    for row, following in pairwise(rows):
        # It failed while it was watched after its promotion.
        if row.outcome == PROMOTED and following.revision == row.revision:
            row.undone |= following.outcome in (*FAILURES, Ending.ABORTED)
    # The webhook that records actions may have been down.
    for row in [row for row in stable if status.undo_template and row.revision == status.aborted_revision][
        -1:
    ]:
        row.undone = True


def _is_after(action: Action, row: Row) -> bool:
    return bool(action.time and row.end_time and action.time > row.end_time)


def _unreleased(record: Json) -> Row:
    since = datetime.fromisoformat(dig(record, "metadata", "creationTimestamp"))
    images = images_of(record["data"])
    return Row(revision_in(record), record["revision"], images, [], "Stable", "", since, since, [])
