"""The formats that 2f037ea was the first to store open whole, with the right values."""

import pytest

from rules.api.status import status_of
from rules.bypass import is_bypassed, record_of
from rules.changes import route_change, service_change
from rules.freeze import freeze_of
from rules.kube.objects import labels_of
from rules.protect.renames import PODS_OF, lent_endpoints, told
from rules.release.model.backup import recalled
from rules.workloads.stable_template import noted_stable
from tests.compatibility.samples import sample, stored
from tests.compatibility.test_stored_rollouts import is_within
from tests.compatibility.test_stored_since_d7af3b4 import all_of, written_again
from tests.protect.site import MADE
from tests.rollouts import builders
from tests.rollouts.site import image_of


@pytest.mark.parametrize("state", ["frozen", "rejected", "bypassed", "typos"])
def test_the_status_of_a_made_rollout_opens_whole(state):
    rollout = stored(f"protected-{state}", "Rollout", MADE)
    assert is_within(rollout["status"], written_again(status_of(rollout)))


def test_a_freeze_and_a_bypass_keep_their_reasons():
    assert freeze_of(stored("protected-frozen", "Namespace", "frozen")).endswith("(an incident)")
    rollout = stored("protected-bypassed", "Rollout", MADE)
    assert is_bypassed(rollout) and record_of(rollout).reason == "a hotfix"


def test_a_rejection_and_the_stable_template_outlast_a_restore():
    rollout = stored("protected-rejected", "Rollout", MADE)
    assert recalled(rollout | {"status": {}}).aborted_revision == rollout["status"]["abortedRevision"]
    held = stored("protected-rejected", "Deployment")
    assert (image_of(held), image_of(noted_stable(held).data)) == ("web:2", "web:1")


def test_changes_that_wait_are_still_known():
    change = service_change(stored("protected-typos", "Service"))
    assert (change.wanted.selector, change.serving.selector) == ({"app": "wbe"}, {"app": "web"})
    [rule] = route_change(stored("protected-typos", "HTTPRoute")).spec["rules"]
    assert rule["backendRefs"][0]["name"] == "wbe"


def test_the_kept_pods_of_a_renamed_workload_are_still_lent_to_its_successor():
    name = "protected-renamed"
    [keeper] = [each for each in all_of(name, "ControllerRevision") if PODS_OF in labels_of(each)]
    successor = stored(name, "Deployment", "store")
    assert told(keeper, successor).startswith("the pods of Deployment web serve on")
    successor["spec"]["template"]["metadata"]["labels"] = {"app": "store"}
    pods = [each for each in sample(name) if each["kind"] == "Pod"]
    [lent] = lent_endpoints(keeper, successor, [builders.service(selector={"app": "store"})], pods)
    assert [each["targetRef"]["name"][:4] for each in lent["endpoints"]] == ["web-"] * 2
