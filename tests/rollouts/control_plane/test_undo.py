"""Going back: an abort in mid-promotion, a lost ReplicaSet, undo, and releases with no steps."""

from rules.kube.objects import mappings_at
from tests.rollouts.site import FIFTH, HALF, deployment, image_of, rollout
from tests.support import eventually


def test_an_abort_in_mid_promotion_brings_the_stable_pods_back_whatever_gitops_writes(site):
    site.install(rollout())
    site.release()
    stable_pods = site.pods()
    assert stable_pods
    site.promote_half_way()

    assert site.command("abort", "web").returncode == 0
    # The replace also drops what kept the roll half way.
    eventually(lambda: site.paused)
    site.kubectl.send("replace", objects=[deployment("web:2")])
    site.wait_for_condition("Succeeded", "Aborted")
    eventually(lambda: site.pods() == stable_pods)
    assert site.paused and site.image == "web:2" and site.status.release is None
    assert [image_of(one) for one in site.own_replica_sets()] == ["web:1"]
    site.assert_no_trace()

    (lost,) = site.own_replica_sets()
    site.kubectl("delete", f"replicaset/{lost['metadata']['name']}")
    site.wait_for_event("StableRestored")
    eventually(lambda: site.serves("web:1"))
    (restored,) = site.own_replica_sets()
    assert restored["spec"] == lost["spec"] and site.paused

    site.set_image("web:1")
    eventually(lambda: not site.paused)
    assert [one["metadata"]["uid"] for one in site.own_replica_sets()] == [restored["metadata"]["uid"]]


def test_a_new_template_in_mid_promotion_is_accepted_and_released_after_it(site):
    site.install(rollout())
    site.release()
    site.promote_half_way()

    assert "holds this change" in site.set_image("web:3").stderr
    site.let_roll_go_on()
    site.wait_for_step(1, "web:3")
    assert site.serves("web:2") and site.wait_for_event("Promoted")
    eventually(
        lambda: (
            {len(mappings_at(one, "metadata", "ownerReferences")) for one in site.own_replica_sets()} == {1}
        )
    )


def test_promote_undo_and_the_rollback_window_skip_the_steps(site):
    site.install(rollout(FIFTH, HALF), server_side=True)

    def apply(image):
        return site.kubectl.send("apply", "--server-side", objects=[deployment(image)])

    def comes_to_serve(image):
        eventually(lambda: site.serves(image) and site.status.release is None)

    assert "no earlier stable revision" in site.command("undo", "web").stderr
    apply("web:2")
    site.wait_for_step(1)
    assert "no further steps" in site.command("promote", "web", "--full").stdout
    comes_to_serve("web:2")

    assert "choose from 1, 2" in site.command("undo", "web", "--to-revision=7").stderr
    assert site.command("undo", "web").returncode == 0
    comes_to_serve("web:1")

    # GitOps writes the undone template again, and meets no conflict.
    assert "was aborted" in apply("web:2").stderr
    eventually(lambda: "is aborted" in site.status.message)
    assert site.serves("web:1")

    # It is the revision before the stable one, and so within the window.
    assert site.command("retry", "web").returncode == 0
    comes_to_serve("web:2")
    assert len(site.wait_for_event("StepPaused")) == 1
    site.assert_no_trace()

    assert site.command("undo", "web").returncode == 0
    comes_to_serve("web:1")
    assert "apply it again to release it" in site.command("retry", "web").stdout
