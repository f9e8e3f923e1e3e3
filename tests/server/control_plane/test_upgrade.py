"""A replica of the last release without tokens beside a new one."""

import pytest

from tests.compatibility.released import needed
from tests.reload.watching import assert_rollouts
from tests.server.relay import Relay
from tests.server.steps import EXACTLY, applying, change, deploy, status_at
from tests.servers import hook_path
from tests.support import eventually, metric
from tidegate.sandbox.process import free_port

WITHOUT_TOKENS = "d7af3b4"


@pytest.fixture(scope="module")
def plane(cluster):
    return cluster


@pytest.mark.early  # It mostly waits, which leaves the cores to the tests that need no cluster.
def test_both_versions_answer_until_the_old_one_has_gone_and_after_a_rollback(plane, kubectl, start):
    def route_to(port):
        service.ports[:] = [port]

    def takebacks():
        return sum(line["kind"].startswith("Mutating") for line in old.log_lines("webhooks registered"))

    with Relay() as service:
        old_port, new_port = free_port(), free_port()
        flags = f"--url={service.url}", "--drain=3s"
        old = needed(WITHOUT_TOKENS).server(plane, *flags, f"--listen=127.0.0.1:{old_port}")
        route_to(old_port)
        with old:
            deploy(kubectl)
            with applying(kubectl):
                new = start(*flags, f"--listen=127.0.0.1:{new_port}")
                new.port = new_port
                # Longer than bare paths stay when nobody asks for them.
                eventually(lambda: takebacks() > 4, timeout=200)
                assert "any client can call" in plane.tidegate("doctor").stdout
                assert status_at(new, "/reload") == 200
                route_to(new_port)
                assert old.stop() == 0
                change(kubectl)
                eventually(lambda: hook_path(plane, "reload") != "/reload/")
                eventually(lambda: status_at(new, "/reload") == 403)
                assert metric(new, "tidegate_callers_refused_total") == 1

                old.start()
                route_to(old_port)
                assert new.stop() == 0
            assert_rollouts(kubectl, EXACTLY)
