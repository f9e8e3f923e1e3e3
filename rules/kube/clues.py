"""Finding the few objects of a namespace that may bear on a workload, without reading all the others."""

from collections.abc import Mapping, Set
from typing import TypeAlias

Clues: TypeAlias = tuple[tuple[str, ...], ...]
"""An object is for whoever has all the words of one of its clues. A clue with no words is for everybody."""


def fits(clues: Clues, words: Set[str]) -> bool:
    return any(all(word in words for word in clue) for clue in clues)


def label_words(labels: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(f"{key}={value}" for key, value in labels.items())
