"""etcd is restored from a snapshot, with no bump of its revision, while Tidegate runs."""

import asyncio
import os
import shutil
import subprocess

import pytest

from cluster.cache import Cache
from cluster.resources import CONFIG_MAPS
from tests.reload.objects import config_map
from tests.reload.watching import assert_rollouts
from tests.rollouts.site import Site, deployment, rollout
from tests.server.control_plane.test_cluster_layer import until, with_api
from tests.server.steps import EXACTLY, change, deploy, wait_until_admitted
from tests.support import eventually


@pytest.fixture(scope="module")
def plane(cluster):
    return cluster


def etcdctl(plane, *arguments):
    command = [plane.programs / "etcdctl", f"--endpoints={plane.etcd_url}", *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"ETCDCTL_API": "3"})


def write_often(kubectl, times):
    for n in range(times):
        status, text = kubectl.api.request(
            "POST", CONFIG_MAPS.path(kubectl.namespace), config_map(f"n{n}", {})
        )
        assert status == 201, text


def restore(plane, snapshot):
    """As Kubernetes' manual has it: with the API server stopped, and its controllers restarted after."""
    for name in ("kube-controller-manager", "stand-in", "kube-apiserver", "etcd"):
        plane.processes[name].kill()
    shutil.rmtree(plane.folder / "etcd")
    etcdctl(plane, "snapshot", "restore", snapshot, f"--data-dir={plane.folder}/etcd")
    plane.start_etcd()
    plane.start_api_server()
    plane.start_workload_controllers()


def test_reloads_and_releases_go_on_and_what_was_lost_is_forgotten(plane, kubectl, start, tmp_path):
    start()
    deploy(kubectl)
    shop = f"{kubectl.namespace}-shop"
    plane.kubectl("create", "namespace", shop)
    site = Site(plane, plane.kubectl.within(shop))
    site.kubectl.apply(deployment(), rollout({"replicas": 1}, routing=None))
    eventually(lambda: site.status.phase == "Healthy")
    etcdctl(plane, "snapshot", "save", tmp_path / "snapshot")
    write_often(kubectl, 400)
    kubectl.apply(config_map("untouched", {"n": "lost"}))
    assert_rollouts(kubectl, {"changed": 0, "untouched": 1})
    site.release()

    restore(plane, tmp_path / "snapshot")
    assert site.status.phase == "Healthy"
    wait_until_admitted(kubectl)
    change(kubectl)
    assert_rollouts(kubectl, EXACTLY)
    site.release()


def test_a_watch_that_met_no_outage_finds_that_the_cluster_went_back(plane, kubectl, tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.api.WATCH_SILENCE", 4)

    async def scenario(api):
        informer = Cache(api).informer(CONFIG_MAPS, namespace=kubectl.namespace)
        running = asyncio.create_task(informer.run())
        await until(lambda: informer.get((kubectl.namespace, "n399")))
        # This holds up the event loop, so the informer makes no request while the API server is away.
        restore(plane, tmp_path / "snapshot")
        kubectl.apply(config_map("after", {}))
        await until(lambda: informer.get((kubectl.namespace, "after")))
        assert not informer.get((kubectl.namespace, "n399"))
        running.cancel()

    etcdctl(plane, "snapshot", "save", tmp_path / "snapshot")
    write_often(kubectl, 400)
    with_api(plane.kubeconfig, scenario)
