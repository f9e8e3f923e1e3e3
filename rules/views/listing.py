"""One line for a Rollout, from its status alone."""

import msgspec

from rules.api.analysis import Verdict
from rules.api.spec import spec_of
from rules.api.status import Phase, RolloutStatus, status_of
from rules.kube.objects import Json, name_of, namespace_of
from rules.release.model.context import STEP_TASKS
from rules.release.status.verdicts import unpassed


class Listing(msgspec.Struct, rename="camel"):
    """Also the JSON output, so a field is never renamed."""

    namespace: str
    name: str
    state: str
    step: str
    canary_traffic: str
    revision: str
    last_outcome: str
    message: str


def listing_of(rollout: Json) -> Listing:
    status = status_of(rollout)
    release, (state, message) = status.release, _state(rollout, status)
    return Listing(
        namespace=namespace_of(rollout),
        name=name_of(rollout),
        state=state,
        step=f"{release.step_index}/{len(spec_of(rollout).steps)}" if release and release.step_index else "",
        canary_traffic=status.canary_traffic,
        revision=release.revision
        if release
        else status.aborted_revision
        if status.condition("Stalled")
        else "",
        last_outcome=status.last_outcome,
        message=message,
    )


def _state(rollout: Json, status: RolloutStatus) -> tuple[str, str]:
    """The conditions keep from deploy tools a trouble that may pass. A person is told at once."""
    ready, release = status.condition("Ready"), status.release
    reason = ready.reason if ready else "Pending"
    if status.condition("Stalled") or reason == "Bypassed":
        return reason, status.message
    if status.blocker:
        return status.blocker.reason, status.message
    if status.phase in (Phase.DISABLED, Phase.TERMINATING):
        return status.phase, status.message
    if release and reason in ("Releasing", "WaitingForApproval"):
        for check in unpassed(status):
            if check.verdict != Verdict.PENDING:
                return check.verdict, f"{status.message}; check {check.name}: {check.message}"
        if release.task in STEP_TASKS and spec_of(rollout).strategy.paused:
            return "Paused", status.message
    return reason, status.message
