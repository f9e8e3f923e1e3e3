"""From a value, such as a source or a label, to the keys of the objects that have it."""

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Index(Generic[K]):
    def __init__(self) -> None:
        # Most values lead to one key, which needs no set of 216 bytes around it.
        self._keys: dict[Hashable, K | set[K]] = {}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def get(self, value: Hashable) -> Collection[K]:
        keys = self._keys.get(value)
        return () if keys is None else keys if isinstance(keys, set) else (keys,)

    def add(self, value: Hashable, key: K) -> None:
        if isinstance(keys := self._keys.setdefault(value, key), set):
            keys.add(key)
        elif keys != key:
            self._keys[value] = {keys, key}

    def remove(self, value: Hashable, key: K) -> None:
        keys = self.get(value)
        if isinstance(keys, set):
            keys.discard(key)
            if len(keys) == 1:
                (self._keys[value],) = keys
        elif key in keys:
            del self._keys[value]
