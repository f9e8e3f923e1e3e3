"""AWS Load Balancer Controller, which reads weights from JSON in the annotations of an Ingress."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Final, TypedDict

import msgspec

from rules.api.spec import IngressRouting, ObjectRef, Step, TrafficRouting
from rules.findings import Path
from rules.kube.objects import Json, annotations_of, dig, mapping_at, mappings_at, name_of
from rules.routing.aws import MAX_TARGET_GROUPS, MAX_WEIGHT
from rules.routing.base import Abilities, RelatedKind, RouteError
from rules.routing.edited import EditedRoute
from rules.routing.ingress import CanaryIngress, backends_of
from rules.routing.ingress_classes import AWS_ALB, AWS_CONTROLLERS, class_of, controller_of
from rules.routing.state import put_state, state_of, take_state
from rules.routing.target import RouteTarget
from rules.routing.weighted import WeightedRoute

_PREFIX: Final = "alb.ingress.kubernetes.io/"
ACTIONS: Final = f"{_PREFIX}actions."
TARGET_TYPE: Final = f"{_PREFIX}target-type"
_USE_ANNOTATION: Final = "use-annotation"
_CLASS_PARAMS: Final = RelatedKind("elbv2.k8s.aws/v1beta1", "IngressClassParams", namespaced=False)
# The controller reads keys in any case, and many manifests have them in capitals.
_KEYS: Final = {
    key.lower(): key
    for key in (
        "forwardConfig",
        "targetGroups",
        "serviceName",
        "weight",
        "targetGroupStickinessConfig",
        "enabled",
    )
}


class _TargetGroup(TypedDict, total=False):
    weight: int


class _Action(TypedDict):
    targetGroups: list[_TargetGroup]


class _ActionsSpec(TypedDict):
    actions: list[_Action]


class _Actions(WeightedRoute):
    """The forward actions of an Ingress, laid out as the rules of a route."""

    shape = _ActionsSpec
    sections = ("actions",)
    backends = "targetGroups"
    service_field = "serviceName"
    max_weight = MAX_WEIGHT
    serves_lone_backend = True

    def _was_added(self, rule: Json, splits: object) -> bool:
        return False

    def _check_limits(self, route: Json) -> None:
        for action in filter(self._has_canary, self._rules(route)):
            if len(action[self.backends]) > MAX_TARGET_GROUPS:
                raise RouteError(
                    f"{action['key']} needs {len(action[self.backends])} target groups, and AWS allows "
                    f"{MAX_TARGET_GROUPS}; remove one"
                )


class AlbIngress(EditedRoute):
    kind = CanaryIngress.kind
    api_version = CanaryIngress.api_version
    abilities = Abilities(
        AWS_ALB,
        matches=(),
        modifiers=(),
        advised_grace_seconds=60,
        not_sticky=", whose own cookie cannot be ended at a later step; remove it, and if that will do, "
        "enable targetGroupStickinessConfig in the action",
    )
    related = (
        RelatedKind(api_version, "IngressClass", namespaced=False),
        RelatedKind("v1", "Service"),
        _CLASS_PARAMS,
    )
    shape = CanaryIngress.shape

    def __init__(self, ref: ObjectRef, target: RouteTarget) -> None:
        super().__init__(ref, target)
        self._actions = _Actions(ref, target)

    @classmethod
    def named_in(cls, routing: TrafficRouting) -> Iterator[tuple[Path, ObjectRef]]:
        if routing.ingress and routing.ingress.class_type == AWS_ALB:
            yield ("ingress", "name"), cls.ref_to(routing.ingress.name)

    @classmethod
    def add_to(cls, routing: TrafficRouting, name: str) -> None:
        routing.ingress = IngressRouting(class_type=AWS_ALB, name=name)

    def registers_slowly(self, live: Json) -> bool:
        return True

    def names_stable(self, route: Json) -> bool:
        return bool(self._stable_actions(route))

    def _stable_actions(self, ingress: Json) -> list[Json]:
        """Those that a path uses, and that forward to the stable Service."""
        used = {
            f"{ACTIONS}{dig(backend, 'service', 'name')}"
            for backend in backends_of(ingress)
            if dig(backend, "service", "port", "name") == _USE_ANNOTATION
        }
        return [
            action
            for action in _as_route(ingress)["spec"]["actions"]
            if action["key"] in used
            and any(group.get("serviceName") == self.target.stable for group in action["targetGroups"])
        ]

    def require_stable(self, route: Json) -> None:
        if not self.names_stable(route):
            stable = self.target.stable
            raise RouteError(
                f"{self} has no action that forwards to Service {stable}; write one as JSON in "
                f"{ACTIONS}{stable}, and give the path's backend the port name {_USE_ANNOTATION}"
            )
        self._actions.require_stable(_as_route(route))

    def with_step(self, ingress: Json, step: Step) -> Json:
        route = self._actions.render_alone(_as_route(ingress), step)
        state = state_of(route)
        assert state is not None
        changed = _changed_actions(ingress, route)
        state.originals = {key: annotations_of(ingress)[key] for key in changed}
        annotations_of(ingress).update(changed)
        put_state(ingress, state)
        return ingress

    def without_step(self, live: Json) -> Json:
        """An action that nobody has edited gets its text back to the letter, so that no diff shows."""
        ingress = deepcopy(live)
        changed = _changed_actions(ingress, self._actions.without_step(_as_route(ingress)))
        originals = state.originals if (state := take_state(ingress)) else {}
        for key, text in changed.items():
            is_unedited = _decoded(originals.get(key)) == _decoded(text)
            annotations_of(ingress)[key] = originals[key] if is_unedited else text
        return ingress

    def check_related(self, live: Json, related: Sequence[Json]) -> None:
        if (controller := controller_of(live, related)) and controller not in AWS_CONTROLLERS:
            message = f"{self} is served by {controller}, which does not read AWS's actions; change classType"
            raise RouteError(message, "IngressClassUnfit")
        service, own = self._service_in(related), annotations_of(live)
        for key, value in annotations_of(service).items():
            if key.startswith(f"{_PREFIX}auth-") and own.get(key) != value:
                raise RouteError(
                    f"Service {name_of(service)} has {key}, which the controller ignores once an action has "
                    f"two target groups, so requests would skip authentication; move it to {self}"
                )
        settings = own | annotations_of(service)
        setting, target_type = _target_type_of_class(live, related) or (
            TARGET_TYPE,
            settings.get(TARGET_TYPE),
        )
        if dig(service, "spec", "type") in ("NodePort", "LoadBalancer") and target_type != "ip":
            raise RouteError(
                f"{self} may send requests to node ports, and Service {self.target.canary} will have none; "
                f"set {setting} to ip"
            )
        if "stickiness.enabled=true" in str(settings.get(f"{_PREFIX}target-group-attributes")):
            for action in self._stable_actions(live):
                config = _decoded(own[action["key"]])["forwardConfig"]
                if not dig(config, "targetGroupStickinessConfig", "enabled"):
                    raise RouteError(
                        f"{self} has sticky targets, which AWS refuses to split without "
                        f"targetGroupStickinessConfig; enable it in {action['key']}"
                    )

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        stable = self.target.stable
        if any(
            dig(each, "service", "name") == stable and dig(each, "service", "port", "name") != _USE_ANNOTATION
            for each in backends_of(live)
        ):
            yield (
                f"{self} also names Service {stable} without an action, so that path stays on the old pods; "
                f"give it the action and the port name {_USE_ANNOTATION}"
            )

    def _service_in(self, related: Sequence[Json]) -> Json:
        services = (each for each in related if each["kind"] == "Service")
        return next((each for each in services if name_of(each) == self.target.stable), {})


def _target_type_of_class(ingress: Json, related: Sequence[Json]) -> tuple[str, object] | None:
    """Where the class sets it, and to what. That overrides the annotation."""
    reference = mapping_at(class_of(ingress, related), "spec", "parameters")
    for each in filter(_CLASS_PARAMS.has, related):
        is_named = (reference.get("kind"), reference.get("name")) == (each["kind"], name_of(each))
        if is_named and (target_type := dig(each, "spec", "targetType")):
            return f"the targetType of IngressClassParams {name_of(each)}", target_type
    return None


def _decoded(text: object) -> Any:
    """None for what is not JSON."""

    def respelled(value: Any) -> Any:
        if isinstance(value, dict):
            return {_KEYS.get(key.lower(), key): respelled(item) for key, item in value.items()}
        return list(map(respelled, value)) if isinstance(value, list) else value

    try:
        return respelled(msgspec.json.decode(text)) if isinstance(text, str) else None
    except (msgspec.DecodeError, RecursionError):
        return None


def _as_route(ingress: Json) -> Json:
    actions = [
        {"key": key, "targetGroups": groups}
        for key, text in sorted(annotations_of(ingress).items())
        if key.startswith(ACTIONS)
        and (groups := mappings_at(_decoded(text), "forwardConfig", "targetGroups"))
    ]
    return {"metadata": mapping_at(ingress, "metadata"), "spec": {"actions": actions}}


def _changed_actions(ingress: Json, route: Json) -> dict[str, str]:
    """The annotations that must be written for the Ingress to have the actions of `route`."""
    changed = {}
    for before, after in zip(_as_route(ingress)["spec"]["actions"], route["spec"]["actions"], strict=True):
        if before != after:
            action = _decoded(annotations_of(ingress)[after["key"]])
            action["forwardConfig"]["targetGroups"] = after["targetGroups"]
            changed[after["key"]] = msgspec.json.encode(action, order="sorted").decode()
    return changed
