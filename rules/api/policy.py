"""The RolloutPolicy: the fields of a Rollout that name no object, for many Rollouts to share."""

from collections.abc import Iterator
from typing import Annotated, Final

from rules.api.part import about
from rules.api.spec import API_VERSION, RolloutSpec
from rules.kube.objects import Json, labels_of, mapping_at, mappings_at

KIND: Final = "RolloutPolicy"
PLURAL: Final = "rolloutpolicies"
PROTECT: Final = "tidegate.dev/protect"
# On a Rollout that Tidegate made for a protected workload. The value is the workload's kind.
PROTECTS_LABEL: Final = "tidegate.dev/protects"
# Of those Rollouts' names, and so of the mark on their workloads.
MADE_PREFIX: Final = "protect."
DEFAULT: Final = "default"

_STYLES: Final = ("canary", "blueGreen")
_TRAFFIC: Final = ("traffic", "matches", "mirror", "requestHeaderModifier")
# What only one Rollout can say.
OWN_FIELDS: Final = (
    ("workloadRef",),
    ("policy",),
    ("group",),
    ("after",),
    ("disabled",),
    *(
        ("strategy", style, field)
        for style in _STYLES
        for field in ("trafficRoutings", "trafficRoutingRef", "disableGenerateCanaryService")
    ),
    # Two apps on one host would overwrite each other's cookie.
    *(("strategy", style, "sticky", "cookieName") for style in _STYLES),
)
BUILT_IN: Final[Json] = {
    "strategy": {
        "canary": {
            "steps": [
                {"replicas": "10%", "traffic": "10%", "pause": {"duration": 45}},
                {"replicas": "50%", "traffic": "50%", "pause": {"duration": 30}},
            ]
        }
    },
    "analysis": {
        "interval": "10s",
        "noTrafficTimeout": "0s",
        "noMetricsTimeout": "30s",
        "watchAfterPromotion": "3m",
        "checks": [
            {"name": "errors", "interval": "2s", "compare": {"preset": "auto-errors"}},
            {"name": "slow", "compare": {"preset": "auto-slow"}},
            {"name": "probe", "interval": "2s", "probe": {}},
        ],
    },
}


class PolicySpec(RolloutSpec):
    allow_opt_out: Annotated[
        bool,
        about("Whether a workload may decline its namespace's policy, or name another. Defaults to true."),
    ] = True


def is_policy(obj: Json) -> bool:
    return (obj.get("apiVersion"), obj.get("kind")) == (API_VERSION, KIND)


def is_made(rollout: Json) -> bool:
    """Whether Tidegate made the Rollout. One that a person wrote wins over it."""
    return PROTECTS_LABEL in labels_of(rollout)


def lent_to(own: Json, policy: Json | None) -> Json:
    """What a policy, or with None the built-in one, adds to a Rollout's spec, in a form that suits it."""
    spec = {key: value for key, value in mapping_at(policy, "spec").items() if key != "allowOptOut"}
    strategy = mapping_at(spec, "strategy")
    style, plan = next(_plans(spec), ("canary", {}))
    own_style, own_plan = next(_plans(own), ("", {}))
    plan = BUILT_IN["strategy"]["canary"] | plan
    is_routed = own_plan.get("trafficRoutings") or own_plan.get("trafficRoutingRef")
    if not is_routed:
        steps = mappings_at(plan, "steps")
        plan["steps"] = [{key: step[key] for key in step if key not in _TRAFFIC} for step in steps]
    if not own_plan.get("trafficRoutings"):
        plan.pop("sticky", None)
    is_deployment = mapping_at(own, "workloadRef").get("kind") == "Deployment"
    style = own_style or (style if is_deployment and is_routed else "canary")
    if style == "canary" and is_deployment:
        plan["enableExtraWorkloadForCanary"] = True
    else:
        plan.pop("enableExtraWorkloadForCanary", None)
        plan.pop("patchPodTemplateMetadata", None)
    paused = {"paused": True} if strategy.get("paused") else {}
    return BUILT_IN | spec | {"strategy": paused | {style: plan}}


def style_in(policy: Json | None) -> str:
    return next(_plans(mapping_at(policy, "spec")), ("canary", {}))[0]


def _plans(spec: Json) -> Iterator[tuple[str, Json]]:
    strategy = mapping_at(spec, "strategy")
    return ((style, strategy[style]) for style in _STYLES if isinstance(strategy.get(style), dict))
