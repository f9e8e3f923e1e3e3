"""A review reads only a write's neighbours, and reads them live."""

import asyncio

import pytest

from benchmarks import apps
from cluster.api import Api
from cluster.cache import Cache
from cluster.informer import listed
from cluster.resources import DEPLOYMENTS
from rules.kube.objects import name_of, with_value
from webhook.nearby import Nearby


@pytest.mark.usefixtures("server")
def test_sketches_that_lag_choose_what_is_read_and_never_what_is_found(plane, kubectl, monkeypatch):
    namespace = kubectl.namespace

    async def scenario():
        async with Api.connect(str(plane.kubeconfig)) as api:

            async def create(name, app):
                obj = with_value(apps.workload(app, 0), ("metadata",), {"namespace": namespace, "name": name})
                await api.create(DEPLOYMENTS, obj)

            async def found(sketches, **how):
                near = await sketches.where(
                    namespace, lambda each: each.is_selected_by([("app=web",)]), **how
                )
                return {name_of(each): each["spec"].get("paused", False) for each in near}

            for name, app in ("changed", "web"), ("deleted", "web"), ("other", "other"):
                await create(name, app)
            sketches = Nearby(api, Cache(api)).workloads
            assert await found(sketches) == {"changed": False, "deleted": False}

            async with listed(*sketches.informers.values()):
                for informer in sketches.informers.values():
                    monkeypatch.setattr(informer, "update", lambda *_, **__: None)
                await api.merge_patch(DEPLOYMENTS, namespace, "changed", {"spec": {"paused": True}})
                await api.delete(DEPLOYMENTS, namespace, "deleted")
                await create("new", "web")
                read, asked = api.transport.read, []
                monkeypatch.setattr(
                    api.transport, "read", lambda *args, **how: asked.append(args[1]) or read(*args, **how)
                )
                assert await found(sketches) == {"changed": True}
                assert sorted(asked) == [DEPLOYMENTS.path(namespace, name) for name in ("changed", "deleted")]
                assert await found(sketches, unseen=True) == {"changed": True, "new": False}

    asyncio.run(scenario())
