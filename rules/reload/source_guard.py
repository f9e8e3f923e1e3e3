"""What a write to a ConfigMap or Secret would do to the workloads that follow it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rules.config import names
from rules.config.hashing import HashKey
from rules.config.revision import compare, use_of
from rules.config.sources import Source
from rules.config.values import boolean
from rules.config.windows import opening_at
from rules.config.workload import Workload
from rules.kube.objects import Json, annotations_of
from rules.text import counted, listed, shortened


@dataclass(frozen=True)
class Impact:
    """`broken` workloads could start a pod before the write, and could not after it."""

    source: str
    after: Source | None
    rolled: list[Workload]
    broken: list[Workload]

    @property
    def rolls(self) -> str:
        labels = [
            _label(workload)
            + ("" if workload.intent.windows is None else " (once its reload window is open)")
            for workload in self.rolled
        ]
        return f"{self.source}: this will roll {counted(len(labels), 'workload')}: {listed(labels)}"

    @property
    def breaks(self) -> str:
        labels = [f"{_label(workload)}{self._lacks(workload)}" for workload in self.broken]
        what = "a required key" if self.after else "it"
        subject = f"{counted(len(labels), 'workload')} without {what}"
        return f"{self.source}: this leaves {subject}, so that new pods cannot start: {listed(labels)}"

    @property
    def refusal(self) -> str:
        how = "set" if self.after else "first set"
        return (
            f"{self.breaks}. Change the workloads first or, to go ahead, {how} the annotation "
            f'{names.GUARD}: "false" on {self.source}.'
        )

    def _lacks(self, workload: Workload) -> str:
        if self.after is None:
            return ""
        keys = workload.references[self.source].required_keys - self.after.digests.keys()
        return f" ({shortened(', '.join(sorted(keys)), 100)})"


def impact_of(
    source: str, before: Source | None, after: Source | None, workloads: Iterable[Workload], key: HashKey
) -> Impact:
    rolled, broken = [], []
    for workload in workloads:
        required = workload.references.get(source)
        if required and required.is_met_by(before) and not required.is_met_by(after):
            if not isinstance(use_of(workload, source, before, was_followed=True), str):
                broken.append(workload)
            continue
        was, now = (
            compare(workload, {source: content}, workload.key_among(key)) for content in (before, after)
        )
        if source in now.changed and was.current.get(source) != now.current[source]:
            rolled.append(workload)
    return Impact(source, after, rolled, broken)


def awaiting(
    source: str,
    before: Source | None,
    after: Source | None,
    workloads: Sequence[Workload],
    key: HashKey,
    now: float,
) -> list[Workload]:
    """Those that a deploy tool must not judge yet: they are about to roll, or they lacked the source."""
    rolled = impact_of(source, before, after, workloads, key).rolled
    mended = [
        workload
        for workload in workloads
        if (use := workload.references.get(source)) and use.is_met_by(after) and not use.is_met_by(before)
    ]
    return mended + [
        each for each in rolled if each not in mended and opening_at(now, each.intent.windows).is_open
    ]


def is_guarded(source: Json) -> bool:
    return boolean(annotations_of(source).get(names.GUARD, "")) is not False


def _label(workload: Workload) -> str:
    return f"{workload.kind.name} {workload.name}"
