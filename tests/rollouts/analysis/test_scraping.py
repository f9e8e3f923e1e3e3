"""Releases judged by the proxies' own metrics, with no Prometheus."""

import asyncio
from dataclasses import replace

import pytest

from benchmarks.analysis import QUICK, simulate
from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.proxies import Proxies
from rules.analysis.endpoints import INSTALLED, Endpoint, endpoint_of, url_of
from rules.analysis.exposition import series_in
from rules.api.analysis import AnalysisStatus, Counts
from rules.api.status import status_of
from rules.release.engine import checks
from rules.release.model.context import ReleaseContext
from rules.release.model.observed import Observed
from rules.release.status.basis import basis_of
from rules.release.status.verdicts import current, with_sample, with_verdict
from tests.rollouts import builders
from tests.rollouts.analysis import pages
from tests.rollouts.analysis.endpoint import Endpoint as Server
from tests.rollouts.analysis.pages import ERRORS, SLOW, Fleet, running
from tests.rollouts.analysis.subjects import (
    FIFTH,
    at,
    at_step,
    checked,
    in_place,
    pod,
)
from tests.rollouts.analysis.subjects import subject as any_subject
from tidegate.features.analysis import proxy_endpoint

STABLE, CANARY = "shop-web-http-0@kubernetesgateway", "shop-web-canary-http-0@kubernetesgateway"
BY_INGRESS = checked(plan=builders.rollout(routing={"service": "web", "ingress": {"name": "web"}}))
MARKED = FIFTH | {"requestHeaderModifier": {"set": [{"name": "a", "value": "b"}]}}


def meshed(seconds):
    subject = at_step(FIFTH, builders.ISTIO, builders.virtual_service(), seconds=seconds)
    for side in (subject.canary, subject.stable):
        side.pods[:] = [running(one, containers=[{"name": "istio-proxy"}]) for one in side.pods]
    return subject


PROXIES = {
    "traefik": (pages.traefik, STABLE, CANARY, lambda n: at_step(FIFTH, seconds=n)),
    "nginx": (
        pages.nginx,
        "",
        "shop-web-canary-80",
        lambda n: replace(any_subject(BY_INGRESS, seconds=n), routes=[builders.ingress()]),
    ),
    "envoy-gateway": (
        pages.envoy,
        "rule/0/backend/0",
        "rule/0/backend/1",
        lambda n: at_step(MARKED, seconds=n),
    ),
    "istio": (pages.istio, "web", "web-canary", meshed),
}


def released(fleet, traffic, subjects, state=None, check=ERRORS):
    for subject in subjects:
        traffic()
        if (state := fleet.measured(subject, state, check)).verdict == "Failed":
            break
    return state


def steps(count, start=0):
    return [at_step(FIFTH, seconds=start + 2 * n) for n in range(count)]


@pytest.mark.parametrize("proxy", PROXIES)
@pytest.mark.parametrize(
    ("check", "answer", "verdict"),
    [
        (ERRORS, {}, "Passing"),
        (ERRORS, {"code": 503}, "Failed"),
        (SLOW, {}, "Passing"),
        (SLOW, {"seconds": 2}, "Failed"),
    ],
)
def test_each_proxy_is_chosen_and_read_by_itself(proxy, check, answer, verdict):
    kind, stable, canary, subject_at = PROXIES[proxy]
    stable_pod, canary_pod = ("web-a", "web-canary-a") if proxy == "istio" else ("proxy", "proxy")
    fleet = Fleet(proxy, {stable_pod, canary_pod})

    def traffic():
        fleet.serve(160, kind, stable, pod=stable_pod)
        fleet.serve(40, kind, canary, pod=canary_pod, **answer)

    state = released(fleet, traffic, map(subject_at, range(0, 14, 2)), check=check)
    assert (state.verdict, state.comparison.proxy) == (verdict, proxy), state.message
    assert state.comparison.stable == Counts(total=4 * state.comparison.canary.total)


def test_new_pods_that_are_slow_now_and_then_pass_a_threshold_that_nobody_chose():
    fleet = Fleet("traefik")

    def traffic():
        fleet.serve(4000, pages.traefik, STABLE)
        fleet.serve(920, pages.traefik, CANARY)
        fleet.serve(80, pages.traefik, CANARY, seconds=2)

    assert released(fleet, traffic, steps(9), check=SLOW).verdict == "Passing"


def test_proxy_pods_that_restart_come_or_fall_silent_add_no_old_requests():
    fleet = Fleet("traefik", ["a", "b"])

    def traffic():
        for name in fleet.pods:
            fleet.serve(8, pages.traefik, STABLE, pod=name)
            fleet.serve(2, pages.traefik, CANARY, pod=name)

    # An earlier canary's failures.
    fleet.serve(900, pages.traefik, CANARY, 500, pod="b")
    state = released(fleet, traffic, steps(3))
    fleet.pods["a"].clear()
    fleet.down = {"b"}
    state = released(fleet, traffic, steps(1, 6), state)
    fleet.down = set()
    state = released(fleet, traffic, steps(2, 8), state)
    assert state.comparison.canary == Counts(total=2 * 4 + 2 + 2 + 4)
    # Tidegate itself restarts.
    fleet.ledger = {}
    state = released(fleet, traffic, steps(2, 12), state)
    assert state.comparison.canary == Counts(total=20)


def unrouted(seconds, hashes):
    subject = in_place(hashes, seconds=seconds)
    return replace(subject, services=[builders.service()], routes=[builders.ingress()])


@pytest.mark.parametrize(("code", "verdict"), [(200, "Passing"), (500, "Failed")])
def test_pods_with_no_canary_beside_them_are_judged_against_the_past_of_their_service(code, verdict):
    fleet, name = Fleet("traefik"), "shop-web-80@kubernetes"
    fleet.serve(900, pages.traefik, name)
    state = fleet.measured(unrouted(0, ["old"]))
    # With no endpoint the series vanish, and the requests in between are nobody's fault.
    fleet.pods["proxy"].clear()
    fleet.serve(200, pages.traefik, name, 503)
    subjects = [unrouted(n, ["new"]) for n in range(2, 14, 2)]
    state = released(fleet, lambda: fleet.serve(40, pages.traefik, name, code), subjects, state)
    assert state.verdict == verdict and state.comparison.earlier == Counts(total=900)


def test_the_requests_that_a_roll_drops_are_not_held_against_the_new_pods():
    fleet, name = Fleet("traefik"), "shop-web-80@kubernetes"
    fleet.serve(9000, pages.traefik, name)
    state = fleet.measured(unrouted(0, ["old"]))

    def traffic():
        fleet.serve(30, pages.traefik, name)
        fleet.serve(10, pages.traefik, name, 502)

    rolling = [unrouted(n, ["new"] * (1 + n // 4)) for n in range(2, 40, 2)]
    assert released(fleet, traffic, rolling, state).verdict != "Failed"


def gate(state, seconds, **limits):
    """The hold at the end of the step, and what the release was judged on."""
    subject = at_step(FIFTH)
    subject.spec.analysis.checks = [ERRORS]
    for name, value in limits.items():
        setattr(subject.spec.analysis, name, value)
    context = ReleaseContext(Observed(subject.rollout), subject.spec, status_of(subject.rollout), at(seconds))
    analysis = context.status.analysis = current(subject.spec.analysis, context.release, None)
    pods = with_sample(with_verdict(analysis.checks[0], "Passing", ""), at(seconds), 0.0)
    pods.time = at(seconds)
    analysis.checks = [pods, state]
    return checks.before_next_step(context), basis_of(analysis)


def test_no_traffic_ends_a_step_only_under_its_own_limit():
    state = released(Fleet("traefik"), lambda: None, steps(23))
    assert gate(state, 45)[0].blocked == gate(state, 45, no_metrics_timeout="0s")[0].blocked == "NoData"
    assert gate(state, 45, no_traffic_timeout="50s")[0].seconds == 5
    basis = "judged on its pods alone, since there were no requests to compare"
    assert gate(state, 45, no_traffic_timeout="0s") == (None, basis)


@pytest.mark.parametrize(
    ("proxy", "said"), [("traefik", "no answer"), ("other", "--proxy-metrics=traefik=URL")]
)
def test_metrics_that_cannot_be_read_end_a_step_only_under_theirs(proxy, said):
    fleet = Fleet(proxy)
    fleet.down = {"proxy"}
    state = released(fleet, lambda: None, steps(23))
    assert gate(state, 45, no_traffic_timeout="0s")[0].blocked == "SourceUnavailable"
    assert gate(state, 45, no_metrics_timeout="1m")[0].blocked == "SourceUnavailable"
    hold, basis = gate(state, 45, no_metrics_timeout="30s")
    assert hold is None and basis.startswith("judged on its pods alone; check errors was") and said in basis


def test_where_no_proxy_is_found_each_that_might_serve_the_route_is_named():
    message = Fleet("other").measured(unrouted(0, ["new"])).message
    assert "--proxy-metrics=nginx=URL" in message and "--proxy-metrics=traefik=URL" in message


def test_bad_signs_hold_a_step_with_little_traffic_for_a_while():
    fleet = Fleet("traefik")

    def traffic():
        fleet.serve(4, pages.traefik, STABLE)
        fleet.serve(1, pages.traefik, CANARY, 500)

    state = released(fleet, traffic, steps(2))
    assert gate(state, 4, no_traffic_timeout="0s")[0]
    state = fleet.measured(at_step(FIFTH, seconds=70), state)
    assert gate(state, 70, no_traffic_timeout="0s") == (
        None,
        "judged on 1 request through traefik and its pods",
    )


@pytest.mark.parametrize(("limit", "verdict"), [("0s", "Failed"), ("", "NoData")])
def test_a_canary_that_answers_nothing_beside_a_busy_stable_is_not_idle(limit, verdict):
    fleet, subjects = Fleet("traefik"), steps(17)
    for subject in subjects:
        subject.spec.analysis.no_traffic_timeout = limit
    state = released(fleet, lambda: fleet.serve(32, pages.traefik, STABLE), subjects[:8])
    assert gate(state, 16, no_traffic_timeout="0s")[0]
    state = released(fleet, lambda: fleet.serve(32, pages.traefik, STABLE), subjects[8:], state)
    assert state.verdict == verdict and "they hang, or the route sends it none" in state.message


def test_with_no_proxy_in_front_the_check_holds_nothing():
    state = Fleet("traefik").measured(in_place())
    assert state.verdict == "Skipped" and gate(state, 1)[0] is None
    assert basis_of(AnalysisStatus(checks=[state])).startswith("judged on its pods alone, since no proxy")


def test_a_named_prometheus_stands_in_for_a_proxy_that_is_not_found():
    class Prometheus:
        def has(self, _source):
            return True

        async def query(self, _source, query, time):
            return [] if "traefik" not in query or "5.." in query else [100 * time.timestamp()]

    fleet, state = Fleet("other"), None
    for subject in steps(3):
        state = fleet.measured(subject, state, sources=Prometheus())
    assert (state.verdict, state.comparison.proxy, state.comparison.scraped) == ("Passing", "traefik", False)


def test_lines_that_are_not_numbers_or_are_cut_off_are_left_out():
    page = b'# HELP a x\na{s="x",b="1"} NaN\na{s="x",b="2"} 1e3 17\na{s="y"} 4\na{s="x",b="3"} no\na{s="x"} 1'
    assert [one.value for one in series_in(page, ["x"]).values()] == [1000]


def proxy_pod(namespace, address):
    one = running(pod("traefik"), address, serviceAccountName="traefik")
    annotations = {"prometheus.io/port": "1", "prometheus.io/path": "/other"}
    return one | {"metadata": {"name": "traefik", "namespace": namespace, "annotations": annotations}}


def test_a_pod_with_the_labels_of_a_proxy_and_not_its_rights_is_not_one():
    class Api:
        async def list(self, _resource, labels):
            return [proxy_pod("tenant", "10.244.0.1"), proxy_pod("edge", "10.244.0.2")]

        async def create(self, _resource, review):
            assert "namespace" not in review["spec"]["resourceAttributes"]
            return {"status": {"allowed": review["spec"]["user"] == "system:serviceaccount:edge:traefik"}}

    found = asyncio.run(Proxies(Api()).endpoints("traefik"))
    assert [one.url for one in found] == ["http://10.244.0.2:9100/metrics"]


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1", "fe80::1", "0.0.0.0", "a.test", ""])
def test_only_an_address_that_a_pod_can_have_becomes_a_url(address):
    assert endpoint_of(proxy_pod("edge", address), INSTALLED["traefik"]) is None


def test_a_pod_that_runs_no_container_or_has_the_nodes_address_gets_no_url():
    assert url_of(running(pod("a"), "fd00::1"), 80, "/") == "http://[fd00::1]:80/"
    stand_in = pod("a")
    stand_in["status"] |= {"phase": "Running", "podIP": "10.244.0.9"}
    assert url_of(stand_in, 80, "/") == url_of(running(pod("a"), hostNetwork=True), 80, "/") == ""


@pytest.mark.parametrize(
    ("answer", "fault"),
    [((200, 'traefik_a{s="x"} 1\n'), ""), ((302, ""), "HTTP 302"), ((200, "go_threads 1\n"), "switched off")],
)
def test_one_scrape_serves_all_who_ask_and_follows_no_redirect(answer, fault):
    async def read(url):
        async with Proxies(None, [proxy_endpoint(f"traefik={url}")]) as proxies:
            (endpoint,) = await proxies.endpoints("traefik")
            assert endpoint == Endpoint(f"{url}/metrics")
            reads = (proxies.series("traefik", endpoint, ["x"]) for _ in range(50))
            return await asyncio.gather(*reads, return_exceptions=True)

    with Server(lambda *_: answer) as server:
        results = asyncio.run(read(server.url))
    assert len(server.requests) == 1
    for result in results:
        assert isinstance(result, SourceUnavailable) and fault in str(result) if fault else len(result) == 1


def test_the_flag_takes_only_proxies_that_are_known():
    with pytest.raises(ValueError, match="the proxies are traefik, nginx, envoy-gateway"):
        proxy_endpoint("haproxy=http://a")


@pytest.mark.parametrize("scenario", QUICK, ids=lambda scenario: scenario.name)
def test_the_bound_on_false_alarms_holds_when_read_every_two_seconds(scenario):
    ours, _ = simulate(scenario, releases=200)
    assert ours.share() == 1 if scenario.bad_from else ours.share() <= 0.005
