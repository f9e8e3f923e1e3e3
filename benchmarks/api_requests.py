"""A contender's requests, as the API server's audit log has them."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from rules.kube.objects import Json, dig

POLICY = Path(__file__).with_name("requests-policy.yaml")
_READS = ("get", "list", "watch")


@dataclass(frozen=True)
class Requests:
    """Counts by verb and resource."""

    counts: Counter[tuple[str, str]]
    # Before it opens a quiet watch again, Tidegate asks whether etcd was restored.
    version_checks: int = 0

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def reads(self) -> int:
        return sum(count for (verb, _), count in self.counts.items() if verb in _READS)

    def described(self, divisor: float = 1) -> str:
        parts = [f"{count / divisor:.3g} {verb} {what}" for (verb, what), count in self.counts.most_common()]
        upkeep = f" (and {self.version_checks / divisor:.3g} to reopen quiet watches)"
        return (", ".join(parts) or "none") + (upkeep if self.version_checks else "")


class RequestLog:
    """Leaves out what a process asks whatever it does: its Lease, discovery, and opening a watch again."""

    def __init__(self, audit_log: Path) -> None:
        self._path = audit_log
        self._offset = 0
        self._watches: set[str] = set()

    def take(self) -> Requests:
        """The requests since the last call."""
        with self._path.open("rb") as log:
            log.seek(self._offset)
            *lines, unfinished = log.read().split(b"\n")
            self._offset = log.tell() - len(unfinished)
        events = list(filter(self._counts, map(json.loads, lines)))
        others = [event for event in events if not _is_version_check(event)]
        counts = Counter((event["verb"], _resource(event)) for event in others)
        return Requests(counts, len(events) - len(others))

    def _counts(self, event: Json) -> bool:
        if event["verb"] != "watch":
            return _resource(event) not in ("leases", "discovery")
        url = urlsplit(event["requestURI"])
        query = parse_qs(url.query)
        watch = f"{url.path} {query.get('labelSelector')} {query.get('fieldSelector')}"
        is_new = watch not in self._watches
        self._watches.add(watch)
        return is_new


def _is_version_check(event: Json) -> bool:
    query = parse_qs(urlsplit(event["requestURI"]).query)
    return event["verb"] == "list" and query.get("limit") == ["1"] and "continue" not in query


def _resource(event: Json) -> str:
    parts = dig(event, "objectRef", "resource"), dig(event, "objectRef", "subresource")
    return "/".join(filter(None, parts)) or "discovery"
