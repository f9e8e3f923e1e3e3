"""`tidegate rollout wait` and `status --watch` while the API server comes and goes."""

import asyncio

import pytest

from cluster.errors import ApiError, Forbidden, Unreachable
from tidegate.commands.rollout import status
from tidegate.commands.rollout import wait as module


def rollout(ready):
    condition = {"type": "Ready", "status": str(ready), "message": "as it stands"}
    return {"metadata": {"name": "web"}, "status": {"conditions": [condition]}}


@pytest.fixture
def wait(monkeypatch):
    def wait(*answers):
        """Returns the answers that it did not ask for."""
        left = list(answers)

        class Api:
            async def list(self, *_, **__):
                if isinstance(answer := left.pop(0), Exception):
                    raise answer
                return [answer]

        monkeypatch.setattr(module, "_POLL_SECONDS", 0)
        monkeypatch.setattr(module, "run", lambda work, *_: asyncio.run(work(Api(), "shop")))
        module.wait()
        return left

    return wait


@pytest.mark.parametrize("outage", [Unreachable("reset"), ApiError(503, {}), ApiError(429, {})])
def test_an_outage_neither_fails_nor_ends_the_wait(wait, outage):
    assert wait(rollout(False), outage, outage, rollout(True), "unread") == ["unread"]


@pytest.mark.parametrize("answers", [[Unreachable("refused")], [rollout(False), Forbidden(403, {})]])
def test_a_cluster_that_never_answered_or_that_refuses_is_reported(wait, answers):
    with pytest.raises(type(answers[-1])):
        wait(*answers, rollout(True))


def test_a_watched_status_outlasts_an_outage_but_not_a_refusal(monkeypatch):
    answers, seen = ["first", Unreachable("reset"), ApiError(503, {}), "second", Forbidden(403, {})], []

    async def look(*_):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    async def follow():
        async for each in status._looks(None, "shop", "web"):
            seen.append(each)

    monkeypatch.setattr(status, "_POLL_SECONDS", 0)
    monkeypatch.setattr(status, "_look", look)
    with pytest.raises(Forbidden):
        asyncio.run(follow())
    assert seen == ["first", "second"]
