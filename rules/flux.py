"""How Flux's writes are known, and how it is made to send one that it would skip."""

from typing import Final

from rules.kube.objects import Json, with_entries

KUSTOMIZE_MANAGER: Final = "kustomize-controller"
HELM_MANAGER: Final = "helm-controller"
HELM_RELEASE_LABEL: Final = "helm.toolkit.fluxcd.io/name"
RESTORED_ANNOTATION: Final = "tidegate.dev/template-restored"


def as_drifted(workload: Json) -> Json:
    """For the answer to a dry run: a Kustomization applies only what that shows to differ.

    Once an abort has put the stable template back, the revert in git would not, and so never end the failure.
    """
    return with_entries(workload, "annotations", {RESTORED_ANNOTATION: "true"})
