"""The Rollout's CustomResourceDefinition."""

import pytest

from tests import crds
from tools.crd import CRD_FILE, crd_text, rollout_crd


def fields(schema, path=""):
    """Every field below a schema, by its dotted path."""
    found = {}
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        found |= {f"{path}{name}": inner, **fields(inner, f"{path}{name}.")}
    return found


def fields_of(crd, version):
    [served] = [each for each in crd["spec"]["versions"] if each["name"] == version]
    return fields(served["schema"]["openAPIV3Schema"])


OURS = fields_of(rollout_crd(), "v1alpha1")


def test_the_shipped_file_is_current():
    assert CRD_FILE.read_text() == crd_text(), "run: make generate"


def test_every_field_is_described():
    bare = [path for path, schema in OURS.items() if not schema.get("description")]
    assert bare == ["apiVersion", "kind", "metadata"]


@crds.needs_test_data
@pytest.mark.parametrize("part", ["spec.", "status."])
def test_every_field_of_kruise_is_there_with_its_type(part):
    theirs = fields_of(crds.definitions("kruise")[0], "v1beta1")
    differing = [
        path
        for path, schema in theirs.items()
        if path.startswith(part)
        and (path not in OURS or schema.get("type") != OURS[path].get("type"))
        # `traffic` also takes a number, so that validation can name the cure.
        and not path.endswith("steps.traffic")
    ]
    assert differing == []
    if part == "spec.":
        added = [path for path in OURS if path.startswith(part) and path not in theirs]
        in_steps = {path.split(".", 3)[3] for path in added if path.startswith("spec.strategy.")}
        assert in_steps == {
            "sticky",
            *(f"sticky.{each}" for each in ("cookieName", "maxAgeSeconds", "domain", "sameSite", "secure")),
            "steps.mirror",
            "steps.matches.method",
            "steps.matches.method.service",
            "steps.matches.method.method",
            "trafficRoutings.gateway.grpcRouteName",
        }
        assert [path for path in added if not path.startswith(("spec.analysis.", "spec.strategy."))] == [
            "spec.policy",
            "spec.group",
            "spec.after",
            "spec.replace",
            "spec.progressDeadlineSeconds",
            "spec.analysis",
            "spec.rollbackWindow",
            "spec.rollbackWindow.revisions",
            "spec.undoOnPersistentData",
        ]
