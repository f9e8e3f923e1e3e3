"""A made Rollout is in no chart, so its `Reconciling` and `Stalled` are shown on its workload.

So are a written one's under Argo CD, whose sync waves wait for each object by itself.
"""

from datetime import datetime
from typing import Final

from rules import argocd
from rules.api.policy import is_made
from rules.api.spec import spec_of
from rules.api.status import status_of
from rules.bypass import is_bypassed
from rules.kube.objects import Json, is_deleted, labels_of, mappings_at, name_of, namespace_of, with_value
from rules.kube.timestamps import timestamp
from rules.marks import ROLLOUT_LABEL, label_value
from rules.release.model.actions import SetConditions
from rules.release.model.field_owners import template_managers
from rules.release.model.observed import Observed

TYPES: Final = ("Reconciling", "Stalled")
# Tells them from conditions of the same types that another controller has set.
SIGNATURE: Final = "Tidegate: "
# The workload's own status tells of these, and fails at its own deadline.
_LEFT_TO_KUBERNETES: Final = ("Rolling", "PausedByOwner")


def mirror(seen: Observed, now: datetime) -> SetConditions | None:
    if seen.workload is None or seen.older_rollout:
        return None
    pending = status_of(seen.rollout).pending
    # A replace that is being admitted would meet a conflict if its workload were written meanwhile.
    if pending and pending.may_be_in_admission(now) and _due(seen.workload, seen.rollout):
        return None
    desired = mirrored(seen.workload, seen.rollout, now)
    return None if desired is seen.workload else SetConditions(desired)


def mirrored(workload: Json, rollout: Json | None, now: datetime) -> Json:
    """The same object if it shows what it should."""
    conditions = mappings_at(workload, "status", "conditions")
    ours, due = list(filter(_is_ours, conditions)), _due(workload, rollout) if rollout else None
    if [{key: each.get(key) for key in due or ()} for each in ours] == ([due] if due else []):
        return workload
    added = [due | {"lastTransitionTime": timestamp(now)}] if due else []
    others = [each for each in conditions if not _is_ours(each)]
    return with_value(workload, ("status", "conditions"), others + added)


def _is_ours(condition: Json) -> bool:
    return condition.get("type") in TYPES and str(condition.get("message")).startswith(SIGNATURE)


def _due(workload: Json, rollout: Json) -> Json | None:
    if not (is_made(rollout) or argocd.FIELD_MANAGER in template_managers(workload)):
        return None
    if labels_of(workload).get(ROLLOUT_LABEL) != label_value(name_of(rollout)):
        return None
    if is_deleted(rollout) or is_bypassed(rollout, workload) or spec_of(rollout).disabled:
        return None
    status = status_of(rollout)
    condition = next(filter(None, map(status.condition, TYPES)), None)
    if condition is None or condition.reason in _LEFT_TO_KUBERNETES:
        return None
    which, message = f"{name_of(rollout)} -n {namespace_of(rollout)}", condition.message
    if condition.type == "Reconciling":
        # A release rewords its message at every turn, which is not worth a write.
        message = f"{condition.reason}; see: tidegate rollout status {which}"
    elif status.aborted_revision and not (status.blocker or status.release):
        message += f"; to try it again, run: tidegate rollout retry {which}"
    return {
        "type": condition.type,
        "status": "True",
        "reason": condition.reason,
        "message": SIGNATURE + message,
    }
