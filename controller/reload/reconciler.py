"""Compares a workload's config with what its pods were started with, and rolls it when they differ."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace
from prometheus_client import Gauge

from certs.hash_key import KeyKeeper
from cluster.informer import Informer, Key
from cluster.queue import WorkQueue
from cluster.sources import SourceReader
from controller.reload.helm import HelmUpgrades
from controller.reload.history import History
from controller.reload.releases import Releases
from controller.reload.rotations import Rotations
from controller.reload.slots import Slots
from controller.reload.workloads import WorkloadKey, Workloads, holder_of, key_of
from controller.reload.writers import Writer
from rules.config.hashing import HashKey
from rules.config.revision import Comparison, candidates, compare, returns_to
from rules.config.sharing import as_seen_from
from rules.config.sources import PROVIDER_CLASS, SECRET, SOURCE_KINDS, Source, Sources
from rules.config.state import LastRoll, ReloadState
from rules.config.values import is_copy_name
from rules.config.windows import Opening
from rules.config.workload import Workload
from rules.freeze import told
from rules.release.aborted_config import sequel
from rules.reload import keeping, pacing
from rules.reload.announcement import rotated_into_stable
from rules.reload.decision import Later, can_change_key, delay_of, may_await_helm, to_confirm, warnings_about
from rules.reload.rotation import with_rotations
from rules.reload.stamping import TOO_LARGE, Marks, baseline, rolled

_FOLLOW_UP_POLL_SECONDS = _HELM_POLL_SECONDS = 3
_PENDING = Gauge("tidegate_reload_pending_workloads", "Workloads with a config change yet to be rolled out.")
_BACKED_OFF = Gauge("tidegate_reload_backed_off_workloads", "Workloads held back because a source flaps.")
_OUTSIDE_WINDOW = Gauge(
    "tidegate_reload_outside_window_workloads", "Workloads whose config change waits for a reload window."
)


class Reloader:
    def __init__(
        self,
        workloads: Workloads,
        sources: SourceReader[Source],
        keeper: KeyKeeper,
        writer: Writer,
        history: History,
        pace: pacing.Pace,
        limit: tuple[int, float],
        rotations: Rotations | None,
        releases: Releases | None,
        helm: HelmUpgrades | None,
        freezes: Informer[str],
    ) -> None:
        """`limit` is how many rollouts may be under way, and for how long each counts."""
        self.queue = WorkQueue[WorkloadKey]("reload", self._reconcile, workers=16)
        self._workloads = workloads
        self._sources = sources
        self._keeper = keeper
        self._writer = writer
        self._history = history
        self._pace = pace
        self._rotations = rotations
        self._releases = releases
        self._helm = helm
        self._freezes = freezes
        self._slots = Slots(*limit, self.queue.add)
        self._waits: dict[WorkloadKey, pacing.Wait] = {}
        self._reverted_at: dict[WorkloadKey, float] = {}
        self._outside_window: set[WorkloadKey] = set()
        _OUTSIDE_WINDOW.set_function(lambda: len(self._outside_window))
        _PENDING.set_function(lambda: len(self._waits))
        _BACKED_OFF.set_function(lambda: sum(pacing.backoff_of(w, pace) > 0 for w in self._waits.values()))
        for informer in workloads.informers.values():
            informer.subscribe(self._workload_changed)
        for kind, each in sources.informers.items():
            each.subscribe(partial(self._source_changed, kind))
        if rotations:
            rotations.subscribe(
                lambda key: self._enqueue(sorted(workloads.concerned_by(PROVIDER_CLASS, key)))
            )
        if releases:
            releases.subscribe(self._release_changed)
        if workloads.namespaces:
            workloads.namespaces.subscribe(lambda key, *_: self._enqueue(workloads.within(key[1])))
        freezes.subscribe(lambda key, *_: self._enqueue(workloads.within(key[1])))
        keeper.on_change.append(lambda: self._enqueue(workloads.all()))

    def _enqueue(self, keys: list[WorkloadKey]) -> None:
        for key in keys:
            self.queue.add(key)

    def _source_changed(self, kind: str, source: Key, old: Source | None, new: Source | None) -> None:
        self._enqueue(sorted(self._workloads.concerned_by(kind, source)))
        for key in self._workloads.naming_from_afar(kind, source):
            # Even the time of a repeated Event would tell a namespace that is not allowed of the change.
            if as_seen_from(key[1], old) or as_seen_from(key[1], new):
                self.queue.add(key)

    def _release_changed(self, namespace: str, mark: str) -> None:
        self._enqueue(list(map(key_of, self._workloads.released(namespace, ("mark", mark)))))

    def _workload_changed(self, _: Key, old: Workload | None, new: Workload | None) -> None:
        for workload in filter(None, (old, new)):
            self._enqueue([holder_of(workload), key_of(workload)])
        if either := new or old:
            self._slots.observe(key_of(either), new)

    async def _reconcile(self, key: WorkloadKey) -> float | None:
        cached = self._workloads.get(key)
        workload = self._writer.view(key, cached)
        if cached and not workload:
            return None
        if workload is None or not workload.intent.rules or workload.refers_to:
            self._stop_waiting(key)
            self._reverted_at.pop(key, None)
            if workload and workload.state:
                await self._writer.note(workload, Marks(workload.stamp, None))
            return None
        if (
            workload.state
            and workload.state.follow_up
            and await self._writer.run_follow_up(workload, workload.state.follow_up)
        ):
            return await self._note(workload, Marks(workload.stamp, replace(workload.state, follow_up="")))
        again = await self._follow(key, workload)
        has_follow_up = workload.state and workload.state.follow_up
        return min(again or _FOLLOW_UP_POLL_SECONDS, _FOLLOW_UP_POLL_SECONDS) if has_follow_up else again

    async def _follow(self, key: WorkloadKey, workload: Workload) -> float | None:
        hash_key = workload.key_among(self._keeper.key)
        compared = await self._comparer(key, workload, hash_key)
        wanted = candidates(workload, partial(self._sources.names, workload.namespace))
        sources = self._sources.cached(workload.namespace, wanted)
        found = compared(sources)
        abort = await self._releases.abort_of(workload) if self._releases else None
        if abort and abort.of_template and self._freezes.get(("", workload.namespace)):
            # Its sequel restarts the stable pods.
            abort = None
        ahead = found
        if abort and workload.state:
            ahead = sequel(abort, workload, workload.state, found, sources, hash_key).found
        is_due = bool(ahead.changed) and await self._delay(key, workload, ahead, hash_key) is None
        if doubtful := to_confirm(workload, found, wanted, hash_key, is_due=is_due):
            sources |= await self._sources.live(workload.namespace, doubtful)
            found = compared(sources)
        if hash_key != self._keeper.key and can_change_key(workload, found):
            hash_key = self._keeper.key
            found = compare(workload, sources, hash_key)
        state = baseline(workload, found, hash_key).state
        rotated: Sequence[str] = ()
        if state and state == workload.state and workload.keeps:
            state = self._in_step_with_records(workload, state, hash_key)
            if abort and abort.of_template and SECRET in self._sources.informers:
                sources |= await self._sources.live(workload.namespace, keeping.kept_secrets(state.kept))
            if abort:
                state, found, rotated = sequel(abort, workload, state, found, sources, hash_key)
        if state != workload.state:
            again = await self._note(workload, Marks(workload.stamp, state))
            if rotated:
                self._writer.report(workload, "StableRotated", rotated_into_stable(rotated), warning=False)
            return again
        for reason, message in warnings_about(workload, found):
            self._writer.report(workload, reason, message, warning=True)
        if not found.changed:
            self._stop_waiting(key)
            return None
        self._outside_window.discard(key)
        if later := await self._delay(key, workload, found, hash_key):
            self._slots.leave_queue(key)
            if later.closed:
                self._await_window(key, workload, found, later.closed)
            return later.seconds
        if await self._awaits_helm(key, workload, found):
            self._slots.leave_queue(key)
            return _HELM_POLL_SECONDS
        # It may have fallen due between the two looks.
        is_confirmed = to_confirm(workload, compared(sources), wanted, hash_key, is_due=True) <= doubtful
        return await self._roll(key, workload, found, hash_key) if is_confirmed else 0

    def _in_step_with_records(self, workload: Workload, state: ReloadState, hash_key: HashKey) -> ReloadState:
        stamps = self._releases.recorded_stamps(workload) if self._releases else set()
        copies = {
            f"{kind}/{name}"
            for kind in (SOURCE_KINDS if workload.held else ())
            for name in self._sources.names(workload.namespace, kind)
            if is_copy_name(name)
        }
        return keeping.recovered(keeping.tidied(state, stamps), stamps, copies, hash_key)

    async def _comparer(
        self, key: WorkloadKey, workload: Workload, hash_key: HashKey
    ) -> Callable[[Sources], Comparison]:
        classes = self._rotations.classes_of(workload) if self._rotations else []
        pods = await self._rotations.pods_for(workload, classes, hash_key) if self._rotations else []
        # Under --observe, the pods carry the stored stamp and not the one that would have been written.
        stored = replace(workload, stamp=(self._workloads.get(key) or workload).stamp) if pods else workload
        return lambda sources: with_rotations(
            compare(workload, sources, hash_key), stored, classes, pods, hash_key
        )

    async def _awaits_helm(self, key: WorkloadKey, workload: Workload, found: Comparison) -> bool:
        may = may_await_helm(workload, self._waits[key], time.time())
        if not (may and self._helm and await self._helm.is_yet_to_write(workload)):
            return False
        message = f"{', '.join(found.changed)} changed. The reload waits for the rest of Helm's upgrade."
        self._writer.report(workload, "ReloadWaiting", message, warning=False)
        return True

    def _await_window(
        self, key: WorkloadKey, workload: Workload, found: Comparison, opening: Opening
    ) -> None:
        self._outside_window.add(key)
        # The window ends any run of quick reloads.
        self._waits[key] = dataclasses.replace(self._waits[key], streak=0)
        message = f"{', '.join(found.changed)} changed. The reload waits {opening.until}."
        self._writer.report(workload, "ReloadWaiting", message, warning=opening.opens is None)

    async def _roll(
        self, key: WorkloadKey, workload: Workload, found: Comparison, hash_key: HashKey
    ) -> float | None:
        now = int(time.time())
        marks = rolled(
            workload, found, hash_key, LastRoll(tuple(found.changed), now, self._waits[key].streak + 1)
        )
        if not self._fits(workload, marks):
            return None
        if (later := self._slots.take(key, workload.generation)) is not None:
            return later
        try:
            await self._writer.roll(workload, marks, to_stable=self._waits[key].to_stable)
        except BaseException:
            self._slots.release(key)
            raise
        del self._waits[key]
        return None

    async def _note(self, workload: Workload, marks: Marks) -> float | None:
        if not self._fits(workload, marks):
            return None
        await self._writer.note(workload, marks)
        return 0

    def _fits(self, workload: Workload, marks: Marks) -> bool:
        if not (fits := marks.fit(workload)):
            self._writer.report(workload, "ReloadRefused", f"Not followed: {TOO_LARGE}.", warning=True)
        return fits

    async def _delay(
        self, key: WorkloadKey, workload: Workload, found: Comparison, hash_key: HashKey
    ) -> Later | None:
        now = time.time()
        streak = pacing.streak_at(now, workload.last_roll, self._reverted_at.get(key, 0))
        wait = pacing.noticed(self._waits.get(key), found.current, now, streak)
        # Only a backoff and the Event of a held change depend on the stable revision.
        stable = (
            await self._history.stable_stamp(workload)
            if workload.paused or pacing.is_flapping(wait, self._pace)
            else None
        )
        wait = dataclasses.replace(wait, to_stable=returns_to(stable, workload, found, hash_key))
        self._waits[key] = wait
        if delay := pacing.backoff_of(wait, self._pace):
            message = (
                f"Rolled {wait.streak} times in quick succession, and {', '.join(found.changed)} changed "
                f"again: waiting {delay:g} s longer. It will end on the last value."
            )
            self._writer.report(workload, "ReloadBackedOff", message, warning=True)
        # A Rollout holds what is put into the template, and lets only the way back through.
        if (freeze := self._freezes.get(("", workload.namespace))) and not workload.rollout:
            self._waits[key] = dataclasses.replace(wait, streak=0)
            message = (
                f"{', '.join(found.changed)} changed. The reload waits: {told(workload.namespace, freeze)}."
            )
            self._writer.report(workload, "ReloadWaiting", message, warning=False)
            return Later(None)
        return delay_of(workload, found, wait, self._pace, now)

    def _stop_waiting(self, key: WorkloadKey) -> None:
        self._history.forget(key)
        self._outside_window.discard(key)
        self._slots.leave_queue(key)
        if (wait := self._waits.pop(key, None)) and wait.streak:
            self._reverted_at[key] = time.time()
