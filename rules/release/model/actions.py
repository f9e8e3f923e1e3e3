"""What the engine can ask for."""

from dataclasses import dataclass, field
from typing import Final, Generic, TypeAlias, TypeVar

from rules.api.spec import Step
from rules.kube.objects import Json

POLL_SECONDS: Final = 0.5
POD_POLL_SECONDS: Final = 2.0
# How long the cluster may lag before a release counts as blocked, and before a clean-up goes on regardless.
PATIENCE_SECONDS: Final = 30.0
# What unblocks a release may be something that is not watched, such as a quota.
_BLOCKED_SECONDS: Final = 10.0
_RESYNC_SECONDS: Final = 600.0

Status = TypeVar("Status")


@dataclass(frozen=True)
class SetStatus(Generic[Status]):
    status: Status
    # The wait that it tells of. After a minor change, that is the next decision.
    then: "Wait | None" = field(default=None, compare=False)


@dataclass(frozen=True)
class Create:
    desired: Json


@dataclass(frozen=True)
class Update:
    """Replaces an object, provided that it has not changed since it was read."""

    desired: Json


@dataclass(frozen=True)
class Relabel(Update):
    """Sets or removes a label by which a Service is to select a pod. No proxy has to follow that."""


@dataclass(frozen=True)
class SetConditions(Update):
    """Writes a workload's `status.conditions` alone."""


@dataclass(frozen=True)
class Delete:
    live: Json


@dataclass(frozen=True)
class Evict:
    """Deletes a pod, if its disruption budget allows."""

    live: Json


@dataclass(frozen=True)
class SetRoutes:
    """Ensures the routes at a step, or finalises them if there is none."""

    step: Step | None
    writes: tuple[Create | Update | Delete, ...]


@dataclass(frozen=True)
class Wait:
    """Nothing to write. Look again when an object changes, or after `seconds`."""

    message: str
    seconds: float | None = None
    # Set if somebody has to act: the reason of the Blocked condition.
    blocked: str = ""

    @property
    def next_look(self) -> float:
        """The seconds until the next look, if no object changes."""
        longest = _BLOCKED_SECONDS if self.blocked else _RESYNC_SECONDS
        return longest if self.seconds is None else min(self.seconds, longest)


@dataclass(frozen=True)
class Notice:
    """Something to announce once the action has been carried out."""

    reason: str
    message: str
    warning: bool = False
    # How a release ended, as opposed to how it is getting on.
    outcome: bool = False
    # It is notified, as every outcome is.
    announce: bool = False
    # It tells of a write to an object, not of a change in the status.
    about_write: bool = False


Write: TypeAlias = Create | Update | Delete | Evict | SetRoutes
# None stands for "this is as it should be".
NextAction: TypeAlias = Write | Wait | None


@dataclass(frozen=True)
class Decision(Generic[Status]):
    action: SetStatus[Status] | Write | Wait
    notices: tuple[Notice, ...] = ()
