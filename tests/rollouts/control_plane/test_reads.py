"""What releases ask of the API server."""

import asyncio
from collections import Counter

import pytest

from cluster.api import Api
from controller.rollouts.observe import observe
from scripting.library import SCRIPTS_OFF
from tests.reload.objects import OPT_IN, config_map, env_from
from tests.rollouts import builders
from tests.rollouts.site import FIFTH, deployment, rollout
from tests.snapshots.objects import copies
from tests.support import eventually, metric, samples_of

REQUESTS, WATCHES = "tidegate_api_requests_total", "tidegate_namespace_watches"


def reads(server):
    """Leaves out the leader's election, the checks of silent watches, and the looks for missing CRDs."""
    upkeep = sum(metric(server, REQUESTS, verb="get", resource=resource) for resource in ("leases", ""))
    return (
        sum(metric(server, REQUESTS, verb=verb) for verb in ("get", "list"))
        - upkeep
        - metric(server, "tidegate_version_checks_total")
        - metric(server, REQUESTS, verb="list", code="404")
    )


def looks(server):
    return metric(server, "tidegate_reconciles_total", queue="releases")


@pytest.mark.alone
def test_a_release_reads_little_until_its_first_pause_and_nothing_while_it_waits(site, server):
    site.install(rollout(FIFTH))
    at_rest = reads(server)
    site.release("web:2")
    assert 0 < reads(server) - at_rest <= 40

    site.set_image("never-ready")
    eventually(lambda: "waiting for canary pods" in site.status.message and len(site.pods(canary=True)) == 1)

    def is_quiet_for_two_looks():
        before, looked = reads(server), looks(server)
        eventually(lambda: looks(server) >= looked + 2)
        return reads(server) == before

    eventually(is_quiet_for_two_looks, timeout=20)

    watches = metric(server, WATCHES)
    site.abort()
    eventually(lambda: metric(server, WATCHES) <= watches - 3)


# Two steps behind an Ingress, as in the `release-requests` benchmark but with no grace period.
ONE_RELEASE = Counter(
    {
        "get rollouts": 2,
        "get deployments": 1,
        "list pods": 5,
        "list replicasets": 2,
        "patch rollouts": 15,
        "create events": 5,
        "create controllerrevisions": 1,
        **{
            f"{verb} {kind}": 1
            for verb in ("create", "delete")
            for kind in ("deployments", "services", "ingresses")
        },
        "update deployments": 5,
        "update services": 4,
        "update ingresses": 1,
    }
)


@pytest.mark.alone
def test_a_whole_release_takes_these_requests(site, server):
    def counts():
        found = Counter()
        for sample in samples_of(server, REQUESTS):
            if sample.labels["code"].startswith("2"):
                found["{verb} {resource}".format(**sample.labels)] += sample.value
        return Counter({key: found[key] for key in found if not key.endswith((" leases", " "))})

    def cost_of_release(number):
        before, checked = counts(), metric(server, "tidegate_version_checks_total")
        site.set_image(f"web:{number + 1}")
        eventually(lambda: len(site.wait_for_event("Promoted")) == number)
        made = counts() - before
        lists = sum(count for key, count in (made - ONE_RELEASE).items() if key.startswith("list"))
        # A quiet watch is opened again now and then, after a look at its kind's version.
        is_upkeep = lists <= metric(server, "tidegate_version_checks_total") - checked
        upkeep = ("watch", "list") if is_upkeep else ("watch",)
        return Counter(
            {
                key: min(count, ONE_RELEASE[key]) if key.startswith(upkeep) else count
                for key, count in made.items()
            }
        )

    steps = [{"replicas": size, "traffic": size, "pause": {"duration": 1}} for size in ("25%", "50%")]
    site.install(rollout(*steps, routing=builders.NGINX), deployment(replicas=4), builders.ingress())
    # The first release starts the namespace's watches, and what earlier tests left may still be cleared up.
    costs = []
    for number in range(1, 5):
        costs.append(cost_of_release(number))
        if costs[-1] <= ONE_RELEASE:
            break
    assert +costs[-1] == ONE_RELEASE, [cost - ONE_RELEASE for cost in costs]


def test_a_timer_is_stored_though_nothing_else_happens(site):
    site.install(rollout(FIFTH, grace=8))
    site.set_image("web:2")
    status = eventually(lambda: (now := site.status).release and now.release.grace_start_time and now)
    assert status.message == "giving proxies 8s to follow"


def test_a_rollout_is_taken_up_without_reading_its_pods(plane, kubectl):
    marked, plan = deployment(), rollout({"replicas": 1}, routing=None)
    marked["metadata"]["labels"] = {"tidegate.dev/rollout": "web"}
    plan["metadata"]["namespace"] = kubectl.namespace
    kubectl.apply(marked)
    kubectl("rollout", "status", "deployment/web")

    async def observed():
        async with Api.connect(str(plane.kubeconfig)) as api:
            return await observe(api, plan, [plan], SCRIPTS_OFF)

    seen = asyncio.run(observed())
    assert (len(seen.revisions), seen.pods) == (1, [])


@pytest.mark.alone
def test_a_deploy_meets_two_reviews_and_reads_each_source_once(site, server):
    def manifest(image):
        app = deployment(image)
        app["metadata"]["annotations"] = OPT_IN
        app["spec"]["template"]["spec"]["containers"][0] |= env_from(*(f"configmap/{name}" for name in "abc"))
        return app

    def counts():
        return metric(server, "tidegate_admissions_total"), metric(
            server, REQUESTS, resource="configmaps", verb="get"
        )

    site.kubectl.apply(*(config_map(name, {"n": "1"}) for name in "abc"))
    site.install(rollout(FIFTH), manifest("web:1"))
    eventually(lambda: len(copies(site.kubectl)) == 3)

    def costs_no_more():
        before = counts()
        # In a dry run, the release that would follow adds nothing to the counts.
        held = site.kubectl.send("apply", "--dry-run=server", objects=[manifest("web:2")])
        assert "holds this change" in held.stderr
        assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 3]
        return True

    # The namespaces of earlier tests are still being emptied, and those deletions are reviewed too.
    eventually(costs_no_more)
