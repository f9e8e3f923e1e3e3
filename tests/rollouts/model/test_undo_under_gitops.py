"""A GitOps tool applies what is in git again, at any moment of an undo."""

from itertools import count

import pytest

from rules.kube.objects import is_ready
from rules.marks import revision_of
from rules.release.model.rejection import note_apply
from tests.rollouts.model.kubernetes import clone, size
from tests.rollouts.model.test_offers import press
from tests.rollouts.model.test_way_back import apply, installed, promote, rest, running

SHAPES = {
    "deployment": ("Deployment", None),
    "recreate": ("Deployment", {}),
    "stateful": ("StatefulSet", None),
    "stateful-volume": ("StatefulSet", {}),
    "daemon": ("DaemonSet", None),
}


@pytest.mark.parametrize(("kind", "volume"), SHAPES.values(), ids=SHAPES)
def test_the_undo_ends_on_the_earlier_revision_and_its_revert_restarts_nothing(kind, volume):
    for decisions in (number * number for number in count()):
        cluster = installed(kind, volume=volume)
        promote(cluster, "web:2")
        press(cluster, "undo", then=lambda _: None)
        left = iter(range(decisions))
        has_ended = cluster.run(until=lambda left=left: next(left, None) is None) is not None
        cluster.apply(clone(cluster.written))
        rest(cluster)
        status = rest(cluster)
        assert set(running(cluster)) == {"web:1"} and all(map(is_ready, cluster.all("Pod"))), decisions
        assert status.condition("Stalled") and status.release is None, decisions

        pods = [pod["metadata"]["uid"] for pod in cluster.all("Pod")]
        # As the webhook does for any apply.
        cluster.command(note_apply)
        assert apply(cluster, "web:1").condition("Ready").status == "True", decisions
        assert [pod["metadata"]["uid"] for pod in cluster.all("Pod")] == pods, decisions
        if has_ended:
            break
    assert decisions > 5


def test_it_ends_on_the_revision_that_was_asked_for():
    cluster = installed("Deployment")
    for image, stamp in ("web:2", "a"), ("web:2", "b"), ("web:3", "b"):
        promote(cluster, image, stamp)
    wanted = cluster.status.history[0].revision
    press(cluster, "undo", then=lambda _: None, number=2)
    cluster.apply(clone(cluster.written))
    rest(cluster)
    assert [revision_of(each) for each in cluster.all("ReplicaSet") if size(each)] == [wanted]
