"""Whether a TrafficRouting or a Rollout (Tidegate's, Kruise's or Argo's) can work, for webhook and `lint`."""

from rules.api.policy import DEFAULT
from rules.api.shared_routing import SharedSpec, is_traffic_routing
from rules.api.spec import API_VERSION, KIND, ObjectRef, RolloutSpec
from rules.findings import Finding, errors_in, warning
from rules.kube.objects import Json, dig
from rules.routing import providers_of
from rules.routing.base import RelatedKind
from rules.routing.policies import ACCESS_POLICIES
from rules.routing.target import written_target
from rules.validation import argo, kruise, tidegate
from rules.validation.analysis import check_analysis, check_presets
from rules.validation.budgets import BUDGETS, evicts
from rules.validation.neighbours import Neighbours, check_conflicts, check_neighbours, references_of
from rules.validation.order import check_order
from rules.validation.paths import STRATEGY
from rules.validation.policy import with_policy
from rules.validation.requests import check_known_to_kruise
from rules.validation.routing import check_providers
from rules.validation.scripts import with_script_findings
from rules.validation.shape import Shaped, read_spec, routing_spec_of
from rules.validation.shared_routing import check_sharing, check_strategy

__all__ = ["API_VERSIONS", "Neighbours", "check_spec", "is_rollout", "references", "related_kinds"]

API_VERSIONS = (API_VERSION, kruise.API_VERSION, argo.API_VERSION)


def is_rollout(obj: Json) -> bool:
    return obj.get("kind") == KIND and obj.get("apiVersion") in API_VERSIONS


def references(obj: Json) -> list[ObjectRef]:
    """The objects that `check_spec` would like to find among the neighbours."""
    if obj["apiVersion"] == argo.API_VERSION:
        return argo.references(obj)
    return [ref for _, ref in references_of(routing_spec_of(obj))]


def related_kinds(obj: Json, *, own_services: bool = True) -> list[RelatedKind]:
    """The kinds of which `check_spec` would like every object, as `Neighbours.related`.

    Without `own_services`, the caller adds those of `unprobed_workload`.
    """
    if obj["apiVersion"] == argo.API_VERSION:
        return []
    spec = routing_spec_of(obj)
    budgets = [BUDGETS] if isinstance(spec, RolloutSpec) and evicts(spec) else []
    if isinstance(spec, RolloutSpec) and spec.routing is None:
        # Only the Services can tell whether its pods take requests.
        return [RelatedKind("v1", "Service"), *budgets] if own_services else budgets
    providers = providers_of(written_target(obj, spec)) if obj["apiVersion"] == API_VERSION else []
    return budgets + list(
        dict.fromkeys(kind for each in providers for kind in (*each.related, *ACCESS_POLICIES))
    )


def check_spec(obj: Json, neighbours: Neighbours, stored: Json | None = None) -> list[Finding]:
    """Of a Rollout or TrafficRouting: every error, then every warning. An update replaces `stored`."""
    if is_traffic_routing(obj):
        findings = _check_traffic_routing(obj, neighbours)
    elif stored is not None and stored.get("spec") == obj.get("spec"):
        findings = []
    elif obj["apiVersion"] == argo.API_VERSION:
        findings = argo.check(obj, neighbours)
    elif obj["apiVersion"] == API_VERSION and (name := dig(obj, "spec", "policy")):
        policy = (neighbours.policies or {}).get(str(name))
        findings = _check_kruise_shaped(with_policy(obj, policy), neighbours, stored)
        if policy is None and neighbours.policies is not None and name != DEFAULT:
            message = "names no RolloutPolicy, so the built-in one stands in; create it, or mend the name"
            findings.append(warning(("spec", "policy"), name, message))
    else:
        findings = _check_kruise_shaped(obj, neighbours, stored)
    # An annotation may name the TrafficRouting, so this can change while the spec does not.
    if (obj["apiVersion"], obj["kind"]) == (API_VERSION, KIND):
        findings += check_sharing(obj, read_spec(obj, RolloutSpec).spec, neighbours)
        findings += tidegate.check_drain(obj, stored)
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _check_traffic_routing(obj: Json, neighbours: Neighbours) -> list[Finding]:
    shaped = read_spec(obj, SharedSpec, unknown="error")
    spec, step, target = shaped.spec, shaped.spec.strategy.step, written_target(obj, shaped.spec)
    findings = [
        *check_strategy(spec),
        *kruise.check_requests(STRATEGY, step),
        *kruise.check_routings(spec),
        *tidegate.check_requests(STRATEGY, step),
        *tidegate.check_route_names(spec),
        *with_script_findings(check_providers(spec, target), spec, target, neighbours),
    ]
    findings += check_neighbours(obj, spec, neighbours, try_steps=not errors_in(shaped.findings + findings))
    return shaped.joined([*findings, *check_conflicts(obj, spec, neighbours.traffic_routings or ())])


def _check_kruise_shaped(rollout: Json, neighbours: Neighbours, stored: Json | None) -> list[Finding]:
    is_ours = rollout["apiVersion"] == API_VERSION
    shaped: Shaped[RolloutSpec] = read_spec(rollout, RolloutSpec, unknown="error" if is_ours else "warning")
    spec, target = shaped.spec, written_target(rollout, shaped.spec)
    findings = list(kruise.check(spec, stored, check_kind=not is_ours))
    further = [*tidegate.check_sense(spec), *check_providers(spec, target)]
    if is_ours:
        further = with_script_findings(further, spec, target, neighbours)
        findings += [*further, *tidegate.check_support(spec, rollout), *check_analysis(spec)]
        findings += check_order(rollout, spec, neighbours)
        routes = [neighbours.get(provider.ref) or {} for provider in providers_of(target)]
        findings += check_presets(spec, routes, read_spec(stored, RolloutSpec).spec if stored else None)
    else:
        findings += [finding.as_warning() for finding in further]
        findings += check_known_to_kruise(spec)
    is_sound = not errors_in(shaped.findings + findings)
    return shaped.joined(
        [*findings, *check_neighbours(rollout, spec, neighbours, try_steps=is_ours and is_sound)]
    )
