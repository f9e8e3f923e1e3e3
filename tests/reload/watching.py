"""Seeing, without a sleep, that a rollout did or did not happen."""

import collections
import contextlib
import uuid

from rules.kube.objects import annotations_of
from tests.reload.objects import config_map, env_from, secret, stamp, state, workload
from tests.support import eventually

# For a test that has the plane alone, and changes no template together with its config.
QUICK_SETTLE = "--settle=300ms"


def settle(kubectl):
    """Returns once the controller has had its turn at all that was written before.

    A new workload's sources change last, and it waits out the same settle time, so it falls due last.
    Use it to show that something did not happen, and wait for what should.
    """
    name = f"marker-{uuid.uuid4().hex[:6]}"
    uses = env_from(f"configmap/{name}", f"secret/{name}")
    kubectl.apply(config_map(name, {"n": "1"}), secret(name, {"n": "1"}), workload(name, uses, replicas=0))
    before = eventually(lambda: state(kubectl.get("deploy", name)))["sources"]
    kubectl.apply(config_map(name, {"n": "2"}), secret(name, {"n": "2"}))
    eventually(lambda: not before.items() & noted_sources(kubectl, f"deploy/{name}").items())


@contextlib.contextmanager
def within_the_settle_time(kubectl, *names):
    """On a busy machine, kubectl or Helm can take seconds from the config to the Deployment."""
    kubectl("annotate", "deploy", *names, "tidegate.dev/reload-settle=1h")
    yield
    kubectl("annotate", "deploy", *names, "tidegate.dev/reload-settle-")


def rollouts(kubectl):
    """For each Deployment, how often its pod template has changed since it was created."""

    def counted():
        deployments = [
            each for each in kubectl.get("deploy")["items"] if "marker-" not in each["metadata"]["name"]
        ]
        revisions = collections.Counter()
        for each in deployments:
            assert each["status"].get("observedGeneration") == each["metadata"]["generation"]
            revision = annotations_of(each).get("deployment.kubernetes.io/revision")
            assert revision
            revisions[each["metadata"]["name"]] = int(revision) - 1
        return dict(revisions)

    return eventually(counted)


def assert_rollouts(kubectl, expected):
    """That these come to pass, and no more. A write that meets a conflict may land after the marker's."""
    settle(kubectl)
    eventually(lambda: collections.Counter(rollouts(kubectl)) >= collections.Counter(expected))
    found = rollouts(kubectl)
    assert found == expected, found


def stamp_of(kubectl, what):
    return stamp(kubectl.get(what))


def noted_sources(kubectl, what):
    """Fails, and so keeps `eventually` waiting, until Tidegate has noted the workload."""
    noted = state(kubectl.get(what))
    assert noted, f"{what} has no state"
    return noted["sources"]


def wait_for_new_stamp(kubectl, what, old):
    return eventually(lambda: (now := stamp_of(kubectl, what)) != old and now)
