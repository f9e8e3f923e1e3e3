"""Sends a probe check's requests: only GET, only to the workload's own pods, and no further."""

import asyncio

import aiohttp
from msgspec.structs import replace

from controller.rollouts.analysis.errors import SourceUnavailable
from rules.analysis import probes
from rules.analysis.comparison import UNEXPOSED
from rules.analysis.subject import Side, Subject
from rules.api.analysis import CheckStatus, Comparison, Counts, Probe, Verdict
from rules.release.status.verdicts import with_verdict

TIMEOUT_SECONDS = 3
# A small server's backlog overflows at more.
_AT_ONCE = 5


async def measured(state: CheckStatus, probe: Probe, subject: Subject, *, once: bool) -> CheckStatus:
    try:
        probe = probes.asked_of(probe, subject.workload)
    except ValueError as fault:
        raise SourceUnavailable(str(fault)) from None
    if not probe.path:
        return with_verdict(state, Verdict.SKIPPED, probes.NO_PATH)
    known = state.comparison or Comparison()
    if not (once or subject.canary_is_exposed):
        if known.earlier is None:
            state = replace(state, comparison=replace(known, earlier=await _baseline(probe, subject.stable)))
        return with_verdict(state, Verdict.PENDING, UNEXPOSED)
    sides, turn = (subject.canary, subject.stable), known.evidence.intervals
    canary, stable = await asyncio.gather(*(_sent(probes.urls_of(probe, side, turn)) for side in sides))
    if once:
        return with_verdict(state, *probes.judged_once(canary, stable))
    return probes.judged(state, subject, canary, stable)


async def _baseline(probe: Probe, stable: Side) -> Counts:
    counts = Counts()
    for turn in range(probes.BASELINE_ROUNDS):
        counts += await _sent(probes.urls_of(probe, stable, turn))
        if counts.bad == counts.total:
            break
    return counts


async def _sent(urls: list[str]) -> Counts:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def status_of(session: aiohttp.ClientSession, url: str) -> int | None:
        try:
            # The body is not read: it may hold what the Rollout's readers have no right to see.
            async with slots, session.get(url, allow_redirects=False) as response:
                return response.status
        except (aiohttp.ClientError, TimeoutError):
            return None

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True),
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "tidegate-probe"},
    ) as session:
        statuses = await asyncio.gather(*(status_of(session, url) for url in urls))
    return Counts(bad=sum(map(probes.is_bad, statuses)), total=len(statuses))
