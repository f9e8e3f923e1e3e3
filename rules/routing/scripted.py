"""The providers that ask a script: for a custom resource, and for the annotations of a canary Ingress."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Any, Final, Literal, TypeVar

import msgspec

from rules.api.spec import GROUP, ObjectRef, Step
from rules.api.sticky import cookie_of
from rules.kube.objects import Json, annotations_of, decoded, labels_of, mapping_at
from rules.routing.base import Abilities, Provider, RouteError
from rules.routing.ingress import DEFAULT_CLASS, CanaryIngress, Dialect
from rules.routing.scripts.calls import (
    CONFIG_MAP,
    KEY_PREFIX,
    NO_SCRIPTS,
    Call,
    Scripts,
    conditions_of,
    key_for,
)
from rules.routing.scripts.changes import changed_parts, holds, redone, undone
from rules.routing.state import STATE_ANNOTATION, take_state
from rules.routing.target import RouteTarget
from rules.text import printable

T = TypeVar("T")
FAILED: Final = "ScriptFailed"
_ABILITIES: Final = Abilities("a script")
# An object's annotations may take 256 KiB in all.
_LONGEST_STATE: Final = 64 * 1024
_HIDDEN: Final = (f"{GROUP}/", "kubectl.kubernetes.io/")
# On a copy, these would make their tools adopt it, prune it, or issue records and certificates for it.
_NOT_COPIED: Final = (
    *_HIDDEN,
    "argocd.argoproj.io/",
    "cert-manager.io/",
    "external-dns.alpha.kubernetes.io/",
    "helm.sh/",
    "kubernetes.io/tls-acme",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
)


class ScriptState(msgspec.Struct, omit_defaults=True):
    """The route-state annotation of a scripted route."""

    version: Literal[1]
    rollout: str
    # A digest of what the script was given.
    given: str
    before: Json = {}
    after: Json = {}


class _Data(msgspec.Struct):
    spec: Json
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


def script_state_of(route: Json) -> ScriptState | None:
    return decoded(annotations_of(route).get(STATE_ANNOTATION), ScriptState)


class Scripted(Provider):
    """It can take its change out with no script. To make one, it needs the answers of `with_scripts`."""

    key: str
    scripts = NO_SCRIPTS
    # A release starts only if the script passes all of these.
    steps: Sequence[Step] = ()

    @abstractmethod
    def given(self, route: Json, step: Step) -> Json:
        """The script's `obj`."""

    @abstractmethod
    def result(self, route: Json, step: Step) -> Json:
        """What the script makes of the route. Raises RouteError."""

    def call(self, route: Json | None, step: Step) -> Call:
        given = route and self.given(route, step)
        source = self.scripts.sources.get(self.key, "")
        return Call(self.key, source, msgspec.json.encode(given, order="sorted"))

    def returned(self, route: Json | None, step: Step, shape: type[T]) -> T:
        if self.key not in self.scripts.sources:
            cure = f"add the key {self.key} to ConfigMap {CONFIG_MAP} in Tidegate's namespace"
            raise RouteError(f"{self} has no script; {cure}", "ScriptNotFound")
        if step.mirror is not None or any(match.method for match in step.matches):
            # The script would see no condition, and send every request.
            raise RouteError(f"{self}: a script cannot express a mirror or a gRPC method; change the step")
        if cookie_of(step):
            raise RouteError(f"{self}: a script cannot set a cookie; remove sticky")
        if (answer := self.scripts.answer(self.call(route, step))) is None:
            raise RouteError(f"{self}: script {self.key} has not been tried yet", "ScriptNotTried")
        try:
            if not answer.fault:
                return msgspec.convert(answer.value, shape)
            fault = f"{f' at line {answer.line}' if answer.line else ''}: {answer.fault}"
        except msgspec.ValidationError as error:
            fault = f": its result has the wrong shape: {error}"
        raise RouteError(f"{self}: script {self.key} fails{printable(fault)}", FAILED)

    def check(self, live: Json) -> None:
        self.require_stable(live)
        self.returned(None, Step(), dict)
        for step in self.steps:
            self.result(live, step)

    def _state(self, route: Json, step: Step, before: Json, after: Json) -> ScriptState:
        digest = hashlib.sha256(self.call(route, step).given).hexdigest()[:16]
        return ScriptState(1, self.target.name, digest, before, after)

    def _put(self, route: Json, state: ScriptState) -> Json:
        encoded = msgspec.json.encode(state, order="sorted")
        if len(encoded) > _LONGEST_STATE:
            raise RouteError(f"{self}: script {self.key} changes more than 64 KiB of it; split the route")
        route["metadata"]["annotations"] = {**annotations_of(route), STATE_ANNOTATION: encoded.decode()}
        return route


class ScriptedRoute(Scripted):
    abilities = _ABILITIES
    shape = dict[str, Any]

    def __init__(self, ref: ObjectRef, target: RouteTarget) -> None:
        super().__init__(ref, target)
        self.kind = ref.kind  # type: ignore[misc]  # One class serves every scripted kind.
        self.key = key_for(ref)

    def names_stable(self, route: Json) -> bool:
        """Only the script can tell: it then changes nothing."""
        return True

    def given(self, route: Json, step: Step) -> Json:
        weight = -1 if step.weight is None else step.weight
        return conditions_of(step) | {
            "data": _data_of(self.strip(route)),
            "canaryWeight": weight,
            "stableWeight": 100 - weight,
            "canaryService": self.target.canary,
            "stableService": self.target.stable,
        }

    def result(self, route: Json, step: Step) -> Json:
        data, returned = _data_of(self.strip(route)), self.returned(route, step, _Data)
        for part, entries in (("labels", returned.labels), ("annotations", returned.annotations)):
            data[part] = data[part] if entries is None else _without(entries, _HIDDEN)
        return data | {"spec": returned.spec}

    def render(self, base: Json, step: Step) -> Json:
        self.require_stable(base)
        clean, stored = self.strip(base), script_state_of(base)
        if not step.routes_traffic:
            return clean
        data = _data_of(clean)
        try:
            state = self._state(base, step, *changed_parts(data, self.result(base, step)))
        except RouteError:
            # A step that has been written outlives its script.
            if stored is None or stored.given != self._state(base, step, {}, {}).given:
                raise
            state = stored
        if not state.after and step.weight != 0:
            raise RouteError(
                f"{self}: script {self.key} changes nothing, so the new pods would get no requests; "
                f"check that the route names Service {self.target.stable}"
            )
        if state == stored and holds(state.before, state.after, _data_of(base)):
            return deepcopy(base)
        return self._put(_with_data(clean, redone(state.before, state.after, data)), state)

    def strip(self, live: Json) -> Json:
        route = deepcopy(live)
        if (state := script_state_of(live)) is None or self.other_owner_in(live):
            return route
        take_state(route)
        data = undone(state.before, state.after, _data_of(route), self.target.canary)
        return _with_data(route, data)


class ScriptedIngress(Scripted, CanaryIngress):
    def __init__(self, ref: ObjectRef, target: RouteTarget, class_type: str) -> None:
        super().__init__(ref, target, Dialect(_ABILITIES))
        self.key = ingress_key(class_type)

    def given(self, route: Json, step: Step) -> Json:
        return conditions_of(step) | {
            "annotations": _without(annotations_of(route), _NOT_COPIED),
            "weight": str(-1 if step.weight is None else step.weight),
            "canaryService": self.target.canary,
        }

    def result(self, route: Json, step: Step) -> Json:
        return _without(self.returned(route, step, dict[str, str]), _HIDDEN)

    def render(self, base: Json, step: Step) -> Json:
        canary, annotations = super().render(base, step), self.result(base, step)
        if annotations == self.given(base, step)["annotations"]:
            raise RouteError(
                f"{self}: script {self.key} changes no annotation, so the copy might take every request; "
                "have it mark the copy as a canary"
            )
        canary["metadata"]["annotations"] = annotations
        return self._put(canary, self._state(base, step, {}, dict.fromkeys(annotations, True)))

    def check_related(self, live: Json, related: Sequence[Json]) -> None:
        """Which controllers read its annotations is known only to the script's author."""

    def check_step(self, live: Json, step: Step, related: Sequence[Json]) -> None:
        """Likewise."""

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        return iter(())

    def updated(self, canary: Json, rendered: Json) -> Json:
        result, state = super().updated(canary, rendered), script_state_of(canary)
        for key in (state.after.keys() if state else set()) - annotations_of(rendered).keys():
            result["metadata"]["annotations"].pop(key, None)
        return result


def ingress_key(class_type: str) -> str:
    return f"{KEY_PREFIX}ingress.{class_type or DEFAULT_CLASS}"


def with_scripts(provider: Provider, scripts: Scripts, steps: Sequence[Step] = ()) -> Provider:
    """The provider with the scripts' answers. As in Kruise, a script replaces a built-in ingress class."""
    if type(provider) is CanaryIngress and ingress_key(provider.abilities.name) in scripts.sources:
        provider = ScriptedIngress(provider.ref, provider.target, provider.abilities.name)
    if isinstance(provider, Scripted):
        provider = copy(provider)
        provider.scripts, provider.steps = scripts, steps
    return provider


def calls_of(
    provider: Provider, scripts: Scripts, route: Json | None, steps: Sequence[Step]
) -> tuple[Call, ...]:
    """All that the provider may ask of its script."""
    provider = with_scripts(provider, scripts)
    if not isinstance(provider, Scripted) or provider.key not in scripts.sources:
        return ()
    calls = [provider.call(None, Step()), *(provider.call(route, step) for step in steps)]
    return tuple(dict.fromkeys(calls))


def _without(entries: Json, prefixes: tuple[str, ...]) -> Json:
    return {key: value for key, value in entries.items() if not str(key).startswith(prefixes)}


def _data_of(route: Json) -> Json:
    return {
        "spec": mapping_at(route, "spec"),
        "labels": _without(labels_of(route), _HIDDEN),
        "annotations": _without(annotations_of(route), _HIDDEN),
    }


def _with_data(route: Json, data: Json) -> Json:
    result = deepcopy(route)
    if (spec := mapping_at(data, "spec")) or "spec" in route:
        result["spec"] = deepcopy(spec)
    for part in ("labels", "annotations"):
        entries = mapping_at(route, "metadata", part)
        hidden = {key: value for key, value in entries.items() if str(key).startswith(_HIDDEN)}
        if merged := mapping_at(data, part) | hidden:
            result["metadata"][part] = merged
        elif entries:
            del result["metadata"][part]
    return result
