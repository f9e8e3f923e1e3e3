"""What a release would do, stage by stage, from a rehearsal of the engine and the user's own routes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from rules.api.spec import (
    Canary,
    Match,
    Pause,
    RolloutSpec,
    Step,
    Strategy,
    TrafficRouting,
    canary_name,
    spec_of,
)
from rules.api.sticky import cookie_of
from rules.findings import shown
from rules.kube.objects import Json, annotations_of, labels_of, mapping_at
from rules.marks import ROLLOUT_LABEL
from rules.release.model.routes import Route
from rules.release.pods import style_of
from rules.release.status.verdicts import checks_of
from rules.routing import Provider, RouteError, RouteTarget, providers_of
from rules.routing.cookies import carried_steps
from rules.routing.scripted import with_scripts
from rules.routing.state import STATE_ANNOTATION, state_of
from rules.routing.target import written_target
from rules.validation import Neighbours
from rules.workloads import InPlaceKind, kind_named

# The engine looks at every pod in every decision. Above this size, a step's own arithmetic gives the counts.
_MOST_PODS: Final = 30


@dataclass(frozen=True)
class RouteChange:
    """None stands for an object that does not exist. A `fault` is why the release would wait."""

    route: str
    before: Json | None
    after: Json | None
    fault: str = ""


@dataclass(frozen=True)
class Stage:
    name: str
    new_pods: int | None  # None where that depends on a workload whose size is not known
    pods: str
    traffic: str
    then: str
    changes: list[RouteChange]


@dataclass(frozen=True)
class Preview:
    style: str
    workload: str
    replicas: int | None
    unseen: list[str]  # routes that were not given
    stages: list[Stage]


class Outline(NamedTuple):
    """All that a release's course depends on. It has no names, so like Rollouts need one rehearsal."""

    spec: bytes
    replicas: int
    style: str


class Stop(NamedTuple):
    """Where the engine has come to at a stage."""

    routed: Step | None
    new_pods: int


Rehearse: TypeAlias = Callable[[Outline], Sequence[Stop]]


def preview(
    rollout: Json, neighbours: Neighbours, rehearse: Rehearse, replicas: int | None = None
) -> Preview:
    """For a valid Rollout. `replicas` overrides the workload's own."""
    spec = spec_of(rollout)
    workload, kind = neighbours.get(spec.workload_ref), kind_named(spec.workload_ref.kind)
    style = style_of(None, kind.name, workload, neighbours.claims, replace=spec.replace)
    # A manifest does not say how many nodes a DaemonSet runs on.
    if replicas is None and workload and kind.size_path[0] == "spec":
        written = mapping_at(workload, "spec").get("replicas", 1)
        replicas = written if type(written) is int and written >= 0 else None
    size = replicas if replicas and replicas <= _MOST_PODS else 2
    stops = rehearse(Outline(_anonymous(spec, splits=style.splits_traffic), size, style.name))
    target = written_target(rollout, spec)
    carried = carried_steps([stop.routed or Step() for stop in stops], spec.plan.sticky, target)
    stops = [stop._replace(routed=stop.routed and step) for stop, step in zip(stops, carried, strict=True)]
    changes, unseen = route_changes(target, neighbours, [stop.routed for stop in stops])
    if not style.splits_traffic:
        changes, unseen = [[] for _ in changes], []
    planned = [
        (f"Step {n}", step, _pause(step) + _checks(spec, step)) for n, step in enumerate(spec.steps, 1)
    ]
    planned += [("Switch", Step(replicas="100%"), "go on")] * (spec.is_blue_green and style.splits_traffic)
    stages, partition, is_on_delete = [], 0, False
    if workload and isinstance(kind, InPlaceKind):
        partition, is_on_delete = max(0, kind.own_partition(workload)), kind.is_on_delete(workload)
    for (name, step, then), stop, changed in zip(planned, stops, changes[:-1], strict=True):
        pods = (
            None if replicas is None else stop.new_pods if size == replicas else style.new_at(step, replicas)
        )
        if pods and replicas and partition:
            pods = max(0, min(pods, replicas - partition))
        stable = style.stable_among(replicas, pods) if replicas and pods else replicas
        traffic = traffic_of(stop.routed or Step(), pods, stable)
        text = _pods(step, pods, stable)
        if is_on_delete:
            text += ", once you have deleted those that the status names (OnDelete)"
        elif partition and pods == 0:
            text, then = (
                f"{text}, since partition {partition} lets none be updated",
                "wait until it is lowered",
            )
        if not style.splits_traffic:
            text, traffic = f"all{f' {pods}' if pods else ''} replaced, with no canary", "all to the new pods"
        stages.append(Stage(name, pods, text, traffic, then, changed))
    subject = f"{kind.name} {spec.workload_ref.name}"
    pods, text = replicas, f"{subject} {'rolls to' if style.splits_traffic else 'keeps'} the new version"
    if is_on_delete:
        pods, text = stages[-1].new_pods, f"{subject} keeps its other pods until you delete them (OnDelete)"
    elif partition:
        pods = replicas and max(0, replicas - partition)
        text += f", but for the pods below partition {partition}"
    promotion = Stage(
        name="Promotion",
        new_pods=pods,
        pods=text,
        traffic="as before the release",
        then=style.last_act.format(style.runner(spec.workload_ref.name)),
        changes=changes[-1],
    )
    name = "replacement" if not style.splits_traffic else "blue-green" if spec.is_blue_green else "canary"
    return Preview(name, subject, replicas, unseen, [*stages, promotion])


def _anonymous(spec: RolloutSpec, *, splits: bool) -> bytes:
    """With a Service but no routes, no checks, switched on, and waiting for approval at every step."""
    steps = [replace(step, pause=Pause()) for step in spec.steps]
    routings = [TrafficRouting(service="app", grace_period_seconds=0)] if spec.routing and splits else []
    plan = Canary(steps=steps, traffic_routings=routings)
    strategy = Strategy(blue_green=plan) if spec.is_blue_green and splits else Strategy(canary=plan)
    return msgspec.json.encode(
        RolloutSpec(workload_ref=replace(spec.workload_ref, name="app"), strategy=strategy)
    )


def route_changes(
    target: RouteTarget, neighbours: Neighbours, splits: Sequence[Step | None]
) -> tuple[list[list[RouteChange]], list[str]]:
    """What each split and then the end do to the routes; and the routes that were not given."""
    changes, unseen = [list[RouteChange]() for _ in (*splits, None)], []
    for provider in providers_of(target):
        if (given := neighbours.get(provider.ref)) is None:
            unseen.append(str(provider))
            continue
        route = Route(
            with_scripts(provider, neighbours.scripts),
            _before_release(provider, given),
            related=neighbours.related,
            steps=list(filter(None, splits)),
        )
        for stage, change in zip(changes, _changes_of(route, splits), strict=False):
            stage += [change] if change.fault or change.before != change.after else []
    changes[-1].reverse()
    return changes, unseen


def _changes_of(route: Route, splits: Sequence[Step | None]) -> Iterator[RouteChange]:
    """A route that cannot carry a split stays as it is, so that the plan can go on."""
    provider, live = route.provider, route.live or {}
    name = f"{provider.kind} {provider.ref.name if provider.in_place else canary_name(provider.ref.name)}"
    shown = untouched = live if provider.in_place else None
    try:
        route.initialize()
    except RouteError as error:
        yield RouteChange(name, shown, shown, str(error))
        return
    for split in splits:
        before, fault = shown, ""
        try:
            # A subset stays for as long as the canary Service would.
            shown = (
                _as_written(provider.render(live, split))
                if split
                else shown
                if provider.defines_subset
                else untouched
            )
        except RouteError as error:
            shown, fault = untouched if error.withdraw else shown, str(error)
        yield RouteChange(name, before, shown, fault)
    yield RouteChange(name, shown, untouched)


def _before_release(provider: Provider, route: Json) -> Json:
    """A route may have been exported in the middle of a release."""
    return _as_written(provider.strip(route) if state_of(route) else route)


def _as_written(route: Json) -> Json:
    """Without what the API server, a gateway and Tidegate's bookkeeping add."""
    metadata = {key: value for key, value in route["metadata"].items() if key in ("name", "namespace")}
    for part, entries in (("labels", labels_of(route)), ("annotations", annotations_of(route))):
        if kept := {
            key: value for key, value in entries.items() if key not in (ROLLOUT_LABEL, STATE_ANNOTATION)
        }:
            metadata[part] = kept
    return {key: value for key, value in route.items() if key != "status"} | {"metadata": metadata}


def _pods(step: Step, pods: int | None, replicas: int | None) -> str:
    if pods is not None:
        return f"{pods} new beside {replicas} stable"
    return (
        f"{step.replicas} new"
        if isinstance(step.replicas, int)
        else f"new ones for {step.replicas} of the stable"
    )


def traffic_of(step: Step, pods: int | None, replicas: int | None) -> str:
    if step.mirror is not None:
        return f"all to the stable pods, and a copy of {step.mirror} to the new"
    if step.matches:
        return f"requests with {', or with '.join(map(_match, step.matches))} go to the new pods"
    if cookie := cookie_of(step):
        return f"{step.weight}% of clients to the new pods, kept by cookie {cookie.settings.cookie_name}"
    if step.weight is not None:
        return f"{step.weight}% to the new pods"
    share = (
        ""
        if pods is None or replicas is None
        else f", about {round(100 * pods / (pods + replicas))}% to the new"
    )
    return f"spread over all pods{share}"


def _match(match: Match) -> str:
    verbs = {"Exact": "=", "PathPrefix": "under", "RegularExpression": "matching"}
    parts = [f"path {verbs[match.path.type]} {shown(match.path.value)}"] if match.path else []
    parts += [f"method {match.method}"] if match.method else []
    for part, values in (("header", match.headers), ("query", match.query_params)):
        parts += [f"{part} {value.name} {verbs[value.type]} {shown(value.value)}" for value in values]
    return " and ".join(parts)


def _checks(spec: RolloutSpec, step: Step) -> str:
    if spec.analysis is None or step.pause.duration is None:
        return ""
    return f", if these checks pass: {', '.join(check.name for check in checks_of(spec.analysis))}"


def _pause(step: Step) -> str:
    if step.pause.duration is None:
        return "wait for approval"
    return f"wait {step.pause.duration} s" if step.pause.duration else "go on"
