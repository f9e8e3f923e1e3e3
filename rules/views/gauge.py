"""What the metrics say of one Rollout."""

from enum import StrEnum
from typing import NamedTuple

from rules.api.status import Phase, RolloutStatus, status_of
from rules.kube.objects import Json, labels_of, name_of, namespace_of
from rules.release.model.context import FAILURES, Ending
from rules.release.model.observed import target_of


class State(StrEnum):
    """Few and coarse, so that an alert's clock does not start again with each new reason."""

    UP_TO_DATE = "UpToDate"
    RELEASING = "Releasing"
    WAITING_FOR_APPROVAL = "WaitingForApproval"
    FROZEN = "Frozen"
    BLOCKED = "Blocked"
    FAILED = "Failed"
    ABORTED = "Aborted"
    BYPASSED = "Bypassed"
    DISABLED = "Disabled"


class Series(NamedTuple):
    # Prometheus gives `namespace` the value of the pod that it scrapes.
    rollout_namespace: str
    rollout: str
    kind: str
    workload: str
    team: str
    state: str


def series_of(rollout: Json, workload: Json | None, namespace: Json | None, team_label: str) -> Series:
    teams = (labels_of(each).get(team_label) for each in (rollout, workload, namespace))
    target, team = target_of(rollout), next(filter(None, teams), "")
    state = _state(status_of(rollout))
    return Series(namespace_of(rollout), name_of(rollout), target.kind, target.workload, team, state)


def _state(status: RolloutStatus) -> State:
    ready = status.condition("Ready")
    reason = ready.reason if ready else ""
    if reason == Ending.BYPASSED:
        return State.BYPASSED
    # The partner's own failure is the one to alert on.
    if (reason in FAILURES and reason != Ending.PARTNER_FAILED) or (status.release and status.release.halt):
        return State.FAILED
    if status.blocker:
        return State.BLOCKED
    if status.phase == Phase.DISABLED:
        return State.DISABLED
    if status.condition("Stalled"):
        return State.ABORTED
    return (
        State(reason)
        if reason in (State.UP_TO_DATE, State.WAITING_FOR_APPROVAL, State.FROZEN)
        else State.RELEASING
    )
