"""Warns of a check whose source or CronJob is not there. Neither is an error, since it may come later."""

import contextlib
from collections.abc import Mapping

from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import CRON_JOBS, ROLLOUTS
from rules.analysis.hosted import is_datadog
from rules.api.spec import RolloutSpec
from rules.kube.objects import Json
from rules.text import counted
from rules.validation.analysis import check_references, cron_jobs_of
from rules.validation.shape import read_spec
from webhook.hooks import Hook
from webhook.review import Review, Verdict

_ANALYSIS_CHANGES = {
    "analysis-changes": "has(object.spec) && has(object.spec.analysis) && has(object.spec.analysis.checks)"
    " && (oldObject == null || !has(oldObject.spec) || object.spec != oldObject.spec)"
}


def analysis_hook(api: Api, sources: Mapping[str, str]) -> Hook:
    sites = [name for name, url in sources.items() if is_datadog(url)]

    async def handle(review: Review) -> Verdict:
        spec = read_spec(review.object or {}, RolloutSpec).spec
        cron_jobs: dict[str, Json | None] = {}
        with contextlib.suppress(ClusterError):
            for name in cron_jobs_of(spec):
                cron_jobs[name] = await api.find(CRON_JOBS, review.namespace, name)
        if not (warnings := [str(finding) for finding in check_references(spec, sources, cron_jobs, sites)]):
            return Verdict("allowed", "its checks' sources and CronJobs are there")
        audit = {"warnings": "\n".join(warnings)}
        return Verdict("warned", counted(len(warnings), "warning"), warnings=warnings, audit=audit)

    return Hook("analysis", handle, [ROLLOUTS], mutating=False, conditions=_ANALYSIS_CHANGES)
