"""The source guard, through kubectl."""

from tests.reload.objects import config_map, env_from, env_key, workload
from tests.snapshots.objects import FLAGS
from tests.support import eventually


def test_a_write_is_foretold_a_breaking_one_is_refused_and_a_namespace_still_goes(plane, serve, kubectl):
    server = serve(*FLAGS)
    apps = [
        workload("whole", env_from("configmap/web"), replicas=0),
        workload("keyed", env_key("configmap/web", "url"), replicas=0),
        workload("unfollowed", env_key("configmap/web", "url"), {}, replicas=0),
    ]
    kubectl.apply(config_map("web", {"url": "a", "n": "1"}), *apps)

    def tried(data, annotations=None):
        source = config_map("web", data, annotations)
        return kubectl.send("apply", "--dry-run=server", objects=[source], check=False)

    both = "configmap/web: this will roll 2 workloads: Deployment keyed, Deployment whole"
    eventually(lambda: both in tried({"url": "b", "n": "1"}).stderr)
    assert "roll 1 workload: Deployment whole" in tried({"url": "a", "n": "2"}).stderr
    assert tried({"url": "a", "n": "1"}, {"note": "only"}).stderr == ""

    refused, forced = tried({"n": "1"}), tried({"n": "1"}, {"tidegate.dev/guard": "false"})
    assert refused.returncode and 'tidegate.dev/guard: "false"' in refused.stderr
    assert forced.returncode == 0
    for done in refused, forced:
        assert "1 workload without a required key, so that new pods cannot start" in done.stderr
        assert "Deployment keyed (url)" in done.stderr
    assert "2 workloads without it" in kubectl.run("delete", "configmap/web", check=False).stderr

    earlier = len(server.log_lines("admission"))
    plane.kubectl("delete", "namespace", kubectl.namespace, "--wait=false")
    eventually(lambda: kubectl.get("configmaps")["items"] == [])
    assert all(line["decision"] != "denied" for line in server.log_lines("admission")[earlier:])


def test_a_job_that_owns_something_is_not_said_to_roll(serve, kubectl):
    serve(*FLAGS)
    jobs = [workload(name, env_from("configmap/web"), kind="Job") for name in ("owner", "free")]
    kubectl.apply(config_map("web", {"n": "1"}), *jobs)
    owned, uid = config_map("kept", {}), kubectl.get("job/owner")["metadata"]["uid"]
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "owner", "uid": uid}
    ]
    kubectl.apply(owned)

    def is_foretold():
        told = kubectl.send("apply", "--dry-run=server", objects=[config_map("web", {"n": "2"})]).stderr
        assert "this will roll 1 workload: Job free\n" in told
        return "Job owner will not be run again: the Job owns ConfigMap kept" in told

    eventually(is_foretold)
