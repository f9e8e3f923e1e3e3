"""The flags that choose what is followed, the brakes on storms, and `--observe`."""

from tests.reload.objects import OPT_IN, config_map, env_from, secret, state, workload
from tests.reload.watching import QUICK_SETTLE, assert_rollouts, noted_sources, rollouts, stamp_of
from tests.support import audit_events, continuously, events, eventually, metric

USES = env_from("configmap/app")
BRAKES = ("--settle=1s", "--max-wait=3s", "--flap-limit=2", "--flap-backoff=2s", "--max-rollouts=2")


def brakes_within(kubectl):
    """Other tests' workloads, which may still be on their way out, must not hold a slot."""
    return (*BRAKES, "--rollout-timeout=1h", f"--watch-namespaces={kubectl.namespace}")


def test_reload_all_follows_only_what_the_selectors_match(kubectl, plane, serve):
    skipped, unlabelled = (kubectl.within(f"{kubectl.namespace}-{suffix}") for suffix in "ab")
    for each in skipped, unlabelled:
        plane.kubectl("create", "namespace", each.namespace)
    plane.kubectl("label", "namespace", kubectl.namespace, skipped.namespace, "reload=on")
    serve(
        QUICK_SETTLE,
        "--reload-all",
        "--namespace-selector=reload=on",
        f"--skip-namespaces={skipped.namespace}",
        "--resource-selector=!frozen",
        "--skip-kinds=statefulsets",
        "--no-wave-annotations",
    )

    def configure(value):
        for each in kubectl, skipped, unlabelled:
            each.apply(
                config_map("app", {"n": value}), config_map("frozen", {"n": value}, labels={"frozen": "1"})
            )

    configure("1")
    waves = {"wave.pusher.com/update-on-config-change": "true", "wave.pusher.com/extra-configmaps": "app"}
    kubectl.apply(
        workload("plain", USES, {}),
        workload("out", USES, {"reloader.stakater.com/auto": "false"}),
        workload("frozen", env_from("configmap/frozen"), {}),
        workload("wave", None, waves),
        workload("set", USES, kind="StatefulSet"),
    )
    for each in skipped, unlabelled:
        each.apply(workload("app", USES))
    rollouts(kubectl)
    configure("2")
    assert_rollouts(kubectl, {"plain": 1, "out": 0, "frozen": 0, "wave": 0})
    assert [state(each.get("deploy/app")) for each in (skipped, unlabelled)] == [None, None]
    assert state(kubectl.get("sts/set")) is None
    assert "is followed" in plane.tidegate("explain", "deploy/plain", "-n", kubectl.namespace).stdout

    plane.kubectl("label", "namespace", unlabelled.namespace, "reload=on")
    assert_rollouts(unlabelled, {"app": 0})
    eventually(lambda: noted_sources(unlabelled, "deploy/app"))
    plane.kubectl("delete", "namespace", skipped.namespace, unlabelled.namespace, "--wait=false")


def test_other_namespaces_secrets_and_reloaders_annotations_can_be_left_out(kubectl, plane, serve):
    serve(f"--watch-namespaces={kubectl.namespace}", "--skip-kinds=secrets", "--no-reloader-annotations")
    theirs = workload("theirs", USES, {"reloader.stakater.com/auto": "true"})
    ours = workload("ours", env_from("configmap/app", "secret/app"))
    kubectl.apply(config_map("app", {"n": "1"}), secret("app", {"n": "1"}), theirs, ours)
    assert list(state(kubectl.get("deploy/ours"))["sources"]) == ["configmap/app"]
    assert state(kubectl.get("deploy/theirs")) is None
    assert (
        "reload-hash" not in plane.kubectl.send("create", "--dry-run=server", "-oyaml", objects=[ours]).stdout
    )


def test_observe_logs_what_would_happen_and_writes_nothing(kubectl, plane, serve):
    server = serve("--observe", QUICK_SETTLE)

    def logged(reason):
        lines = [line for line in server.log_lines("action") if line["namespace"] == kubectl.namespace]
        return [(line["name"], line["sources"]) for line in lines if line["reason"] == reason]

    kubectl.apply(config_map("app", {"n": "1"}), workload("app", USES))
    eventually(lambda: logged("WouldNote"))
    kubectl.apply(config_map("app", {"n": "2"}))
    assert eventually(lambda: logged("WouldReload")) == [("app", ["configmap/app"])]
    assert "tidegate.dev/reload-" not in kubectl("get", "deploy/app", "-ojson")
    assert events(kubectl, "Reloaded") == []
    assert "tidegate" not in {each["user"]["username"] for each in audit_events(plane, kubectl.namespace)}


def test_a_flapping_source_is_rolled_by_the_maximum_wait_then_backed_off_and_ends_on_its_last_value(
    kubectl, serve
):
    server = serve(*brakes_within(kubectl))
    # It is never quiet for its own settle time, which is also its longest wait.
    kubectl.apply(config_map("app", {}), workload("app", USES, OPT_IN | {"tidegate.dev/reload-settle": "3s"}))
    with continuously(lambda n: kubectl.apply(config_map("app", {"n": str(n)}))):
        (event, *_) = eventually(lambda: events(kubectl, "ReloadBackedOff"))
        eventually(lambda: metric(server, "tidegate_reload_backed_off_workloads") == 1)
    assert "Rolled 2 times" in event["message"]
    assert event["type"] == "Warning"
    kubectl.apply(config_map("app", {"n": "last"}), workload("fresh", USES))
    eventually(lambda: stamp_of(kubectl, "deploy/app") == stamp_of(kubectl, "deploy/fresh"))


def stuck_fleet(kubectl):
    """Three workloads of two kinds whose pods never become ready, and how many of them have been stamped."""
    kinds = {"deploy/a": "Deployment", "deploy/b": "Deployment", "sts/c": "StatefulSet"}
    apps = [workload(name[-1], USES, kind=kind, image="never-ready") for name, kind in kinds.items()]
    kubectl.apply(config_map("app", {"n": "1"}), *apps)
    before = stamp_of(kubectl, "deploy/a")
    kubectl.apply(config_map("app", {"n": "2"}))
    return lambda: [name for name in kinds if stamp_of(kubectl, name) != before]


def test_the_limit_holds_across_kinds_and_restarts_until_a_rollout_ends(kubectl, serve):
    server = serve(*brakes_within(kubectl))
    rolled = stuck_fleet(kubectl)
    eventually(lambda: len(rolled()) == 2)
    server.stop()
    server.start()

    # A baseline needs no slot, so it shows that the new leader has been through its queue.
    kubectl.apply(workload("late", env_from("configmap/late")), config_map("late", {"n": "1"}))
    eventually(lambda: "pending" not in noted_sources(kubectl, "deploy/late").values())
    eventually(lambda: metric(server, "tidegate_reload_pending_workloads") == 1)
    assert metric(server, "tidegate_reload_rollouts_under_way") == 2
    first, _ = rolled()
    kubectl("scale", first, "--replicas=0")
    eventually(lambda: len(rolled()) == 3)
    kubectl("delete", "deploy,sts", "--all")


def test_a_stuck_rollout_gives_up_its_slot(kubectl, serve):
    serve("--settle=0s", "--max-rollouts=1", "--rollout-timeout=2s")
    rolled = stuck_fleet(kubectl)
    eventually(lambda: len(rolled()) == 3)
    times = sorted(state(each)["last"]["at"] for each in kubectl.get("deploy,sts")["items"])
    assert times[2] - times[0] >= 3
