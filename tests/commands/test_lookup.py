"""Which Rollout a name stands for."""

import pytest

from cluster.memory import MemoryApi, Objects, at_once
from rules.kube.objects import name_of
from tests.rollouts import builders
from tidegate.commands.rollout.lookup import find_rollout
from tidegate.errors import Failure


def found_among(*names):
    objects = Objects("shop")
    for name in names:
        objects.create(builders.rollout(name=name))
    return name_of(at_once(find_rollout(MemoryApi(objects), "shop", "web")))


def test_a_bare_name_is_a_rollouts_own_or_else_a_protected_workloads():
    assert found_among("protect.deploy.web", "web") == "web"
    assert found_among("protect.deploy.web", "protect.deploy.db") == "protect.deploy.web"


def test_a_name_that_two_kinds_have_is_not_guessed():
    with pytest.raises(Failure, match="deploy/web"):
        found_among("protect.deploy.web", "protect.ds.web")
