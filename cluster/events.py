"""Tells of what the controller does: one log line, one Event, and whoever else listens."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from cluster.api import Api, Json
from cluster.backoff import backoff
from cluster.errors import ApiError, ClusterError
from cluster.resources import EVENTS
from rules.kube.timestamps import timestamp

# The API server forgets an Event after an hour, so a lasting trouble is told again before then.
_REPEAT_SECONDS = 1800
_LONGEST_MESSAGE = 1024
_TRIES = 5
log = structlog.get_logger()


@dataclass(frozen=True)
class Action:
    kind: str
    namespace: str
    name: str
    reason: str
    message: str
    warning: bool


class Recorder:
    """Events are sent in the background, so that a slow or refused one never holds up a reconciler."""

    def __init__(self, api: Api) -> None:
        self.listeners: list[Callable[[Action, Json], None]] = []
        # Whether a namespace is being deleted.
        self.is_going: Callable[[str], bool] = lambda _: False
        self._api = api
        self._unsent: deque[Json] = deque(maxlen=10_000)
        self._sender: asyncio.Task[None] | None = None
        self._told: dict[int, float] = {}

    def record(
        self,
        obj: Json,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        once: bool = False,
        announce: bool = False,
        **fields: object,
    ) -> None:
        """`obj` needs apiVersion, kind and metadata. `once` drops repeats; `announce` tells the listeners."""
        metadata = obj["metadata"]
        action = Action(
            obj["kind"], metadata.get("namespace", ""), metadata["name"], reason, message, warning
        )
        if once and self._is_repeat(hash((metadata.get("uid"), action))):
            return
        where = {"kind": action.kind, "namespace": action.namespace, "name": action.name}
        # Its objects go one by one, which alarms nobody. The API server takes no Event there either.
        is_expected = warning and self.is_going(action.namespace)
        tell = log.warning if warning and not is_expected else log.info
        tell("action", reason=reason, message=message, **where, **fields)
        if is_expected:
            return
        self._unsent.append(
            _event(action, {"apiVersion": obj["apiVersion"], "uid": metadata.get("uid"), **where})
        )
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        for listener in self.listeners if announce else ():
            listener(action, obj)

    async def flush(self) -> None:
        if self._sender:
            await self._sender

    def _is_repeat(self, what: int) -> bool:
        now = time.monotonic()
        while self._told and now - self._told[oldest := next(iter(self._told))] > _REPEAT_SECONDS:
            del self._told[oldest]
        if what in self._told:
            return True
        self._told[what] = now
        return False

    async def _send_all(self) -> None:
        while self._unsent:
            await self._send(self._unsent.popleft())

    async def _send(self, event: Json) -> None:
        for attempt in range(1, _TRIES + 1):
            try:
                await self._api.create(EVENTS, event)
            except ClusterError as error:
                refused = isinstance(error, ApiError) and error.code < 500
                if not refused and attempt < _TRIES:
                    await asyncio.sleep(backoff(attempt, 0.5, 5))
                    continue
                if not (
                    isinstance(error, ApiError) and (error.namespace_terminating or error.code in (404, 409))
                ):
                    log.warning("event not stored", reason=event["reason"], error=str(error))
            return


def _event(action: Action, involved: Json) -> Json:
    now = timestamp(datetime.now(UTC))
    return {
        # A fixed name makes a retry harmless.
        "metadata": {
            "name": f"{action.name[:200].rstrip('.-')}.{time.time_ns():x}",
            "namespace": action.namespace or "default",
        },
        "involvedObject": involved,
        "type": "Warning" if action.warning else "Normal",
        "reason": action.reason,
        "message": action.message[:_LONGEST_MESSAGE],
        "source": {"component": "tidegate"},
        "reportingComponent": "tidegate",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
