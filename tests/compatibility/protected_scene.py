"""Brings namespaces under the label to the states in which Tidegate has stored something."""

from rules.kube.objects import annotations_of, with_value
from tests.compatibility.scene import namespace
from tests.protect.control_plane.test_guards import app, wait_until_protected
from tests.protect.site import MADE, ProtectedSite
from tests.rollouts import builders
from tests.rollouts.site import FIFTH
from tests.support import eventually, side_by_side

KINDS = "rollouts.tidegate.dev,deployments,replicasets,controllerrevisions,pods,services,httproutes"


def at_rest(plane, name):
    """Its policy has one step, which waits for approval."""
    site = ProtectedSite(plane, namespace(plane, name))
    site.set_policy(FIFTH)
    site.protect(*app("web"))
    wait_until_protected(site, [site.get("Deployment")])
    return site


def frozen_in_a_release(plane, released):
    site = at_rest(plane, "frozen")
    site.release()
    released.run(plane, "freeze", "-n", site.namespace, "--reason=an incident")
    site.wait_for_condition("Ready", "Frozen")
    return site


def rejected(plane, released):
    site = at_rest(plane, "rejected")
    site.release()
    released.run(plane, "rollout", "abort", "deploy/web", "-n", site.namespace)
    eventually(lambda: not site.status.release)
    eventually(lambda: "tidegate.dev/rejected" in annotations_of(site.get("Rollout", MADE)))
    return site


def bypassed(plane, released):
    site = at_rest(plane, "bypassed")
    released.run(plane, "bypass", "deploy/web", "-n", site.namespace, "--reason=a hotfix")
    return site


def with_typos(plane):
    """A selector and a backend that lead to no pod, and so wait."""
    site = at_rest(plane, "typos")
    route = builders.http_route(builders.rule(builders.backend("wbe")))
    site.kubectl.apply(with_value(builders.service(), ("spec", "selector"), {"app": "wbe"}), route)
    site.wait_for_condition("Stalled", "ChangeWaits")
    return site


def in_a_rename(plane):
    """The new workload never gets ready, so the pods of the deleted one serve on."""
    site = at_rest(plane, "renamed")
    site.kubectl.apply(*app("store", "never-ready"))
    site.kubectl("delete", "deployment/web")
    site.wait_for_event("OldPodsKept")
    return site


def every_state(plane, released):
    sites = side_by_side(
        lambda: frozen_in_a_release(plane, released),
        lambda: rejected(plane, released),
        lambda: bypassed(plane, released),
        lambda: with_typos(plane),
        lambda: in_a_rename(plane),
    )
    return {site.namespace: site for site in sites}
