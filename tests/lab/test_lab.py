"""The lab itself: what other tests measure with it can be believed, and it leaves nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import web
from tests.lab.keeper import CGROUP_PREFIX, own_cgroups
from tests.lab.lab import REPOSITORY, wait_until

OWNER = """
import sys
from pathlib import Path
from tests.lab.lab import Lab

with Lab(Path(sys.argv[1]), sys.argv[2]) as lab:
    print(lab.keeper.pid, lab.pid, flush=True)
    sys.stdin.read()
"""


@pytest.mark.beside_others
def test_traffic_reaches_pods_by_every_road_and_failures_are_seen(lab, lab_namespace):
    route, ingress = f"route.{lab_namespace}", f"ingress.{lab_namespace}"
    lab.apply([web.deployment(replicas=1), web.service(), web.http_route(route), web.ingress(ingress)])
    cluster_ip = lab.get("service/web")["spec"]["clusterIP"]
    wait_until(lambda: lab.request(route).body == "v1", "the HTTPRoute")
    wait_until(lambda: lab.request(ingress).body == "v1", "the Ingress")
    wait_until(lambda: lab.request(address=cluster_ip, port=80).body == "v1", "the Service")

    with lab.load(route) as load:
        assert load.split(20) == {"v1": 20}
        assert load.failures == []
        lab.kubectl("delete", "service/web")
        wait_until(lambda: load.failures, "the load to notice that the Service is gone")


@pytest.mark.beside_others
def test_there_is_no_route_out(lab):
    assert lab.run("ip", "route", "show", "default").stdout == ""
    assert Path(f"/proc/{lab.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()


def test_a_lab_goes_when_its_owner_is_killed(lab_programs, plane_slot, tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path, lab_programs]
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        keeper, first_process = map(int, owner.stdout.readline().split())
        cgroups = [parent / f"{CGROUP_PREFIX}{keeper}" for parent in own_cgroups()]
        assert all(cgroup.exists() for cgroup in cgroups)
        assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()
        os.kill(owner.pid, signal.SIGKILL)

    # A cgroup can only be removed once it is empty, and a namespace goes with its last process.
    wait_until(lambda: not any(cgroup.exists() for cgroup in cgroups), "the cgroups to go")
    wait_until(lambda: not Path(f"/proc/{first_process}/ns/net").exists(), "the namespaces to go")
