"""Checks that hold, pass and abort releases."""

import asyncio
import itertools
import json
import threading
from collections import defaultdict
from datetime import UTC, datetime

from cluster.api import Api
from cluster.resources import ROLLOUTS
from rules.kube.objects import name_of
from rules.kube.timestamps import timestamp
from tests.notifications.receiver import Receiver
from tests.rollouts import builders
from tests.rollouts.analysis.endpoint import Endpoint, vector
from tests.rollouts.analysis.hosted import API_KEY, APP_KEY, Amazon, Datadog, put_keys
from tests.rollouts.analysis.subjects import checked
from tests.rollouts.site import FIFTH, Site, rollout
from tests.server.control_plane.test_cluster_layer import with_api
from tests.support import eventually, metric
from tidegate.doctor.analysis import analysis as doctor
from tidegate.features.analysis import FEATURE, AnalysisSettings
from tidegate.features.feature import Runtime
from tidegate.features.rollouts import watches_of
from tidegate.installation import Installation

AT_ONCE = FIFTH | {"pause": {"duration": 0}}


def judged(*checks, step=AT_ONCE):
    return checked(*checks, plan=rollout(step), interval="1s")


def state_of(site, name):
    analysis = site.status.analysis
    assert analysis
    states = {state.name: state for state in analysis.checks}
    assert name in states
    return states[name]


def set_status(site, name, status):
    site.kubectl(
        "patch", name, "--subresource=status", "--type=merge", f"--patch={json.dumps({'status': status})}"
    )


async def diagnosed(site):
    async with Api.connect(str(site.plane.kubeconfig)) as api:
        return [result async for result in doctor(api, await Installation.find(api))]


def crash(site, pod):
    end = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": timestamp(datetime.now(UTC))}
    [container] = site.get("Pod", pod)["status"]["containerStatuses"]
    crashed = container | {"restartCount": 1, "lastState": {"terminated": end}}
    set_status(site, f"pod/{pod}", {"containerStatuses": [crashed]})


def test_a_crash_aborts_at_a_step_and_after_a_retry_in_the_promotion(site):
    site.install(judged(step=FIFTH))
    site.release()
    [pod] = site.pods(canary=True)
    crash(site, pod)
    message = site.wait_for_condition("Succeeded", "AnalysisFailed").message
    assert f"failed: pods: container web of pod {pod} was OOM-killed" in message
    assert site.wait_for_event("AnalysisFailed") == [message]
    assert site.serves("web:1") and f"pod {pod} was OOM-killed" in site.command("status", "web").stdout
    site.assert_no_trace()

    stable = site.pods()
    site.command("retry", "web")
    site.wait_for_step(1)
    eventually(lambda: state_of(site, "pods").verdict == "Passing")
    site.promote_half_way()
    [pod] = eventually(lambda: site.pods() - stable)
    eventually(lambda: site.get("Pod", pod)["status"].get("containerStatuses"))
    crash(site, pod)
    assert pod in site.wait_for_condition("Succeeded", "AnalysisFailed").message
    eventually(lambda: site.serves("web:1"))


def test_a_nodes_shutdown_restarts_the_step_and_an_eviction_for_a_limit_aborts(site):
    site.install(judged(step=FIFTH))
    site.release()
    [first] = site.pods(canary=True)
    [container] = site.get("Pod", first)["status"]["containerStatuses"]
    end = {"reason": "Completed", "exitCode": 0, "finishedAt": timestamp(datetime.now(UTC))}
    unready = {"type": "Ready", "status": "False"}
    stopped = container | {"ready": False, "state": {"terminated": end}}
    set_status(site, f"pod/{first}", {"containerStatuses": [stopped], "conditions": [unready]})
    eventually(lambda: site.canary_share == 0)
    withdrawn = datetime.now(UTC)
    eventually(lambda: sum(one.time > withdrawn for one in state_of(site, "pods").samples) >= 3)
    disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    ended = {"phase": "Failed", "reason": "Terminated", "conditions": [unready, disrupted]}
    set_status(site, f"pod/{first}", ended)
    site.wait_for_step(1)
    assert site.canary_share == 20

    [second] = site.pods(canary=True) - {first}
    message = 'Usage of EmptyDir volume "cache" exceeds the limit "1Mi". '
    set_status(
        site, f"pod/{second}", ended | {"reason": "Evicted", "message": message, "conditions": [unready]}
    )
    outcome = site.wait_for_condition("Succeeded", "AnalysisFailed")
    assert f"pod {second} was evicted (Usage of EmptyDir" in outcome.message


def test_a_missing_source_is_warned_of_and_holds_the_step_until_a_person_approves(site):
    refused = site.kubectl.send(
        "apply", objects=[judged({"name": "up", "query": "sum(up", "min": 1})], check=False
    )
    assert "spec.analysis.checks[0].query" in refused.stderr and "is not PromQL" in refused.stderr
    plan = judged({"name": "up", "query": "up", "min": 0.5})
    assert "is not a source here" in site.kubectl.send("apply", objects=[plan]).stderr
    site.install(plan)
    site.release()
    assert "there is no source default" in site.wait_for_condition("Blocked", "SourceUnavailable").message
    assert site.canary_share == 20
    assert "Check:   up: SourceUnavailable, there is no source" in site.command("status", "web").stdout
    warnings = [result.message for result in asyncio.run(diagnosed(site)) if result.status == "warning"]
    assert any(one.startswith(f"Rollout {site.namespace}/web: check up: there is no") for one in warnings)

    site.edit("rollout", {"status": {"analysis": None}}, "--subresource=status")
    eventually(lambda: state_of(site, "up").verdict == "SourceUnavailable")
    assert site.command("approve", "web").returncode == 0
    site.wait_for_condition("Succeeded", "Promoted")
    assert "there is no source default" in site.status.analysis.overrides[0].message
    assert "step 1 was approved while" in site.wait_for_event("AnalysisOverridden")[0]


def test_a_job_runs_before_the_first_traffic_and_its_end_is_the_verdict(site):
    pod = {"restartPolicy": "Never", "containers": [{"name": "smoke", "image": "smoke"}]}
    template = {"spec": {"backoffLimit": 0, "template": {"spec": pod}}}
    cron_job = builders.thing(
        "batch/v1", "CronJob", {"schedule": "@yearly", "suspend": True, "jobTemplate": template}, "smoke"
    )
    site.install(judged({"name": "smoke", "job": {"cronJob": "smoke"}}), cron_job)
    site.set_image("web:2")
    assert "is not offered as a check" in site.wait_for_condition("Blocked", "SourceUnavailable").message
    site.kubectl("label", "cronjob/smoke", "tidegate.dev/check=true")

    def running():
        pods = site.kubectl.get("pods", "--selector=job-name")["items"]
        return next((one for one in pods if one["status"]["phase"] == "Running"), None)

    first = eventually(running)
    assert {"name": "TIDEGATE_SERVICE", "value": "web-canary"} in first["spec"]["containers"][0]["env"]
    assert site.canary_share == 0
    set_status(site, f"pod/{name_of(first)}", {"phase": "Failed"})
    assert "failed: smoke: Job web-smoke-" in site.wait_for_condition("Succeeded", "AnalysisFailed").message

    site.set_image("web:3")
    stopped = eventually(running)["metadata"]["labels"]["job-name"]
    eventually(lambda: state_of(site, "smoke").job == stopped)
    site.set_image("web:4")
    eventually(lambda: stopped not in map(name_of, site.kubectl.get("jobs")["items"]))
    job = eventually(lambda: state_of(site, "smoke").job not in ("", stopped) and state_of(site, "smoke").job)
    [last] = eventually(lambda: site.kubectl.get("pods", f"--selector=job-name={job}")["items"])
    eventually(lambda: site.get("Pod", name_of(last))["status"]["phase"] == "Running")
    set_status(site, f"pod/{name_of(last)}", {"phase": "Succeeded"})
    site.wait_for_condition("Succeeded", "Promoted")


def test_evidence_outlives_a_restart_and_a_silent_source_delays_no_verdict(
    plane, route_kinds, serve, kubectl
):
    counters, errors, over = defaultdict(itertools.count), {"canary": 0}, threading.Event()

    def answer(path, query):
        if path.startswith("/silent"):
            over.wait()
        if not query.startswith("bad"):
            return vector(300 * next(counters[query]))
        return (
            vector(errors["canary"] * next(counters[query, errors["canary"]]))
            if "canary" in query
            else vector()
        )

    compare = {"bad": 'bad{pod=~"${pods}"}', "total": 'all{pod=~"${pods}"}'}
    silent = [{"name": f"silent-{n}", "web": {"source": "silent", "path": "/"}} for n in range(8)]
    with Endpoint(answer) as source, Receiver() as receiver:
        flags = (
            f"--metric-sources=default={source.url},silent={source.url}/silent",
            f"--notify-url={receiver.url}",
        )
        try:
            serve(*flags)
            site = Site(plane, kubectl)
            site.install(judged({"name": "errors", "compare": compare}))
            assert "  stable  all{pod=~" in site.command("check", "web").stdout
            kubectl.send("apply", objects=[judged({"name": "errors", "compare": compare}, *silent)])
            site.release()
            eventually(lambda: len(state_of(site, "errors").samples) >= 3)
            serve.stop()
            before = state_of(site, "errors").samples
            server = serve(*flags)
            eventually(lambda: state_of(site, "errors").samples[-1] != before[-1])
            assert before[-1] in state_of(site, "errors").samples

            [pod] = site.pods(canary=True)
            lines = site.command("check", "web", "--timeout=3s").stdout.splitlines()
            assert f'  canary  bad{{pod=~"{pod}"}}' in lines and "          = no series" in lines
            assert "silent-0: Pending, no result within --timeout" in lines

            errors["canary"] = 60
            message = site.wait_for_condition("Succeeded", "AnalysisFailed").message
            assert "failed: errors: canary " in message and "stable 0 of " in message
            eventually(lambda: any(message in post.body.decode() for post in receiver.posts))
            assert metric(server, "tidegate_check_measurements_total", kind="compare", verdict="Failed") == 1
        finally:
            over.set()


def test_datadog_and_a_signed_source_hold_pass_and_abort_releases(
    plane, route_kinds, serve, kubectl, tmp_path
):
    errors = {"now": None}
    checks = [
        {
            "name": "dd",
            "datadog": {"query": "avg:errors{pod_name IN (${pods})}", "window": "1s", "delay": "1s"},
        },
        {"name": "amp", "query": "up"},
    ]
    put_keys(tmp_path)
    with Datadog(lambda *_: errors["now"]) as datadog, Amazon() as amazon:
        server = serve(
            f"--metric-sources=datadog={datadog.url},default={amazon.url}/workspaces/ws-1",
            "--sigv4-sources=default=eu-west-1",
            f"--source-credentials={tmp_path}",
            "--log-level=debug",
            env={
                "AWS_ACCESS_KEY_ID": "AKIDSTATIC",
                "AWS_SECRET_ACCESS_KEY": "static-secret",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ENDPOINT_URL": amazon.url,
            },
        )
        site = Site(plane, kubectl)
        site.install(judged(*(check | {"max": 5} for check in checks)))
        site.release()
        assert "dd: the query returned no series" in site.wait_for_condition("Blocked", "NoData").message
        datadog.canned += [(400, {"errors": [f"bad key {API_KEY}"]}, {})] * 1000
        assert "bad key (hidden)" in site.wait_for_condition("Blocked", "SourceUnavailable").message
        errors["now"], datadog.canned = 0, []
        assert "check dd, check amp" in site.wait_for_condition("Succeeded", "Promoted").message

        errors["now"] = 9
        site.set_image("web:3")
        assert "dd: 9 is above the max of 5" in site.wait_for_condition("Succeeded", "AnalysisFailed").message
        assert metric(server, "tidegate_source_queries_total", source="default", outcome="answered") > 0
        shown = f"{kubectl.get('rollouts.tidegate.dev')} {kubectl.get('events')} {server.log.read_text()}"
        assert not [key for key in (API_KEY, APP_KEY, "static-secret") if key in shown]


def test_a_request_is_answered_though_the_cache_hears_of_it_late(
    plane, route_kinds, serve, kubectl, monkeypatch
):
    serve("--no-analysis")
    site, watch, lags = Site(plane, kubectl), Api.watch, iter([1])
    site.install(judged())

    async def first_watch_lags(api, resource, *args, **options):
        lag = next(lags, 0) if resource == ROLLOUTS else 0
        async for event in watch(api, resource, *args, **options):
            await asyncio.sleep(lag)
            yield event

    async def scenario(api):
        runtime = Runtime(settings=None, api=api, leader_api=api, recorder=None)
        analyses, watches = FEATURE.controller(runtime, AnalysisSettings()), watches_of(runtime)
        watches.markable([])
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(watches.cache.run())]
            await watches.rollouts.synced.wait()
            running.append(tasks.create_task(analyses()))
            # The first list would bring the first request to light in any case.
            runs = [await asyncio.to_thread(site.command, "check", "web", "--timeout=30s") for _ in range(2)]
            for task in running:
                task.cancel()
        assert [run.stdout or run.stderr for run in runs] == [
            "pods: Passing, there is no new pod to judge\n"
        ] * 2

    monkeypatch.setattr(Api, "watch", first_watch_lags)
    with_api(plane.kubeconfig, scenario)
