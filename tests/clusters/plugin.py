"""Joins the broker to pytest. With workers there are two control planes at most, and without them one."""

import functools
import os
import tempfile
from pathlib import Path

import pytest

from tests.clusters.broker import Broker
from tests.clusters.plan import needs_of
from tests.clusters.remote import Remote, publish
from tests.clusters.scheduler import Scheduler
from tests.lab.lab import why_unavailable
from tests.support import needs


class Clusters:
    """Runs in every process that runs tests."""

    def __init__(self, address, folder, worker):
        self.broker, self.folder, self.worker = Remote(address), Path(folder), worker
        self._plan, self._test = {}, None

    def ask(self, cluster):
        return functools.partial(self.broker.ask, cluster)

    def change(self, cluster):
        return lambda *call: self.broker.change(self._test, cluster, *call)

    @pytest.hookimpl(tryfirst=True)  # before xdist reports the order
    def pytest_collection_finish(self, session):
        self._plan = {item.nodeid: needs_of(item) for item in session.items}
        session.items.sort(key=lambda item: self._plan[item.nodeid].order)
        self.broker.declare(self._plan)

    def pytest_runtest_setup(self, item):
        self._test, wanted = item.nodeid, self._plan[item.nodeid]
        if wanted.kind == "none" and hasattr(item.config, "workerinput"):
            # A worker takes these last. They should fill the time in which the clusters' tests wait.
            os.nice(max(0, 10 - os.nice(0)))
        if wanted.cluster == "lab":
            needs(not (reason := why_unavailable()), reason)
        if wanted.is_shared:
            self.broker.begin(item.nodeid)


class Hosting:
    """Runs in the first process, which hears of every test's end, even if its worker crashed."""

    def __init__(self, config):
        self.folder = config._tmp_path_factory.mktemp("shared")
        self.broker = Broker(self.folder, slots=2 if config.getoption("numprocesses") else 1)
        # Not in `folder`, whose path may be too long for a socket.
        private = tempfile.TemporaryDirectory()
        config.add_cleanup(private.cleanup)
        config.add_cleanup(self.broker.close)
        self.address = Path(private.name, "broker")
        config.add_cleanup(publish(self.broker, self.address).close)

    def pytest_runtest_logreport(self, report):
        if report.when not in ("setup", "call"):
            self.broker.end(report.nodeid)

    def pytest_configure_node(self, node):
        node.workerinput["clusters"] = str(self.address), str(self.folder)

    def pytest_testnodedown(self, node):
        self.broker.give_slot_back(node.gateway.id)

    def pytest_xdist_make_scheduler(self, config, log):
        return Scheduler(config, log, self.broker)


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: no other test may use the shared cluster meanwhile")
    config.addinivalue_line("markers", "beside_others: a node test that does not mind the shared Tidegate")
    config.addinivalue_line("markers", "early: a long test that shares no cluster, and is taken first")


def pytest_sessionstart(session):
    config = session.config
    if worker := getattr(config, "workerinput", None):
        clusters = Clusters(*worker["clusters"], worker["workerid"])
    else:
        hosting = Hosting(config)
        config.pluginmanager.register(hosting)
        clusters = Clusters(hosting.address, hosting.folder, "main")
    config.pluginmanager.register(clusters, "clusters")


@pytest.fixture(scope="session")
def clusters(pytestconfig):
    return pytestconfig.pluginmanager.get_plugin("clusters")


def _slot(clusters):
    clusters.broker.take_slot(clusters.worker)
    yield
    clusters.broker.give_slot_back(clusters.worker)


@pytest.fixture
def plane_slot(clusters):
    """Room for a control plane or a lab that the test starts itself."""
    yield from _slot(clusters)


@pytest.fixture(scope="module")
def module_plane_slot(clusters):
    yield from _slot(clusters)
