"""A template is compared as it will be stored, whatever the API server drops or a later webhook changes."""

import json

import pytest

from rules.kube.objects import annotations_of
from rules.marks import template_digest_of
from rules.workloads.stable_template import noted_stable
from tests.rollouts.control_plane.test_config import OPT_IN, config, configured, stamp
from tests.rollouts.control_plane.test_in_place import plan, workload
from tests.rollouts.mirror import MIRROR, mirroring
from tests.rollouts.site import ROLLOUT, rollout
from tests.support import eventually
from tidegate.sandbox.programs import KUBERNETES_VERSION

NEVER = {"tidegate.dev/reload-window": "0 0 29 2 * for 1m"}


def gated(manifest):
    """The feature gate of this field is off."""
    manifest["spec"]["template"]["spec"]["hostnameOverride"] = "web"
    return manifest


def left_paused(site, manifest):
    """As an earlier version left web:2 when its Rollout went."""
    site.kubectl("delete", ROLLOUT)
    site.kubectl("rollout", "pause", "deployment/web")
    site.kubectl.apply(manifest("web:2"))
    note = f"tidegate.dev/left-paused={template_digest_of(site.get('Deployment'))}"
    site.kubectl("annotate", "deployment/web", note)
    site.edit("deployment", {"metadata": {"managedFields": [{}]}})
    assert site.paused


@pytest.mark.skipif(not KUBERNETES_VERSION.startswith("1.34"), reason="only 1.34 has this field, turned off")
def test_a_field_that_the_api_server_drops_is_no_change(site):
    site.kubectl.apply(config("one"))
    site.install(rollout(), gated(configured(annotations={})))
    template = site.get("Deployment")["spec"]["template"]
    assert "hostnameOverride" not in template["spec"]

    opted_in = gated(configured(annotations=OPT_IN | NEVER))
    assert site.kubectl.apply(opted_in).stderr == ""
    assert site.kubectl.apply(config("two"), opted_in).stderr == ""
    assert (site.get("Deployment")["spec"]["template"], site.paused) == (template, False)

    left_paused(site, lambda image: gated(configured(image)))
    site.kubectl.apply(gated(configured("web:2")))
    assert site.paused and site.serves("web:1")

    # A new field that is stored is a change.
    changed = gated(configured("web:2"))
    changed["spec"]["template"]["spec"]["hostname"] = "web"
    site.kubectl.apply(changed)
    assert not site.paused


def test_an_image_that_a_later_webhook_rewrites_is_no_change(site, tmp_path):
    with mirroring(site.kubectl, tmp_path):
        site.kubectl.apply(config("one"))
        site.install(rollout(), configured(annotations={}))
        for manifest in configured(annotations={}), configured(), configured():
            applied = site.kubectl.send("apply", "--output=json", objects=[manifest])
            assert (applied.stderr, json.loads(applied.stdout)["spec"].get("paused")) == ("", None)
            assert (site.status.pending, stamp(site), site.image) == (None, None, f"{MIRROR}web:1")

        left_paused(site, configured)
        site.kubectl.apply(configured("web:2"))
        assert site.paused and site.serves(f"{MIRROR}web:1")


def test_a_stateful_set_keeps_its_step_and_its_own_strategy_through_a_second_call(site, tmp_path):
    with mirroring(site.kubectl, tmp_path):
        site.kubectl.apply(workload("StatefulSet"), plan("StatefulSet", {"replicas": 1}, routing=None))
        site.wait_for_condition("Ready", "UpToDate")
        site.kubectl.apply(workload("StatefulSet", "web:2"))
        eventually(lambda: site.status.current_step_state == "StepPaused")
        # The note follows the status.
        eventually(lambda: noted_stable(site.get("StatefulSet")))
        before = site.get("StatefulSet")
        site.kubectl.apply(workload("StatefulSet", "web:2"))
        eventually(lambda: site.get("StatefulSet")["spec"] == before["spec"])
        assert annotations_of(site.get("StatefulSet")) == annotations_of(before)
