"""Live lists that are asked for at the same time become one, and none is answered from the past."""

import asyncio

from cluster.errors import ClusterError
from cluster.memory import MemoryApi, Objects
from cluster.resources import PODS
from cluster.shared_lists import SharedLists
from rules.kube.objects import name_of
from rules.kube.selectors import parse_selector


class SlowApi(MemoryApi):
    """A list shows what there was when it began, and is answered when the test says so."""

    def __init__(self):
        super().__init__(Objects("shop"))
        self.asked, self.shared = asyncio.Queue(), SharedLists(self)

    def add(self, name, **labels):
        self.objects.create({"kind": "Pod", "metadata": {"name": name, "labels": labels}})

    async def list(self, resource, namespace="", *, labels=""):
        found, answer = await super().list(resource, namespace, labels=labels), asyncio.Future()
        self.asked.put_nowait((labels, answer))
        await answer
        return found

    def names(self, app, more=""):
        async def ask():
            selector = parse_selector(f"app={app},{more}")
            return list(map(name_of, await self.shared.list(PODS, "shop", selector, "app", [app])))

        return asyncio.create_task(ask())


def test_those_who_ask_during_a_list_share_the_next():
    async def scenario():
        api = SlowApi()
        api.add("a1", app="a")
        first = api.names("a")
        _, answer = await api.asked.get()
        for name, tier in ("a2", "x"), ("b1", "x"), ("b2", "y"), ("c1", "x"):
            api.add(name, app=name[0], tier=tier)
        later, impatient = [api.names("a"), api.names("b", "tier=x")], api.names("c")
        answer.set_result(None)
        labels, answer = await api.asked.get()
        impatient.cancel()
        answer.set_result(None)
        assert labels == "app in (a,b,c)"
        assert await asyncio.gather(first, *later) == [["a1"], ["a1", "a2"], ["b1"]]
        assert api.asked.empty()

    asyncio.run(scenario())


def test_a_list_that_hangs_or_fails_does_not_stop_the_next():
    async def scenario():
        api = SlowApi()
        api.add("b1", app="b")
        first = api.names("a")
        _, hanging = await api.asked.get()
        second = api.names("b")
        (await api.asked.get())[1].set_result(None)
        assert await second == ["b1"]
        hanging.set_exception(error := ClusterError("gone"))
        assert await asyncio.gather(first, return_exceptions=True) == [error]

    asyncio.run(scenario())
