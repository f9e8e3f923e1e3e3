"""Other projects' CRDs: the upstream ones under TIDEGATE_TEST_DATA, or else schema-less stand-ins."""

import json
import os
from functools import cache
from pathlib import Path

import pytest
import yaml

from cluster.resources import resource_for
from tests.support import eventually

TEST_DATA = Path(os.environ["TIDEGATE_TEST_DATA"]) if os.environ.get("TIDEGATE_TEST_DATA") else None
needs_test_data = pytest.mark.skipif(
    TEST_DATA is None, reason="TIDEGATE_TEST_DATA does not name a folder of upstream CRDs and manifests"
)

_GATEWAY = "gateway.networking.k8s.io"
_CSI = "secrets-store.csi.x-k8s.io"
_ISTIO = "networking.istio.io"
# For each project: its group, its versions (the stored one first), and its kinds with their files.
_PROJECTS = {
    "gateway": (_GATEWAY, ["v1", "v1beta1"], {"HTTPRoute": f"gateway-api/{_GATEWAY}_httproutes.yaml"}),
    "grpc": (_GATEWAY, ["v1"], {"GRPCRoute": f"gateway-api/{_GATEWAY}_grpcroutes.yaml"}),
    "traefik": (
        "traefik.io",
        ["v1alpha1"],
        {kind: f"traefik/traefik.io_{kind.lower()}s.yaml" for kind in ("IngressRoute", "TraefikService")},
    ),
    "istio": (
        _ISTIO,
        ["v1", "v1beta1", "v1alpha3"],
        {"VirtualService": "istio/istio.yaml", "DestinationRule": "istio/istio.yaml"},
    ),
    # The upstream file is older than a policy's targetRefs.
    "istio-security": ("security.istio.io", ["v1", "v1beta1"], {"AuthorizationPolicy": None}),
    "aws": ("elbv2.k8s.aws", ["v1beta1"], {"TargetGroupBinding": None}),
    "kruise": ("rollouts.kruise.io", ["v1beta1"], {"Rollout": "kruise/rollouts.kruise.io_rollouts.yaml"}),
    "argo": ("argoproj.io", ["v1alpha1"], {"Rollout": "argo/rollout-crd.yaml"}),
    "argo-cd": ("argoproj.io", ["v1alpha1"], {"Application": None}),
    "cloneset": ("apps.kruise.io", ["v1alpha1"], {"CloneSet": None}),
    "openshift": ("apps.openshift.io", ["v1"], {"DeploymentConfig": None}),
    "csi": (_CSI, ["v1"], {"SecretProviderClass": None, "SecretProviderClassPodStatus": None}),
}


@cache
def definitions(project):
    """The CRDs of one of the projects above. Those with no file are always stand-ins."""
    group, versions, files = _PROJECTS[project]
    if TEST_DATA is None or None in files.values():
        return [schemaless(group, versions, kind) for kind in files]
    documents = [
        document
        for file in sorted(set(files.values()))
        for document in yaml.load_all((TEST_DATA / "crds" / file).read_bytes(), yaml.CSafeLoader)
    ]
    return [crd for crd in documents if crd and crd["spec"]["names"]["kind"] in files]


def schemaless(group, versions, kind):
    plural = resource_for(group, kind).plural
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
                    # The CSI driver's and Argo CD's have none, so a change of status is a new generation.
                    "subresources": {} if group == _CSI or kind == "Application" else {"status": {}},
                }
                for version in versions
            ],
        },
    }


def install(kubectl, *projects):
    """Applies the CRDs of these projects, and waits until they are served."""
    crds = [crd for project in projects for crd in definitions(project)]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": crds}, default=str)
    kubectl.run("apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-", stdin=listing)
    names = [crd["metadata"]["name"] for crd in crds]
    # Discovery lags behind the condition Established, and kubectl needs both.
    eventually(lambda: kubectl.run("get", ",".join(names), check=False).returncode == 0)
