"""The two kinds of metric source, each as one measurement of one check sees it."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, TypeAlias, TypeVar

from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.proxies import Proxies
from controller.rollouts.analysis.sources import Sources
from rules.analysis import comparison, endpoints
from rules.analysis.endpoints import Endpoint
from rules.analysis.exposition import Reading, Series, counts_between, tally_of
from rules.analysis.presets import selection_of
from rules.analysis.subject import Side, Subject
from rules.api.analysis import Answer, Compare, Counts
from rules.text import counted, shortened

T = TypeVar("T")
# A check's last scrapes, by side and time. A restart loses them, and with them one interval.
Ledger: TypeAlias = dict[tuple[str, datetime], Reading]
_LONGEST_SHOWN = 2000


class NoProxy(SourceUnavailable):
    """None of its pods was found, so it may not be the one in use."""


class MetricSource(Protocol):
    async def counts(self, side: Side, start: datetime | None, end: datetime) -> Counts | None:
        """The requests between two times; with no start, all so far. None if that cannot be told."""


@dataclass
class Prometheus:
    sources: Sources
    subject: Subject
    answers: list[Answer]
    compare: Compare = field(default_factory=Compare)

    async def counts(self, side: Side, start: datetime | None, end: datetime) -> Counts | None:
        queries = comparison.queries_of(self.compare, self.subject, side)
        after = comparison.counts_of(*await all_of(self._ask(query, side, end) for query in queries))
        return comparison.increase(await self.counts(side, None, start), after) if start else after

    async def values(self, query: str, side: Side) -> list[float]:
        """The present value of each series."""
        return await self._ask(query, side, self.subject.now)

    async def _ask(self, query: str, side: Side, time: datetime) -> list[float]:
        asking = self.sources.query(self.subject.check.source_name, query, time)
        return await answered(self.answers if time == self.subject.now else [], side, query, asking)


async def answered(
    answers: list[Answer], side: Side, query: str, asking: Awaitable[list[float]]
) -> list[float]:
    """Keeps the query and its values for `tidegate rollout check`."""
    answers.append(
        answer := Answer(side=side.name, query=shortened(query, _LONGEST_SHOWN), value="no answer")
    )
    values = await asking
    answer.value = shortened(", ".join(f"{value:.10g}" for value in values), 200) or "no series"
    return values


@dataclass
class Scraped:
    """A scrape gives only the present. So `end` is now, and `start` the `end` of an earlier call."""

    proxies: Proxies
    subject: Subject
    answers: list[Answer]
    compare: Compare
    ledger: Ledger
    # Both sides are counted from the same scrape.
    _scrapes: dict[Endpoint, dict[str, Series] | SourceUnavailable] = field(default_factory=dict)

    @property
    def proxy(self) -> str:
        return self.compare.preset.rpartition("-")[0]

    async def counts(self, side: Side, start: datetime | None, end: datetime) -> Counts | None:
        selection = selection_of(self.compare, self.subject, side)
        reading = {
            endpoint.uid or endpoint.url: tally_of(series, selection, endpoint.pod)
            for endpoint, series in (await self._scraped(side)).items()
        }
        if selection.part_is_good and any(one.whole and not one.part for one in reading.values()):
            raise SourceUnavailable(f"{self.proxy} has no bucket for that time; set slowerThan to one it has")
        for key in [key for key in self.ledger if key[0] == side.name and key[1] != start]:
            del self.ledger[key]
        self.ledger[side.name, end] = reading
        if start and (side.name, start) not in self.ledger:
            return None
        before = self.ledger[side.name, start] if start else None
        counts = counts_between(before, reading, part_is_good=selection.part_is_good)
        asked = f"{counted(len(reading), 'endpoint')} of {self.proxy}: {{{selection.whole[0]}}}"
        value = comparison.figures(counts)
        self.answers.append(Answer(side=side.name, query=shortened(asked, _LONGEST_SHOWN), value=value))
        return counts

    async def _scraped(self, side: Side) -> dict[Endpoint, dict[str, Series]]:
        """Without the pods that do not answer, as long as one does."""
        proxy, words = self.proxy, endpoints.words_of(self.proxy, self.subject)
        if proxy == "istio":
            found = endpoints.sidecars_of(side)
            if not found and (side.pods or not endpoints.sidecars_of(self.subject.canary)):
                raise NoProxy(
                    "the pods have no Istio sidecar to read; name a Prometheus with --metric-sources"
                )
        elif not (found := endpoints.serving(await self.proxies.endpoints(proxy), self.subject)):
            raise NoProxy(f"no pod of {proxy} was found; name its endpoint with --proxy-metrics={proxy}=URL")

        async def scrape(endpoint: Endpoint) -> None:
            try:
                self._scrapes[endpoint] = await self.proxies.series(proxy, endpoint, words)
            except SourceUnavailable as error:
                self._scrapes[endpoint] = error

        await all_of(scrape(one) for one in found if one not in self._scrapes)
        read = {one: series for one in found if isinstance(series := self._scrapes[one], dict)}
        if found and not read:
            raise SourceUnavailable(str(self._scrapes[found[0]]))
        return read


async def all_of(requests: Iterable[Awaitable[T]]) -> list[T]:
    """Raises the first error only when all have ended, so that none is left running."""
    results: list[T] = []
    for result in await asyncio.gather(*requests, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
