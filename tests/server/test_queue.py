"""Which failures of a reconciler are worth a warning."""

import asyncio

import pytest
from structlog.testing import CapturingLogger

from cluster import queue as module
from cluster.errors import error_for

TERMINATING = {"details": {"causes": [{"reason": "NamespaceTerminating"}]}}


@pytest.mark.parametrize(
    ("error", "warnings"),
    [(error_for(403, TERMINATING), 0), (error_for(404, {}), 2), (error_for(403, {}), 5)],
)
def test_a_race_with_a_deletion_is_tried_again_in_silence_and_a_lasting_fault_is_not(
    monkeypatch, error, warnings
):
    monkeypatch.setattr(module, "log", log := CapturingLogger())
    monkeypatch.setattr(module, "backoff", lambda *_: 0)

    async def run():
        errors, done = [error] * 5, asyncio.Event()

        async def reconcile(_key):
            if errors:
                raise errors.pop()
            done.set()

        queue = module.WorkQueue("test", reconcile)
        queue.add("key")
        running = asyncio.create_task(queue.run())
        await done.wait()
        running.cancel()

    asyncio.run(run())
    assert len(log.calls) == warnings
