"""The label and the validation of a written Rollout judge a route alike."""

from copy import deepcopy

import pytest

from rules.api.spec import spec_of
from rules.kube.objects import with_value
from rules.lint import Bundle, as_stored
from rules.protect.routes import find_split
from tests.rollouts import builders


@pytest.mark.parametrize("has_canary", [False, True])
def test_both_find_the_same_fault_and_the_spec_is_left_as_it_was(has_canary):
    backends = [{"name": name, "port": 80} for name in ("web", "web-canary")[: 1 + has_canary]]
    route = as_stored(
        with_value(builders.http_route(), ("spec", "rules"), [{"backendRefs": backends}]), "shop"
    )
    rollout = as_stored(builders.rollout(), "shop")
    spec = spec_of(builders.rollout(routing=None))
    before = deepcopy(spec)

    split = find_split("web", {"web": [route]}, [], spec)

    assert spec == before and (split.routing is None) == has_canary == bool(split.faults)
    warned = " ".join(map(str, Bundle([rollout, route]).check(rollout)))
    assert ("already has a canary" in warned) == has_canary and all(each in warned for each in split.faults)
