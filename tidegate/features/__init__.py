"""Tidegate's jobs, wired to the webhook and the controller."""

from typing import Any

from certs.sources import TLS_SECRET
from cluster.lease import LEASE_NAME
from tidegate.features import (
    analysis,
    argocd,
    csi_rotation,
    node_ports,
    notifications,
    pod_drain,
    protect,
    reload,
    rollouts,
    scripts,
    snapshots,
)
from tidegate.features.feature import Feature, Permission
from webhook.registrar import CONFIGURATION_NAME

# The API server calls mutating hooks in this order: a release must see the template with its reload hash,
# and a pod must have its revision before it is given that revision's copies.
FEATURES: list[Feature[Any]] = [
    reload.FEATURE,
    csi_rotation.FEATURE,
    rollouts.STRATEGIES,
    rollouts.RELEASES,
    pod_drain.FEATURE,
    snapshots.FEATURE,
    protect.FEATURE,
    argocd.FEATURE,
    scripts.FEATURE,
    analysis.FEATURE,
    node_ports.FEATURE,
    notifications.FEATURE,
]

_ADMISSION = "admissionregistration.k8s.io"
_CONFIGURATIONS = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
# RBAC cannot limit `create` to a name.
CORE_PERMISSIONS = [
    Permission(["webhook"], _ADMISSION, _CONFIGURATIONS, ["create"]),
    Permission(
        ["webhook"],
        _ADMISSION,
        _CONFIGURATIONS,
        ["list", "watch", "update", "patch", "delete"],
        [CONFIGURATION_NAME],
    ),
    Permission(["webhook"], "", ["secrets"], ["create"], own_namespace=True),
    Permission(
        ["webhook"], "", ["secrets"], ["get", "list", "watch", "update"], [TLS_SECRET], own_namespace=True
    ),
    Permission(["controller"], "coordination.k8s.io", ["leases"], ["create"], own_namespace=True),
    Permission(
        ["controller"], "coordination.k8s.io", ["leases"], ["get", "update"], [LEASE_NAME], own_namespace=True
    ),
    Permission(["controller"], "", ["events"], ["create"]),
]
