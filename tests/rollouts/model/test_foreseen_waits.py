"""A minor change is not stored, so no watch brings another look: the wait that came with it must be right."""

from dataclasses import replace
from random import Random

import pytest

from controller.rollouts.driver import ReleaseDriver
from controller.rollouts.status import with_status
from rules.api.spec import spec_of
from rules.api.status import status_of
from rules.release.engine.minor_changes import is_minor
from tests.rollouts.model.in_place import InPlaceTrial
from tests.rollouts.model.test_draining import AbruptTrial
from tests.rollouts.model.together import TogetherTrial
from tests.rollouts.model.trial import Trial

TRIALS = {
    "Deployment": Trial,
    "all features": TogetherTrial,
    "StatefulSet": lambda seed: InPlaceTrial(Random(seed), "StatefulSet"),
    "DaemonSet that drains": lambda seed: AbruptTrial(Random(seed), "DaemonSet"),
}


@pytest.mark.parametrize("trial", TRIALS.values(), ids=TRIALS)
def test_a_foreseen_wait_is_the_next_decision(monkeypatch, trial):
    decide, pairs = ReleaseDriver.decide, []

    def deciding_twice(driver, seen, now):
        decision = decide(driver, seen, now)
        wait, spec = getattr(decision.action, "then", None), spec_of(seen.rollout)
        if wait and is_minor(spec, status_of(seen.rollout), decision.action.status):
            stored = replace(seen, rollout=with_status(seen.rollout, decision.action.status))
            pairs.append((wait, decide(driver, stored, now).action))
        return decision

    monkeypatch.setattr(ReleaseDriver, "decide", deciding_twice)
    for seed in range(5):
        trial(seed).play()
    assert len(pairs) > 5
    assert [(wait.message, action) for wait, action in pairs if wait != action] == []
