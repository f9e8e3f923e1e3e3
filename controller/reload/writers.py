"""The controller's writes, and the stand-in for them under `--observe`."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

import structlog
from msgspec.structs import replace

from cluster.api import Api
from cluster.errors import ApiError, Conflict, NotFound
from cluster.events import Recorder
from controller.reload.announcing import ReloadCounter, announce
from controller.reload.copies import CopyStore
from controller.reload.follow_ups import run_follow_up
from controller.reload.history import History
from controller.reload.jobs import JobRecreator
from controller.reload.workloads import WorkloadKey, key_of, resource_of
from rules.config.kinds import JOB
from rules.config.snapshots.marker import copies_in
from rules.config.workload import Workload
from rules.kube.objects import Json
from rules.marks import is_held
from rules.reload.stamping import Marks

log = structlog.get_logger()


class Writer(Protocol):
    def view(self, key: WorkloadKey, cached: Workload | None) -> Workload | None:
        """The workload as our own writes left it, or None while the cache has yet to show them."""

    async def note(self, workload: Workload, marks: Marks) -> None: ...

    async def roll(self, workload: Workload, marks: Marks, *, to_stable: bool) -> None: ...

    async def run_follow_up(self, workload: Workload, follow_up: str) -> bool: ...

    def report(self, workload: Workload, reason: str, message: str, *, warning: bool) -> None: ...


class ClusterWriter:
    def __init__(
        self,
        api: Api,
        recorder: Recorder,
        jobs: JobRecreator,
        copies: CopyStore,
        history: History,
        counter: ReloadCounter,
    ) -> None:
        self._counter = counter
        self._history = history
        self._api = api
        self._recorder = recorder
        self._jobs = jobs
        self._copies = copies
        self._outdated: dict[WorkloadKey, str] = {}

    def view(self, key: WorkloadKey, cached: Workload | None) -> Workload | None:
        if cached and cached.version == self._outdated.get(key):
            return None
        self._outdated.pop(key, None)
        return cached

    async def note(self, workload: Workload, marks: Marks) -> None:
        await self._patch(workload, marks)
        sources = list(marks.state.sources) if marks.state else []
        _log_action(workload, "Baseline" if marks.state else "Unfollowed", sources)

    async def roll(self, workload: Workload, marks: Marks, *, to_stable: bool) -> None:
        await self._make_copies(workload, marks)
        if workload.kind is JOB:
            with self._reporting_refusal(workload):
                return await self._jobs.begin(workload, marks)
        surplus = []
        with self._keeping_history(workload):
            surplus = await self._history.surplus(workload, marks.stamp)
            await self._history.give_up(workload, (each for each in surplus if each.stamp != workload.stamp))
        stored = await self._patch(workload, marks)
        self._counter.count(workload, stored, to_stable=to_stable)
        announce(self._recorder, workload, stored, marks, to_stable=to_stable)
        with self._keeping_history(workload):
            # Until now, Kubernetes would have given the present revision its number back.
            if not (is_held(stored) or workload.caveat):
                await self._history.give_up(
                    workload, (each for each in surplus if each.stamp == workload.stamp)
                )
        return None

    async def run_follow_up(self, workload: Workload, follow_up: str) -> bool:
        with self._reporting_refusal(workload):
            return await run_follow_up(self._api, self._recorder, workload, follow_up)

    def report(self, workload: Workload, reason: str, message: str, *, warning: bool) -> None:
        self._recorder.record(workload.subject, reason, message, warning=warning, once=True)

    async def _make_copies(self, workload: Workload, marks: Marks) -> None:
        """A copy that is refused does not stop the reload: its pods read the live source."""
        copies = copies_in(marks.copies or "", workload.references)
        rejected = marks.state.rejected if marks.state else {}
        for each in await self._copies.ensure_all(workload.namespace, copies):
            if each.source_changed and each.copy.source not in rejected:
                raise Conflict(409, {"message": f"{each.copy.source} changed again"})

    async def _patch(self, workload: Workload, marks: Marks) -> Json:
        with self._reporting_refusal(workload):
            patched = await self._api.merge_patch(
                resource_of(workload.kind), workload.namespace, workload.name, marks.as_merge_patch(workload)
            )
        if patched["metadata"]["resourceVersion"] == workload.version:
            raise Conflict(409, {"message": "another webhook undid the patch"})
        self._outdated[key_of(workload)] = workload.version
        return patched

    @contextlib.contextmanager
    def _reporting_refusal(self, workload: Workload) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if not isinstance(error, Conflict | NotFound):
                self.report(
                    workload, "ReloadRefused", f"Left as it is, to be tried again: {error}", warning=True
                )
            raise

    @contextlib.contextmanager
    def _keeping_history(self, workload: Workload) -> Iterator[None]:
        """A refusal here is no reason to leave pods on old config."""
        try:
            yield
        except ApiError as error:
            message = f"This reload may push an earlier pod template out of the history: {error}"
            self.report(workload, "HistoryNotKept", message, warning=True)


class Observer:
    """Keeps in memory what would have been written, and logs it."""

    def __init__(self) -> None:
        self._unwritten: dict[WorkloadKey, tuple[str, Marks]] = {}

    def view(self, key: WorkloadKey, cached: Workload | None) -> Workload | None:
        template, marks = self._unwritten.get(key, ("", None))
        if cached and marks and template == cached.template:
            return replace(cached, stamp=marks.stamp, state=marks.state)
        self._unwritten.pop(key, None)
        # The webhook would have stamped the new template with the config of that moment.
        return replace(cached, state=None) if cached and marks else cached

    async def note(self, workload: Workload, marks: Marks) -> None:
        self._unwritten[key_of(workload)] = workload.template, marks
        _log_action(workload, "WouldNote", list(marks.state.sources) if marks.state else [])

    async def roll(self, workload: Workload, marks: Marks, *, to_stable: bool) -> None:
        self._unwritten[key_of(workload)] = workload.template, marks
        _log_action(workload, "WouldReload", marks.changed)

    async def run_follow_up(self, workload: Workload, follow_up: str) -> bool:
        return True

    def report(self, workload: Workload, reason: str, message: str, *, warning: bool) -> None:
        _log_action(workload, reason, [], message=message)


def _log_action(workload: Workload, reason: str, sources: list[str], **fields: str) -> None:
    where = {"kind": workload.kind.name, "namespace": workload.namespace, "name": workload.name}
    log.info("action", reason=reason, sources=sources, **where, **fields)
