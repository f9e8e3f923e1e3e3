"""openstacksdk against a real Neutron, which .ci/install/neutron unpacks."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.node_ports.clouds.setups import openstack_environment
from tests.support import needs, wait_for_install
from tidegate.errors import Failure

NEUTRON = Path("/opt/neutron")


@pytest.fixture(scope="module")
def neutron_url(tmp_path_factory):
    wait_for_install("neutron")
    needs(NEUTRON.is_dir(), "run .ci/install/neutron")
    folder = tmp_path_factory.mktemp("neutron")
    command = ["/usr/bin/python3", "-sP", Path(__file__).with_name("neutron_driver.py"), folder]
    env = {
        "PYTHONPATH": f"{NEUTRON}/usr/lib/python3/dist-packages",
        "LD_LIBRARY_PATH": ":".join(map(str, NEUTRON.glob("usr/lib/*-linux-gnu"))),
    }
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env, text=True) as process,
    ):
        try:
            port = process.stdout.readline().strip()
            assert port, (folder / "log").read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def neutron(neutron_url, set_environment, tmp_path):
    import openstack

    set_environment(openstack_environment(neutron_url, tmp_path))
    with openstack.connect() as connection:
        yield connection.network


def add_subnet(neutron, network, name, cidr):
    return neutron.create_subnet(network_id=network.id, name=name, cidr=cidr, ip_version=4)


@pytest.mark.parametrize(("name", "cidr"), [("edge", "10.5.0.0/28"), ("kant & é?id=1", "2001:db8::/64")])
def test_create_resolve_and_delete_can_be_repeated(neutron, cloud, name, cidr):
    network = neutron.create_network(name=name)
    create = ("subnets", "create", name, "--network", name, "--cidr", cidr)
    assert "created" in cloud(*create)[0]
    assert "exists" in cloud(*create)[0]
    [subnet] = neutron.subnets(network_id=network.id)
    for text in (name, subnet.id):
        assert cloud("resolve", f"openstack:subnet/{text}") == [cidr]
    with pytest.raises(Failure, match=r"rejected: .*overlaps"):
        cloud("subnets", "create", "other", *create[3:])
    assert "deleted" in cloud("subnets", "delete", name)[0]
    assert "does not exist" in cloud("subnets", "delete", name)[0]
    with pytest.raises(Failure, match="not found"):
        cloud("resolve", f"openstack:subnet/{name}")


def test_every_page_is_read_and_a_shared_name_is_ambiguous(neutron, cloud):
    network = neutron.create_network(name="many")
    made = {add_subnet(neutron, network, "twin", f"10.6.{n}.0/24").id for n in range(5)}
    listed = json.loads("".join(cloud("subnets", "list", "--network", "many", "-o", "json")))
    assert sorted(each["id"] for each in listed) == sorted(made)
    for command in (("resolve", "openstack:subnet/twin"), ("subnets", "delete", "twin")):
        with pytest.raises(Failure, match="ambiguous"):
            cloud(*command)


def test_the_external_subnet_is_found_and_one_in_use_stays(neutron, cloud):
    add_subnet(neutron, neutron.create_network(name="inner"), "inner", "10.7.0.0/24")
    public = neutron.create_network(name="public", is_router_external=True)
    add_subnet(neutron, public, "uplink", "198.51.100.0/24")
    assert cloud("resolve", "openstack:external-subnet") == ["198.51.100.0/24"]
    neutron.create_port(network_id=public.id)
    with pytest.raises(Failure, match="conflict"):
        cloud("subnets", "delete", "uplink")
