"""Installing, stopping and restarting Tidegate, and losing its key."""

from tests.reload.objects import config_map, env_from, state, workload
from tests.reload.watching import QUICK_SETTLE, assert_rollouts, noted_sources, rollouts, stamp_of
from tests.support import eventually

KEY = "secret/tidegate-reload-key"


def app(name):
    return [config_map(name, {"n": "1"}), workload(name, env_from(f"configmap/{name}"))]


def test_an_install_rolls_nothing_and_a_restart_catches_up_exactly(kubectl, plane, serve):
    serve(QUICK_SETTLE)
    kubectl.apply(*app("changed"), *app("untouched"), *app("replaced"))
    rollouts(kubectl)
    serve.stop()
    kubectl.apply(config_map("changed", {"n": "2"}), *app("unseen"))
    # With no webhook this drops the stamp, which is a rollout. Putting it back would be a second.
    kubectl.send("replace", objects=app("replaced")[1:])
    assert "failed-open" in plane.tidegate("audit", plane.audit_log, "-n", kubectl.namespace).stdout
    serve(QUICK_SETTLE)
    assert_rollouts(kubectl, {"changed": 1, "untouched": 0, "unseen": 0, "replaced": 1})
    eventually(lambda: noted_sources(kubectl, "deploy/unseen"))
    assert stamp_of(kubectl, "deploy/unseen") is None

    kubectl.apply(config_map("unseen", {"n": "2"}))
    assert_rollouts(kubectl, {"changed": 1, "untouched": 0, "unseen": 1, "replaced": 1})


def test_a_lost_key_rolls_nothing(kubectl, serve):
    own = kubectl.within("tidegate-system")
    serve(QUICK_SETTLE)
    kubectl.apply(*app("app"))
    key, first = own.get(KEY)["data"], state(kubectl.get("deploy/app"))["key"]
    own("delete", KEY)
    eventually(lambda: own.run("get", KEY, check=False).returncode == 0)
    assert own.get(KEY)["data"] == key

    serve.stop()
    own("delete", KEY)
    serve(QUICK_SETTLE)
    assert_rollouts(kubectl, {"app": 0})
    eventually(lambda: state(kubectl.get("deploy/app"))["key"] != first)
    kubectl.apply(config_map("app", {"n": "2"}))
    assert_rollouts(kubectl, {"app": 1})
