"""Refuse Rollout strategies that cannot work."""

from cluster.resources import CRDS, ROLLOUTS
from tidegate.feature import Feature, NoSettings, Permission
from webhook.strategies import KRUISE_ROLLOUTS, NEIGHBOURS, strategy_hooks

FEATURE = Feature(
    "strategies",
    "Refuse Rollout strategies that cannot work.",
    NoSettings,
    hooks=lambda runtime, _: strategy_hooks(runtime.api),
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
