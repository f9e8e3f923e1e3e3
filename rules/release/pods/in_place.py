"""A workload that has no extra pods: the engine replaces its own, a few at a time, under the hold."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from math import inf
from typing import Final

from rules import argocd, flux
from rules.api.spec import Step
from rules.kube.objects import Json, is_current, is_deleted, is_ready, name_of, with_value
from rules.kube.owners import is_controlled_by
from rules.marks import Hold, hold_of, is_held, revision_of, template_of, with_hold
from rules.release.model import data, rejection
from rules.release.model.actions import (
    POD_POLL_SECONDS,
    POLL_SECONDS,
    Delete,
    NextAction,
    Notice,
    Update,
    Wait,
    Write,
)
from rules.release.model.context import ROLL_TASKS, STEP_TASKS, Task
from rules.release.model.field_owners import template_managers, with_receipt
from rules.release.pods import health, successors
from rules.release.pods.base import Pods, Shape
from rules.release.pods.evictions import budget_wait, removal
from rules.workloads import InPlaceKind, Revision, kind_of, subject_of

# An annotation has little room. A new pod in any further slot returns as a stable one, and is updated again.
_MOST_SLOTS: Final = 500
_OWNER_POLL_SECONDS: Final = 5.0
# They write their template again whenever it is replaced, and send no revert to one that is in place.
_HEAL_THEMSELVES: Final = {argocd.FIELD_MANAGER, flux.KUSTOMIZE_MANAGER, flux.HELM_MANAGER}


class InPlace(Pods):
    name = "InPlace"
    last_act = "hand its updateStrategy back"

    @staticmethod
    def fits(shape: Shape) -> bool:
        return isinstance(shape.kind, InPlaceKind)

    @staticmethod
    def new_at(step: Step, replicas: int) -> int:
        # The requests that the step leaves to stable need a pod too.
        return max(1, min(step.pods(replicas), replicas - 1)) if step.routes_traffic else step.pods(replicas)

    @property
    def wanted(self) -> int:
        return min(super().wanted, self._most_new) if self.seen.workload else super().wanted

    @property
    def are_late(self) -> bool:
        """The pods that are still to be replaced may be waiting for a budget, which is no fault of theirs."""
        task = self.context.release.task
        is_short = self.ready < len(self.new) or len(self.seen.pods) < max(1, self.seen.replicas)
        return task in (*STEP_TASKS, Task.ROLL) and task != Task.PIN and is_short

    @property
    def late_since(self) -> datetime | None:
        """Each pod has the whole deadline."""
        start = super().late_since
        return start and max([start, *map(health.created, self.new)])

    def spares_stable(self, step: Step) -> bool:
        return step.routes_traffic

    @property
    def can_be_pinned(self) -> bool:
        """Not if the stable pods are gone, or outnumbered by those of a revision given up half way."""
        ready = Counter(map(kind_of(self.seen.workload).hash_of_pod, filter(is_ready, self.seen.pods)))
        stable = ready.pop(self.context.release.stable_revision, 0)
        ready.pop(self.context.promoted.hash if self.context.promoted else "", None)
        return stable >= max(1, ready.total())

    def obstacle(self) -> Wait | None:
        if self.seen.workload is None or not self.seen.replicas or self._most_new:
            return None
        partition = self._kind.own_partition(self.workload)
        message = f"partition {partition} of {subject_of(self.workload)} lets no pod be updated; lower it"
        return Wait(message, blocked="PartitionForbids")

    def keep(self) -> Write | None:
        return None if self.context.release.task in (Task.RESUME, *ROLL_TASKS) else super().keep()

    def resize(self, *, may_shrink: bool) -> NextAction:
        return self._resize(self.wanted, may_shrink=may_shrink)

    def promote(self) -> NextAction:
        """The engine replaces the rest of the pods too, so that disruption budgets hold to the end."""
        if not is_held(self.workload):
            return None
        if not (self.context.leaving or self._kind.is_on_delete(self.workload)):
            if action := self._resize(self._most_new, may_shrink=False):
                return action
            has_rolled = health.has_rolled(self.workload, but=self._kind.own_partition(self.workload))
            if not has_rolled or successors.predecessors(self.seen):
                return self._waiting(self._newest or "")
        return self._unheld()

    def revert(self) -> Write | None:
        # The new pods are the canary, so they stay until the routes have let go of them.
        release = self.context.status.release
        if release and release.task not in (Task.DISCARD, Task.RESTORE):
            return None
        action = self._revert()
        return None if isinstance(action, Wait) else action

    def reverting(self) -> Wait | None:
        if isinstance(action := self._revert(), Wait | None):
            return action
        return Wait(f"replacing the pods of {subject_of(self.workload)}", POLL_SECONDS)

    def give_way(self) -> NextAction:
        return self._revert()

    def outgoing(self, workload: Json) -> list[Json]:
        newest = self.seen.by_revision.get(self.seen.revision)
        old = self._others(newest.hash) if newest else []
        return [pod for pod in old if self._kind.is_in_update(workload, pod)]

    def lift_hold(self) -> NextAction:
        # Its controller would put the stable pods back with no regard to budgets.
        return (None if self.context.leaving else self.revert() or self.reverting()) or self._unheld()

    def hand_back(self) -> Write | None:
        is_restarting = self.context.status.restart and not self.context.leaving
        return None if is_restarting else successors.hand_back(self.seen)

    def restart(self, before: datetime) -> NextAction:
        """Only those that would come back at their own revision, and that no strategy guards."""
        if (newest := self._newest) is None:
            return health.not_taken_up(self.workload)
        if write := successors.settle(self.context, ""):
            return write
        returns_as = self._kind.hash_on_deletion(self.workload, newest)
        old = [pod for pod in self._at(returns_as) if health.created(pod) <= before]
        old = [] if self._kind.is_on_delete(self.workload) else list(filter(self._is_movable, old))
        if old or successors.predecessors(self.seen):
            slots = self._kind.updated_slots(self.workload)
            return self._replace(sorted(old, key=is_ready), returns_as, slots)
        return None

    def _resize(self, wanted: int, *, may_shrink: bool) -> NextAction:
        """Too many new pods stay, unless their controller itself would make them again as stable ones."""
        kind, workload, stable = self._kind, self.workload, self.context.release.stable_revision
        if (newest := self._newest) is None:
            return health.not_taken_up(workload)
        if write := successors.settle(self.context, newest):
            return write
        new = sorted(filter(self._is_movable, self._at(newest)), key=lambda pod: kind.rank(workload, pod))
        slots = [kind.slot_of(pod) for pod in reversed(new)]
        if len(new) < wanted:
            others = self._others(newest, stable=stable, is_for_all=wanted >= self._most_new)
            if data.is_touched(self.context):
                # The pods that a failed release has left hold up all those above them.
                failed = [pod for pod in others if not is_ready(pod) and kind.hash_of_pod(pod) != stable]
                others = [*reversed(failed), *(pod for pod in others if pod not in failed)]
            return self._grow(others, newest, wanted - len(new), slots)
        if hold_of(workload) == Hold.HELD and may_shrink:
            slots = slots[:wanted]
        if self.context.status.restart or hold_of(workload) != Hold.HELD:
            slots = kind.updated_slots(workload)
        if write := self._at_rest(slots):
            return write
        may_shrink &= not data.is_touched(self.context)
        if may_shrink and len(new) > wanted and kind.hash_on_deletion(workload, newest) == stable:
            return self._replace(new, stable, slots)
        return None

    def _grow(self, others: list[Json], newest: str, missing: int, slots: list[str]) -> NextAction:
        """In a step the webhook makes every pod a stable one, unless the workload names its slot."""
        kind, workload = self._kind, self.workload
        named = kind.updated_slots(workload)
        if hold_of(workload) != Hold.HELD:
            return self._replace(others, newest, named, missing)
        taken = {kind.slot_of(pod) for pod in self._own if not is_deleted(pod)}
        vacant = [slot for slot in named if slot not in taken and kind.has_slot(workload, slot)]
        coming = vacant[: min(missing, self._returning)]
        slots, others = [*coming, *slots], others if len(coming) < missing else []
        if kind.is_on_delete(workload) and (due := others[: missing - len(coming)]):
            return self._at_rest([*map(kind.slot_of, due), *slots]) or self._left_to_owner(due)
        return self._replace(others, newest, [*map(kind.slot_of, others[:1]), *slots])

    def _revert(self) -> NextAction:
        """Brings every pod back to the stable revision, as far as the held template allows."""
        if not is_held(self.seen.workload) or (stable := self.stable) is None:
            return None
        if data.is_touched(self.context):
            return None
        seen, workload = self.seen, self.workload
        if (newest := self._newest) is None:
            return health.not_taken_up(workload)
        is_stable = seen.revision == revision_of(stable.data)
        wanted = newest if is_stable else stable.hash
        if write := successors.settle(self.context, wanted):
            return write
        if not is_stable and self._kind.hash_on_deletion(workload, newest) != stable.hash:
            # With no pod left to take back, the webhook alone keeps new pods stable, and no fight goes on.
            is_left = template_managers(workload) & _HEAL_THEMSELVES and not self._others(stable.hash)
            restores = rejection.is_rejected(self.context, workload) and not is_left
            return self._restored(stable) if restores else self._at_rest()
        same = {each.hash for each in seen.revisions if revision_of(each.data) == revision_of(stable.data)}
        others = [pod for pod in self._others(wanted) if self._kind.hash_of_pod(pod) not in same]
        if self._kind.is_on_delete(workload):
            return self._at_rest() or self._given_up(others)
        if others or successors.predecessors(seen):
            return self._replace(others, wanted, ())
        if self._returning and self._kind.at_rest(workload) != workload:
            # The last pod is on its way back, and must still find the partition below it.
            return Wait(f"waiting for the last pod of {subject_of(workload)} to be made", POLL_SECONDS)
        return self._at_rest()

    def _given_up(self, pods: list[Json]) -> Wait | None:
        """Pods of a revision that was once promoted are their owner's to keep."""
        status = self.context.status
        revisions = (status.aborted_revision, status.release.revision if status.release else "")
        hashes = {each.hash for each in self.seen.revisions if revision_of(each.data) in revisions}
        due = [pod for pod in pods if self._kind.hash_of_pod(pod) in hashes]
        return self._left_to_owner(due, "OnDelete" if status.aborted_revision else "") if due else None

    def _left_to_owner(self, pods: list[Json], blocked: str = "") -> Wait:
        names = " ".join(map(name_of, pods[:10]))
        command = f"kubectl delete pod {names} -n {self.seen.namespace}"
        message = f"{subject_of(self.workload)} has the strategy OnDelete; to go on, run: {command}"
        return Wait(message, _OWNER_POLL_SECONDS, blocked)

    def _restored(self, stable: Revision) -> NextAction:
        """Otherwise a deleted pod, or one on a new node, would get the rejected template."""
        workload, pending, now = self.workload, self.context.status.pending, self.context.now
        if pending and pending.replaces == self.seen.revision and pending.may_be_in_admission(now):
            # It may be the owner's own revert, which would then count as the engine's, and stay a failure.
            return Wait(f"a change to {subject_of(workload)} is being applied", POLL_SECONDS)
        rejection.outlast_return(self.context.status, stable.data, by_engine=True)
        why = "since a new pod would get the rejected one"
        message = f"{subject_of(workload)} has its stable template again, {why}"
        self.context.notices.append(Notice("TemplateRestored", message, warning=True, about_write=True))
        at_rest = self._kind.with_updated_slots(self._kind.at_rest(workload), ())
        return self._edit(with_value(at_rest, ("spec", "template"), template_of(stable.data)))

    def _replace(
        self, pods: list[Json], wanted: str, slots: Sequence[str], missing: float = inf
    ) -> NextAction:
        """Has the first of `pods` made again at revision `wanted`. `missing` is how many more are needed."""
        seen, kind, stored = self.seen, self._kind, self.workload
        workload = self._naming(stored, slots)
        by_deletion = kind.hash_on_deletion(workload, self._newest or "") == wanted
        returning = self._returning
        if not pods or (returning >= missing if by_deletion else returning and is_ready(pods[0])):
            return self._edit(workload) or self._waiting(wanted)
        pod, surge = pods[0], kind.max_surge(workload)
        in_turn = kind.rank(workload, pod) == max(kind.rank(workload, each) for each in pods)
        lowered = None if by_deletion else kind.updating(workload, pod, in_turn=in_turn or is_ready(pod))
        is_alone = is_ready(pod) or (in_turn and all(map(is_ready, pods[1:])))
        if (returning or not is_alone) and hold_of(stored) == Hold.HELD and kind.slot_of(pod) in slots:
            # A lower partition would reach other pods too, so the webhook updates this one alone.
            lowered = None
        if is_ready(pod) and surge and not self.context.leaving:
            if len(successors.predecessors(seen)) >= surge:
                return self._waiting(wanted)
            return self._at_rest(slots) or successors.detach(seen, pod)
        if is_ready(pod) and not (lowered and lowered["spec"] == workload["spec"]):
            down = seen.replicas - min(kind.counts(workload).available, sum(map(is_ready, seen.pods)))
            if down >= kind.max_unavailable(workload):
                return self._at_rest(slots) or self._waiting(wanted)
            if wait := budget_wait(seen, pod):
                return self._at_rest(slots) or wait
        if write := self._edit(lowered or kind.at_rest(workload)):
            return write
        if not is_ready(pod):
            # A StatefulSet that keeps its pods in order would wait for this one for ever.
            return Delete(pod)
        return self._waiting(wanted) if lowered else removal(seen, pod)

    @cached_property
    def _own(self) -> list[Json]:
        return [pod for pod in self.seen.pods if is_controlled_by(pod, self.workload)]

    @property
    def _returning(self) -> int:
        """A pod that is gone or going comes back by itself."""
        return sum(map(is_deleted, self._own)) + max(0, self.seen.replicas - len(self._own))

    @property
    def _most_new(self) -> int:
        return max(0, self.seen.replicas - self._kind.own_partition(self.workload))

    def _is_movable(self, pod: Json) -> bool:
        partition = self._kind.own_partition(self.workload)
        return not partition or self._kind.rank(self.workload, pod) >= partition

    def _at(self, wanted: str) -> list[Json]:
        return [pod for pod in self._own if self._kind.hash_of_pod(pod) == wanted and not is_deleted(pod)]

    def _others(self, wanted: str, *, stable: str = "", is_for_all: bool = True) -> list[Json]:
        """In the order in which they go. Where all must go, broken ones do first: they hold up the rest."""
        kind = self._kind

        def order(pod: Json) -> tuple[bool, int, bool, bool, str]:
            ready, is_stable = is_ready(pod), kind.hash_of_pod(pod) == stable
            return is_for_all and ready, -kind.rank(self.workload, pod), ready, is_stable, name_of(pod)

        others = (pod for pod in self._own if kind.hash_of_pod(pod) != wanted and not is_deleted(pod))
        return sorted(filter(self._is_movable, others), key=order)

    def _waiting(self, wanted: str) -> Wait:
        pods, done = self.seen.pods, sum(map(is_ready, self._at(wanted)))
        message = f"replacing the pods of {subject_of(self.workload)}: {done} ready"
        if cause := health.trouble(None, pods):
            return Wait(f"{message}, and {cause}", POD_POLL_SECONDS, blocked="CanaryNotReady")
        pod = health.unready_pod(pods) or next((name_of(pod) for pod in pods if is_deleted(pod)), "")
        return Wait(f"{message}; waiting for pod {pod}" if pod else message, POLL_SECONDS * 2)

    def _at_rest(self, slots: Sequence[str] = ()) -> Write | None:
        return self._edit(self._naming(self._kind.at_rest(self.workload), slots))

    def _naming(self, workload: Json, slots: Sequence[str]) -> Json:
        """A volume outlives its pod, so a slot where a new image may have written stays a new pod's."""
        kept = self._kind.updated_slots(workload) if data.is_touched(self.context) else []
        return self._kind.with_updated_slots(workload, list(dict.fromkeys([*kept, *slots]))[:_MOST_SLOTS])

    def _unheld(self) -> Write | None:
        unheld = with_hold(self.workload, self.seen.mark, None, paused=False)
        return successors.hand_back(self.seen) or self._edit(unheld)

    def _edit(self, desired: Json) -> Write | None:
        """The update strategy and the template are in their owner's manifest."""
        return None if desired == self.workload else Update(with_receipt(self.workload, desired))

    @property
    def _newest(self) -> str | None:
        """The hash of the workload's template, once its controller has taken the latest spec up."""
        newest = self.seen.by_revision.get(self.seen.revision)
        return newest.hash if newest and is_current(self.workload) else None

    @property
    def _kind(self) -> InPlaceKind:
        kind = kind_of(self.workload)
        assert isinstance(kind, InPlaceKind)
        return kind
