"""Carry out Rollouts."""

from cluster.resources import (
    DEPLOYMENTS,
    ENDPOINT_SLICES,
    INGRESSES,
    PODS,
    REPLICA_SETS,
    ROLLOUTS,
    ROUTES_IN_PLACE,
    SERVICES,
    Resource,
)
from controller.release.clean_up import clean_up
from controller.release.reconciler import Releases
from tidegate.feature import Feature, NoSettings, Permission
from tidegate.features import strategies
from webhook.releases import release_hooks

_READ = ("get", "list", "watch")


def _controller_may(resource: Resource, *verbs: str) -> Permission:
    return Permission(["controller"], resource.group, [resource.plural], verbs)


FEATURE = Feature(
    "releases",
    "Carry out Rollouts.",
    NoSettings,
    hooks=lambda runtime, _: release_hooks(runtime.api),
    controller=lambda runtime, _: Releases(runtime.leader_api, runtime.recorder).run,
    crds=strategies.FEATURE.crds,
    permissions=[
        *(permission for permission in strategies.FEATURE.permissions if permission.names),
        Permission(["webhook"], ROLLOUTS.group, [ROLLOUTS.plural], ["list"]),
        _controller_may(ROLLOUTS, *_READ, "patch"),
        Permission(["controller"], ROLLOUTS.group, [f"{ROLLOUTS.plural}/status"], ["update"]),
        *(
            _controller_may(resource, *_READ, "create", "update", "delete")
            for resource in (DEPLOYMENTS, SERVICES, INGRESSES)
        ),
        *(_controller_may(resource, *_READ, "update") for resource in ROUTES_IN_PLACE),
        _controller_may(PODS, "list", "watch"),
        _controller_may(REPLICA_SETS, "list"),
        _controller_may(ENDPOINT_SLICES, "list"),
    ],
    clean_up=clean_up,
)
