"""An informer of whole objects, which knows when it is behind.

It keeps the version of every object, and the content only of those that somebody wants.
"""

import asyncio
import time
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec

from cluster.api import Json
from cluster.index import Index
from cluster.informer import Informer, is_set_by
from cluster.resources import Resource
from cluster.watch import Key, Selection, Watches, key_of
from rules.kube.objects import is_deleted, labels_of, mappings_at
from rules.kube.selectors import selects

F = TypeVar("F")
# A namespace, alone or with a name, or with a label and its value.
Topic: TypeAlias = tuple[str, ...]

# How long a reader waits for a watch, before it asks the API server instead.
_PATIENCE_SECONDS = 3.0
FIRST_LIST_SECONDS = 10.0
# By then a silent watch has been made anew, so a change that has not come was never stored.
_EXPECTED_SECONDS = 90.0


def version_of(obj: Json) -> int:
    """Within one kind, a higher resource version is a later one."""
    return int(obj["metadata"].get("resourceVersion") or 0)


@dataclass(slots=True)
class Entry(Generic[F]):
    version: int
    generation: int
    labels: Mapping[str, str] = field(compare=False)
    facts: F = field(compare=False)
    # Compressed JSON is a twentieth of the decoded object, and gives each reader a copy of its own.
    content: bytes = field(compare=False, default=b"")

    def keep(self, obj: Json) -> None:
        self.content = zlib.compress(msgspec.json.encode(obj), 1)

    def read(self) -> Json:
        obj: Json = msgspec.json.decode(zlib.decompress(self.content))
        return obj


@dataclass
class _Expected:
    version: int
    labels: Mapping[str, str]
    since: float = field(default_factory=time.monotonic)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)


def _no_facts(_: Json) -> Any:
    return None


class Store(Informer[Entry[F]]):
    """`labels` are the label keys by which objects can be selected, or None for all.

    An object with one of those named keys is always kept, and so is any other while there are no more than
    `keeps_up_to`. With `only`, the watch is limited to objects that have that label. `facts` is kept of each
    object, for `indexes`.
    """

    def __init__(
        self,
        watches: Watches,
        resource: Resource,
        *,
        namespace: str = "",
        labels: Collection[str] | None = (),
        only: str = "",
        keeps_up_to: float = 0,
        facts: Callable[[Json], F] = _no_facts,
        indexes: Mapping[str, Callable[[Entry[F]], Iterable[Hashable]]] = {},
    ) -> None:
        super().__init__(watches, Selection(resource, namespace, only), self._entry, indexes, optional=True)
        self.namespace, self.only = namespace, only
        # Who is told of a change to each topic.
        self.readers = Index[Callable[[], None]]()
        self._labels, self._keeps_up_to, self._facts = labels, keeps_up_to, facts
        self._arrivals = 0
        self._expected: dict[Key, _Expected] = {}
        self.index("topic", _topics)
        self.subscribe(self._on_change)

    def stop(self) -> None:
        """A standby holds nothing, and hears of every object again when it leads."""
        super().stop()
        for key, entry in list(self.items.items()):
            self._store(key, entry, None)
        self._arrivals, self._expected = 0, {}

    def can_select(self, selector: Json) -> bool:
        terms = mappings_at(selector, "matchExpressions")
        if self.only and not any(term["key"] == self.only and term["operator"] == "In" for term in terms):
            return False
        return self._labels is None or all(term["key"] in self._labels for term in terms)

    def topics_for(self, namespace: str, selector: Json) -> list[Topic]:
        """The smallest topics that hold every object which the selector matches."""
        choices: list[list[Topic]] = [
            [(namespace, term["key"], value) for value in term["values"]]
            for term in mappings_at(selector, "matchExpressions")
            if term["operator"] == "In"
        ]
        if len(choices) == 1:
            return choices[0]
        return min(
            choices,
            key=lambda topics: sum(len(self._members(topic)) for topic in topics),
            default=[(namespace,)],
        )

    async def find(self, key: Key) -> list[Json] | None:
        """The object in a list, or an empty list. None if only the API server can tell."""
        if not await self._has_caught_up(key[0], lambda other, _labels: other == key):
            return None
        return _contents([entry] if (entry := self.get(key)) else [])

    async def select(self, namespace: str, selector: Json) -> list[Json] | None:
        """None if only the API server can tell."""
        if not await self._has_caught_up(
            namespace, lambda key, labels: key[0] == namespace and selects(selector, labels)
        ):
            return None
        if not self.items:
            return []
        keys = {key for topic in self.topics_for(namespace, selector) for key in self._members(topic)}
        entries = (self.items[key] for key in sorted(keys))
        return _contents([entry for entry in entries if selects(selector, entry.labels)])

    def saw(self, obj: Json) -> None:
        """The API server has answered with this object, so no reader may get an older one."""
        entry = self.get(key_of(obj))
        if entry and entry.version == version_of(obj) and not entry.content:
            entry.keep(obj)
        elif entry or not is_deleted(obj):
            self.expect(key_of(obj), version_of(obj), labels_of(obj))

    def expect(self, key: Key, version: int, labels: Mapping[str, str]) -> None:
        """Until the object has this version or is deleted, it is not read from here."""
        entry, earlier = self.get(key), self._expected.get(key)
        if (entry and entry.version >= version) or (self.only and self.only not in labels):
            return
        if earlier:
            earlier.version = max(earlier.version, version)
        else:
            self._expected[key] = _Expected(version, labels)

    async def _has_caught_up(self, namespace: str, matters: Callable[[Key, Mapping[str, str]], bool]) -> bool:
        if not await self.has_listed(namespace, FIRST_LIST_SECONDS):
            return False
        for key, expected in list(self._expected.items()):
            entry = self.get(key)
            if time.monotonic() > expected.since + _EXPECTED_SECONDS:
                self._expected.pop(key, None)
                continue
            is_read = matters(key, expected.labels) or (entry and matters(key, entry.labels))
            if is_read and not await is_set_by(expected.arrived, expected.since + _PATIENCE_SECONDS):
                return False
        return True

    def _members(self, topic: Topic) -> Collection[Key]:
        return self._indexes["topic"][1].get(topic)

    def _entry(self, obj: Json) -> Entry[F]:
        labels = labels_of(obj)
        if self._labels is not None:
            labels = {key: labels[key] for key in self._labels if key in labels} or _NO_LABELS
        entry = Entry(version_of(obj), obj["metadata"].get("generation", 0), labels, self._facts(obj))
        key, is_marked = key_of(obj), bool(self._labels and labels)
        # The informer holds nothing until its first list has ended.
        self._arrivals += 1
        count = len(self.items) if self.synced.is_set() else self._arrivals - 1
        if (
            count < self._keeps_up_to
            or is_marked
            or any(self.readers.get(topic) for topic in (key, *_topics(key, entry)))
        ):
            entry.keep(obj)
        return entry

    def _on_change(self, key: Key, old: Entry[F] | None, new: Entry[F] | None) -> None:
        # A version goes back only when etcd is restored, and then the one that was expected never comes.
        if (expected := self._expected.get(key)) and not (
            new and (old.version if old else 0) <= new.version < expected.version
        ):
            self._expected.pop(key).arrived.set()
        topics = {key, *_topics(key, old), *_topics(key, new)}
        if old and new and old.generation == new.generation:
            # Every status in a namespace would otherwise wake everyone who lists it.
            topics.discard((key[0],))
        for wake in {wake for topic in topics for wake in self.readers.get(topic)}:
            wake()


_NO_LABELS: dict[str, str] = {}


def _topics(key: Key, entry: Entry[Any] | None) -> Iterator[Topic]:
    if entry:
        yield (key[0],)
        yield from ((key[0], *label) for label in entry.labels.items())


def _contents(entries: list[Entry[Any]]) -> list[Json] | None:
    return [entry.read() for entry in entries] if all(entry.content for entry in entries) else None
