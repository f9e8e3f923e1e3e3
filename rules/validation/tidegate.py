"""What Tidegate refuses beyond Kruise: specs that make no sense, and those that it cannot carry out."""

import re
from collections.abc import Iterator
from typing import Final

from rules.api.shared_routing import RoutingSpec
from rules.api.spec import (
    MAX_ROLLBACK_REVISIONS,
    PodMetadata,
    RolloutSpec,
    Step,
    percent,
)
from rules.findings import Finding, Path, error, warning
from rules.kube.objects import Json, annotations_of, name_of
from rules.release.pods.stopping import SWITCH_ANNOTATION
from rules.routing.conditions import regex_fault
from rules.validation.kruise import is_partition
from rules.validation.paths import WORKLOAD, matches_of, plan_path, routings_of, steps_of, values_of
from rules.validation.sticky import check_sticky
from rules.workloads import WORKLOAD_KINDS, InPlaceKind

_LABEL: Final = 63
_SUBDOMAIN: Final = 253
_INT32: Final = 2**31 - 1
_DNS_LABEL: Final = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME: Final = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_LABEL_TEXT: Final = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def is_name(name: str) -> bool:
    return len(name) <= _SUBDOMAIN and re.fullmatch(_DNS_NAME, name) is not None


def check_sense(spec: RolloutSpec) -> Iterator[Finding]:
    """Faults that Kruise accepts and then ignores or trips over."""
    if not spec.workload_ref.name:
        yield error((*WORKLOAD, "name"), None, "is required; name the Deployment to release")
    yield from _check_name((*WORKLOAD, "name"), spec.workload_ref.name)
    earlier = 0
    for path, step in steps_of(spec):
        yield from _check_step(spec, path, step)
        if step.weight is not None and 0 <= step.weight <= 100:
            if step.weight < earlier:
                message = f"is less than an earlier step's {earlier}%; raise it, unless traffic should fall"
                yield warning((*path, "traffic"), step.traffic, message)
            earlier = step.weight
    yield from _check_threshold((*plan_path(spec), "failureThreshold"), spec.plan.failure_threshold)
    yield from check_route_names(spec)


def check_route_names(spec: RoutingSpec) -> Iterator[Finding]:
    for path, routing in routings_of(spec):
        if "." in routing.service:
            yield error((*path, "service"), routing.service, "is not a Service's name; leave out the domain")
        else:
            yield from _check_name((*path, "service"), routing.service, _LABEL)
        if routing.ingress:
            yield from _check_name((*path, "ingress", "name"), routing.ingress.name)
        if routing.gateway:
            yield from _check_name((*path, "gateway", "httpRouteName"), routing.gateway.http_route_name)
            yield from _check_name((*path, "gateway", "grpcRouteName"), routing.gateway.grpc_route_name)
        for index, ref in enumerate(routing.custom_network_refs or []):
            at = (*path, "customNetworkRefs", index, "name")
            yield from (
                _check_name(at, ref.name) if ref.name else [error(at, None, "is required; name the object")]
            )
        yield from _check_seconds((*path, "gracePeriodSeconds"), routing.grace_period_seconds)


def _check_name(path: Path, name: str, limit: int = _SUBDOMAIN) -> Iterator[Finding]:
    if name and not (is_name(name) and len(name) <= limit):
        cure = f"use up to {limit} lower-case letters, digits and dashes"
        yield error(path, name, f"is not an object's name; {cure}")


def _check_seconds(path: Path, seconds: int) -> Iterator[Finding]:
    if seconds > _INT32:
        yield error(path, seconds, f"is too long a time; write seconds, at most {_INT32}")


def _check_threshold(path: Path, threshold: int | str | None) -> Iterator[Finding]:
    if threshold is not None and not (
        threshold >= 0 if isinstance(threshold, int) else percent(threshold) in range(101)
    ):
        yield error(path, threshold, 'is not a number of pods; write 0 or more, unquoted, or "0%" to "100%"')


def _check_step(spec: RolloutSpec, path: Path, step: Step) -> Iterator[Finding]:
    if step.routes_traffic and spec.routing is None and not spec.plan.traffic_routing_ref:
        field, value = ("matches", None) if step.matches else ("traffic", step.traffic)
        field, value = (field, value) if step.mirror is None else ("mirror", step.mirror)
        yield error((*path, field), value, "needs a route to act on; add trafficRoutings, or remove it")
    if step.matches and step.traffic is not None:
        message = "has no effect beside matches, which win; give each a step of its own"
        yield warning((*path, "traffic"), step.traffic, message)
    if step.request_header_modifier and not step.routes_traffic:
        message = "has no requests to modify; add traffic or matches to the step, or remove it"
        yield error((*path, "requestHeaderModifier"), None, message)
    duration = step.pause.duration or 0
    if duration < 0:
        cure = "write 0 or more seconds, or leave it out to wait for approval"
        yield error((*path, "pause", "duration"), duration, f"is negative; {cure}")
    yield from _check_seconds((*path, "pause", "duration"), duration)
    yield from check_requests(path, step)


def check_requests(path: Path, step: Step) -> Iterator[Finding]:
    yield from _check_matches(path, step)
    if modifier := step.request_header_modifier:
        for action, headers in (("set", modifier.set), ("add", modifier.add)):
            for index, header in enumerate(headers):
                yield from _check_text((*path, "requestHeaderModifier", action, index, "value"), header.value)


def _check_matches(path: Path, step: Step) -> Iterator[Finding]:
    for at, match in matches_of(path, step):
        if not (match.path or match.method or match.headers or match.query_params):
            yield error(at, {}, "is empty, so every request would match; add headers, queryParams or a path")
        if match.path and match.path.type == "RegularExpression":
            yield from check_regex((*at, "path", "value"), match.path.value)
        for where, value in values_of(at, match):
            yield from (check_regex if value.is_regex else _check_text)((*where, "value"), value.value)
        spellings: dict[str, str] = {}
        for index, header in enumerate(match.headers):
            if spellings.setdefault(header.name.lower(), header.name) != header.name:
                yield error(
                    (*at, "headers", index, "name"), header.name, "is listed twice, in two cases; keep one"
                )


def check_regex(path: Path, pattern: str) -> Iterator[Finding]:
    if fault := regex_fault(pattern):
        yield error(path, pattern, f"is not a regular expression ({fault[:80]}); write it in RE2 syntax")
    else:
        yield from _check_text(path, pattern)


def _check_text(path: Path, value: str) -> Iterator[Finding]:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        yield error(path, value, "holds a line break or a control character; remove it")


def check_support(spec: RolloutSpec, rollout: Json) -> Iterator[Finding]:
    """What concerns only the Rollouts that Tidegate carries out."""
    ref, plan, name = spec.workload_ref, plan_path(spec), name_of(rollout)
    if len(name) > _LABEL:
        yield error(
            ("metadata", "name"), name, f"is too long to be a label's value; keep it to {_LABEL} characters"
        )
    kind, known = WORKLOAD_KINDS.get(ref.kind), ", ".join(WORKLOAD_KINDS)
    if not ref.kind:
        yield error((*WORKLOAD, "kind"), None, f"is required; write one of {known}")
    elif kind is None:
        yield error((*WORKLOAD, "kind"), ref.kind, f"is not supported; Tidegate releases only {known}")
    if ref.group != "apps" and (kind or not ref.kind):
        message = f"is not a {ref.kind or 'Deployment'}'s API; write apps/v1"
        yield error((*WORKLOAD, "apiVersion"), ref.api_version, message)
    if isinstance(kind, InPlaceKind):
        yield from _check_in_place(spec, kind.name)
    deadline = ("spec", "progressDeadlineSeconds")
    if spec.progress_deadline_seconds < 1:
        yield error(deadline, spec.progress_deadline_seconds, "would abort every release; write 1 or more")
    yield from _check_seconds(deadline, spec.progress_deadline_seconds)
    if (window := spec.rollback_window) and not 0 <= window.revisions <= MAX_ROLLBACK_REVISIONS:
        message = f"is not a number of kept revisions; write 0 to {MAX_ROLLBACK_REVISIONS}"
        yield error(("spec", "rollbackWindow", "revisions"), window.revisions, message)
    if is_partition(spec) and ref.kind == "Deployment":
        yield warning(
            (*plan, "enableExtraWorkloadForCanary"),
            False,
            "is partition style, which differs here: new pods run in an extra Deployment, and the stable "
            "pods do not shrink; allow for the added pods, and set it to true",
        )
    yield from check_sticky(spec)
    yield from _check_pod_metadata((*plan, "patchPodTemplateMetadata"), spec)


def check_drain(rollout: Json, stored: Json | None) -> Iterator[Finding]:
    """A value that is stored already blocks no other edit."""
    value = annotations_of(rollout).get(SWITCH_ANNOTATION, "true")
    if str(value).lower() not in ("true", "false"):
        finding = warning if value == annotations_of(stored).get(SWITCH_ANNOTATION) else error
        cure = 'write "false" to turn draining off, or remove it'
        yield finding(("metadata", "annotations", SWITCH_ANNOTATION), value, f"is not true or false; {cure}")


def _check_in_place(spec: RolloutSpec, kind: str) -> Iterator[Finding]:
    plan, why = plan_path(spec), f"a {kind} has no extra pods"
    if spec.is_blue_green:
        yield error((*WORKLOAD, "kind"), kind, "has no second set of pods for blueGreen; use canary")
    if spec.strategy.canary and spec.strategy.canary.enable_extra_workload_for_canary:
        yield warning((*plan, "enableExtraWorkloadForCanary"), True, f"has no effect, since {why}; remove it")
    if spec.canary_pod_metadata != PodMetadata():
        yield error(
            (*plan, "patchPodTemplateMetadata"), None, f"cannot be set on the pods of a {kind}; remove it"
        )
    if spec.plan.disable_generate_canary_service:
        message = f"needs a label on the new pods, which those of a {kind} cannot have; remove it"
        yield error((*plan, "disableGenerateCanaryService"), True, message)


def _check_pod_metadata(path: Path, spec: RolloutSpec) -> Iterator[Finding]:
    patch = spec.canary_pod_metadata
    for part, entries in (("labels", patch.labels), ("annotations", patch.annotations)):
        for key, value in entries.items():
            prefix, slash, rest = key.rpartition("/")
            if not re.fullmatch(_LABEL_TEXT, rest) or (slash and not is_name(prefix)):
                yield error((*path, part), key, "is not a key; write one such as track or example.com/track")
            elif key == "pod-template-hash" or prefix == "tidegate.dev":
                yield error((*path, part), key, "is set by Kubernetes or Tidegate; choose another key")
            elif part == "labels" and value and not re.fullmatch(_LABEL_TEXT, value):
                cure = "use up to 63 letters, digits, dashes, dots and underscores"
                yield error((*path, part, key), value, f"is not a label's value; {cure}")
