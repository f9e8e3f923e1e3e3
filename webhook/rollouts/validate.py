"""Refuses Rollouts that cannot work: Tidegate's own, and Kruise's and Argo's where they are installed."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cluster.api import Api
from cluster.errors import ClusterError, NotFound
from cluster.resources import ROLLOUT_POLICIES, ROLLOUTS, SERVICES, TRAFFIC_ROUTINGS, Resource, resource_for
from rules.api.policy import PROTECTS_LABEL
from rules.api.shared_routing import REFERENCE_ANNOTATION
from rules.api.spec import KIND, ObjectRef
from rules.findings import Finding, errors_in
from rules.kube.objects import Json, dig, name_of
from rules.routing import ROUTE_KINDS, route_kind_of
from rules.routing.base import RelatedKind
from rules.routing.scripts.calls import Scripts
from rules.text import counted, printable
from rules.validation import Neighbours, argo, check_spec, kruise, references, related_kinds
from rules.validation.neighbours import Key, further_kinds, unprobed_workload
from rules.validation.order import names_before
from rules.validation.scripts import routes_and_steps
from scripting.library import SCRIPTS_OFF, ScriptLibrary
from webhook.hooks import SYSTEM_NAMESPACES, Hook, namespace_term
from webhook.nearby import Nearby
from webhook.review import Review, Verdict
from webhook.rollouts.hold import NOT_BYPASSED, NOT_THE_ENGINE, WORKLOADS

KRUISE_ROLLOUTS = resource_for(kruise.API_VERSION, KIND)
ARGO_ROLLOUTS = resource_for(argo.API_VERSION, KIND)
# The kinds that are looked up. A Rollout's author cannot make Tidegate read any other.
NEIGHBOURS = [
    *WORKLOADS,
    SERVICES,
    *(resource_for(kind.api_version, kind.kind) for kind in ROUTE_KINDS),
]
_BY_KIND = {(resource.group, resource.kind): resource for resource in NEIGHBOURS}
_LOOK_UP_SECONDS = 3
# From the start of a review. A script that takes longer gets a warning, and is tried when a release starts.
_SCRIPT_SECONDS = 3.5
_MOST_LOOK_UPS = 32
_MOST_FINDINGS = 200
# Judged in the API server, so that a finalizer can be removed while Tidegate is down.
SPEC_CHANGES = {
    "spec-changes": "oldObject == null || has(object.spec) != has(oldObject.spec)"
    " || (has(object.spec) && object.spec != oldObject.spec)"
}
_REFERENCE = f"metadata.?annotations[?'{REFERENCE_ANNOTATION}'].orValue('')"
_SPEC_OR_REFERENCE_CHANGES = {
    name: f"{text} || object.{_REFERENCE} != oldObject.{_REFERENCE}" for name, text in SPEC_CHANGES.items()
}
# Whoever finalises an object changes its finalizers or its owners.
_APPLIED_WHILE_DELETED = {
    "applied-while-deleted": "has(oldObject.metadata.deletionTimestamp)"
    + "".join(
        f" && object.metadata.?{field}.orValue([]) == oldObject.metadata.?{field}.orValue([])"
        for field in ("finalizers", "ownerReferences")
    )
}
# The controller has checked what it makes for a protected workload.
_NOT_MADE = {
    "not-made": f"!object.metadata.?labels[?'{PROTECTS_LABEL}'].hasValue()"
    f" || {NOT_THE_ENGINE['not-the-engine']}"
}


def strategy_hooks(
    api: Api, library: ScriptLibrary = SCRIPTS_OFF, nearby: Nearby | None = None, *, foreign: bool
) -> list[Hook]:
    async def handle(review: Review) -> Verdict:
        return await _judge(api, library, nearby or Nearby(api), review)

    ours = Hook(
        "rollouts",
        handle,
        [ROLLOUTS],
        mutating=False,
        fail_closed=True,
        conditions=NOT_BYPASSED | _NOT_MADE | _SPEC_OR_REFERENCE_CHANGES,
    )
    shared = replace(ours, name="traffic-routings", resources=[TRAFFIC_ROUTINGS])
    theirs = Hook(
        "foreign-rollouts",
        handle,
        [KRUISE_ROLLOUTS, ARGO_ROLLOUTS],
        mutating=False,
        conditions=SPEC_CHANGES,
        namespace_selector={"matchExpressions": [namespace_term("NotIn", SYSTEM_NAMESPACES)]},
    )
    deleted = replace(
        ours,
        name="deleted-rollouts",
        handle=_refuse_deleted,
        operations=["UPDATE"],
        conditions=NOT_THE_ENGINE | NOT_BYPASSED | _APPLIED_WHILE_DELETED,
    )
    return [ours, shared, deleted, theirs] if foreign else [ours, shared, deleted]


async def _refuse_deleted(review: Review) -> Verdict:
    """Or an install that follows an uninstall would succeed, and lose its Rollout a moment later."""
    name = printable(review.object_name)
    denial = (
        f"Rollout {name} is being deleted, and would take this write with it; apply it again after: "
        f"kubectl wait --for=delete {ROLLOUTS.plural}.{ROLLOUTS.group}/{name} -n {review.namespace}"
    )
    return Verdict("denied", "the Rollout is being deleted", denial=denial, code=400)


async def _judge(api: Api, library: ScriptLibrary, nearby: Nearby, review: Review) -> Verdict:
    deadline = asyncio.get_running_loop().time() + _SCRIPT_SECONDS
    obj = review.object or {}
    kinds = related_kinds(obj, own_services=False)
    objects, others, related, shared = await asyncio.gather(
        _look_up(api, review.namespace, references(obj), library.current()),
        _other_rollouts(api, review.namespace, obj),
        _related(api, review.namespace, kinds),
        _traffic_routings(api, review),
    )
    with contextlib.suppress(ClusterError, TimeoutError):
        async with asyncio.timeout_at(deadline):
            further = [kind for kind in further_kinds(obj, objects) if kind not in kinds]
            related += await _related(api, review.namespace, further)
            if obj["apiVersion"] != argo.API_VERSION and (workload := unprobed_workload(obj, objects)):
                find = partial(nearby.services_of, review.namespace, [workload])
                related += await find() or await find(unseen=True)
    neighbours = Neighbours(objects, others, related=related, traffic_routings=shared)
    if dig(obj, "spec", "policy"):
        policies = await api.list(ROLLOUT_POLICIES, optional=True)
        neighbours = replace(neighbours, policies={name_of(each): each for each in policies})
    seconds = deadline - asyncio.get_running_loop().time()
    scripts = await library.answered(*routes_and_steps(obj, neighbours), seconds) or library.current()
    return verdict_on(review, check_spec(obj, replace(neighbours, scripts=scripts), review.old_object))


async def _look_up(
    api: Api, namespace: str, refs: Sequence[ObjectRef], scripts: Scripts
) -> dict[Key, Json | None]:
    """These give warnings only, so whatever cannot be read in time is left out."""
    found: dict[Key, Json | None] = {}

    async def read(ref: ObjectRef) -> None:
        # A route is written in the version that the Rollout names, which must therefore be served.
        is_route = route_kind_of(ref) is not None or scripts.allows(ref)
        resource = resource_for(ref.api_version, ref.kind) if is_route else _BY_KIND[ref.group, ref.kind]
        with contextlib.suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                found[ref.key] = await api.find(resource, namespace, ref.name)

    known = [ref for ref in refs if (ref.group, ref.kind) in _BY_KIND or scripts.allows(ref)]
    await asyncio.gather(*map(read, known[:_MOST_LOOK_UPS]))
    return found


async def _related(api: Api, namespace: str, kinds: Sequence[RelatedKind]) -> list[Json]:
    """These too give warnings only."""

    async def listed(kind: RelatedKind) -> Sequence[Json]:
        with contextlib.suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                return await api.list(
                    resource_for(kind.api_version, kind.kind),
                    namespace if kind.namespaced else "",
                    labels=kind.labels,
                )
        return []

    return [obj for found in await asyncio.gather(*map(listed, kinds)) for obj in found]


async def _other_rollouts(api: Api, namespace: str, rollout: Json) -> list[Json]:
    """Read live: a cache would miss the first of two Rollouts in one `kubectl apply`."""
    # Those that Tidegate made give way to any other, and count only in an order.
    written = "" if names_before(rollout) else f"!{PROTECTS_LABEL}"

    async def listed(resource: Resource) -> Sequence[Json]:
        # Only a conflict with one of the same kind is an error, so only that list must be had.
        is_needed = resource.api_version == rollout["apiVersion"]
        with contextlib.suppress(NotFound if is_needed else ClusterError):
            return await api.list(resource, namespace, labels=written)
        return []

    if rollout["apiVersion"] == argo.API_VERSION:
        return []
    ours, kruises = await asyncio.gather(listed(ROLLOUTS), listed(KRUISE_ROLLOUTS))
    return [*ours, *kruises]


async def _traffic_routings(api: Api, review: Review) -> Sequence[Json] | None:
    if review.kind.group != TRAFFIC_ROUTINGS.group:
        return None
    return await api.list(TRAFFIC_ROUTINGS, review.namespace, optional=True)


def verdict_on(review: Review, findings: list[Finding]) -> Verdict:
    errors = errors_in(findings)
    warnings = [str(finding) for finding in findings if finding.severity == "warning"][:_MOST_FINDINGS]
    audit = {"warnings": "\n".join(warnings)} if warnings else {}
    if not errors:
        reason = f"valid, with {counted(len(warnings), 'warning')}" if warnings else "valid"
        return Verdict("warned" if warnings else "allowed", reason, warnings=warnings, audit=audit)
    shown = errors[:_MOST_FINDINGS]
    count = counted(len(errors), "error") + (f", the first {len(shown)} shown" if shown != errors else "")
    lines = [str(error) for error in shown]
    return Verdict(
        "denied",
        count,
        warnings=warnings,
        audit=audit | {"errors": "\n".join(lines)},
        denial="\n* ".join([f"{review.kind.kind} {printable(review.object_name)} has {count}:", *lines]),
        causes=[
            {"reason": "FieldValueInvalid", "field": printable(error.field), "message": error.detail}
            for error in shown
        ],
    )
