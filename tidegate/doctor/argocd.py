"""Whether each Argo CD in the cluster can tell how a release stands."""

from collections.abc import AsyncIterator

from cluster.api import Api
from cluster.resources import CONFIG_MAPS, ROLLOUTS
from rules.kube.objects import mapping_at, name_of, namespace_of
from rules.marks import HOLD_LABEL
from rules.workloads import WORKLOAD_KINDS
from tidegate.doctor.result import Result
from tidegate.installation import Installation

_SETTINGS = "argocd-cm"


async def argocd(api: Api, found: Installation) -> AsyncIterator[Result]:
    if not await api.list(ROLLOUTS, optional=True):
        return
    labelled = await api.list(CONFIG_MAPS, labels="app.kubernetes.io/part-of=argocd")
    for settings in (each for each in labelled if name_of(each) == _SETTINGS):
        namespace, data = namespace_of(settings), mapping_at(settings, "data")
        scripts = (data.get(f"resource.customizations.health.apps_{kind}", "") for kind in WORKLOAD_KINDS)
        if all(HOLD_LABEL in script for script in scripts):
            yield Result("ok", f"Argo CD in {namespace} reads the health of releases")
            continue
        recipe = "manifests/pipelines/argocd-cm.yaml"
        yield Result(
            "warning",
            f"Argo CD in {namespace} takes a failed release for Suspended or Healthy",
            f"Run: kubectl patch configmap {_SETTINGS} -n {namespace} --patch-file {recipe}",
        )
