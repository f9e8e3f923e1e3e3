"""Traefik's nginx provider, before 3.7.5, uses a terminating pod for as long as that is reported ready."""

from contextlib import ExitStack

from tests.lab import web
from tests.rollouts import builders
from tests.rollouts.node.test_routers import Routers
from tests.support import eventually


def test_a_promotion_loses_no_request_to_a_canary_that_is_reported_ready_until_it_is_gone(
    lab, lab_server, lab_namespace
):
    site, deployment = Routers(lab, lab_namespace), web.deployment(replicas=1)
    # Only the old pod fails its probe as it stops. On a starved node, nobody would hear of that in time.
    hook = deployment["spec"]["template"]["spec"]["containers"][0]["lifecycle"]["preStop"]["exec"]
    hook["command"][-1] = "case $VERSION in v1) rm /dev/shm/ready;; esac; sleep 5"
    ingress = web.ingress(site.host("web"))
    # A retry would hide most of the loss.
    ingress["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/proxy-next-upstream": "off"}
    lab.apply(
        [
            deployment,
            web.service(),
            ingress,
            site.rollout("web", builders.NGINX, {"replicas": 1, "traffic": "50%", "pause": {"duration": 0}}),
        ]
    )
    lab.kubectl("rollout", "status", "deployment", "--timeout=120s")
    site.until("web", lambda status: status.phase == "Healthy")
    lab.kubectl("set", "env", "deployment", "web", "VERSION=v2")
    site.until("web", lambda status: status.release and status.release.task == "RouteTrafficToStable")
    eventually(lambda: len(site.read("/api/v1", "pods")["items"]) <= 2)

    with ExitStack() as stack:
        loads = [stack.enter_context(lab.load(site.host("web"), timeout=5)) for _ in range(2)]
        site.until_ended("web", "Promoted")
        eventually(lambda: len(site.read("/api/v1", "pods")["items"]) == 1)
    failures = [reply for load in loads for reply in load.failures]
    print(f"{len(failures)} of {sum(len(load.replies) for load in loads)} requests failed")
    assert failures == [] and all(load.replies for load in loads)
    assert site.read("/api/v1", "services", "web")["spec"]["selector"] == {"app": "web"}
