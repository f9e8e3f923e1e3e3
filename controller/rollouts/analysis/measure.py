"""Takes one measurement of one check: for the release's evidence, or for `tidegate rollout check`."""

import asyncio
import dataclasses
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import CRON_JOBS, JOBS
from controller.rollouts.analysis import probing
from controller.rollouts.analysis.comparing import Comparing
from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.metrics import Ledger, Prometheus, all_of, answered
from controller.rollouts.analysis.proxies import Proxies
from controller.rollouts.analysis.sources import Sources
from rules.analysis import bounds, datadog, jobs, lacks, pods, web
from rules.analysis.comparison import UNEXPOSED, stable_side_is_shared
from rules.analysis.presets import PRESETS, unfit
from rules.analysis.promql import placeholders_in, rendered
from rules.analysis.subject import Side, Subject
from rules.api.analysis import (
    PODS_CHECK,
    Answer,
    Check,
    CheckResult,
    CheckStatus,
    Datadog,
    Verdict,
)
from rules.kube.objects import name_of
from rules.release.status.verdicts import unmeasured, with_verdict
from rules.validation.analysis import check_one

JOB_POLL_SECONDS = 2.0


@dataclass
class Measurement:
    api: Api
    sources: Sources
    subject: Subject
    check: Check
    proxies: Proxies | None = None
    ledger: Ledger = field(default_factory=dict)
    answers: list[Answer] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.subject = dataclasses.replace(self.subject, check=self.check)
        self._prometheus = Prometheus(self.sources, self.subject, self.answers)

    async def for_release(self, state: CheckStatus, previous_canary_time: datetime | None) -> CheckStatus:
        check, subject = self.check, self.subject
        state = replace(state, time=subject.now)
        if (check.compare or check.bounded_query or check.probe) and not subject.canary_is_exposed:
            state = lacks.with_lack(state, "", subject.now)
            # These measure the stable pods meanwhile.
            if check.can_scrape or check.probe:
                return await self._measured(state, None)
            return with_verdict(state, Verdict.PENDING, UNEXPOSED)
        if check.job and not (state.job or subject.canary_is_ready):
            return with_verdict(state, Verdict.PENDING, "waiting for the canary to be ready")
        if state.start_time is None:
            state = replace(state, start_time=subject.now)
            if check.query:
                return with_verdict(state, Verdict.PENDING, "waiting for the canary's first interval")
        run = subject.release and (subject.release.revision, subject.release.start_time)
        return await self._measured(state, run, previous_canary_time)

    async def on_request(self, request: str, known: CheckStatus | None) -> CheckResult:
        """Counts for nothing in the release. Without one, stable stands in for the canary."""
        state = unmeasured(self.check)
        if self.check.name == PODS_CHECK:
            state = known or with_verdict(state, Verdict.PASSING, "there is no new pod to judge")
        else:
            state = await self._measured(state, request, once=True)
        while state.job and state.verdict == Verdict.PENDING:
            await asyncio.sleep(JOB_POLL_SECONDS)
            state = await self._measured(state, request, once=True)
        answers = sorted(self.answers, key=lambda answer: answer.side)
        return CheckResult(name=state.name, verdict=state.verdict, message=state.message, answers=answers)

    async def _measured(
        self, state: CheckStatus, run: object, previous: datetime | None = None, *, once: bool = False
    ) -> CheckStatus:
        check, subject = self.check, self.subject
        if check.name == PODS_CHECK:
            return pods.judged(state, subject)
        # The webhook may have been off when this was applied.
        if faults := [one for one in check_one(subject.spec, (), check) if one.severity == "error"]:
            return with_verdict(state, Verdict.NO_DATA, f"the check is invalid: {faults[0]}")
        preset = check.compare.preset if check.compare else ""
        if preset in PRESETS and (fault := unfit(preset, subject.spec, subject.routes)):
            return with_verdict(state, Verdict.NO_DATA, f"preset {preset} {fault}")
        try:
            if check.compare:
                comparing = Comparing(self._prometheus, self.proxies, self.ledger, check.compare)
                return await (comparing.once if once else comparing.measured)(state)
            if check.probe:
                return await probing.measured(state, check.probe, subject, once=once)
            if check.job:
                return await self._job(state, check.job.cron_job, run)
            strict = replace(check, failure_limit=0) if once else check
            if check.web:
                return web.judged(state, strict, subject, await self._web_status(check.web.path))
            if check.datadog:
                return await self._datadog(state, strict, check.datadog, previous)
            return bounds.judged(state, strict, subject, *await self._values(), previous)
        except (SourceUnavailable, ClusterError) as error:
            return lacks.unread(with_verdict(state, Verdict.UNAVAILABLE, str(error)), subject.now)

    async def _values(self) -> tuple[list[float], list[float]]:
        subject, query = self.subject, self.check.query
        sides = [subject.canary] if subject.release else [subject.stable]
        if subject.release and placeholders_in(query) - {"namespace"}:
            sides.append(subject.stable)
        first, *others = await all_of(
            self._prometheus.values(rendered(query, side, subject.namespace), side) for side in sides
        )
        return first, others[0] if others else []

    async def _datadog(
        self, state: CheckStatus, check: Check, asked: Datadog, previous: datetime | None
    ) -> CheckStatus:
        subject, span = self.subject, datadog.span_of(asked, self.subject.now, state.start_time)
        if not span.is_whole and span.seconds < subject.interval:
            return with_verdict(state, Verdict.PENDING, "waiting for the canary's first points in Datadog")
        sides = [subject.canary] if subject.release else [subject.stable]
        # A whole organisation shares one rate limit, so stable is not asked merely to be plotted.
        if subject.release and stable_side_is_shared(subject, asked.query):
            sides.append(subject.stable)

        async def values(side: Side) -> list[float]:
            query = datadog.rendered(asked.query, side, subject.namespace)
            request = datadog.request_of(datadog.Query.of(query), asked.aggregator, span)
            return await answered(self.answers, side, query, self.sources.scalars(check.source_name, request))

        first, *others = await all_of(map(values, sides))
        return bounds.judged(state, check, subject, first, others[0] if others else [], previous, span)

    async def _web_status(self, template: str) -> int:
        path = web.path_of(template, self.subject.namespace, self.subject.stable.workload)
        self.answers.append(answer := Answer(query=f"GET {path}", value="no answer"))
        status = await self.sources.status_of(self.check.source_name, path, web.parameters(self.subject))
        answer.value = f"HTTP {status}"
        return status

    async def _job(self, state: CheckStatus, cron_job_name: str, run: object) -> CheckStatus:
        subject, name = self.subject, jobs.job_name(self.check, self.subject.rollout, run)
        if (job := await self.api.find(JOBS, subject.namespace, name)) is None:
            cron_job = await self.api.find(CRON_JOBS, subject.namespace, cron_job_name)
            if fault := jobs.unfit(cron_job, cron_job_name, subject.spec):
                return with_verdict(state, Verdict.UNAVAILABLE, fault)
            job = await self.api.create(JOBS, jobs.job_of(cron_job or {}, name, subject))
        return with_verdict(replace(state, job=name_of(job)), *jobs.verdict_of(job))
