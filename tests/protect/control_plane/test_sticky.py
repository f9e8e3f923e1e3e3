"""A policy's `sticky`, under the label and against the routes' real schemas."""

from tests.protect.namespaces import policy
from tests.rollouts import builders
from tests.rollouts.browsers import Browsers
from tests.rollouts.site import deployment
from tests.support import eventually


def test_clients_keep_their_side_through_a_reapply_and_a_step_and_an_abort_leaves_no_trace(shop):
    routes = [builders.http_route(), builders.virtual_service()]
    steps = [{"replicas": "50%", "traffic": each} for each in ("20%", "60%")]
    shop.kubectl.apply(
        policy(shop.namespace, strategy={"canary": {"steps": steps, "sticky": {}}}, analysis={})
    )
    shop.kubectl.send("apply", "--server-side", objects=routes)
    shop.protect(deployment(), builders.service())
    clients = {route["kind"]: Browsers() for route in routes}

    def moves():
        return [dict(browsers.visit(shop.get(kind))) for kind, browsers in clients.items()]

    shop.release()
    moves()
    shop.kubectl.send("apply", "--server-side", "--force-conflicts", objects=routes)
    assert moves() == [{}, {}] and [each.on("web-canary") for each in clients.values()] == [20, 20]
    assert "traffic: 20%, sticky" in shop.command("status", shop.rollout).stdout

    shop.command("approve", shop.rollout)
    shop.wait_for_step(2)
    assert moves() == [{("web", "web-canary"): 40}] * 2

    shop.command("abort", shop.rollout)
    eventually(lambda: not shop.status.release)
    assert moves() == [{("web-canary", "web"): 60}] * 2
    shop.assert_no_trace()
