"""Doctor against a real Tidegate that runs under the plain manifests' accounts, healthy and broken."""

import base64
import contextlib
import json
from datetime import UTC, datetime, timedelta

import pytest

from certs.issue import new_authority, new_serving
from cluster.own_secret import encoded
from rules.config.names import ALLOW_NAMESPACES, RELOAD_ON, WINDOW
from tests.lab import web
from tests.reload.objects import OPT_IN, config_map, workload
from tests.servers import Server
from tests.support import ROOT, eventually

OWN = "--namespace=tidegate-system"


def examine(cluster, *flags):
    """The failed checks, each with its messages and cures."""
    done = cluster.tidegate("doctor", "--output=json", *flags)
    assert done.stderr == ""
    failed = {}
    for each in json.loads(done.stdout)["checks"]:
        if each["status"] == "failed":
            assert each["cure"]
            failed[each["check"]] = f"{failed.get(each['check'], '')}{each['message']} {each['cure']}\n"
    assert done.returncode == bool(failed)
    return failed


def kubeconfig_of(cluster, account):
    return cluster.write_kubeconfig(
        account, {"token": cluster.kubectl("create", "token", account, OWN).strip()}
    )


def test_an_empty_cluster_is_told_to_install(cluster):
    failed = examine(cluster)
    assert set(failed) == {"registration", "controller"}
    assert "Install the chart" in failed["registration"]


@pytest.fixture(scope="module")
def halves(cluster):
    """The manifests' pods are only marked ready here, so each half runs as a process with its pod's token."""
    applied = cluster.kubectl.within("tidegate-system").run("apply", "--kustomize", ROOT / "manifests/plain")
    assert applied.stderr == ""  # it would hold the warnings of the restricted pod security level
    cluster.kubectl("create", "role", "url", OWN, "--verb=get", "--resource=namespaces")
    cluster.kubectl("create", "rolebinding", "url", OWN, "--role=url", "--group=system:serviceaccounts")
    cluster.kubectl("label", "namespace/default", "tidegate.dev/node-ports=true")
    with contextlib.ExitStack() as stack:
        yield {
            half: stack.enter_context(
                Server(cluster, command=half, kubeconfig=kubeconfig_of(cluster, f"tidegate-{half}"))
            )
            for half in ("webhook", "controller")
        }


def test_a_healthy_installation_passes_and_is_left_as_it_was(cluster, halves):
    eventually(lambda: examine(cluster) == {})
    done = cluster.tidegate("doctor")
    assert {line.split()[0] for line in done.stdout.splitlines()} == {"ok"}
    for hook in ("reload", "rollouts", "node-ports"):
        assert f"{hook}.tidegate.dev answered" in done.stdout
    assert "doctor" not in cluster.kubectl("get", "deployments,services,rollouts", "--all-namespaces")


def test_a_missing_permission_is_named(cluster, halves):
    binding = cluster.kubectl.get("clusterrolebinding/tidegate-controller")
    cluster.kubectl("delete", "clusterrolebinding/tidegate-controller")
    failed = examine(cluster)
    cluster.kubectl.apply(binding | {"metadata": {"name": "tidegate-controller"}})
    assert set(failed) == {"access"}
    assert "tidegate-system/tidegate-controller may not" in failed["access"]
    assert "create networkpolicies" in failed["access"]
    assert "leases" not in failed["access"]


def test_reloader_and_wave_are_found_while_they_run(cluster, halves):
    images = {
        "a": ("mirror.test/stakater/reloader:v1.4.0", 1),
        "b": (f"mirror.test/wave-k8s/wave@sha256:{'0' * 64}", 1),
        "stopped": ("stakater/reloader:v1", 0),
        "namesake": ("mirror.test/prometheus-config-reloader:v1", 1),
    }
    for name, (image, replicas) in images.items():
        deployment = web.deployment(name, replicas=replicas)
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image
        cluster.kubectl.apply(deployment)
    failed = examine(cluster)
    cluster.kubectl("delete", "deployments", *images)
    assert [line.split(",")[0] for line in failed["rivals"].splitlines()] == [
        "Reloader runs as Deployment default/a",
        "Wave runs as Deployment default/b",
    ]


def test_mistakes_in_reload_annotations_are_warned_of_up_to_a_limit(cluster, halves):
    mistakes = {f"tidegate.dev/unknown-{n}": "true" for n in range(21)}
    typo = workload("a-typo", {}, OPT_IN | {WINDOW: "0 * * * * for 2h in Mars"}, replicas=0)
    cluster.kubectl.apply(typo, workload("many", {}, mistakes, replicas=0))
    done = cluster.tidegate("doctor")
    cluster.kubectl("delete", "deployments", "a-typo", "many")
    first, *_, last = said = [line for line in done.stdout.splitlines() if line.startswith("warning  reload")]
    assert (done.returncode, len(said)) == (0, 21)
    assert f"Deployment default/a-typo: {WINDOW}" in first and "'Mars' is not a time zone" in first
    assert last.endswith("and 2 more mistakes")


def test_a_listed_source_that_is_not_followed_is_warned_of(cluster, halves):
    cluster.kubectl("create", "namespace", "lender")
    lent = config_map("lent", {}, {ALLOW_NAMESPACES: "default"})
    cluster.kubectl.within("lender").apply(lent, config_map("kept", {}))
    listed = "cm/lender/lent, cm/lender/kept, cm/here, cm/absent, cm/optional-.*"
    cluster.kubectl.apply(config_map("here", {}), workload("lists", {}, {RELOAD_ON: listed}, replicas=0))
    done = cluster.tidegate("doctor")
    cluster.kubectl("delete", "deployments", "lists")
    said = [line.partition("default/lists: ")[2] for line in done.stdout.splitlines() if "lists: " in line]
    assert said == [
        "configmap/absent is not followed: it is listed, but does not exist",
        f"configmap/lender/kept is not followed: its {ALLOW_NAMESPACES} annotation "
        "does not list the namespace default",
    ]


def test_what_the_user_may_not_check_is_not_called_healthy(cluster, halves):
    cluster.kubectl("create", "serviceaccount", "guest", OWN)
    readable = "mutatingwebhookconfigurations,validatingwebhookconfigurations,deployments,leases,namespaces"
    cluster.kubectl("create", "clusterrole", "guest", "--verb=get,list", f"--resource={readable}")
    guest = "--serviceaccount=tidegate-system:guest"
    cluster.kubectl("create", "clusterrolebinding", "guest", "--clusterrole=guest", guest)
    failed = examine(cluster, f"--kubeconfig={kubeconfig_of(cluster, 'guest')}")
    assert set(failed) == {
        "certificates",
        "admission",
        "access",
        "reload",
        "bypass",
        "changes",
        "routers",
        "analysis",
        "argocd",
    }
    assert all("forbidden" in text for text in failed.values())


def test_a_webhook_that_is_down_is_found_though_it_fails_open(cluster, halves):
    halves["webhook"].kill()
    failed = examine(cluster)
    assert set(failed) == {"admission"}
    (finding,) = failed["admission"].splitlines()
    assert "reload.tidegate.dev, snapshots.tidegate.dev" in finding and "connection refused" in finding
    assert "No webhook process is listening" in finding and "firewall" not in finding
    assert "/rollouts/TOKEN?" in finding


def test_each_way_to_spoil_the_certificate_is_told_apart(cluster, halves):
    halves["webhook"].kill()
    now, day = datetime.now(UTC), timedelta(days=1)
    authority, stranger = (new_authority(now - 9 * day, 99 * day) for _ in range(2))
    for kind in ("mutatingwebhookconfiguration", "validatingwebhookconfiguration"):
        configuration = cluster.kubectl.get(kind, "tidegate")
        for hook in configuration["webhooks"]:
            hook["clientConfig"]["caBundle"] = base64.b64encode(authority.certificate_pem).decode()
        cluster.kubectl.send("replace", objects=[configuration])

    for serving, complaint in [
        (new_serving(stranger, ["127.0.0.1"], now, day), "no certificate that the caBundle vouches for"),
        (new_serving(authority, ["other.test"], now, day), "is not for 127.0.0.1"),
        (new_serving(authority, ["127.0.0.1"], now - 2 * day, day), "expired on"),
    ]:
        patch = json.dumps({"data": encoded({"tls.crt": serving.certificate_pem})})
        cluster.kubectl("patch", "secret/tidegate-tls", OWN, "--patch", patch)
        assert complaint in examine(cluster)["certificates"]

    del configuration["webhooks"][0]["clientConfig"]["caBundle"], configuration["metadata"]["resourceVersion"]
    cluster.kubectl.send(
        "patch", "--type=merge", "--patch", json.dumps(configuration), objects=[configuration]
    )
    assert "no valid CA" in examine(cluster)["certificates"]
