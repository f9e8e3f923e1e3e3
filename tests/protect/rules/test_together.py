"""Two workloads that share a Secret, each in a model cluster of its own, with one clock."""

from random import Random

import pytest

from controller.rollouts.driver import ReleaseDriver
from controller.rollouts.observe import observe
from rules.config.revision import compare
from rules.config.sources import read_source
from rules.kube.objects import is_ready, uid_of
from rules.release import verbs
from rules.release.model.partners import new_secrets, partner_of
from rules.release.model.records import stable_record
from rules.release.status.members import member_of
from tests.rollouts.analysis.subjects import subject
from tests.rollouts.model.kubernetes import clone
from tests.rollouts.model.simulation import CachedApi
from tests.snapshots.model.world import DB, World, manifest
from tests.snapshots.rules.test_revisions import KEY, ON


class Member(World):
    other = None

    @property
    def stable(self):
        return stable_record(self.get("Deployment"), self.records)

    @property
    def secrets(self):
        """What its ready pods have."""
        return {self.started_with[uid_of(pod)][DB] for pod in self.all("Pod") if is_ready(pod)}

    def as_partner(self, shared):
        sources = {name: read_source(each, ON) for name, each in self.sources.items()}
        pending = compare(self.workload, sources, KEY).changed
        return partner_of(self.get("Rollout"), self.get("Deployment"), self.stable, shared, pending)

    def run_engine(self, name="web"):
        api = CachedApi(self)

        async def look(live_kinds=()):
            seen = await observe(api, clone(self.get("Rollout")), (), self.scripts)
            if self.other:
                seen.partners = [self.other.as_partner(new_secrets(seen.workload, self.stable))]
                seen.members = [member_of(self.other.get("Rollout"), self.other.status)]
            return seen

        return self.drive(ReleaseDriver, api, look)


class Pair:
    def __init__(self, seed):
        self.random = Random(seed)
        self.members = self.core, self.jobs = Member(Random(seed)), Member(Random(seed))
        self.core.other, self.jobs.other = self.jobs, self.core
        for each in self.members:
            each.now = max(self.core.now, self.jobs.now)
            spec = each.get("Rollout")["spec"]
            spec["progressDeadlineSeconds"] = 120
            spec["strategy"]["canary"]["steps"] = [{"replicas": 1, "pause": {"duration": 20}}]

    def rotate(self):
        for each in self.members:
            each.values[DB] += 1

    def run(self, until):
        for _ in range(1500):
            if until():
                return
            member = self.random.choice(self.members)
            member.converge()
            if self.random.random() < 0.2:
                member.run_reload()
            is_waiting = member.run_engine()
            for each in self.members:
                each.pass_time(3 if is_waiting else 0.01)
                assert not each.get("Deployment", "web-canary"), "a canary would meet the other's old Secret"
                release = each.status.release
                if release and not release.ending and not release.together.switching:
                    theirs = each.other.status
                    has_failed = theirs.aborted_revision or (theirs.release and theirs.release.ending)
                    assert has_failed or each.values[DB] in each.other.secrets, (
                        "judged before both had switched"
                    )
        raise AssertionError([each.status for each in self.members])

    def have(self, value, *outcomes):
        ended = [None if each.status.release else each.status.last_outcome for each in self.members]
        return ended == list(outcomes) and all(each.secrets == {value} for each in self.members)


@pytest.mark.parametrize("seed", range(3))
def test_a_good_rotation_gets_no_canary_and_is_judged_once_both_have_it(seed):
    pair = Pair(seed)
    pair.rotate()
    pair.run(lambda: pair.have(1, "Promoted", "Promoted"))


@pytest.mark.parametrize("seed", range(3))
def test_an_abort_of_one_undoes_both_and_so_does_a_retry_bring_both_back(seed):
    pair = Pair(seed)
    pair.rotate()
    pair.run(lambda: all(each.status.current_step_state == "StepPaused" for each in pair.members))
    pair.core.command(verbs.abort)
    pair.run(lambda: pair.have(0, "Aborted", "PartnerFailed"))
    assert f"failed with the same {DB}" in pair.jobs.status.history[-1].message
    pair.core.command(verbs.retry)
    pair.run(lambda: pair.have(1, "Promoted", "Promoted"))


@pytest.mark.parametrize("seed", range(3))
def test_one_that_never_starts_undoes_both_and_its_fix_takes_the_other_along(seed):
    pair = Pair(seed)
    pair.rotate()
    pair.jobs.write(manifest("web:1"))
    pair.core.stuck.add("web:2")
    pair.core.write(manifest("web:2"))
    pair.run(lambda: pair.have(0, "ProgressDeadlineExceeded", "PartnerFailed"))
    pair.core.write(manifest("web:3"))
    pair.run(lambda: pair.have(1, "Promoted", "Promoted"))


def test_a_template_that_failed_by_itself_is_not_tried_again_for_a_partner():
    pair = Pair(0)
    jobs, jobs.other = pair.jobs, None
    jobs.write(manifest("web:1"))
    jobs.run(until=lambda: jobs.status.release)
    jobs.command(verbs.abort)
    jobs.run()
    pair.rotate()
    jobs.run_reload()
    assert new_secrets(jobs.get("Deployment"), jobs.stable) == {DB}
    assert not jobs.as_partner(frozenset([DB])).secrets


def test_no_request_is_judged_while_they_switch():
    assert subject(together={"switching": False}).canary_is_exposed
    assert not subject(together={"switching": True}).canary_is_exposed
