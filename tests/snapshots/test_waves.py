"""What Argo CD prunes is kept though its workload changes in a later wave."""

import asyncio
from types import SimpleNamespace

import pytest

from controller.snapshots.waves import KeeperAcrossWaves

ARGO_CD = "system:serviceaccount:argocd:argocd-application-controller"


@pytest.mark.parametrize(
    ("user", "made_again", "times"),
    [
        (ARGO_CD, None, 2),
        (ARGO_CD, {"metadata": {"uid": "new"}}, 1),
        ("system:serviceaccount:argocd:default", None, 1),
        ("ada", None, 1),
    ],
)
def test_the_keeper_looks_again_when_a_template_drops_what_argo_cd_pruned(user, made_again, times):
    metadata = {"name": "web", "uid": "old", "managedFields": [{"manager": "argocd-controller"}]}
    naming = iter([[SimpleNamespace(uid="a", references={"configmap/web": None})]] * 20)
    kept = []

    async def keep(before, after):
        kept.append(before)

    async def find(*_):
        return made_again

    workloads = SimpleNamespace(released=lambda _: next(naming, []))
    keeper = SimpleNamespace(
        keep=keep, store=SimpleNamespace(workloads=workloads, api=SimpleNamespace(find=find))
    )
    asyncio.run(
        KeeperAcrossWaves(keeper, 0.001).keep({"kind": "ConfigMap", "metadata": metadata}, None, user)
    )
    assert len(kept) == times
