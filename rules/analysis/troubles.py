"""What has befallen one pod lately, as far as its own status tells."""

import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Final, NamedTuple

from rules.kube.containers import sidecars
from rules.kube.objects import Json, dig, mapping_at, mappings_at, name_of
from rules.kube.pods import has_ended, is_oom_kill

REPEATEDLY: Final = 3
_DEFAULT_GRACE_SECONDS: Final = 30
# An image may be pushed, or a Secret made, a moment after the apply.
_LATE_SECONDS: Final = 60
_NO_IMAGE: Final = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_REGISTRY_FAULT: Final = re.compile(r"timeout|deadline|too ?many|QPS|connection|EOF|\b50[0-4] ", re.I)
# The kubelet's words for a pod over a limit of its own, and for one over its request on a node in need.
_OVER_LIMIT: Final = re.compile(r"EmptyDir volume|ephemeral (local )?storage (usage exceeds|limit)", re.I)
_OVER_REQUEST: Final = re.compile(r"low on resource.* was using ")


class Trouble(NamedTuple):
    # Troubles are alike if they have one kind.
    kind: str
    text: str
    last: datetime
    times: int = 1
    # How often the new pods must have it to be blamed, if no stable pod does.
    least: int = 1


def lasting_statuses(pod: Json) -> list[Json]:
    """An init container may fail until what it waits for is there, so only sidecars count among those."""
    lasting = {one.get("name") for one in sidecars(pod)}
    started = mappings_at(pod, "status", "initContainerStatuses")
    return mappings_at(pod, "status", "containerStatuses") + [c for c in started if c.get("name") in lasting]


def troubles_of(pod: Json, start: datetime, now: datetime) -> Iterator[Trouble]:
    """The last of each kind, however old, with how often it has come since `start`: at least once."""
    return _eviction(pod, now) if has_ended(pod) else _crashes(pod, start, now)


def failures_to_start(pod: Json, now: datetime) -> Iterator[Trouble]:
    """Those that time will not mend, unlike a slow pull or a registry that is down."""
    if (now - time_at(mapping_at(pod, "status"), "startTime", now)).total_seconds() < _LATE_SECONDS:
        return
    for key in ("initContainerStatuses", "containerStatuses"):
        for container in mappings_at(pod, "status", key):
            name, waiting = container.get("name"), mapping_at(container, "state", "waiting")
            reason, message = waiting.get("reason"), waiting.get("message", "")
            if reason in _NO_IMAGE and not _REGISTRY_FAULT.search(message):
                what = "cannot get its image"
            elif reason == "CreateContainerConfigError":
                what = "cannot get its config"
            else:
                continue
            yield Trouble(f"{name} {what}", f"container {name} of pod {name_of(pod)} {what} ({reason})", now)


def time_at(obj: Json, key: str, default: datetime) -> datetime:
    return datetime.fromisoformat(obj[key]) if obj.get(key) else default


def _eviction(pod: Json, now: datetime) -> Iterator[Trouble]:
    if dig(pod, "status", "reason") != "Evicted":
        return
    message, created = dig(pod, "status", "message") or "", time_at(pod["metadata"], "creationTimestamp", now)
    changes = (
        time_at(one, "lastTransitionTime", created) for one in mappings_at(pod, "status", "conditions")
    )
    text, last = f"pod {name_of(pod)} was evicted ({message.strip(' .')})", max(changes, default=created)
    if _OVER_LIMIT.search(message):
        yield Trouble("evicted for a limit", text, last)
    elif _OVER_REQUEST.search(message):
        # Once, a neighbour may have filled the node.
        yield Trouble("evicted for its use", text, last, least=REPEATEDLY)


def _crashes(pod: Json, start: datetime, now: datetime) -> Iterator[Trouble]:
    grace = timedelta(
        seconds=mapping_at(pod, "spec").get("terminationGracePeriodSeconds", _DEFAULT_GRACE_SECONDS)
    )
    for container in lasting_statuses(pod):
        end, times = mapping_at(container, "state", "terminated"), container.get("restartCount", 0)
        # The kubelet marks a pod that it stops only once its last container has. Until then, or until a
        # restart, an exit may be the answer to a node's shutdown.
        if end and (is_oom_kill(end) or now - time_at(end, "finishedAt", now) > grace):
            times += 1
        else:
            end = mapping_at(container, "lastState", "terminated")
            times += bool(dig(container, "state", "waiting"))
        # A node's restart ends its containers for an unknown reason.
        if not end or end.get("reason") in ("Unknown", "ContainerStatusUnknown"):
            continue
        last, created = time_at(end, "finishedAt", now), time_at(pod["metadata"], "creationTimestamp", start)
        if created < start:
            # The count is of its whole life. Earlier runs are taken to have lasted as long as the last.
            run = max((last - time_at(end, "startedAt", last)).total_seconds(), 1)
            times = min(times, math.ceil((last - start).total_seconds() / run))
        name = container.get("name")
        how = "was OOM-killed" if is_oom_kill(end) else f"exited with status {end.get('exitCode')}"
        yield Trouble(f"{name} {how}", f"container {name} of pod {name_of(pod)} {how}", last, max(times, 1))
