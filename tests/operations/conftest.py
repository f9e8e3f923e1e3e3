import pytest

from tidegate.sandbox.control_plane import ControlPlane


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A cluster for one module, whose tests break and remove Tidegate."""
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as running:
        yield running
