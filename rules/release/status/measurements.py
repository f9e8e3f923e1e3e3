"""Whether a Rollout has changed by nothing but measurements, on which no decision rests."""

from msgspec.structs import replace

from rules.api.status import status_of
from rules.kube.objects import Json


def has_only_been_measured(before: Json, after: Json) -> bool:
    return _but_for_figures(before) == _but_for_figures(after)


def _but_for_figures(rollout: Json) -> object:
    status, metadata = status_of(rollout), rollout["metadata"] | {"resourceVersion": "", "managedFields": []}
    analysis, verdicts = status.analysis, []
    if analysis:
        verdicts = [(each.name, each.digest, each.verdict, each.lacks) for each in analysis.checks]
        status.analysis = replace(analysis, checks=[])
    return metadata, status, verdicts
