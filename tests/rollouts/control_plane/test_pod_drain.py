"""The preStop sleep, on a real API server."""

import json

import pytest

from rules.kube.objects import annotations_of, dig
from tests.rollouts import builders
from tests.rollouts.site import ROLLOUT, deployment, rollout
from tests.support import eventually


def stops(site, names):
    """Each pod's sleep and grace period."""
    specs = [site.get("Pod", name)["spec"] for name in names]
    sleeps = [dig(spec["containers"][0], "lifecycle", "preStop", "sleep", "seconds") for spec in specs]
    return {(sleep, spec["terminationGracePeriodSeconds"]) for sleep, spec in zip(sleeps, specs, strict=True)}


def until_new_pods_have(site, sleep, grace_period):
    """The webhook goes by its watches, so a pod that follows a change at once may miss it."""

    def added_pod():
        before = site.pods()
        site.kubectl("scale", "deployment/web", f"--replicas={len(before) + 1}")
        return eventually(lambda: site.pods() - before)

    eventually(lambda: stops(site, added_pod()) == {(sleep, grace_period)}, timeout=20)


def test_new_pods_behind_a_service_drain_and_none_is_restarted(site, plane):
    hasty = deployment()
    hasty["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 2
    site.kubectl.apply(hasty)
    eventually(lambda: site.serves("web:1"))
    first = site.pods()
    site.kubectl.apply(rollout({"replicas": 1}, routing=None))
    eventually(lambda: site.status.phase == "Healthy")
    until_new_pods_have(site, None, 2)

    site.kubectl.apply(builders.service())
    until_new_pods_have(site, 5, 7)
    site.release()
    assert stops(site, site.pods(canary=True)) == {(5, 7)}
    assert stops(site, first) == {(None, 2)} and len(site.own_replica_sets()) == 1

    assert (
        "pods sleep before they stop" in plane.tidegate("explain", "deploy/web", "-n", site.namespace).stdout
    )

    site.kubectl("annotate", ROLLOUT, "tidegate.dev/drain=false")
    until_new_pods_have(site, None, 2)


def test_a_deployment_that_is_recreated_gets_no_sleep(site):
    site.install(rollout({"replicas": 1}, routing=None))
    until_new_pods_have(site, 5, 35)
    site.edit("deployment", {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    until_new_pods_have(site, None, 30)


@pytest.fixture
def no_hooks_allowed(site):
    def policy(kind, **spec):
        return builders.thing("admissionregistration.k8s.io/v1", kind, spec, site.namespace)

    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}}
    objects = [
        policy(
            "ValidatingAdmissionPolicy",
            matchConstraints={"resourceRules": [pods], **here},
            validations=[{"expression": "object.spec.containers.all(c, !has(c.lifecycle))"}],
        ),
        policy("ValidatingAdmissionPolicyBinding", policyName=site.namespace, validationActions=["Deny"]),
    ]
    site.kubectl.send("apply", objects=objects)
    hooked = json.dumps([{"op": "add", "path": "/spec/containers/0/lifecycle", "value": {}}])
    trying = ("run", "x", "--image=x", "--dry-run=server", "--override-type=json", f"--overrides={hooked}")
    eventually(lambda: "ValidatingAdmissionPolicy" in site.kubectl.run(*trying, check=False).stderr)
    yield
    site.kubectl.send("delete", objects=objects)


def test_a_policy_against_hooks_costs_the_sleep_and_no_pod(site, no_hooks_allowed):
    database = deployment() | {"kind": "StatefulSet", "metadata": {"name": "db"}}
    plan = {"replicas": 1}
    site.kubectl.apply(
        rollout(plan, routing=None),
        rollout(plan, routing=None, name="db", workload={"kind": "StatefulSet", "name": "db"}),
        builders.service(),
    )
    site.wait_for_condition("Blocked", "WorkloadNotFound")
    site.kubectl.apply(deployment(), database)
    eventually(lambda: len(site.pods()) == 4)
    assert stops(site, site.pods()) == {(None, 30)}
    assert {annotations_of(pod).get("tidegate.dev/pre-stop") for pod in site.get("Pod", "")} == {"0"}
