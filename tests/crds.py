"""Other projects' CRDs: the upstream ones under TIDEGATE_TEST_DATA, or else schema-less stand-ins."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

TEST_DATA = Path(os.environ["TIDEGATE_TEST_DATA"]) if os.environ.get("TIDEGATE_TEST_DATA") else None
needs_test_data = pytest.mark.skipif(
    TEST_DATA is None, reason="TIDEGATE_TEST_DATA does not name a folder of upstream CRDs and manifests"
)

_GATEWAY = "gateway.networking.k8s.io"
_ISTIO = "networking.istio.io"
# For each project: its group, its versions (the stored one first), and its kinds with their files.
_PROJECTS = {
    "gateway": (_GATEWAY, ["v1", "v1beta1"], {"HTTPRoute": f"gateway-api/{_GATEWAY}_httproutes.yaml"}),
    "istio": (
        _ISTIO,
        ["v1", "v1beta1", "v1alpha3"],
        {"VirtualService": "istio/istio.yaml", "DestinationRule": "istio/istio.yaml"},
    ),
    "kruise": ("rollouts.kruise.io", ["v1beta1"], {"Rollout": "kruise/rollouts.kruise.io_rollouts.yaml"}),
    "argo": ("argoproj.io", ["v1alpha1"], {"Rollout": "argo/rollout-crd.yaml"}),
}


@cache
def definitions(project):
    """The CRDs of "gateway", "istio", "kruise" or "argo"."""
    group, versions, files = _PROJECTS[project]
    if TEST_DATA is None:
        return [schemaless(group, versions, kind) for kind in files]
    documents = [
        document
        for file in sorted(set(files.values()))
        for document in yaml.load_all((TEST_DATA / "crds" / file).read_bytes(), yaml.CSafeLoader)
    ]
    return [crd for crd in documents if crd and crd["spec"]["names"]["kind"] in files]


def schemaless(group, versions, kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == versions[0],
                    "schema": schema,
                    "subresources": {"status": {}},
                }
                for version in versions
            ],
        },
    }


def install(kubectl, *projects):
    """Applies the CRDs and waits until they are served. `kubectl` is the start of a command line."""
    crds = [crd for project in projects for crd in definitions(project)]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": crds}, default=str)
    names = [f"crd/{crd['metadata']['name']}" for crd in crds]
    for arguments in (
        ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"],
        ["wait", "--for=condition=Established", "--timeout=120s", *names],
    ):
        done = subprocess.run([*kubectl, *arguments], input=listing, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
