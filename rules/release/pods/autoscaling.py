"""The workload's size, as far as a step's percentage follows it.

An autoscaler averages over the canary's pods too, so a busy canary enlarges the Deployment, and that would
enlarge the canary again. Growth that comes just after a change to the canary is therefore not followed, until
the canary is about to get a new share of the requests.
"""

from collections.abc import Callable
from typing import Final

from rules.api.status import Sizing
from rules.kube.clues import Clues
from rules.kube.objects import Json, count, mapping_at, name_of
from rules.release.model.context import STEP_TASKS, ReleaseContext, Task
from rules.workloads import kind_of

# A minute for new pods' metrics to be scraped, and two of the autoscaler's periods.
REACTION_SECONDS: Final = 90
# The canary is never sized for less than this part of the workload, in case real load came at just that time.
_SMALLEST_PART: Final = 4


def clues_of(autoscaler: Json) -> Clues:
    target = mapping_at(autoscaler, "spec", "scaleTargetRef")
    return ((f"{target.get('kind')}/{target.get('name')}",),)


def words_of(workload: Json | None) -> set[str]:
    return {f"{kind_of(workload).name}/{name_of(workload)}"}


def follow_size(context: ReleaseContext, is_steady: Callable[[], bool]) -> None:
    seen, release, replicas = context.seen, context.release, context.seen.replicas
    takes_all = release.target.blue_green and release.task not in STEP_TASKS
    takes_more = release.task in (Task.PIN, Task.GROW) and context.step.weight
    if seen.autoscaler is None or takes_all or takes_more:
        release.sizing = None
        return
    sizing = release.sizing = release.sizing or Sizing(replicas=replicas, peak=replicas)
    if context.since(sizing.steady_time) >= REACTION_SECONDS:
        sizing.replicas += max(0, replicas - sizing.peak)
    least = max(count(seen.autoscaler, "spec", "minReplicas"), replicas // _SMALLEST_PART, 1)
    sizing.replicas = min(replicas, max(sizing.replicas, least))
    sizing.peak = replicas if sizing.replicas == replicas else max(sizing.peak, replicas)
    sizing.steady_time = (sizing.steady_time or context.now) if is_steady() else None
