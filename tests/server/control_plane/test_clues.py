"""Finding objects by their clues, on a real API server."""

import asyncio

import pytest

from cluster.cache import Cache
from cluster.resources import SERVICES
from rules.kube.objects import name_of
from rules.release.traffic.behind import clues_of
from tests.rollouts import builders
from tests.server.control_plane.test_cluster_layer import until, with_api


class Queue:
    def __init__(self, add):
        self.add = add


@pytest.mark.usefixtures("server")
def test_a_reader_finds_what_fits_and_is_woken_by_nothing_else(plane, kubectl):
    here, woken = kubectl.namespace, []
    queue = Queue(add=woken.append)

    def service(name, app):
        obj = builders.service(selector={"app": app})
        return obj | {"metadata": {"name": name, "namespace": here}}

    async def scenario(live):
        cache = Cache(live)
        store = cache.store(SERVICES, clues=clues_of)
        running = asyncio.create_task(cache.run())
        await store.synced.wait()

        async def found():
            with cache.reading(queue, (here, "web")) as api:
                return list(map(name_of, await api.by_clues(SERVICES, here, {"app=web"})))

        assert await found() == []
        await live.create(SERVICES, service("other", "other"))
        await until(lambda: store.get((here, "other")))
        assert not woken
        await live.merge_patch(SERVICES, here, "other", {"spec": {"selector": {"app": "web"}}})
        await until(lambda: woken)
        assert await found() == ["other"]
        # As if this process had written it, and the watch were behind.
        coming = service("own", "web")
        coming["metadata"]["resourceVersion"] = str(store.get((here, "other")).version + 1)
        store.saw(coming)
        finding = asyncio.create_task(found())
        await live.create(SERVICES, service("own", "web"))
        assert await finding == ["other", "own"]
        running.cancel()

    with_api(plane.kubeconfig, scenario)
