import pytest

from tests.node_ports.shop import Shop


@pytest.fixture
def shop(plane, kubectl):
    return Shop(plane, kubectl).opt_in()
