"""Make before break: a write that would leave a Service or route with no ready pod is noted, and waits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import permutations
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from rules import argocd
from rules.api.spec import spec_of
from rules.api.status import status_of
from rules.changes import (
    WAITING_ANNOTATION,
    RouteChange,
    ServiceChange,
    route_change,
    service_change,
    waits_for,
    with_change,
)
from rules.kube.objects import (
    LAST_APPLIED,
    Json,
    annotations_of,
    decoded,
    dig,
    is_deleted,
    labels_of,
    mapping_at,
    name_of,
)
from rules.kube.selectors import are_labels, selects
from rules.kube.services import Aim, aim_of, aimed, carried_over
from rules.marks import (
    CANARY_LABEL,
    ROLLOUT_LABEL,
    all_pins_of,
    label_value,
    labelled,
    pinners_of,
    pins_of,
    template_of,
)
from rules.release.admission import Admission
from rules.release.model.field_owners import as_if_applied, owners_of
from rules.release.traffic import behind, waiting
from rules.reload.source_guard import is_guarded
from rules.routing.backends import backends_by_rule, backends_of
from rules.workloads import kind_of

# They send only what a person has changed.
_EDITORS: Final = ("kubectl-patch", "kubectl-edit")
_KUBECTL_APPLY: Final = "kubectl-client-side-apply"


class _AppliedSpec(Struct):
    selector: dict[str, str] = {}
    ports: list[Json] = []


class _Applied(Struct):
    spec: _AppliedSpec


@dataclass
class Write:
    """An update of a Service or route, with what was read to judge it."""

    stored: Json
    incoming: Json
    manager: str
    now: datetime
    rollouts: Sequence[Json] = ()
    # Those that bear a Rollout's label.
    workloads: list[Json] = field(default_factory=list)
    # Those that a route names, before or after.
    services: list[Json] = field(default_factory=list)
    # Those that any of these Services selects, before or after.
    pods: list[Json] = field(default_factory=list)

    @property
    def is_service(self) -> bool:
        return bool(self.stored["kind"] == "Service")

    @property
    def needs_judging(self) -> bool:
        stored, incoming = self.stored, self.incoming
        if self.is_service:
            has_note = service_change(stored) or service_change(incoming)
            live = carried_over(_own_aim(stored, stored), stored, incoming)
            return CANARY_LABEL not in labels_of(stored) and bool(
                has_note or live != _own_aim(stored, incoming)
            )
        return bool(
            route_change(stored) or route_change(incoming) or waiting.added_backends(stored, incoming)
        )

    @property
    def backends(self) -> set[str]:
        routes = [] if self.is_service else [self.stored, _wanted_route(self)[0]]
        return {backend.service for route in routes for backend in backends_of(route)}

    @property
    def selectors(self) -> list[dict[str, str]]:
        aims = [behind.live_aim(each) for each in self.services]
        aims += [*behind.aims_of(self.stored), _wanted_aim(self)[0]] if self.is_service else []
        # The API server has yet to validate the write, and will refuse it if this leaves anything out.
        return [aim.selector for aim in aims if aim.selector and are_labels(aim.selector)]


def admit_change(write: Write) -> Admission:
    """`change-waits`, or else the object as its owner means it. A release's pin stays if it can."""
    return _admit_service(write) if write.is_service else _admit_route(write)


def _admit_service(write: Write) -> Admission:
    stored, incoming, kept = write.stored, write.incoming, service_change(write.stored)
    wanted, is_stated = _wanted_aim(write)
    change = kept or ServiceChange(v=1, since=write.now, wanted=wanted, serving=_own_aim(stored, stored))
    if wanted != carried_over(change.wanted, stored, incoming) and kept:
        change = replace(change, since=write.now, revision=change.revision if change.new else "")
    change = replace(
        change,
        wanted=wanted,
        serving=carried_over(change.serving, stored, incoming),
        new=change.new and carried_over(change.new, stored, incoming),
        writes=change.writes + is_stated,
    )
    pods = _approved(write)
    replacing = _replacing(write, change.serving) if wanted != change.serving else None
    serving = behind.ready(change.serving.among(pods))
    rollout = _owner(write, serving, is_midway=change.new is not None) or replacing
    fault = "" if wanted == change.serving else waiting.service_fault(change, pods)
    has_pods = wanted.selector and dig(incoming, "spec", "type") != "ExternalName"
    if not (rollout and has_pods and is_guarded(incoming) and (fault or change.new or replacing)):
        return _passed(write, wanted)
    obj = aimed(incoming, Aim(aim_of(stored).selector, change.live.target_ports))
    obj = labelled(obj, {ROLLOUT_LABEL: labels_of(stored).get(ROLLOUT_LABEL)})
    warning = _warning(stored, rollout, fault) if is_stated and wanted != change.live else ""
    return Admission("change-waits", with_change(obj, label_value(name_of(rollout)), change), warning)


def _passed(write: Write, wanted: Aim) -> Admission:
    """A pin stays unless the new selector is for other pods altogether."""
    stored = write.stored
    releasing = {label_value(name_of(each)) for each in write.rollouts if status_of(each).release}
    holder = labels_of(stored).get(ROLLOUT_LABEL, "")
    # A mark that is no Rollout's is a TrafficRouting's.
    ended = {label_value(name_of(each)) for each in write.rollouts} - releasing
    pins = {key: value for mark in pinners_of(stored) - ended for key, value in pins_of(stored, mark).items()}
    pinned = Aim(wanted.selector | pins, wanted.target_ports)
    is_same = any(wanted.selector == aim.selector for aim in behind.aims_of(stored)[-1:])
    keeps = pins and wanted.selector and (is_same or behind.ready(pinned.among(write.pods)))
    obj = labelled(
        aimed(write.incoming, pinned if keeps else wanted), {ROLLOUT_LABEL: holder if keeps else None}
    )
    return Admission("pin-kept" if keeps else "passed", with_change(obj, "", None))


def _own_aim(stored: Json, obj: Json) -> Aim:
    """Without the keys by which releases have pinned `stored`."""
    aim, pins = aim_of(obj), all_pins_of(stored)
    return Aim({key: value for key, value in aim.selector.items() if key not in pins}, aim.target_ports)


def _wanted_aim(write: Write) -> tuple[Aim, bool]:
    """What the owner wants, and whether this write says so. One that is about something else does not."""
    stored, incoming = write.stored, write.incoming
    kept, noted = service_change(stored), service_change(incoming)
    live, sent = carried_over(_own_aim(stored, stored), stored, incoming), _own_aim(stored, incoming)
    has_pin, serving = sent.selector != aim_of(incoming).selector, kept.serving.selector if kept else {}
    if kept and noted == kept:
        sent = _completed(write, sent, kept)
    if noted is None:
        return Aim(sent.selector or (serving if has_pin else {}), sent.target_ports), True
    # Another note than the stored one is this webhook's own, when it is called a second time.
    earlier = carried_over(noted.wanted, stored, incoming) if noted == kept else noted.wanted
    is_whole, selector = noted == kept and _restates(write), sent.selector
    if not live.selector and has_pin and selector and write.manager in _EDITORS:
        selector = serving | selector
    elif not live.selector and (selector or not has_pin):
        is_whole = True
    elif selector == live.selector:
        selector = (selector or serving) if is_whole and live.selector else earlier.selector
    elif selector == live.selector | earlier.selector:
        # A three-way patch removes a key only once.
        selector = earlier.selector
    targets = {
        key: target if is_whole or target != live.target_ports[key] else earlier.target_ports.get(key, target)
        for key, target in sent.target_ports.items()
    }
    return Aim(selector, targets), is_whole or sent != live or noted != kept


def _completed(write: Write, sent: Aim, change: ServiceChange) -> Aim:
    """A three-way patch has only what differed when its client read. The engine may have written since."""
    applied = decoded(annotations_of(write.incoming).get(LAST_APPLIED), _Applied)
    if applied and (write.manager == _KUBECTL_APPLY or _records_anew(write)):
        spec = applied.spec
        ports = [port for port in spec.ports if isinstance(port.get("targetPort"), int | str)]
        asked = _own_aim(write.stored, {"spec": {"selector": spec.selector, "ports": ports}})
        targets = {key: asked.target_ports.get(key, target) for key, target in sent.target_ports.items()}
        return Aim(sent.selector | asked.selector, targets)
    # Helm leaves no record on the object, so its patch is known as the step from one side to the other.
    if sent.selector and write.manager not in _EDITORS and "Apply" not in _operations(write):
        for read, meant in permutations((aim.selector for aim in behind.aims_of(write.stored)), 2):
            # Outside a move, keys that are all new are more likely a whole selector.
            is_part = change.new or sent.selector.keys() <= read.keys()
            if is_part and sent.selector.items() == meant.items() - read.items():
                return Aim(meant, sent.target_ports)
    return sent


def _restates(write: Write) -> bool:
    """Whether a write that leaves the stored values as they are asks for them, as a revert does."""
    paths = [("spec",), ("metadata", "labels"), ("metadata", "annotations"), ("metadata", "finalizers")]
    is_same = all(dig(write.stored, *path) == dig(write.incoming, *path) for path in paths)
    operations = _operations(write)
    return _records_anew(write) or "Apply" in operations or bool(operations and is_same)


def _records_anew(write: Write) -> bool:
    return annotations_of(write.stored).get(LAST_APPLIED) != annotations_of(write.incoming).get(LAST_APPLIED)


def _operations(write: Write) -> set[str]:
    entries = (each for obj in (write.stored, write.incoming) for each in owners_of(obj))
    return {str(each.get("operation")) for each in entries if each.get("manager") == write.manager}


def _admit_route(write: Write) -> Admission:
    stored, kept = write.stored, route_change(write.stored)
    wanted, is_stated = _wanted_route(write)
    pods, before, after = _approved(write), Counter(backends_of(stored)), Counter(backends_of(wanted))
    # A step's own backend is in no manifest, and is put back after this.
    canaries = {name_of(each) for each in write.services if CANARY_LABEL in labels_of(each)}
    dropped = [each for each in before - after if each.service not in canaries]
    for backend in waiting.added_backends(stored, wanted) if is_guarded(wanted) else ():
        if not (fault := waiting.backend_fault(backend, write.services, pods)):
            continue
        # A new rule takes no backend's place, so it may lead to an app that has yet to start.
        beside = [
            each for rule in backends_by_rule(wanted) if backend in rule for each in rule if each in before
        ]
        losing = [
            pod
            for each in (*dropped, *beside)
            # In a move, the canary's may be the only ones.
            for pod in waiting.pods_of_backend(each, write.services, write.pods)
        ]
        if rollout := _owner(write, behind.ready(losing), is_midway=False):
            since = kept.since if kept and kept.spec == wanted["spec"] else write.now
            change = RouteChange(
                v=1, since=since, writes=(kept.writes if kept else 0) + is_stated, spec=wanted["spec"]
            )
            obj = with_change(wanted | {"spec": stored["spec"]}, label_value(name_of(rollout)), change)
            if write.manager == argocd.FIELD_MANAGER:
                # It sends only what differs, and the route has the very spec that a revert would have.
                obj = as_if_applied(obj, WAITING_ANNOTATION, write.manager)
            return Admission("change-waits", obj, _warning(stored, rollout, fault) if is_stated else "")
    return Admission("passed", with_change(wanted, "", None))


def _wanted_route(write: Write) -> tuple[Json, bool]:
    stored, incoming = write.stored, write.incoming
    kept, noted = route_change(stored), route_change(incoming)
    if noted is None or incoming.get("spec") != stored.get("spec") or (noted == kept and _restates(write)):
        return incoming, True
    return incoming | {"spec": noted.spec}, noted != kept


def _approved(write: Write) -> list[Json]:
    """Without a release's new pods, unless they have taken the place of the stable ones."""
    releases = {label_value(name_of(each)): status_of(each).release for each in write.rollouts}
    pods = [pod for pod in behind.running(write.pods) if CANARY_LABEL not in labels_of(pod)]
    for workload in write.workloads:
        release, kind = releases.get(labels_of(workload).get(ROLLOUT_LABEL, "")), kind_of(workload)
        stable = [pod for pod in pods if release and kind.hash_of_pod(pod) == release.stable_revision]
        if behind.ready(stable):
            pods = [*stable, *(pod for pod in pods if not _owns(workload, pod))]
    return pods


def _owner(write: Write, serving: list[Json], *, is_midway: bool) -> Json | None:
    """The Rollout of pods that serve. One that is `is_midway` through a change keeps it in any case."""
    by_mark = {label_value(name_of(each)): each for each in write.rollouts}
    if is_midway:
        return by_mark.get(waits_for(write.stored))
    marks = [
        labels_of(each)[ROLLOUT_LABEL] for each in write.workloads if any(_owns(each, pod) for pod in serving)
    ]
    found = (
        by_mark.get(mark) for mark in sorted(marks, key=lambda mark: (mark != waits_for(write.stored), mark))
    )
    return next(
        (each for each in found if each and not is_deleted(each) and not spec_of(each).disabled), None
    )


def _replacing(write: Write, serving: Aim) -> Json | None:
    """A Rollout whose stable pods are gone for now. An abort brings them back, to the Service as it is."""
    workloads = {labels_of(each)[ROLLOUT_LABEL]: each for each in write.workloads}
    for rollout in write.rollouts:
        release, workload = status_of(rollout).release, workloads.get(label_value(name_of(rollout)))
        if release is None or release.ending or release.direct or workload is None:
            continue
        own = [pod for pod in serving.among(write.pods) if _owns(workload, pod)]
        has_stable = release.stable_revision in map(kind_of(workload).hash_of_pod, behind.ready(own))
        if (own or serving.selects(template_of(workload))) and not has_stable:
            return rollout
    return None


def _owns(workload: Json, pod: Json) -> bool:
    return selects(mapping_at(workload, "spec", "selector"), labels_of(pod))


def _warning(obj: Json, rollout: Json, fault: str) -> str:
    return (
        f"Rollout {name_of(rollout)} holds this change to {obj['kind']} {name_of(obj)} until pods that "
        f"fit it can take the requests{fault and ': '}{fault}; to make it at once, {waiting.OVERRIDE}"
    )
