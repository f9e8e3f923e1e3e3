"""Takes one Rollout or TrafficRouting as far as it can go without waiting, over any `Api`."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Generic, TypeVar

from msgspec import structs

from cluster.api import Api
from cluster.conditions import store_conditions
from cluster.errors import ApiError, ClusterError, Conflict, NotFound
from cluster.resources import resource_for
from cluster.store import version_of
from controller.rollouts.routing.writing import FinaliseError, write_routes
from controller.rollouts.status import store_status, with_status
from rules.api.status import RolloutStatus, status_of
from rules.kube.objects import Json, name_of, namespace_of, uid_of
from rules.marks import FIELD_MANAGER
from rules.release.engine.confirmation import kinds_to_confirm
from rules.release.engine.decide import decide
from rules.release.engine.gate import gate_closed
from rules.release.model.actions import (
    Create,
    Decision,
    Delete,
    Evict,
    Notice,
    SetConditions,
    SetRoutes,
    SetStatus,
    Status,
    Update,
    Wait,
    Write,
)
from rules.release.model.observed import Observed, ObservedTraffic
from rules.release.status.mirror import mirror
from rules.release.status.report import report_refusal

# Then the worker goes on to other Rollouts.
_MOST_ACTIONS = 40
_MOST_REPEATS = 10
BUSY = Wait("busy", 0)

Seen = TypeVar("Seen", bound=ObservedTraffic)


class WriteUndone(ClusterError):
    """The API server accepts a write, and yet the object never shows it."""


class Driver(ABC, Generic[Seen, Status]):
    """Looks, decides, makes the one write, and looks again.

    `look` observes the owner afresh, or finds it gone. `tell` hears of what has happened. `keep` takes each
    new status, if it is not simply to be written. If `look` reads a cache, `confirm` does the same with some
    kinds read live.
    """

    def __init__(
        self,
        api: Api,
        look: Callable[[], Awaitable[Seen | None]],
        tell: Callable[[Json, Notice], None],
        keep: Callable[[Seen, Status], Awaitable[Seen | None]] | None = None,
        confirm: Callable[[Collection[str]], Awaitable[Seen | None]] | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.api = api.managed_by(FIELD_MANAGER)
        self._look, self._tell, self._confirm, self._clock = look, tell, confirm, clock
        self._keep = keep or self.store

    @abstractmethod
    def decide(self, seen: Seen, now: datetime) -> Decision[Status]: ...

    @abstractmethod
    def kinds_to_confirm(self, seen: Seen, action: SetStatus[Status] | Write | Wait) -> frozenset[str]: ...

    @abstractmethod
    def refused(self, seen: Seen, now: datetime, message: str) -> tuple[Status | None, Sequence[Notice]]:
        """The status that tells of a refused write, or None if it does so already."""

    @abstractmethod
    async def store(self, seen: Seen, status: Status) -> Seen | None:
        """Writes the status. Returns what was seen with it, or None if that calls for a new look."""

    async def advance(self, most_actions: int = _MOST_ACTIONS) -> Wait | None:
        """What the owner waits for, or None once it is gone. BUSY if it has taken `most_actions`."""
        seen, writes, confirmed = await self._look(), list[str](), frozenset[str]()
        # A status is stored only over the latest version, which is as good as reading that.
        stored = frozenset[str]()
        while seen is not None:
            decision = self.decide(seen, self._clock())
            action, kept = decision.action, None
            if self._confirm and not (kinds := self.kinds_to_confirm(seen, action) - stored) <= confirmed:
                confirmed |= kinds
                seen = await self._confirm(confirmed)
                continue
            if isinstance(action, SetStatus):
                kept = await self._keep(seen, action.status)
            elif not isinstance(action, Wait):
                writes.append(_described(action))
                await self._write_or_report(seen, action, undone=writes.count(writes[-1]) > _MOST_REPEATS)
            for notice in decision.notices:
                self._tell((kept or seen).owner, notice)
            most_actions -= 1
            if isinstance(action, Wait) or not most_actions:
                return action if isinstance(action, Wait) else BUSY
            # Whoever reads a cache looks again when a stored status arrives, and a minor one changes nothing.
            if self._confirm and isinstance(action, SetStatus) and action.then:
                return action.then
            if kept is None:
                seen, confirmed, stored = await self._look(), frozenset(), frozenset()
                continue
            if version_of(kept.owner) != version_of(seen.owner):
                stored = frozenset({seen.owner["kind"]})
            seen = kept
        return None

    async def _write_or_report(self, seen: Seen, write: Write, *, undone: bool) -> None:
        try:
            if undone:
                raise WriteUndone("something keeps undoing it; look for a webhook or controller that does")
            await self._write(seen, write)
        except Conflict:
            raise
        except (ApiError, FinaliseError, WriteUndone) as error:
            status, notices = self.refused(seen, self._clock(), f"cannot {_described(write)}: {error}")
            if status is not None:
                await self._keep(seen, status)
            for notice in notices:
                self._tell(seen.owner, notice)
            raise

    async def _write(self, seen: Seen, write: Write) -> None:
        if isinstance(write, SetRoutes):
            await write_routes(write, partial(self._write, seen))
            return
        obj = write.live if isinstance(write, Delete | Evict) else write.desired
        resource, key = resource_for(obj["apiVersion"], obj["kind"]), (namespace_of(obj), name_of(obj))
        if isinstance(write, Create):
            await self.api.create(resource, obj)
            return
        # If it went since it was read, the next look will show that.
        with contextlib.suppress(NotFound):
            if isinstance(write, Delete):
                await self.api.delete(resource, *key, uid=uid_of(obj))
            elif isinstance(write, Evict):
                await self.api.evict(obj)
            elif uid_of(obj) == uid_of(seen.owner):
                fields = ("annotations", "finalizers", "resourceVersion")
                changed = {field: value for field, value in obj["metadata"].items() if field in fields}
                await self.api.merge_patch(resource, *key, {"metadata": changed})
            else:
                await self.api.replace(resource, obj)


class ReleaseDriver(Driver[Observed, RolloutStatus]):
    kinds_to_confirm = staticmethod(kinds_to_confirm)
    _may_mirror = True

    def decide(self, seen: Observed, now: datetime) -> Decision[RolloutStatus]:
        pause = gate_closed(seen.workload)
        decision = Decision[RolloutStatus](pause) if pause else _with_last_word(seen, now, decide(seen, now))
        if not self._may_mirror:
            return decision
        # Only a status that is stored is shown, and before the write that it explains.
        if not isinstance(action := decision.action, SetStatus):
            return Decision(write) if (write := mirror(seen, now)) else decision
        if action.then and mirror(_having(seen, action.status), now):
            return Decision(SetStatus(action.status), decision.notices)
        return decision

    def refused(
        self, seen: Observed, now: datetime, message: str
    ) -> tuple[RolloutStatus | None, Sequence[Notice]]:
        status = status_of(seen.rollout)
        notices = report_refusal(status, now, message)
        return None if status == status_of(seen.rollout) else status, notices

    async def store(self, seen: Observed, status: RolloutStatus) -> Observed:
        return await store_status(self.api, seen, status)

    async def _write(self, seen: Observed, write: Write) -> None:
        """Few people may write a workload's status, and neither a release nor a bypass must wait for that."""
        if not isinstance(write, SetConditions):
            await super()._write(seen, write)
            return
        try:
            await store_conditions(self.api, write.desired)
        except Conflict:
            raise
        except ApiError as error:
            self._may_mirror = False
            if not isinstance(error, NotFound):
                message = f"cannot update the conditions by which Helm judges the workload: {error}"
                self._tell(seen.owner, Notice("ConditionsNotWritten", message, warning=True))


def _having(seen: Observed, status: RolloutStatus) -> Observed:
    return replace(seen, rollout=with_status(seen.rollout, status))


def _with_last_word(seen: Observed, now: datetime, first: Decision[RolloutStatus]) -> Decision[RolloutStatus]:
    """The status that closes a release, with the message that would otherwise replace its own at once."""
    action = first.action
    if not isinstance(action, SetStatus) or action.status.release or not status_of(seen.rollout).release:
        return first
    second = decide(_having(seen, action.status), now)
    if not isinstance(second.action, SetStatus) or second.notices:
        return first
    is_reworded = structs.replace(second.action.status, message=action.status.message) == action.status
    return Decision(second.action, first.notices) if is_reworded else first


def _described(write: Write) -> str:
    match write:
        case SetRoutes(step):
            return "write the step to the routes" if step else "restore the routes"
        case Create(obj) | Update(obj) | Delete(obj) | Evict(obj):
            name = name_of(obj) or obj["metadata"]["generateName"]
            return f"{type(write).__name__.lower()} {obj['kind']} {name}"
