"""A tool that writes only what has changed, as Flux does, and looks at once."""

import json

import pytest

from rules.kube.objects import annotations_of
from tests import crds
from tests.pipelines.app import App
from tests.protect.control_plane.test_label import config
from tests.rollouts import builders
from tests.rollouts.site import deployment
from tests.support import eventually


@pytest.fixture(params=[True, False], ids=["written", "label"])
def app(request, plane, server):
    crds.install(plane.kubectl, "gateway")
    made = App(plane, written=request.param)
    yield made
    plane.kubectl.api.request("DELETE", f"/api/v1/namespaces/{made.namespace}")
    plane.kubectl.api.request("DELETE", f"/apis/tidegate.dev/v1alpha1/rolloutpolicies/{made.namespace}")


def write(app, content, query=""):
    path = f"/api/v1/namespaces/{app.namespace}/configmaps/web?fieldManager=kustomize-controller{query}"
    status, text = app.kubectl.api.request("PUT", path, content)
    assert status == 200, text


def test_a_change_of_config_alone_is_pending_when_its_write_returns(app):
    app.kubectl.apply(*app.objects())
    app.wait_for_condition("Ready", "UpToDate")
    eventually(lambda: "tidegate.dev/reload-state" in annotations_of(app.get("Deployment")))
    write(app, config("2"), "&dryRun=All")
    write(app, config("1", unused="2"))
    assert app.status.pending is None

    def assert_pending():
        # Only the webhook sets `pending`, so a quick controller cannot pass this.
        status, shown = app.status, json.dumps(app.get("Deployment")["status"])
        assert status.pending and status.condition("Reconciling") and not status.condition("Stalled")
        assert "Stalled" not in shown and (app.written or "Reconciling" in shown)

    app.kubectl("annotate", "deployment/web", "tidegate.dev/reload-settle=1h")
    write(app, config("bad"))
    assert_pending()
    app.kubectl("annotate", "deployment/web", "tidegate.dev/reload-settle=0s", "--overwrite")
    app.wait_for_step(1)
    app.abort()
    app.wait_for_condition("Stalled", "Aborted")

    app.kubectl("annotate", "deployment/web", "tidegate.dev/reload-settle=1h", "--overwrite")
    write(app, config("1"))
    assert_pending()


@pytest.mark.parametrize("app", [False], ids=["label"], indirect=True)
def test_a_revert_to_the_template_that_an_abort_put_back_shows_as_drift_and_ends_the_failure(app):
    def apply(image, *flags):
        manifest = deployment(image) | {"kind": "DaemonSet"}
        del manifest["spec"]["replicas"]
        flags = ["--server-side", "--field-manager=kustomize-controller", "--validate=false", *flags]
        return json.loads(app.kubectl.send("apply", *flags, "-o", "json", objects=[manifest]).stdout)

    def has_drifted():
        return annotations_of(apply("web:1", "--dry-run=server")) != annotations_of(app.get("DaemonSet"))

    app.rollout = "protect.ds.web"
    apply("web:1")
    app.wait_for_condition("Ready", "UpToDate")
    apply("web:2")
    app.wait_for_condition("Reconciling", "WaitingForApproval")
    app.abort()
    eventually(lambda: "Stalled" in json.dumps(app.get("DaemonSet")["status"]))
    assert app.status.template_restored and has_drifted()
    assert "Stalled" not in json.dumps(apply("web:1")["status"])
    assert not app.status.template_restored
    eventually(lambda: not has_drifted())


@pytest.mark.parametrize("app", [True], ids=["written"], indirect=True)
def test_the_revert_of_a_change_that_waits_is_pending_when_its_write_returns(app):
    def apply(service):
        flags = ["--server-side", "--force-conflicts", "--field-manager=kustomize-controller"]
        app.kubectl.send("apply", "--validate=false", *flags, objects=[service])
        return app.status

    app.kubectl.apply(*app.objects())
    app.wait_for_condition("Ready", "UpToDate")
    mistyped = apply(builders.service(selector={"app": "wbe"})).pending
    assert apply(builders.service()).pending.time > mistyped.time
