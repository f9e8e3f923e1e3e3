"""A store whose objects are found by their clues. In a large namespace, a list would decode them all."""

from collections.abc import Callable, Iterable, Set
from typing import Any

from cluster.api import Json
from cluster.resources import Resource
from cluster.store import Entry, Store, Topic
from cluster.watch import Key, Watches, key_of
from rules.kube.clues import Clues, fits

_EVERYBODY = ""


def topics_of_words(namespace: str, words: Iterable[str]) -> list[Topic]:
    """No label has an empty key."""
    return [(namespace, "", word) for word in (_EVERYBODY, *words)]


def _topics(namespace: str, clues: Iterable[tuple[str, ...]]) -> list[Topic]:
    return [(namespace, "", word) for clue in clues for word in clue or [_EVERYBODY]]


class CluedStore(Store[Clues]):
    def __init__(
        self, watches: Watches, resource: Resource, *, clues: Callable[[Json], Clues], **options: Any
    ) -> None:
        super().__init__(watches, resource, facts=clues, **options)
        # Of the versions that the watch has yet to bring.
        self._coming: dict[Key, Clues] = {}
        self.index("clue", lambda key, entry: _topics(key[0], entry.facts))
        self.subscribe(self._on_new_clues)

    def keys_for(self, namespace: str, words: Set[str]) -> list[Key]:
        self._coming = {key: clues for key, clues in self._coming.items() if key in self._expected}
        near = {key for topic in topics_of_words(namespace, words) for key in self.keys_by("clue", topic)}
        found = [(key, self.items[key].facts) for key in near] + list(self._coming.items())
        return sorted({key for key, clues in found if key[0] == namespace and fits(clues, words)})

    def saw(self, obj: Json) -> None:
        super().saw(obj)
        if key_of(obj) in self._expected:
            self._coming[key_of(obj)] = self._facts(obj)

    def _on_new_clues(self, key: Key, old: Entry[Clues] | None, new: Entry[Clues] | None) -> None:
        """Whoever has found the object follows it by its name."""
        if key not in self._expected:
            self._coming.pop(key, None)
        for topic in _topics(key[0], set(new.facts if new else ()).difference(old.facts if old else ())):
            for wake in list(self.readers.get(topic)):
                wake()
