"""The fields for mirror steps and for gRPC."""

import re
from collections.abc import Iterator
from typing import Final

from rules.api.spec import MethodMatch, RolloutSpec, Step
from rules.findings import Finding, Path, error, warning
from rules.validation.paths import matches_of, plan_path, routings_of, steps_of

_MAX_GRPC_NAME: Final = 1024
_IDENTIFIER: Final = r"[A-Za-z_][A-Za-z_0-9]*"


def check_known_to_kruise(spec: RolloutSpec) -> Iterator[Finding]:
    """Kruise's Rollouts are read with Tidegate's types, which have these fields besides."""
    message = "is Tidegate's own, and Kruise does not read it; remove it"
    if spec.plan.sticky:
        yield warning((*plan_path(spec), "sticky"), None, message)
    for path, step in steps_of(spec):
        if step.mirror is not None:
            yield warning((*path, "mirror"), step.mirror, message)
        yield from (
            warning((*at, "method"), None, message) for at, match in matches_of(path, step) if match.method
        )
    for path, routing in routings_of(spec):
        if (gateway := routing.gateway) and gateway.grpc_route_name:
            report = warning if gateway.http_route_name else error
            yield report((*path, "gateway", "grpcRouteName"), gateway.grpc_route_name, message)


def check_mirror(path: Path, step: Step) -> Iterator[Finding]:
    if step.mirror is None:
        return
    if not 1 <= step.mirror_percent <= 100:
        cure = 'write "1%" to "100%", with the percent sign'
        yield error(path, step.mirror, f"is not a share of requests; {cure}")
    elif step.traffic is not None or step.matches or step.request_header_modifier:
        message = "cannot go with traffic, matches or requestHeaderModifier; give it a step of its own"
        yield error(path, step.mirror, message)
    else:
        message = "repeats writes too, such as an order or an email; make sure that a second one does no harm"
        yield warning(path, step.mirror, message)


def check_method(path: Path, match: MethodMatch) -> Iterator[Finding]:
    if not (match.service or match.method):
        yield error(path, {}, "is empty, so every call would match; add a service or a method")
    for field, value, pattern, example in (
        ("service", match.service, rf"\.?{_IDENTIFIER}(?:\.{_IDENTIFIER})*", "shop.Checkout"),
        ("method", match.method, _IDENTIFIER, "Pay"),
    ):
        if value and not (len(value) <= _MAX_GRPC_NAME and re.fullmatch(pattern, value)):
            yield error((*path, field), value, f"is not a gRPC {field}'s name; write one such as {example}")
