"""What Argo CD prunes is kept though its workload changes in a later wave."""

import asyncio
from types import SimpleNamespace

import pytest

from controller.snapshots.waves import KeeperAcrossWaves


@pytest.mark.parametrize(
    ("manager", "made_again", "times"),
    [
        ("argocd-controller", None, 2),
        ("argocd-controller", {"metadata": {"uid": "new"}}, 1),
        ("helm", None, 1),
    ],
)
def test_the_keeper_looks_again_when_a_template_drops_what_argo_cd_pruned(manager, made_again, times):
    metadata = {"name": "web", "uid": "old", "managedFields": [{"manager": manager}]}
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
    asyncio.run(KeeperAcrossWaves(keeper, 0.001).keep({"kind": "ConfigMap", "metadata": metadata}, None))
    assert len(kept) == times
