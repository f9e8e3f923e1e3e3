"""Several Services, other owners' pods behind them, and changes that wait, under kubectl and Helm."""

import json

import pytest

from rules.changes import WAITING_ANNOTATION, waits_for
from rules.kube.objects import LAST_APPLIED, annotations_of, dig, labels_of, name_of
from tests.rollouts import builders
from tests.rollouts.site import ROLLOUT, Site, deployment, rollout
from tests.support import eventually

WAITS = "holds this change to"


def app(port=8080, image="web:1"):
    manifest = deployment(image)
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    container |= {"ports": [{"containerPort": port}], "readinessProbe": {"tcpSocket": {"port": port}}}
    return manifest


def service(target=8080, name="web", app="web"):
    manifest = builders.service(selector={"app": app}, ports=[{"port": 80, "targetPort": target}])
    manifest["metadata"]["name"] = name
    return manifest


def endpoints(site, name="web"):
    """For each ready pod behind a Service, the port at which it is reached."""
    slices = site.plane.kubectl.api.read(
        f"/apis/discovery.k8s.io/v1/namespaces/{site.namespace}/endpointslices"
    )
    return {
        endpoint["targetRef"]["name"]: each["ports"][0]["port"]
        for each in slices["items"]
        if labels_of(each)["kubernetes.io/service-name"] == name
        for endpoint in each["endpoints"] or ()
        if endpoint["conditions"]["ready"]
    }


def stalled(site):
    return site.wait_for_condition("Stalled", "ChangeWaits").message


@pytest.fixture
def upgrade(helm, tmp_path):
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")

    def run(objects, *flags):
        for obj in objects:
            (chart / "templates" / f"{obj['kind']}.yaml").write_text(json.dumps(obj))
        helm("upgrade", "--install", "web", chart, *flags)

    return run


def test_every_service_keeps_the_pods_that_served_and_gets_no_canary(site):
    other = app(image="other:1")
    other["metadata"]["name"] = "other"
    other["spec"]["template"]["metadata"]["labels"] = {"app": "web", "track": "other"}
    other["spec"]["selector"]["matchLabels"] = {"app": "web", "track": "other"}
    scraped = service(name="scraped")
    scraped["spec"]["ports"][0]["name"] = "metrics"
    site.install(rollout(), app(), service(), service(name="inner"), scraped, other)
    served = eventually(lambda: len(found := endpoints(site)) == 4 and found)
    site.release()
    assert endpoints(site) == endpoints(site, "inner") == served
    eventually(lambda: set(endpoints(site, "scraped")) == {*served, *site.pods(canary=True)})

    site.kubectl.send("replace", objects=[service(name="inner")])
    assert "stable.tidegate.dev/web" in site.get("Service", "inner")["spec"]["selector"]
    site.kubectl("scale", "deployment/other", "--replicas=3")
    eventually(lambda: len(endpoints(site)) == 5)
    site.abort()
    assert [site.get("Service", name)["spec"]["selector"] for name in ("web", "inner")] == [
        {"app": "web"}
    ] * 2
    assert "tidegate" not in json.dumps(list(map(labels_of, site.get("Pod", ""))))


@pytest.mark.parametrize("tool", ["client-side", "server-side", "helm", "three-way helm"])
def test_a_typo_waits_until_it_is_reverted(site, upgrade, tool):
    def apply(*objects):
        if "helm" in tool:
            return upgrade(objects, f"--server-side={str(tool == 'helm').lower()}")
        flag = f"--server-side={tool == 'server-side'}"
        return site.kubectl.send("apply", flag, objects=list(objects)).stderr

    apply(app(), service(), builders.http_route(), rollout(routing=None, steps=[{"replicas": 1}]))
    site.wait_for_rest()
    served = eventually(lambda: len(found := endpoints(site)) == 2 and found)
    for typo in (service(app="wbe"), service(8008)):
        warnings = apply(typo)
        assert "helm" in tool or WAITS in warnings
        site.wait_for_condition("Blocked", "ChangeWaits")
        site.kubectl("annotate", "service/web", "--overwrite", f"seen={id(typo)}")
        apply(typo)
        assert waits_for(site.get("Service")) == "web" and endpoints(site) == served
        apply(service())
        assert site.get("Service")["spec"]["selector"] == {"app": "web"}
        assert not waits_for(site.get("Service"))
        site.wait_for_condition("Blocked", "NotBlocked")

    apply(builders.http_route(builders.rule(builders.backend("wbe"))))
    assert "Service wbe does not exist" in site.wait_for_condition("Blocked", "ChangeWaits").message
    assert site.get("HTTPRoute")["spec"]["rules"][0]["backendRefs"][0]["name"] == "web"
    apply(builders.http_route())
    assert not waits_for(site.get("HTTPRoute"))


def test_a_revert_that_meets_the_engines_pin_is_not_lost(site):
    site.install(rollout(routing=None, steps=[{"replicas": 1}]), app(), service())
    earlier = annotations_of(site.get("Service"))[LAST_APPLIED]
    site.kubectl.apply(service(app="wbe"))
    eventually(lambda: "app" not in site.get("Service")["spec"]["selector"])
    # All that kubectl sends for the revert, if it read the Service before the pin.
    patch = json.dumps({"metadata": {"annotations": {LAST_APPLIED: earlier}}})
    site.kubectl("patch", "service/web", "--field-manager=kubectl-client-side-apply", f"--patch={patch}")
    stored = site.get("Service")
    assert not waits_for(stored) and stored["spec"]["selector"] == {"app": "web"}


def test_helm_moves_a_port_and_rolls_it_back_with_no_routes(site, upgrade, helm):
    upgrade([app(), service(), rollout(routing=None, steps=[{"replicas": 1}])])
    site.wait_for_rest()
    served = eventually(lambda: len(found := endpoints(site)) == 2 and found)
    upgrade([app(9090, "web:2"), service(9090)])
    site.wait_for_step(1)
    assert endpoints(site) == served and site.status.canary_traffic == "0%"

    site.approve()
    site.wait_for_condition("Succeeded", "Promoted")
    eventually(lambda: not waits_for(site.get("Service")))
    eventually(lambda: endpoints(site) == dict.fromkeys(site.pods(), 9090))
    assert "tidegate" not in json.dumps(site.get("Service"))

    helm("rollback", "web", "1")
    assert set(endpoints(site).values()) == {9090}
    eventually(lambda: site.serves("web:1") and not waits_for(site.get("Service")))
    eventually(lambda: endpoints(site) == dict.fromkeys(site.pods(), 8080))


def test_a_change_stalls_takes_effect_when_it_can_and_does_not_outlast_the_rollout(site):
    site.install(rollout(), app(), service())
    site.kubectl.apply(builders.http_route(builders.rule(builders.backend("next"))), service(8008))
    assert site.status.condition("Ready").status == "False"
    assert "does not declare its targetPort 8008" in stalled(site)
    assert f"Service {site.namespace}/web waits" in site.plane.tidegate("doctor").stdout
    assert "8008} waits" in site.plane.tidegate("explain", "svc/web", "-n", site.namespace).stdout
    site.kubectl.apply(service(name="next"))
    eventually(lambda: site.get("HTTPRoute")["spec"]["rules"][0]["backendRefs"][0]["name"] == "next")

    site.kubectl("annotate", "service/web", "tidegate.dev/guard=false")
    assert site.get("Service")["spec"]["ports"][0]["targetPort"] == 8008

    site.kubectl.apply(service(name="next", app="wbe"))
    site.kubectl("delete", ROLLOUT)
    assert site.get("Service", "next")["spec"]["selector"] == {"app": "web"}
    for obj in (*site.get("Service", ""), site.get("HTTPRoute")):
        assert not labels_of(obj) and not dig(obj, "metadata", "annotations", WAITING_ANNOTATION), name_of(
            obj
        )
    site.wait_for_event("ChangeDropped")


def test_with_tidegate_down_a_change_that_waits_is_not_shipped_until_a_bypass(
    plane, route_kinds, kubectl, serve
):
    serve()
    site = Site(plane, kubectl)
    site.install(rollout(), app(), service(), service(name="inner"))
    kubectl.apply(service(8008))
    serve.stop()
    assert "change-waits.tidegate.dev" in kubectl.send("apply", objects=[service(8008)], check=False).stderr
    kubectl("label", "service/web", "a=b")
    kubectl.apply(service(8008, name="inner"))
    assert site.get("Service")["spec"]["ports"][0]["targetPort"] == 8080

    done = plane.tidegate("bypass", "deploy/web", "-n", site.namespace, "--reason=down")
    assert done.returncode == 0 and "the change to Service web is dropped" in done.stdout, done
    assert site.get("Service")["spec"]["selector"] == {"app": "web"}
    kubectl.apply(service(8008))
    assert site.get("Service")["spec"]["ports"][0]["targetPort"] == 8008
