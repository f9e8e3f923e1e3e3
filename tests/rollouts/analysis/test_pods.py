"""Which troubles of the new pods are held against the revision."""

import pytest

from rules.analysis import pods
from rules.api.analysis import Check, PodSignals
from rules.kube.timestamps import timestamp
from rules.release.pods import health
from rules.release.status.verdicts import unmeasured
from tests.rollouts.analysis.subjects import at, pod, subject

OOM = {"reason": "OOMKilled", "exitCode": 137}
START_ERROR = {
    "reason": "StartError",
    "message": "runc: container init was OOM-killed (memory limit too low?)",
}
EMPTY_DIR = 'Usage of EmptyDir volume "cache" exceeds the limit "1Mi". '
LOW = "The node was low on resource: memory. "
GREEDY = LOW + "Container web was using 9Gi, request is 1Gi, has larger consumption of memory. "


def looked_at(*looks, known=None, start=100):
    """Each look, ten seconds after the last, is a list of pods."""
    state = unmeasured(Check(name="pods"))
    state.pods = known
    for index, found in enumerate(looks):
        state = pods.judged(state, subject(seconds=start + 10 * index, pods=found))
    return state


def verdict_on(*found, **options):
    return looked_at(found, found, **options).verdict


def new(name="new", **trouble):
    return pod(name, canary=True, **{"crashed_at": 90} | trouble)


def stable(count, troubled=0, **trouble):
    return [pod(f"web-{n}", **({"crashed_at": 90} | trouble if n < troubled else {})) for n in range(count)]


def evicted(one, message, when=50):
    ready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(at(when))}
    one["status"] |= {"phase": "Failed", "reason": "Evicted", "message": message, "conditions": [ready]}
    return one


def stopped(one, **end):
    end = {"reason": "Completed", "exitCode": 0, "finishedAt": timestamp(at(95))} | end
    one["status"]["containerStatuses"][0]["state"] = {"terminated": end}
    return one


def test_a_crash_fails_once_it_is_confirmed_that_stable_has_none():
    found = [new(crashes=1, **OOM), *stable(2)]
    assert looked_at(found).verdict == "Pending"
    state = looked_at(found, found)
    assert state.verdict == "Failed"
    assert state.message == "container web of pod new was OOM-killed, unlike any stable pod"
    assert looked_at(found, [found[0], *stable(2, 1, crashes=1, **OOM)]).verdict == "Passing"


@pytest.mark.parametrize(
    ("canary", "others", "verdict"),
    [
        pytest.param({"crashes": 1, **OOM}, stable(4, 1, crashes=1, exitCode=0), "Failed", id="another kind"),
        pytest.param({"crashes": 1}, stable(4, 4, crashes=1, exitCode=0), "Failed", id="another status"),
        pytest.param({"crashes": 2}, stable(4, 1, crashes=1), "Passing", id="a like rate"),
        pytest.param({"crashes": 3}, stable(4, 1, crashes=1), "Failed", id="a far higher rate"),
        pytest.param({"crashes": 9}, stable(4, 4, crashes=8), "Passing", id="a shared outage"),
        pytest.param({"crashes": 5}, stable(4, 4, crashes=99, ran=3600), "Failed", id="a long life's count"),
        pytest.param({"crashes": 5}, stable(4, 4, crashes=99, crashed_at=-60), "Failed", id="a past outage"),
        pytest.param({"crashes": 1}, stable(2, 2, crashes=5, crashed_at=-3600), "Failed", id="long ago"),
        pytest.param({"crashes": 1, "reason": "Unknown"}, stable(2), "Passing", id="a node's restart"),
    ],
)
def test_only_the_same_crash_at_a_like_rate_excuses(canary, others, verdict):
    assert verdict_on(new(**canary), *others) == verdict


def test_what_stables_crashes_excused_stays_excused_while_its_pods_go():
    one, others = new(crashes=2), stable(2, 1, crashes=2)
    assert looked_at([one, *others], [one, others[1]], [one, others[1]]).verdict == "Passing"
    assert looked_at([one, *others], [one], [one]).verdict == "Passing"
    assert verdict_on(one, known=PodSignals(stable_crashing=0.5)) == "Passing", "as d7af3b4 stored it"


@pytest.mark.parametrize(
    ("message", "count", "verdict"),
    [
        (EMPTY_DIR, 1, "Failed"),
        ("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ", 1, "Failed"),
        ('Container web exceeded its local ephemeral storage limit "1Gi". ', 1, "Failed"),
        (GREEDY, 2, "Passing"),
        (GREEDY, 3, "Failed"),
        (LOW, 7, "Passing"),
        ("Pod was rejected: The node had condition: [DiskPressure]. ", 7, "Passing"),
    ],
)
def test_only_an_eviction_for_the_pods_own_use_fails_and_needs_no_second_look(message, count, verdict):
    gone = [evicted(stopped(new(f"gone-{n}"), exitCode=137), message) for n in range(count)]
    assert looked_at([new(), *gone, *stable(2)]).verdict == verdict


def test_only_the_stable_revisions_recent_evictions_excuse_one():
    found = [new(), evicted(new("gone"), EMPTY_DIR), *stable(2)]
    other = evicted(pod("old"), EMPTY_DIR)
    assert verdict_on(*found, other) == "Passing"
    assert verdict_on(*found, evicted(pod("old"), EMPTY_DIR, when=-3600)) == "Failed"
    other["metadata"]["labels"]["pod-template-hash"] = "rejected"
    assert verdict_on(*found, other) == "Failed"


def test_a_pod_that_its_node_stops_has_not_crashed():
    one = stopped(new(), exitCode=143)
    assert verdict_on(one, *stable(2)) == "Passing"
    assert verdict_on(one, *stable(2), start=130) == "Failed", "no shutdown outlasts the grace period"
    one["status"]["conditions"].append({"type": "DisruptionTarget", "status": "True"})
    assert verdict_on(one, new("next"), *stable(2), start=130) == "Passing"
    one["status"]["phase"] = "Succeeded"
    assert verdict_on(one, new("next"), *stable(2), start=130) == "Passing"


@pytest.mark.parametrize(
    ("policy", "verdict"), [("Always", "Failed"), ("Never", "Passing"), ("OnFailure", "Passing")]
)
def test_only_a_sidecar_counts_among_init_containers(policy, verdict):
    one = new() | {"spec": {"initContainers": [{"name": "web", "restartPolicy": policy}]}}
    one["status"]["initContainerStatuses"] = stopped(new())["status"]["containerStatuses"]
    assert verdict_on(one, *stable(2), start=300) == verdict


@pytest.mark.parametrize(
    ("canary", "others", "verdict"),
    [
        ((1, 2, 3, 3, 3, 3, 3), [-3600] * 7, "Passing"),
        ((1, 2, 3, 4, 4, 4, 4), [-3600] * 7, "Failed"),
        ((1, 2, 3, 4, 4, 4, 4), [3] * 7, "Passing"),
        ((1, 2, 3, 4, 5, 6, 7), [3] * 7, "Failed"),
        ((1, 2, 3, 4, 5, 6, 7), range(1, 8), "Passing"),
    ],
)
def test_a_pod_that_keeps_losing_readiness_fails_unless_stables_do_as_often(canary, others, verdict):
    looks = ([new(ready_since=a), *stable(2, 1, ready_since=b)] for a, b in zip(canary, others, strict=True))
    assert looked_at(*looks).verdict == verdict


def test_a_kill_before_the_containers_command_is_named():
    one = new(crashes=1, **START_ERROR)
    assert "was OOM-killed" in looked_at([one]).message
    assert health.why_unready(one) == "container web of pod new was OOM-killed"
    one["status"]["containerStatuses"][0]["state"] = {"waiting": {"reason": "RunContainerError"}}
    assert health.trouble(None, [one]).endswith("is in RunContainerError, having been OOM-killed")


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (["1Mi"], "under a memory limit of 1Mi its sandbox is OOM-killed"),
        (["512m", "100Ki"], "under a memory limit of 512m + 100Ki"),
        (["1Mi", None], "has not started its containers"),
        (["64Mi"], "has not started its containers"),
        (["1Gi"], "has not started its containers"),
    ],
)
def test_a_pod_with_no_sandbox_is_not_said_to_fail_its_probe(limits, expected):
    one = new() | {"spec": {"containers": [{"resources": {"limits": {"memory": each}}} for each in limits]}}
    one["status"] = {
        "phase": "Pending",
        "conditions": [{"type": "PodReadyToStartContainers", "status": "False"}],
    }
    assert expected in health.why_unready(one)


def test_a_pod_that_never_got_ready_is_not_blamed_and_not_plotted_as_well():
    unscheduled = pod("web-1", ready=False)
    unscheduled["status"]["phase"] = "Pending"
    state = looked_at([new(), new("late", ready=False), *stable(3), unscheduled])
    assert (state.verdict, state.samples[-1].canary, state.samples[-1].stable) == ("Passing", 0.5, 0.25)
    assert state.message.endswith("; 1 not ready")
