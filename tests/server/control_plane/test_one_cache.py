"""Each kind is watched once, however many informers follow it and whenever they start."""

import asyncio
import json
import subprocess
import sys
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import pytest

from cluster.api import Api
from cluster.cache import Cache
from cluster.informer import listed
from cluster.resources import CONFIG_MAPS
from tests.clusters.quick_kubectl import with_quick_commands
from tests.notifications.receiver import Receiver
from tests.reload.objects import config_map
from tests.rollouts.site import Site, deployment, rollout
from tests.server.control_plane.test_cluster_layer import started, until, with_api
from tests.servers import Server
from tests.support import ROOT, eventually, metric
from tidegate.sandbox.control_plane import ControlPlane


@pytest.fixture(scope="module")
def plane(module_plane_slot, tmp_path_factory):
    """Its audit log has the beginning and the end of each of Tidegate's watches."""
    folder = tmp_path_factory.mktemp("watched")
    rules = [{"level": "Metadata", "users": ["tidegate"], "verbs": ["watch"]}]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
    (folder / "policy.json").write_text(json.dumps(policy))
    with ControlPlane(folder / "plane", audit_policy=folder / "policy.json") as running:
        yield with_quick_commands(running)


def open_watches(plane):
    """How many the API server has open, by resource, namespace and selector."""
    events = map(json.loads, plane.audit_log.read_text().split("\n")[:-1])
    found = Counter()
    for event in {each["auditID"]: each for each in events}.values():
        if event["stage"] == "ResponseStarted":
            query, target = parse_qs(urlsplit(event["requestURI"]).query), event["objectRef"]
            selector = ",".join(query.get("labelSelector", []) + query.get("fieldSelector", []))
            found[target["resource"], target.get("namespace", ""), selector] += 1
    return found


@pytest.mark.parametrize(
    ("flags", "pods_in"),
    [(["--no-snapshots"], "{}"), ([], ""), (["--only-namespaces=default,{}"], "{}")],
    ids=["no-snapshots", "default", "confined"],
)
def test_features_share_one_watch_of_each_kind(plane, kubectl, flags, pods_in):
    """Reload, releases, host ports and notifications are all at work in one namespace."""
    here, site = kubectl.namespace, Site(plane, kubectl)
    kubectl("label", f"namespace/{here}", "tidegate.dev/host-ports=true", "team=shop")
    flags = [flag.format(here) for flag in flags]
    with Receiver() as chat:
        notify = f"--notify-url={chat.url}", f"--notify-channels=shop={chat.url}"
        with Server(plane, *flags, *notify, "--namespace-selector=team") as server:
            kubectl.apply(deployment(), rollout({"replicas": 1}, routing=None))
            eventually(lambda: site.status.phase == "Healthy")
            site.release()
            assert metric(server, "tidegate_namespace_watches") >= 2
            assert metric(server, "tidegate_reconciles_total", queue="namespace-policies")
            everywhere = here if "default" in "".join(flags) else ""
            shared = [("pods", pods_in.format(here)), ("deployments", everywhere), ("services", everywhere)]

            def each_is_watched_once():
                found = open_watches(plane)
                assert {(*each, "") for each in (*shared, ("namespaces", ""))} <= found.keys()
                assert {each: count for each, count in found.items() if count > 1} == {}
                whole = {resource for resource, namespace, selector in found if not (namespace or selector)}
                assert not [each for each in found if each[0] in whole and each[1] and not each[2]]
                return True

            eventually(each_is_watched_once, timeout=20)
            kubectl("delete", "rollouts.tidegate.dev/web")
    eventually(lambda: not open_watches(plane))


def value(obj):
    return obj.get("data", {}).get("n")


def test_an_informer_that_joins_a_lagging_watch_never_goes_back(plane, kubectl, monkeypatch):
    key, watch = (kubectl.namespace, "app"), Api.watch
    kubectl.apply(config_map("app", {"n": "0"}))

    async def scenario(api):
        flowing, cache, heard = asyncio.Event(), Cache(api), {"early": [], "late": []}

        async def lagging(*args, **options):
            await flowing.wait()
            async for event in watch(*args, **options):
                yield event

        async def write(n):
            await api.merge_patch(CONFIG_MAPS, *key, {"data": {"n": n}})

        monkeypatch.setattr(Api, "watch", lagging)
        early = cache.informer(CONFIG_MAPS, value)
        late = cache.informer(CONFIG_MAPS, lambda obj: value(obj) or "other", namespace=kubectl.namespace)
        for name, informer in ("early", early), ("late", late):
            informer.subscribe(lambda at, _, new, name=name: at == key and heard[name].append(new))
        async with started(early):
            await early.synced.wait()
            await write("1")
            await write("2")
            async with started(late):
                await late.synced.wait()
                await write("3")
                flowing.set()
                await until(lambda: late.get(key) == "3")
                assert {namespace for namespace, _ in late.items} == {kubectl.namespace}
            await write("4")
            await until(lambda: early.get(key) == "4")
        assert heard == {"early": list("01234"), "late": list("23")}

    with_api(plane.kubeconfig, scenario)


def test_informers_that_come_and_go_among_writes_all_end_up_current(plane, kubectl):
    async def scenario(api):
        cache, key = Cache(api), (kubectl.namespace, "app")
        informers = [cache.informer(CONFIG_MAPS, value, namespace=n % 2 * key[0]) for n in range(12)]
        for n, informer in enumerate(informers):
            informer.start()
            if n % 3 == 2:
                informers[n - 2].stop()
            await api.merge_patch(CONFIG_MAPS, *key, {"data": {"n": str(n)}})
        running = [informer for n, informer in enumerate(informers) if n % 3]
        await until(lambda: all(each.synced.is_set() and each.get(key) == "11" for each in running))
        for informer in running:
            informer.stop()

    kubectl.apply(config_map("app", {}))
    with_api(plane.kubeconfig, scenario)


def test_a_pods_account_is_read_without_a_kubeconfig(plane, tmp_path):
    (tmp_path / "token").write_text(
        json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"] + "\n"
    )
    (tmp_path / "ca.crt").write_bytes((plane.folder / "ca.crt").read_bytes())
    (tmp_path / "namespace").write_text("shop")
    program = f"""
import asyncio, pathlib
import cluster.api, cluster.credentials
cluster.credentials._ACCOUNT = pathlib.Path({str(tmp_path)!r})
async def main():
    async with cluster.api.Api.connect() as api:
        found = await api.request("GET", "/api/v1/namespaces/default")
        print(found["kind"], await api.default_namespace())
asyncio.run(main())
"""
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    env = pod | {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("Namespace shop\n", "")


def test_a_new_term_as_leader_starts_from_a_new_list_on_a_watch_that_went_on(plane, kubectl):
    kubectl.apply(config_map("kept", {"n": "0"}), config_map("deleted", {"n": "0"}))

    async def scenario(api):
        cache, heard = Cache(api), []
        always = cache.informer(CONFIG_MAPS, value)
        store = cache.store(CONFIG_MAPS, keeps_up_to=10**6)
        store.subscribe(lambda key, old, _: key == (kubectl.namespace, "kept") and heard.append(old))

        async def term():
            leading = asyncio.create_task(cache.run())
            await store.synced.wait()
            found = await store.select(kubectl.namespace, {})
            leading.cancel()
            await asyncio.wait([leading])
            return [obj["metadata"]["name"] for obj in found if value(obj)]

        async with listed(always):
            assert await term() == ["deleted", "kept"]
            assert not store.items
            await api.delete(CONFIG_MAPS, kubectl.namespace, "deleted")
            await until(lambda: not always.get((kubectl.namespace, "deleted")))
            assert await term() == ["kept"]
        assert heard == [None, None]

    with_api(plane.kubeconfig, scenario)
