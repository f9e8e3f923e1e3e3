"""One decision in the making: what was observed, and the status that is being worked out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Final

from rules.api.shared_routing import SharedStatus
from rules.api.spec import RolloutSpec, Step
from rules.api.status import Release, RolloutStatus
from rules.bypass import is_bypassed
from rules.changes import service_change
from rules.kube.objects import Json, is_deleted
from rules.release.model.actions import (
    PATIENCE_SECONDS,
    POD_POLL_SECONDS,
    POLL_SECONDS,
    NextAction,
    Notice,
    Wait,
)
from rules.release.model.observed import Observed, ObservedTraffic
from rules.workloads import Revision


class Task(StrEnum):
    """Stored in the status, so a value is never renamed."""

    # A step.
    PIN = "Pin"
    GROW = "Grow"
    ROUTE = "Route"
    SHRINK = "Shrink"
    SHARE = "ShareByPods"
    PAUSE = "Pause"
    # The promotion.
    LOCK = "LockTemplate"
    GROW_FULLY = "GrowFully"
    ROUTE_ALL = "RouteTrafficToNew"
    UNPIN = "RestoreStableService"
    RESUME = "ResumeWorkload"
    ROLL = "WaitForWorkload"
    ROUTE_BACK = "RouteTrafficToStable"
    RETIRE = "RemoveCanary"
    # Every other ending.
    WITHDRAW = "WithdrawTraffic"
    DISCARD = "DiscardCanary"
    RESTORE = "RestoreService"


STEP_TASKS = (Task.PIN, Task.GROW, Task.ROUTE, Task.SHRINK, Task.SHARE, Task.PAUSE)
SWITCH_TASKS = (Task.LOCK, Task.GROW_FULLY, Task.ROUTE_ALL, Task.UNPIN, Task.RESUME)
ROLL_TASKS = (Task.ROLL, Task.ROUTE_BACK, Task.RETIRE)
CANCEL_TASKS = (Task.WITHDRAW, Task.DISCARD, Task.RESTORE)


# The outcome of a release that has no Ending.
PROMOTED: Final = "Promoted"


class Ending(StrEnum):
    ABORTED = "Aborted"
    DEADLINE = "ProgressDeadlineExceeded"
    ANALYSIS_FAILED = "AnalysisFailed"
    UPGRADE_FAILED = "UpgradeFailed"
    PARTNER_FAILED = "PartnerFailed"
    ROLLED_BACK = "RolledBack"
    SUPERSEDED = "Superseded"
    INTERRUPTED = "Interrupted"
    NO_ROOM = "NoRoom"
    WORKLOAD_DELETED = "WorkloadDeleted"
    DELETED = "RolloutDeleted"
    DISABLED = "Disabled"
    BYPASSED = "Bypassed"
    OVERTAKEN = "Overtaken"


# The engine rejects the revision, unless it has run on persistent data.
FAILURES: Final = (Ending.DEADLINE, Ending.ANALYSIS_FAILED, Ending.UPGRADE_FAILED, Ending.PARTNER_FAILED)
# After these the same template may start again by itself.
PASSING_ENDINGS: Final = (Ending.SUPERSEDED, Ending.INTERRUPTED, Ending.NO_ROOM)


class TrafficContext(ABC):
    """A decision about Services and routes, be they a release's or a TrafficRouting's."""

    seen: ObservedTraffic
    now: datetime

    @property
    @abstractmethod
    def split(self) -> Release | SharedStatus:
        """What the routes are to carry, and how far proxies have followed."""

    def since(self, start: datetime | None) -> float:
        return (self.now - start).total_seconds() if start else 0.0

    def await_propagation(self) -> None:
        self.split.propagating, self.split.grace_start_time = True, None


@dataclass
class ReleaseContext(TrafficContext):
    seen: Observed
    spec: RolloutSpec
    status: RolloutStatus
    now: datetime
    notices: list[Notice] = field(default_factory=list)

    @property
    def release(self) -> Release:
        assert self.status.release is not None
        return self.status.release

    @property
    def split(self) -> Release:
        return self.release

    @property
    def step(self) -> Step:
        return self.release.step or Step()

    @property
    def leaving(self) -> Ending | None:
        if is_deleted(self.seen.rollout):
            return Ending.DELETED
        if is_bypassed(self.seen.rollout, self.seen.workload):
            return Ending.BYPASSED
        return Ending.DISABLED if self.spec.disabled else None

    @property
    def can_pin(self) -> bool:
        return self.release.target.routing is not None and not self.release.target.subsets

    @property
    def moving_services(self) -> list[Json]:
        """Those that must switch to other ports or labels to reach the pods that are being released."""
        changes = ((each, service_change(each)) for each in self.seen.services if self.seen.waits(each))
        return [
            each
            for each, change in changes
            if change and change.new and change.revision == self.release.revision
        ]

    @property
    def promoted(self) -> Revision | None:
        """The revision that is being released, once the workload itself has it."""
        return self.seen.by_revision.get(self.release.revision)

    def is_overdue(self, start: datetime | None) -> bool:
        return self.since(start) >= max(1, self.spec.progress_deadline_seconds)

    def begin_unless(self, action: NextAction, task: Task) -> NextAction:
        """Goes on to `task` once there is no `action` left."""
        if action is None:
            self.begin(task)
        return action

    def begin(self, task: Task) -> None:
        release = self.release
        release.task, release.task_start_time = task, self.now
        release.wait_start_time = release.grace_start_time = None


def lagging(context: TrafficContext, message: str, reason: str, *, blocks: bool = True) -> Wait:
    context.split.wait_start_time = context.split.wait_start_time or context.now
    if context.since(context.split.wait_start_time) < PATIENCE_SECONDS:
        return Wait(message, POLL_SECONDS)
    return Wait(message, POD_POLL_SECONDS, blocked=reason if blocks else "")
