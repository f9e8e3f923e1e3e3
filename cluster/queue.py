"""Runs a reconciler once per key at a time, merging duplicates and backing off failures."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

import structlog
from prometheus_client import Counter, Gauge

from cluster.backoff import backoff
from cluster.errors import ApiError, ClusterError, Conflict, NotFound

K = TypeVar("K", bound=Hashable)

_DEPTH = Gauge("tidegate_queue_depth", "Keys that are due and wait for a worker.", ["queue"])
_RECONCILES = Counter("tidegate_reconciles_total", "Reconciler runs by result.", ["queue", "result"])
# An object that has just gone is soon gone from the cache too.
_TRIES_FOR_THE_CACHE = 3
log = structlog.get_logger()


class WorkQueue(Generic[K]):
    """`reconcile(key)` returns None when it is done, or the seconds after which to run it again.

    Keys gather while the queue is not running, and `run` can be cancelled and called again.
    """

    def __init__(
        self, name: str, reconcile: Callable[[K], Awaitable[float | None]], *, workers: int = 4
    ) -> None:
        self._name = name
        self._reconcile = reconcile
        self._workers = workers
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._due: set[K] = set()
        self._running: set[K] = set()
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._failures: dict[K, int] = {}
        _DEPTH.labels(name).set_function(lambda: len(self._due))

    def add(self, key: K, after: float = 0) -> None:
        """Of several times asked for one key, the earliest wins."""
        loop = asyncio.get_running_loop()
        when = loop.time() + after
        if key in self._timers:
            if after > 0 and self._timers[key][0] <= when:
                return
            self._timers.pop(key)[1].cancel()
        if after > 0:
            self._timers[key] = when, loop.call_later(after, self.add, key)
        elif key not in self._due:
            self._due.add(key)
            if key not in self._running:
                self._ready.put_nowait(key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(self._workers):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            self._due.discard(key)
            self._running.add(key)
            try:
                if (again := await self._attempt(key)) is not None:
                    self.add(key, again)
            except asyncio.CancelledError:
                self._due.add(key)
                raise
            finally:
                self._running.discard(key)
                if key in self._due:
                    self._ready.put_nowait(key)
            # A reconciler that never waits must not keep admissions from the event loop.
            await asyncio.sleep(0)

    async def _attempt(self, key: K) -> float | None:
        try:
            again = await self._reconcile(key)
        except ClusterError as error:
            result = "conflict" if _is_race(error, self._failures.get(key, 0)) else "error"
            if result == "error":
                log.warning("reconcile failed", queue=self._name, key=key, error=str(error))
        except Exception:
            result = "error"
            log.exception("reconcile failed", queue=self._name, key=key)
        else:
            _RECONCILES.labels(self._name, "ok").inc()
            self._failures.pop(key, None)
            return again
        _RECONCILES.labels(self._name, result).inc()
        self._failures[key] = self._failures.get(key, 0) + 1
        return backoff(self._failures[key], 0.05, 60)


def _is_race(error: ClusterError, failures: int) -> bool:
    """Whether somebody else has changed or deleted something first."""
    if isinstance(error, NotFound):
        return failures < _TRIES_FOR_THE_CACHE
    return isinstance(error, Conflict) or (isinstance(error, ApiError) and error.namespace_terminating)
