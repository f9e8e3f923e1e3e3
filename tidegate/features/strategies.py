"""Refuse Rollout strategies that cannot work."""

from dataclasses import dataclass

from cluster.resources import CRDS, ROLLOUTS
from tidegate.feature import Feature, Permission
from tidegate.settings import flag
from webhook.strategies import KRUISE_ROLLOUTS, NEIGHBOURS, strategy_hooks


@dataclass(frozen=True)
class StrategySettings:
    foreign_rollouts: bool = flag(True, "Also validate Kruise's and Argo's Rollouts, failing open.")


FEATURE = Feature(
    "strategies",
    "Refuse Rollout strategies that cannot work.",
    StrategySettings,
    hooks=lambda runtime, settings: strategy_hooks(runtime.api, foreign=settings.foreign_rollouts),
    crds=["rollout.yaml"],
    permissions=[
        # A server-side apply that creates is checked by name, unlike a POST.
        Permission(
            ["webhook"],
            CRDS.group,
            [CRDS.plural],
            ["create", "patch"],
            [f"{ROLLOUTS.plural}.{ROLLOUTS.group}"],
        ),
        *(
            Permission(["webhook"], kind.group, [kind.plural], ["list"])
            for kind in (ROLLOUTS, KRUISE_ROLLOUTS)
        ),
        *(Permission(["webhook"], kind.group, [kind.plural], ["get"]) for kind in NEIGHBOURS),
    ],
)
