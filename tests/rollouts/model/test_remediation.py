"""Flux rolls a failed HelmRelease back, and upgrades again."""

import pytest

from rules.api.status import HistoryEntry, RolloutStatus
from rules.release import verbs
from tests.rollouts.model.kubernetes import BROKEN, clone
from tests.rollouts.model.test_scenarios import edit, releasing


def apply(cluster, *args, by_flux=True):
    """Not an image: one that a person has aborted stays rejected in any case."""
    deployment = clone(cluster.get("Deployment"))
    deployment["metadata"]["labels"] |= {"helm.toolkit.fluxcd.io/name": "web"} if by_flux else {}
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container.pop("args", None)
    container |= {"args": list(args)} if args else {}
    cluster.apply(deployment)
    cluster.run()


def aborted_and_rolled_back(by_flux=True):
    cluster = releasing(image="web:1")
    apply(cluster, "--bad", by_flux=by_flux)
    cluster.command(verbs.abort)
    cluster.run()
    apply(cluster, by_flux=by_flux)
    assert cluster.status.condition("Ready").status == "True"
    return cluster


def test_no_second_upgrade_overrides_an_abort_but_a_retry_does():
    cluster = aborted_and_rolled_back()
    for _ in range(2):
        apply(cluster, "--bad")
        assert cluster.status.release is None and cluster.status.condition("Stalled").reason == "Aborted"
        apply(cluster)
    cluster.command(verbs.retry)
    apply(cluster, "--bad")
    assert cluster.status.release


@pytest.mark.parametrize(("by_flux", "argument"), [(True, "--mended"), (False, "--bad")])
def test_a_fix_is_released_and_so_is_what_a_person_applies_again(by_flux, argument):
    cluster = aborted_and_rolled_back(by_flux)
    apply(cluster, argument, by_flux=by_flux)
    assert cluster.status.release and not cluster.status.aborted_revision


def test_a_release_that_failed_by_itself_gets_the_retries_that_flux_is_told_to_make():
    cluster = releasing(image="web:1")
    apply(cluster)
    edit(cluster, image=BROKEN)
    cluster.run()
    cluster.pass_time(601)
    cluster.run()
    assert cluster.status.condition("Stalled").reason == "ProgressDeadlineExceeded"
    for image in ("web:1", BROKEN):
        edit(cluster, image=image)
        cluster.run()
    assert cluster.status.release


def test_a_retry_after_a_rollback_says_to_apply_the_revision():
    status = RolloutStatus(history=[HistoryEntry(revision="abc", outcome="AnalysisFailed")])
    with pytest.raises(verbs.NotNow, match="to try revision abc again, apply it"):
        verbs.retry(status)
