"""Re-applying in mid-release, and applying afterwards as if there had been none."""

import json

import pytest

from rules.kube.objects import dig
from tests.rollouts import builders
from tests.rollouts.proxies import gateway_shares
from tests.rollouts.site import FIFTH, HALF, deployment, rollout
from tests.support import assert_no_diff, eventually

WAYS = {
    "server-side": ["apply", "--server-side", "--force-conflicts"],
    "client-side": ["apply"],
    "replace": ["replace"],
}


def edited(path):
    """The app with an edit to each object."""
    route = builders.http_route(builders.rule(), builders.rule(builders.backend("static"), path=path))
    service = builders.service(sessionAffinity="ClientIP")
    return [deployment("web:2", replicas=3), service, route]


@pytest.mark.parametrize("way", WAYS)
def test_a_forced_reapply_keeps_the_release_with_no_gap_and_the_edit_takes_effect(site, way):
    site.install(rollout(), server_side=way == "server-side")
    site.release()
    pin = site.pin

    # What the API server answers is what it stored, before any controller could repair it.
    answer = site.kubectl.send(*WAYS[way], "--output=json", objects=edited("/static")).stdout
    workload, service, route = stored_objects(answer)
    assert workload["spec"]["paused"] and workload["spec"]["replicas"] == 3
    assert service["spec"]["selector"]["pod-template-hash"] == pin
    assert service["spec"]["sessionAffinity"] == "ClientIP"
    assert gateway_shares(route) == {"web": 80, "web-canary": 20}
    assert gateway_shares(route, path="/static") == {"static": 100}
    if way != "replace":
        assert_no_diff(site.kubectl, edited("/static"), *WAYS[way][1:])

    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    assert_no_diff(site.kubectl, edited("/static"), *WAYS[way][1:])
    assert gateway_shares(site.get("HTTPRoute")) == {"web": 100}
    assert len(site.get("HTTPRoute")["spec"]["rules"]) == 2 and site.pin is None


def stored_objects(output):
    decoder, found = json.JSONDecoder(), []
    while output := output.lstrip():
        obj, end = decoder.raw_decode(output)
        found += obj.get("items", [obj])
        output = output[end:]
    return found


def test_an_unforced_server_side_apply_succeeds_during_a_release_and_after_it(site):
    site.install(rollout(FIFTH, HALF), server_side=True)
    site.release()
    site.kubectl.send("apply", "--server-side", objects=edited("/during")[1:])
    assert site.canary_share == 20
    site.approve()
    site.wait_for_step(2)
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")

    _, service, route = edited("/after")
    service["spec"]["selector"]["tier"] = "front"
    site.kubectl.send("apply", "--server-side", objects=[service, route])
    assert gateway_shares(site.get("HTTPRoute"), path="/after") == {"static": 100}


def test_helm_upgrades_before_during_and_after_a_release(site, helm, tmp_path):
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")

    def upgrade(path, image):
        for obj in (deployment(image), *edited(path)[1:], rollout()):
            (chart / "templates" / f"{obj['kind']}.yaml").write_text(json.dumps(obj))
        helm("upgrade", "--install", "web", chart)
        assert gateway_shares(site.get("HTTPRoute"), path=path) == {"static": 100}

    upgrade("/first", "web:1")
    site.wait_for_rest()
    upgrade("/first", "web:2")
    site.wait_for_step(1)
    upgrade("/during", "web:2")
    assert site.canary_share == 20 and site.paused and site.pin
    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    upgrade("/after", "web:2")
    assert site.serves("web:2") and not site.paused


def test_a_watch_repairs_what_the_webhooks_missed(site):
    site.install(rollout(routing=builders.GATEWAY | builders.NGINX), builders.ingress())
    site.release()
    pin = site.pin

    unseen = ["replace", "--field-manager=tidegate-release"]
    site.kubectl.send(*unseen, objects=[builders.service(), builders.http_route()])
    site.kubectl("delete", "ingress/web-canary")
    eventually(lambda: site.pin == pin and site.canary_share == 20 and site.get("Ingress", "web-canary"))

    site.kubectl.apply(builders.ingress(builders.ingress_path("/new")))
    eventually(lambda: "/new" in json.dumps(dig(site.get("Ingress", "web-canary"), "spec")))

    made = site.get("Deployment", "web-canary")["metadata"]["uid"]
    site.kubectl("delete", "deployment/web-canary")
    eventually(lambda: dig(site.get("Deployment", "web-canary"), "metadata", "uid") not in (None, made))
    site.wait_for_step(1)
    assert site.canary_share == 20
