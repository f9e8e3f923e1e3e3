"""AWS's Ingress actions. Argo writes the action itself, and Tidegate splits one that is there."""

import json
from typing import Final

from rules.convert.draft import Draft, editable
from rules.convert.fields import Field
from rules.convert.routers.backends import only_one
from rules.kube.objects import Json
from rules.routing.aws_alb import ACTIONS, TARGET_TYPE, AlbIngress
from rules.routing.ingress_classes import AWS_ALB

_ARGOS_MARKS: Final = (
    "rollouts.argoproj.io/managed-alb-actions",
    "rollouts.argoproj.io/managed-alb-annotations",
)


def from_argo(draft: Draft, alb: Field, stable: str, _canary: str) -> Json:
    name = only_one(alb["ingress"], list(alb["ingresses"]), "Ingress")
    key = ACTIONS + (alb["rootService"].take("") or stable)
    config: Json = {
        "targetGroups": [{"serviceName": stable, "servicePort": str(alb["servicePort"].required(0))}]
    }
    if stickiness := alb["stickinessConfig"]:
        config["targetGroupStickinessConfig"] = stickiness.take({})
        stickiness.note("changed", "goes into the Ingress's action, where it holds between releases too")
    action = json.dumps({"type": "forward", "forwardConfig": config})
    if source := draft.find("networking.k8s.io", "Ingress", name.required("")):
        annotations = editable(draft.edit(source), "metadata", "annotations")
        annotations[key] = action
        for mark in _ARGOS_MARKS:
            source.root["metadata"]["annotations"][mark].drop("belongs to the old Rollout")
            annotations.pop(mark, None)
        name.note("changed", f"gets the annotation {key}, which Argo used to write")
        if annotations.get(TARGET_TYPE) != "ip":
            name.note("todo", f"needs {TARGET_TYPE} to be ip, for the canary Service has no node ports")
    else:
        name.note("todo", f"was not given; set its annotation {key} to {action} yourself")
    return {
        "ingress": {"name": name.required(""), "classType": AWS_ALB},
        "gracePeriodSeconds": AlbIngress.abilities.advised_grace_seconds,
    }
