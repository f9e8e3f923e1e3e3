"""Deploy tools get the truth about a release, and people can see who steered it."""

import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rollouts import builders
from tests.rollouts.control_plane.test_config import config, configured
from tests.rollouts.site import FIFTH, HALF, ROLLOUT, rollout
from tests.support import eventually
from tidegate.sandbox.control_plane import TIDEGATE

# Each round is four upgrades.
ROUNDS = int(os.environ.get("TIDEGATE_HELM_ROUNDS", "1"))
SLOW_RELOAD = {"tidegate.dev/reload": "true", "tidegate.dev/reload-settle": "2s"}


def is_canary_of_bad_config(site):
    release = site.status.release
    return release and release.task == "Pause" and site.get("ConfigMap")["data"]["A"] == "bad"


@contextlib.contextmanager
def fails_at_once(cause):
    with pytest.raises(AssertionError, match=cause) as raised:
        yield
    assert "deadline exceeded" not in str(raised.value)


@pytest.mark.timeout(420 * ROUNDS)
def test_helm_waits_for_a_release_fails_with_it_and_rolls_back(site, helm, tmp_path):
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")

    def upgrade(image, greeting):
        plan = rollout(FIFTH | {"pause": {} if greeting == "bad" else {"duration": 0}})
        plan["spec"]["progressDeadlineSeconds"] = 2 if image == "never-ready" else 600
        for obj in (
            config(greeting),
            configured(image, SLOW_RELOAD),
            builders.service(),
            builders.http_route(),
            plan,
        ):
            (chart / "templates" / f"{obj['kind']}.yaml").write_text(json.dumps(obj))
        helm("upgrade", "--install", "web", chart, "--wait", "--rollback-on-failure", "--timeout=3m")

    def is_stable(image, greeting):
        is_over = site.status.release is None and not site.paused and site.serves(image)
        return is_over and site.get("ConfigMap")["data"]["A"] == greeting

    upgrade("web:0", "0")
    for number in range(1, ROUNDS + 1):
        image, greeting = f"web:{number}", str(number)
        upgrade(image, str(number - 1))
        assert is_stable(image, str(number - 1))

        pods = site.pods()
        upgrade(image, greeting)
        assert is_stable(image, greeting) and not pods & site.pods()

        pods = site.pods()
        with fails_at_once("its pods were not ready within progressDeadlineSeconds"):
            upgrade("never-ready", greeting)
        assert is_stable(image, greeting)

        with ThreadPoolExecutor() as pool:
            upgrading = pool.submit(upgrade, image, "bad")
            eventually(lambda: is_canary_of_bad_config(site))
            site.edit(
                "rollout",
                {"status": {"abortedRevision": site.status.release.revision}},
                "--subresource=status",
            )
            with fails_at_once("was aborted"):
                upgrading.result()
        assert is_stable(image, greeting) and site.pods() == pods


def test_a_watch_waits_for_a_config_change_and_fails_when_it_is_superseded(site, tmp_path):
    site.kubectl.apply(config("one"))
    site.install(rollout(), configured(annotations=SLOW_RELOAD | {"tidegate.dev/reload-settle": "1h"}))
    for role, verbs, resource in (("a", "get", "rollouts.tidegate.dev"), ("b", "get,patch", "deployments")):
        site.kubectl(
            "create", "role", role, f"--verb={verbs}", f"--resource={resource}", "--resource-name=web"
        )
        site.kubectl("create", "rolebinding", role, f"--role={role}", "--user=ci")
    flags = ["-n", site.namespace, f"--kubeconfig={site.kubeconfig_as('ci', tmp_path)}", "--output=json"]
    command = [*TIDEGATE, "rollout", "status", "web", "--watch", *flags]

    site.kubectl.apply(config("two"))
    assert "configmap/web changed" in site.wait_for_condition("Reconciling", "ConfigPending").message
    late = subprocess.run([*command, "--timeout=1s"], capture_output=True, text=True)
    assert late.returncode == 1 and "timed out after 1s" in late.stderr

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watching:
        try:
            assert json.loads(watching.stdout.readline())["running"]
            site.kubectl("annotate", "deployment/web", "tidegate.dev/reload-settle=0s", "--overwrite")
            while "waiting for approval" not in json.loads(watching.stdout.readline())["message"]:
                pass
            watched = site.status.release.revision
            site.set_image("web:2")
            error = watching.communicate(timeout=120)[1]
        finally:
            watching.kill()
    assert watching.returncode == 1 and f"revision {watched} was superseded" in error


def test_history_names_people_by_the_api_servers_word_and_list_shows_the_outcome(site):
    site.install(rollout(FIFTH, HALF))
    site.kubectl(
        "create",
        "role",
        "steer",
        "--verb=get,patch",
        "--resource=rollouts.tidegate.dev,rollouts.tidegate.dev/status",
    )
    site.kubectl("create", "rolebinding", "steer", "--role=steer", "--user=ada")
    site.release()
    revision = site.status.release.revision
    assert (
        f"approve web -n {site.namespace} --revision {revision}" in site.wait_for_event("ApprovalNeeded")[0]
    )
    assert f"of revision {revision}, not other" in site.command("approve", "web", "--revision=other").stderr
    assert " 20% " in site.kubectl("get", ROLLOUT)

    forged = [{"verb": "approve", "user": "someone-else", "revision": revision}]
    approval = {"canaryStatus": {"currentStepState": "StepReady"}, "actions": forged}
    site.edit(
        "rollout",
        {"status": approval},
        "--subresource=status",
        "--as=ada",
        "--field-manager=tidegate-release",
    )
    site.wait_for_step(2)
    site.abort()
    assert site.wait_for_condition("Stalled", "Aborted")

    first, aborted = json.loads(site.command("history", "web", "-o", "json").stdout)["releases"]
    assert (first["number"], first["images"], first["outcome"]) == (1, ["web:1"], "Stable")
    assert (aborted["number"], aborted["images"], aborted["outcome"]) == (None, ["web:2"], "Aborted")
    approved, abort = aborted["actions"]
    assert (approved["verb"], approved["user"], approved["step"], abort["verb"]) == (
        "approve",
        "ada",
        1,
        "abort",
    )
    assert site.command("list").stdout.splitlines()[1].split()[:5] == [
        "web",
        "Aborted",
        "0%",
        revision,
        "Aborted",
    ]
