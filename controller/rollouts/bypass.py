"""Beginning and ending a bypass, with the user's own rights and no running Tidegate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cluster.api import Api
from cluster.events import Recorder
from cluster.resources import ROLLOUTS, TRAFFIC_ROUTINGS, resource_for
from controller.rollouts.naming import by_workload
from controller.rollouts.stand_in import StandIn, shared_routing_of
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.api.shared_routing import shared_by
from rules.api.status import FORMAT_VERSION, status_of
from rules.bypass import Bypass, is_bypassed, marking
from rules.findings import errors_in
from rules.kube.objects import Json, annotations_of, labels_of, name_of, namespace_of
from rules.marks import FIELD_MANAGER, ROLLOUT_LABEL
from rules.release.admission import rollouts_of
from rules.release.model.actions import Wait
from rules.release.model.observed import route_target_of
from rules.release.verbs import NotNow
from rules.routing import providers_of
from rules.routing.scripted import ScriptedRoute
from rules.validation import Neighbours, check_spec
from rules.workloads.base import LEFT_PAUSED_ANNOTATION


@dataclass(frozen=True)
class Subject:
    """A workload, and the Rollouts that name it."""

    workload: Json
    rollouts: Sequence[Json]

    def __str__(self) -> str:
        return f"{self.workload['kind']} {namespace_of(self.workload)}/{name_of(self.workload)}"

    @property
    def is_bypassed(self) -> bool:
        return is_bypassed(self.workload, *self.rollouts)

    @property
    def is_in_care(self) -> bool:
        is_left = LEFT_PAUSED_ANNOTATION in annotations_of(self.workload)
        return bool(self.rollouts) or ROLLOUT_LABEL in labels_of(self.workload) or is_left


def subject_among(workload: Json, rollouts: Sequence[Json]) -> Subject:
    neighbours = [each for each in rollouts if namespace_of(each) == namespace_of(workload)]
    return Subject(workload, rollouts_of(workload["kind"], name_of(workload), neighbours))


async def subjects(api: Api) -> list[Subject]:
    """In every namespace, those that Tidegate releases or has bypassed."""
    rollouts = by_workload(await api.list(ROLLOUTS, optional=True))
    workloads = [each for resource in WORKLOAD_RESOURCES.values() for each in await api.list(resource)]
    found = (
        subject_among(each, rollouts[namespace_of(each), each["kind"], name_of(each)]) for each in workloads
    )
    return [each for each in found if each.is_in_care or each.is_bypassed]


async def begin(api: Api, subject: Subject, record: Bypass, tell: Callable[[str], None]) -> None:
    """Raises NotNow before it changes anything. After a ClusterError, it can be run again."""
    if not subject.is_in_care:
        raise NotNow("no Rollout names it, so Tidegate holds and refuses no write to it")
    for status in map(status_of, subject.rollouts):
        if status.format_version > FORMAT_VERSION:
            raise NotNow("a newer Tidegate wrote its Rollout's status; upgrade this command")
        if status.aborted_revision and not (record.forced or subject.is_bypassed):
            raise NotNow(
                f"revision {status.aborted_revision} is rejected, and nothing would stop GitOps or the next "
                "apply from shipping it; revert it at its source, or suspend that tool, and add --force"
            )
    shared = [await shared_routing_of(api, rollout) for rollout in subject.rollouts]
    await _mark(api, [*subject.rollouts, subject.workload, *shared], record)
    message = f"bypassed by {record.user}: {record.reason}"
    await _record(api, subject, "Bypassed", message)
    stand_in = StandIn.for_routes_of(api, [*subject.rollouts, *shared], tell)
    for rollout in subject.rollouts:
        await stand_in.carry_on(rollout, _is_at_rest, subject.rollouts)
    resource, workload = WORKLOAD_RESOURCES[subject.workload["kind"]], subject.workload
    await stand_in.clear_lost(await api.get(resource, namespace_of(workload), name_of(workload)))


def _is_at_rest(rollout: Json, wait: Wait) -> bool:
    return status_of(rollout).release is None and wait.seconds is None


async def end(api: Api, subject: Subject, user: str, *, force: bool) -> None:
    if not subject.is_bypassed:
        raise NotNow("it is not bypassed")
    for rollout in () if force else subject.rollouts:
        # Its edits were not validated meanwhile. Whether a route has a script cannot be told from here.
        providers = providers_of(route_target_of(rollout))
        is_scripted = any(isinstance(each, ScriptedRoute) for each in providers)
        if not is_scripted and (errors := errors_in(check_spec(rollout, Neighbours()))):
            raise NotNow(f"Rollout {name_of(rollout)} is not valid: {errors[0]}; mend it, or add --force")
    await _mark(api, [subject.workload, *subject.rollouts], None)
    shared = set(map(shared_by, subject.rollouts)) - {""}
    others = await api.list(ROLLOUTS, namespace_of(subject.workload), optional=True) if shared else ()
    for name in shared - {shared_by(each) for each in others if is_bypassed(each)}:
        await _mark(api, [await api.find(TRAFFIC_ROUTINGS, namespace_of(subject.workload), name)], None)
    await _record(api, subject, "BypassEnded", f"the bypass was ended by {user}")


async def _mark(api: Api, objects: Sequence[Json | None], record: Bypass | None) -> None:
    """As the engine, whose writes the API server sends to no hook that fails closed."""
    for obj in filter(None, objects):
        resource, key = resource_for(obj["apiVersion"], obj["kind"]), (namespace_of(obj), name_of(obj))
        await api.managed_by(FIELD_MANAGER).merge_patch(resource, *key, marking(obj, record))


async def _record(api: Api, subject: Subject, reason: str, message: str) -> None:
    recorder = Recorder(api)
    recorder.record(subject.workload, reason, message)
    await recorder.flush()
