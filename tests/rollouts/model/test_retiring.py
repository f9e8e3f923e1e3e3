"""Behind nginx annotations, a promotion's canary pods are out of the Service while they stop."""

from datetime import timedelta
from random import Random

import pytest

from rules.kube.objects import is_deleted, is_ready, name_of, uid_of
from rules.release import verbs
from rules.release.traffic import retiring
from tests.rollouts import builders
from tests.rollouts.model import trial
from tests.rollouts.model.simulation import Simulation
from tests.rollouts.model.test_scenarios import FIFTH, edit, images
from tests.rollouts.model.trial import app, is_canary


class SlowToStop(Simulation):
    """A canary pod is reported ready for `seconds` after its deletion. `cut_off` served to their end."""

    seconds = 6

    def __init__(self, *arguments):
        self.cut_off, self.stopping = [], {}
        super().__init__(*arguments)

    def delete(self, kind, name="web"):
        pod = self.get(kind, name)
        if kind == "Pod" and pod and is_canary(pod) and is_ready(pod):
            self.stopping[name] = self.now + timedelta(seconds=self.seconds)
            pod["metadata"]["deletionTimestamp"] = self.stopping[name].isoformat()
        elif not (kind == "Pod" and name in self.stopping):
            super().delete(kind, name)

    def owned(self, kind, owner):
        return [each for each in super().owned(kind, owner) if not is_deleted(each)]

    def run_kubelet(self):
        # It would start them again.
        hidden = {("Pod", name): self.objects.pop(("Pod", name)) for name in self.stopping}
        busy = super().run_kubelet()
        self.objects |= hidden
        for pod in filter(is_ready, self.all("Pod")):
            pod["status"]["containerStatuses"] = [{"name": "web", "containerID": uid_of(pod)}]
        for pod in filter(is_deleted, self.all("Pod")):
            if self.now >= self.stopping[name_of(pod)]:
                selector = self.proxy["Service", "web"]["spec"]["selector"]
                self.cut_off += [name_of(pod)] * (selector.items() <= pod["metadata"]["labels"].items())
                del self.objects["Pod", name_of(pod)], self.stopping[name_of(pod)]
        return busy


def retiring_cluster(routing=builders.NGINX, seconds=6):
    cluster = SlowToStop(Random(0), builders.rollout(FIFTH, routing=routing), *app().values())
    cluster.seconds = seconds
    cluster.run()
    edit(cluster, image="web:2")
    cluster.run()
    cluster.command(verbs.approve)
    cluster.run(until=lambda: cluster.stopping)
    return cluster


def ended(cluster):
    cluster.run()
    assert cluster.get("Service")["spec"]["selector"] == {"app": "web"} and not cluster.status.release
    cluster.pass_time(10)
    cluster.converge()
    return cluster.status.last_outcome, cluster.cut_off


def test_no_pod_is_in_the_service_when_it_ends(monkeypatch):
    assert ended(retiring_cluster()) == ("Promoted", [])
    monkeypatch.setattr(retiring, "canary_pods_kept_out", lambda _: [])
    assert ended(retiring_cluster())[1]


def test_a_version_that_is_applied_meanwhile_is_held_and_released_next():
    cluster = retiring_cluster()
    edit(cluster, image="web:3")
    cluster.run()
    assert (cluster.cut_off, set(images(cluster))) == ([], {"web:2"})
    assert cluster.status.current_step_state == "StepPaused"


def test_an_abort_meanwhile_still_brings_the_old_pods_back():
    cluster = retiring_cluster()
    cluster.command(verbs.abort)
    assert ended(cluster)[0] == "Aborted" and set(images(cluster)) == {"web:1"}


@pytest.mark.parametrize(("routing", "longest"), [(builders.NGINX, 62), (builders.GATEWAY, 1)])
def test_a_pod_that_takes_long_holds_the_release_for_a_minute_and_only_behind_nginx(routing, longest):
    cluster = retiring_cluster(routing, seconds=3600)
    began = cluster.now
    cluster.run()
    assert cluster.status.last_outcome == "Promoted" and (cluster.now - began).total_seconds() <= longest


class Retiring(trial.Trial):
    simulation = SlowToStop
    was_pinned = False

    def check(self):
        super().check()
        release, service = self.cluster.status.release, self.cluster.get("Service")
        self.was_pinned |= bool(
            release and release.task == "RemoveCanary" and len(service["spec"]["selector"]) > 1
        )


def test_no_interleaving_breaks_an_invariant(monkeypatch):
    monkeypatch.setattr(trial, "ROUTINGS", [builders.NGINX])
    trials = [Retiring(seed) for seed in range(20)]
    for each in trials:
        each.play()
    assert sum(each.was_pinned for each in trials) >= 5
