"""A check is measured between the engine's look and its write."""

import pytest

from cluster.errors import Conflict
from cluster.memory import MemoryApi, at_once
from controller.rollouts.observe import observe
from controller.rollouts.status import store_status
from rules.api.analysis import Verdict
from rules.release import verbs
from tests.rollouts.model.kubernetes import clone
from tests.rollouts.model.test_aftermath import WATCHED, measure
from tests.rollouts.model.test_offers import stepping


class Versioned(MemoryApi):
    async def merge_patch(self, resource, namespace, name, patch, **_):
        if patch["metadata"]["resourceVersion"] != self.objects.get("Rollout")["metadata"]["resourceVersion"]:
            raise Conflict(409, {})
        return await super().merge_patch(resource, namespace, name, patch)


def written_after(change):
    cluster = stepping(analysis=WATCHED)
    measure(cluster, Verdict.PASSING)
    api, status = Versioned(cluster), cluster.status
    seen = at_once(observe(api, clone(cluster.get("Rollout")), (), cluster.scripts))
    cluster.pass_time(1)
    change(cluster)
    cluster.get("Rollout")["metadata"]["resourceVersion"] += "0"
    status.message = "decided"
    at_once(store_status(api, seen, status))
    return cluster


def test_a_new_figure_does_not_cost_the_engine_its_decision():
    cluster = written_after(lambda cluster: measure(cluster, Verdict.PASSING))
    assert (cluster.status.message, cluster.status.analysis.checks[0].time) == ("decided", cluster.now)


@pytest.mark.parametrize(
    "change", [lambda cluster: measure(cluster, Verdict.FAILED), lambda cluster: cluster.command(verbs.abort)]
)
def test_a_new_verdict_or_an_abort_does(change):
    with pytest.raises(Conflict):
        written_after(change)
