"""A tool that writes only what has changed, as Flux does, and looks at once."""

import json

import pytest

from rules.kube.objects import annotations_of
from tests import crds
from tests.pipelines.app import App
from tests.protect.control_plane.test_label import config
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
