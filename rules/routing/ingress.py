"""Ingress controllers that read a second, annotated Ingress as the canary of the first."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Final, TypedDict

from rules.api.spec import IngressRouting, ObjectRef, Step, TrafficRouting, canary_name
from rules.findings import Path
from rules.kube.objects import Json, annotations_of, dig, mappings_at, name_of, picked
from rules.routing import ingress_nginx
from rules.routing.base import OR_STICKY_ROUTE, Abilities, CopiedRoute, Provider, RelatedKind, RouteError
from rules.routing.ingress_classes import (
    AWS_ALB,
    AWS_CONTROLLERS,
    CLASS_ANNOTATION,
    NEVER_SPLIT,
    TRUST_ANNOTATION,
    class_name_of,
    class_type_of,
    controller_of,
    may_split,
)
from rules.routing.ingress_nginx import COOKIE_HEADER
from rules.routing.state import RouteState, put_state
from rules.routing.target import RouteTarget

_NGINX: Final = "nginx.ingress.kubernetes.io/"
_MSE: Final = "mse.ingress.kubernetes.io/"
_PATTERN: Final = f"{_NGINX}canary-by-header-pattern"
_UNFIT: Final = "IngressClassUnfit"
_OR_SWITCH: Final = "or route by Gateway API"


@dataclass(frozen=True)
class Dialect:
    abilities: Abilities
    prefix: str = _NGINX
    # The controller's other annotation prefixes, which the canary inherits too.
    inherits: tuple[str, ...] = ()
    fixed: dict[str, str] = field(default_factory=dict)


def _one_header(name: str) -> Abilities:
    return Abilities(
        name,
        matches=("headers",),
        one_condition_only=True,
        cookie_header=COOKIE_HEADER,
        modifiers=(),
        not_sticky=f", whose canary Ingress can give the stable side no cookie; remove it, {OR_STICKY_ROUTE}",
    )


DEFAULT_CLASS: Final = "nginx"
INGRESS_CLASSES: Final = {
    # Traefik serves this class too, and uses stopping pods before 3.7.5. Nothing says which of the two it is.
    "nginx": Dialect(replace(_one_header("nginx"), drops=ingress_nginx.dropped, uses_stopping_pods=True)),
    "higress": Dialect(_one_header("higress"), inherits=("higress.io/",)),
    "mse": Dialect(
        replace(_one_header("mse"), matches=("headers", "queryParams"), modifiers=("set",)), inherits=(_MSE,)
    ),
    "aliyun-alb": Dialect(_one_header("aliyun-alb"), "alb.ingress.kubernetes.io/", fixed={"order": "1"}),
}


class _Spec(TypedDict, total=False):
    rules: list[Json]


def services_of(ingress: Json) -> list[str]:
    return [name for backend in backends_of(ingress) if (name := dig(backend, "service", "name"))]


def backends_of(ingress: Json) -> list[object]:
    paths = [
        path for rule in mappings_at(ingress, "spec", "rules") for path in mappings_at(rule, "http", "paths")
    ]
    return [dig(ingress, "spec", "defaultBackend"), *(path.get("backend") for path in paths)]


class CanaryIngress(CopiedRoute):
    kind = "Ingress"
    api_version = "networking.k8s.io/v1"
    related = (
        RelatedKind(api_version, "IngressClass", namespaced=False),
        RelatedKind(api_version, kind, naming_stable=True),
    )
    shape = _Spec

    def __init__(self, ref: ObjectRef, target: RouteTarget, dialect: Dialect) -> None:
        super().__init__(ref, target)
        self.dialect = dialect
        self.abilities = dialect.abilities

    @classmethod
    def named_in(cls, routing: TrafficRouting) -> Iterator[tuple[Path, ObjectRef]]:
        if routing.ingress and routing.ingress.class_type != AWS_ALB:
            yield ("ingress", "name"), cls.ref_to(routing.ingress.name)

    @classmethod
    def add_to(cls, routing: TrafficRouting, name: str) -> None:
        routing.ingress = IngressRouting(name=name)

    @classmethod
    def providers(cls, routing: TrafficRouting, target: RouteTarget) -> Sequence[Provider]:
        if routing.ingress and (dialect := INGRESS_CLASSES.get(routing.ingress.class_type or DEFAULT_CLASS)):
            return [cls(cls.ref_to(routing.ingress.name), target, dialect)]
        return []

    def names_stable(self, route: Json) -> bool:
        return self.target.stable in services_of(route)

    @property
    def _is_nginx(self) -> bool:
        return self.abilities.name == "nginx"

    def check_related(self, live: Json, related: Sequence[Json]) -> None:
        controller = controller_of(live, related)
        class_type = class_type_of(controller or "")
        if controller in AWS_CONTROLLERS:
            cure = f"set classType to {AWS_ALB}"
        elif controller in NEVER_SPLIT:
            cure = f"give it a class whose controller does, {_OR_SWITCH}"
        elif class_type and INGRESS_CLASSES[class_type].prefix != self.dialect.prefix:
            cure = f"set classType to {class_type}"
        else:
            self._check_reads(live, controller, related)
            return
        raise RouteError(
            f"{self} is served by {controller}, which does not read the canary annotations of "
            f"{self.abilities.name} and may send every request to the new pods; {cure}",
            _UNFIT,
        )

    @property
    def _is_trusted(self) -> bool:
        return self.target.annotations.get(TRUST_ANNOTATION) == "true"

    def _check_reads(self, live: Json, controller: str | None, related: Sequence[Json]) -> None:
        """Nothing reports whether a canary Ingress is carried out, so its controller must be known to."""
        class_type, name = class_type_of(controller or ""), self.abilities.name
        if not (self._is_trusted or class_type or (not controller and may_split(live, name, related))):
            server = controller or f"the controller of class {class_name_of(live) or '(none)'}"
            raise RouteError(
                f"{self} is served by {server}, which is not known to read the canary annotations of {name}; "
                f"route by Gateway API or, if it does, give the {self.target.owner_kind} the annotation "
                f'{TRUST_ANNOTATION}: "true"',
                _UNFIT,
            )
        passes_through = str(annotations_of(live).get(f"{_NGINX}ssl-passthrough")).lower() == "true"
        if passes_through and (class_type or name) == "nginx":
            raise RouteError(
                f"{self} has ssl-passthrough, under which ingress-nginx ignores a canary, so the new pods "
                f"would get none of its requests; remove the annotation, {_OR_SWITCH}"
            )

    def check_step(self, live: Json, step: Step, related: Sequence[Json]) -> None:
        controller = controller_of(live, related)
        needs_mse = step.request_header_modifier or any(match.query_params for match in step.matches)
        if needs_mse and class_type_of(controller or "") not in (None, "mse") and not self._is_trusted:
            raise RouteError(
                f"{self} is served by {controller}, which is not known to match on a query or to modify "
                f"headers for a canary; match on a header, {_OR_SWITCH}",
                _UNFIT,
            )

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        controller = controller_of(live, related)
        class_type = class_type_of(controller or "")
        # Higress and MSE read all of nginx's annotations.
        if class_type not in (None, self.abilities.name) and not self._is_nginx:
            yield (
                f"{self} is served by {controller}, which is not known to read the canary annotations of "
                f"{self.abilities.name}; make sure that it does, or change classType"
            )
        if not self._is_nginx or class_type not in (None, "nginx"):
            return
        for other in related:
            if other["kind"] == self.kind and self._shares_upstream(live, other):
                yield (
                    f"Ingress {name_of(other)} also names Service {self.target.stable}, so ingress-nginx "
                    "splits its requests too; give it a Service of its own if it must stay on the old pods"
                )

    def _shares_upstream(self, live: Json, other: Json) -> bool:
        """ingress-nginx attaches a canary to a Service's port, not to an Ingress."""
        ports = [
            [dig(backend, "service", "port") for backend in backends_of(each) if self._aimed(backend)]
            for each in (live, other)
        ]
        is_another = name_of(other) != name_of(live) and class_name_of(other) == class_name_of(live)
        return is_another and any(port in ports[0] for port in ports[1])

    def updated(self, canary: Json, rendered: Json) -> Json:
        """What others have added stays: their annotations, and the class that the API server fills in."""
        result = deepcopy(canary)
        theirs = {key: value for key, value in annotations_of(canary).items() if not self._is_read(key)}
        result["metadata"]["annotations"] = theirs | annotations_of(rendered)
        # A step that an earlier version wrote without anchors goes on choosing the same requests.
        if (pattern := annotations_of(canary).get(_PATTERN)) and (
            ingress_nginx.anchored(pattern) == annotations_of(rendered).get(_PATTERN)
        ):
            result["metadata"]["annotations"][_PATTERN] = pattern
        result["spec"] = picked(canary["spec"], "ingressClassName") | rendered["spec"]
        return result

    def render(self, base: Json, step: Step) -> Json:
        """The canary Ingress. It has none of the original's labels, and only the controller's annotations."""
        self.require_stable(base)
        if self.target.subsets:
            raise RouteError(f"{self} splits between two Services; remove disableGenerateCanaryService")
        for header in (header for match in step.matches for header in match.headers):
            if self.abilities.drops and (fault := self.abilities.drops(header)):
                where = f"the {self.target.chooser}'s header {header.name}"
                raise RouteError(f"{self}: the {fault[0]} of {where} {fault[1]}")
        canary = {
            "apiVersion": self.ref.api_version,
            "kind": self.ref.kind,
            "metadata": {
                "name": canary_name(self.ref.name),
                "namespace": self.target.namespace,
                "annotations": self._inherited(base) | self._annotations(step),
            },
            "spec": picked(base["spec"], "ingressClassName", "tls") | self._canary_backends(base),
        }
        put_state(canary, RouteState(1, self.target.name))
        return canary

    def _canary_backends(self, ingress: Json) -> Json:
        """The rules and the default backend that name the stable Service, aimed at the canary."""
        spec: Json = {}
        for rule in mappings_at(ingress, "spec", "rules"):
            paths = [
                {**path, "backend": backend}
                for path in mappings_at(rule, "http", "paths")
                if (backend := self._aimed(path.get("backend")))
            ]
            if paths:
                spec.setdefault("rules", []).append({**rule, "http": {"paths": paths}})
        if default := self._aimed(dig(ingress, "spec", "defaultBackend")):
            spec["defaultBackend"] = default
        return deepcopy(spec)

    def _aimed(self, backend: object) -> Json | None:
        if dig(backend, "service", "name") != self.target.stable:
            return None
        return {"service": {**dig(backend, "service"), "name": self.target.canary}}

    def _is_read(self, annotation: str) -> bool:
        """Whether the ingress controller reads this annotation."""
        return annotation == CLASS_ANNOTATION or annotation.startswith(
            (self.dialect.prefix, *self.dialect.inherits)
        )

    def _inherited(self, base: Json) -> dict[str, str]:
        inherited = {
            key: value
            for key, value in annotations_of(base).items()
            if self._is_read(key) and "/canary" not in key
        }
        if f"{_MSE}service-subset" in inherited:
            inherited[f"{_MSE}service-subset"] = "gray"
        return inherited

    def _annotations(self, step: Step) -> dict[str, str]:
        values = {"canary": "true", **self.dialect.fixed}
        if not step.matches:
            values["canary-weight"] = str(step.weight or 0)
        for match in step.matches:
            for source, conditions in (("header", match.headers), ("query", match.query_params)):
                for condition in conditions:
                    if source == "header" and condition.name == COOKIE_HEADER:
                        values[COOKIE_HEADER] = condition.value
                    else:
                        values[f"canary-by-{source}"] = condition.name
                        values[f"canary-by-{source}-{'pattern' if condition.is_regex else 'value'}"] = (
                            condition.value
                        )
        annotations = {self.dialect.prefix + key: value for key, value in values.items()}
        if self._is_nginx and _PATTERN in annotations:
            annotations[_PATTERN] = ingress_nginx.anchored(annotations[_PATTERN])
        if step.request_header_modifier and step.request_header_modifier.set:
            lines = [f"{header.name} {header.value}" for header in step.request_header_modifier.set]
            annotations[f"{_MSE}request-header-control-update"] = "\n".join(lines)
        return annotations
