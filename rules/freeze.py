"""The label that freezes a namespace, and the record of who set it."""

from datetime import datetime
from typing import Final

import msgspec

from rules.kube.objects import Json, annotations_of, decoded, labels_of, with_entries
from rules.kube.timestamps import timestamp
from rules.text import printable, shortened

FROZEN_LABEL: Final = "tidegate.dev/frozen"
RECORD_ANNOTATION: Final = "tidegate.dev/freeze-record"
LONGEST_REASON: Final = 300


class Freeze(msgspec.Struct):
    v: int
    reason: str
    user: str
    time: datetime


def freeze_of(namespace: Json | None) -> str:
    """Words that follow "the namespace is", or none if it is not frozen."""
    if labels_of(namespace).get(FROZEN_LABEL) != "true":
        return ""
    if (record := record_of(namespace)) is None:
        return f"frozen by the label {FROZEN_LABEL}"
    user, reason = (shortened(each, LONGEST_REASON) for each in (record.user, record.reason))
    return printable(f"frozen by {user} since {timestamp(record.time)}" + f" ({reason})" * bool(reason))


def record_of(namespace: Json | None) -> Freeze | None:
    return decoded(annotations_of(namespace).get(RECORD_ANNOTATION), Freeze)


def with_true_record(stored: Json, incoming: Json, user: str, now: datetime) -> Json:
    """For a write by `user` that leaves the namespace frozen. Only the reason is taken on trust."""
    before, asked = record_of(stored), record_of(incoming)
    if asked and asked.v != 1:
        return incoming
    if freeze_of(stored) and (asked is None or (before and asked.reason == before.reason)):
        record = before
    elif asked and asked != before:
        record = Freeze(1, asked.reason, user, now)
    else:
        # The label was set by hand. A record that is there is left from an earlier freeze.
        record = Freeze(1, "", user, now)
    return with_entries(incoming, "annotations", marking(record)["metadata"]["annotations"])


def marking(record: Freeze | None) -> Json:
    """The merge patch that begins a freeze or, with None, ends it."""
    return {
        "metadata": {
            "labels": {FROZEN_LABEL: "true" if record else None},
            "annotations": {RECORD_ANNOTATION: record and msgspec.json.encode(record).decode()},
        }
    }


def told(namespace: str, freeze: str) -> str:
    return f"namespace {namespace} is {freeze}"


def thaw_command(namespace: str) -> str:
    return f"tidegate thaw -n {namespace}"
