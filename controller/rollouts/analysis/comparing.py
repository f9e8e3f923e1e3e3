"""Measures a compare check: chooses the proxy and the source, and reads both sides' counters."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.metrics import Ledger, MetricSource, NoProxy, Prometheus, Scraped, all_of
from controller.rollouts.analysis.proxies import Proxies
from rules.analysis import comparison, lacks
from rules.analysis.presets import proxies_of
from rules.analysis.subject import Side
from rules.api.analysis import DEFAULT_SOURCE, CheckStatus, Compare, Comparison, Counters, Counts, Verdict
from rules.kube.objects import name_of
from rules.marks import digest
from rules.release.status.verdicts import with_verdict

_TRIAL_WINDOW = timedelta(minutes=5)
_NO_PROXY = "no proxy that Tidegate reads leads to these pods"


@dataclass
class _Way:
    compare: Compare
    source: MetricSource

    @property
    def proxy(self) -> str:
        return self.compare.preset.rpartition("-")[0]

    @property
    def is_scraped(self) -> bool:
        return isinstance(self.source, Scraped)


class Comparing:
    def __init__(
        self, prometheus: Prometheus, proxies: Proxies | None, ledger: Ledger, compare: Compare
    ) -> None:
        subject = self._subject = prometheus.subject
        check, compares = subject.check, [compare]
        if check.is_auto:
            what = compare.preset.rpartition("-")[2]
            compares = [replace(compare, preset=f"{name}-{what}") for name in proxies_of(subject)]
        self._ways = [_Way(one, dataclasses.replace(prometheus, compare=one)) for one in compares]
        if proxies and check.can_scrape:
            own = [_Way(one, Scraped(proxies, subject, prometheus.answers, one, ledger)) for one in compares]
            if not prometheus.sources.has(DEFAULT_SOURCE):
                self._ways = own
            elif check.is_auto:
                # Prometheus learns of a request only at its next scrape, and may not scrape this proxy.
                self._ways = [*own, *self._ways]

    async def measured(self, state: CheckStatus) -> CheckStatus:
        subject = self._subject
        if not self._ways:
            return with_verdict(lacks.with_lack(state, "", subject.now), Verdict.SKIPPED, _NO_PROXY)
        way, known = await self._chosen(state.comparison or Comparison())
        if known.earlier is None and (way.is_scraped or subject.canary_is_exposed):
            # By now stable's series may hold the new pods' requests too, so the earliest time is asked for.
            began = None if way.is_scraped else subject.release and subject.release.start_time
            known = replace(
                known, earlier=await way.source.counts(subject.stable, None, began or subject.now)
            )
        if not subject.canary_is_exposed:
            # What fails while no new pod serves is not theirs.
            known = replace(known, counters=None if way.is_scraped else known.counters)
            return with_verdict(replace(state, comparison=known), Verdict.PENDING, comparison.UNEXPOSED)
        state, before, key = replace(state, comparison=known), known.counters, self._key(way)
        is_changed = not before or before.queries != key
        if is_changed and comparison.is_positional(way.compare):
            return lacks.settled(comparison.begun(state, subject, key), subject)
        if is_changed and before and self._minds_pods(way):
            return lacks.settled(comparison.begun(state, subject, key, "the pods have"), subject)
        if way.is_scraped:
            before = None if is_changed else before
            before, after = await self._scraped(way, before)
        else:
            after = await self._counters(way, subject.now)
            if is_changed and before and before.time:
                # Pods have come or gone, so the interval's start is read again for the present ones.
                before = await self._counters(way, before.time)
        state = comparison.judged(state, way.compare, subject, before, after)
        # A mesh also counts the callers that no route steers.
        is_parted = way.proxy not in ("", "istio") and not comparison.is_shared(way.compare, subject)
        step = subject.release and subject.release.routed
        after = replace(after, queries=digest([after.queries, step]))
        return lacks.after_reading(state, subject, after, is_parted=is_parted)

    async def once(self, state: CheckStatus) -> CheckStatus:
        subject, release = self._subject, self._subject.release
        if not self._ways:
            return with_verdict(state, Verdict.SKIPPED, _NO_PROXY)
        way, _ = await self._chosen(Comparison())
        after = await self._counters(way, subject.now)
        if way.is_scraped:
            if release and (comparison.is_shared(way.compare, subject) or subject.stable_is_idle):
                served = (after.stable or Counts()) + (after.canary or Counts())
                message = f"both sides {comparison.figures(served)}"
                verdict = Verdict.PASSING if served.total else Verdict.NO_DATA
            else:
                verdict, message = comparison.judged_once(way.compare, subject, Counters(), after)
            return with_verdict(state, verdict, f"since {way.proxy}'s counters began, {message}")
        start = subject.now - _TRIAL_WINDOW
        if release:
            began = release.task_start_time if comparison.is_positional(way.compare) else release.start_time
            start = max(start, began or start)
        verdict, message = comparison.judged_once(
            way.compare, subject, await self._counters(way, start), after
        )
        return with_verdict(state, verdict, f"in the last {subject.since(start):.0f}s, {message}")

    async def _chosen(self, known: Comparison) -> tuple[_Way, Comparison]:
        """The first that has counted a request to these pods is kept for the release."""
        for way in self._ways:
            if (way.proxy, way.is_scraped) == (known.proxy, known.scraped) or len(self._ways) == 1:
                return way, replace(known, proxy=way.proxy, scraped=way.is_scraped)
        idle, errors, unread = list[_Way](), list[SourceUnavailable](), list[SourceUnavailable]()
        for way in self._ways:
            try:
                # On a ledger of its own, since an interval may be open.
                trial = (
                    dataclasses.replace(way.source, ledger={})
                    if isinstance(way.source, Scraped)
                    else way.source
                )
                counts = [await trial.counts(side, None, self._subject.now) for side in self._sides(way)]
            except SourceUnavailable as error:
                errors.append(error)
                unread += [error] if way.is_scraped and not isinstance(error, NoProxy) else []
                continue
            if any(one and one.total for one in counts):
                return way, replace(known, proxy=way.proxy, scraped=way.is_scraped)
            idle.append(way)
        # One that cannot be read may be the one that has the requests.
        if unread:
            raise unread[0]
        if not idle:
            raise SourceUnavailable("; or ".join(dict.fromkeys(map(str, errors))))
        return idle[0], known

    def _sides(self, way: _Way) -> list[Side]:
        """Where both sides have the same series, these are counted once, as stable's."""
        subject, sides = self._subject, [self._subject.stable, self._subject.canary]
        stable, canary = (comparison.queries_of(way.compare, subject, side) for side in sides)
        has_one_service = subject.services and way.proxy not in ("", "istio")
        return sides[:1] if stable == canary or has_one_service or not subject.release else sides

    def _minds_pods(self, way: _Way) -> bool:
        """A pod that stops may drop requests. Read this often, a roll would look like a lasting fault."""
        is_quick = way.is_scraped or self._subject.check.is_auto
        return is_quick and comparison.is_shared(way.compare, self._subject)

    def _key(self, way: _Way) -> str:
        subject = self._subject
        queries = [comparison.queries_of(way.compare, subject, side) for side in self._sides(way)]
        pods = (
            sorted(map(name_of, (*subject.canary.pods, *subject.stable.pods)))
            if self._minds_pods(way)
            else []
        )
        return digest([*queries, subject.stable_is_idle, *pods, *["scraped"] * way.is_scraped])

    async def _counters(self, way: _Way, time: datetime) -> Counters:
        stable, *canary = await all_of(way.source.counts(side, None, time) for side in self._sides(way))
        return Counters(queries=self._key(way), time=time, canary=next(iter(canary), None), stable=stable)

    async def _scraped(self, way: _Way, before: Counters | None) -> tuple[Counters | None, Counters]:
        """Counters that go on from `before` and never fall, whatever becomes of the proxy's pods."""
        now, start = self._subject.now, before.time if before else None
        after, sides = Counters(queries=self._key(way), time=now), self._sides(way)
        counts = [await way.source.counts(side, start, now) for side in sides]
        if not (start and all(counts)):
            before = None
        for side, more in zip(sides, counts, strict=True):
            total = (getattr(before, side.name) or Counts()) + more if before and more else Counts()
            setattr(after, side.name, total)
        return before, after
