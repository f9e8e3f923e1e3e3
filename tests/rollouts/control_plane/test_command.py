"""`tidegate rollout`."""

import json
import subprocess

from tests.rollouts import builders
from tests.rollouts.site import FIFTH, rollout
from tidegate.sandbox.control_plane import TIDEGATE


def test_status_abort_retry_and_approve_drive_a_release(site):
    site.install(
        rollout(FIFTH, {"replicas": "100%", "matches": [builders.TESTERS], "pause": {"duration": 0}})
    )
    refused = site.command("approve", "web")
    assert refused.returncode == 1 and "no release is running" in refused.stderr

    site.release()
    revision = site.status.release.revision
    assert site.command("status", "web").stdout.splitlines() == [
        f"Rollout {site.namespace}/web: WaitingForApproval, step 1 of 2: waiting for approval",
        "Stable:  2 of 2 pods ready (Deployment web)",
        f"Canary:  1 of 1 pods ready (revision {revision}), traffic: 20%",
        "STEP  PODS  TRAFFIC              PAUSE     STATE",
        "1     1     20%                  approval  StepPaused",
        "2     2     header X-Tester=yes  0s",
    ]

    rehearsed = site.command("abort", "web", "--dry-run").stdout
    assert f"this would reject revision {revision} (web:2)" in rehearsed and not site.status.aborted_revision
    assert site.command("abort", "web").returncode == 0
    aborted = site.command("status", "web", "--watch")
    assert aborted.returncode == 1 and f"revision {revision} is aborted" in aborted.stderr
    assert site.paused and site.serves("web:1")
    site.assert_no_trace()
    last = json.loads(site.command("history", "web", "--output=json").stdout)["releases"][-1]
    assert (last["revision"], last["outcome"]) == (revision, "Aborted")

    assert f"retrying revision {revision}" in site.command("retry", "web").stdout
    site.wait_for_step(1)
    watch = [*TIDEGATE, "rollout", "status", "web", "--watch", "--output=json", "-n", site.namespace]
    with subprocess.Popen(
        [*watch, f"--kubeconfig={site.plane.kubeconfig}"], stdout=subprocess.PIPE
    ) as watching:
        try:
            assert json.loads(watching.stdout.readline())["canaryTraffic"] == "20%"
            assert "step 1 of revision" in site.command("approve", "web").stdout
            last = json.loads(watching.communicate(timeout=120)[0].splitlines()[-1])
        finally:
            watching.kill()
    assert watching.returncode == 0
    assert (last["phase"], last["running"], last["canaryPods"]) == ("Healthy", False, 0)
    assert last["lastRelease"] == f"revision {revision} is released"
    assert site.serves("web:2")


def test_a_missing_rollout_is_named_and_the_name_stays_text(site):
    done = site.command("status", "../[red]\x1b[2J")
    assert done.returncode == 1
    assert r"there is no Rollout ../[red]\x1b[2J" in done.stderr
