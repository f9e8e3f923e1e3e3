"""A datadog check, from its text to its verdict."""

import asyncio

import msgspec
import pytest
from prometheus_client import REGISTRY

from controller.rollouts.analysis import sources as module
from controller.rollouts.analysis.measure import Measurement
from controller.rollouts.analysis.sources import Sources
from rules.analysis.datadog import Query, Span, rendered, request_of
from rules.api.analysis import Check
from rules.api.spec import spec_of
from rules.release.status.verdicts import unmeasured
from rules.validation.analysis import check_analysis, check_references
from tests.rollouts.analysis.hosted import API_KEY, APP_KEY, Datadog, Service, put_keys, scalars
from tests.rollouts.analysis.subjects import START, at, checked, pod, subject
from tidegate.errors import Failure
from tidegate.features.analysis import AnalysisSettings
from tidegate.settings import read_settings

ERRORS, HITS = (f"sum:{name}{{pod_name IN (${{pods}})}}.as_count()" for name in ("errors", "hits"))
RATIO = f"{ERRORS} / {HITS}"
NO_DATA_NEEDED = "has a value even if its tags match nothing"
ZERO = START.timestamp()


def check_of(query=RATIO, bounds=None, **fields):
    return {"name": "errors", "datadog": {"query": query, **fields}} | (
        {"max": 0.1} if bounds is None else bounds
    )


@pytest.fixture
def datadog(tmp_path):
    put_keys(tmp_path)
    with Datadog(lambda query, _: 1 if "errors" in query else 100) as server:
        yield server


@pytest.fixture
def measure(datadog, tmp_path):
    """The check's state at each of these times, for a canary that has had requests since 0."""

    def measure(check, *times, previous=None, before_each=lambda _: None, **release):
        async def measured():
            parsed = msgspec.convert(check, Check)
            states = [msgspec.structs.replace(unmeasured(parsed), start_time=START)]
            async with Sources({"datadog": datadog.url}, tmp_path) as sources:
                for seconds in times:
                    before_each(seconds)
                    now = subject(checked(check), seconds=seconds, **release)
                    states.append(
                        await Measurement(None, sources, now, parsed).for_release(states[-1], previous)
                    )
            return states[1:]

        return asyncio.run(measured())

    return measure


def verdicts(states):
    return [state.verdict for state in states]


def spans(datadog):
    return [(one["from"] / 1000 - ZERO, one["to"] / 1000 - ZERO) for one in datadog.asked]


def test_only_a_whole_window_of_this_canarys_settled_points_passes(datadog, measure):
    states = measure(check_of(), 0, 80, 90, 120, 150)
    assert verdicts(states) == ["Pending", "Pending", "Pending", "Passing", "Passing"]
    assert spans(datadog) == [(0, 30), (0, 60), (30, 90)]
    assert datadog.asked[0]["queries"][0]["query"] == "sum:errors{pod_name IN (web-canary-a)}.as_count()"
    # A step counts only the samples that are dated after its start.
    assert (states[-1].samples[-1].time, states[-1].samples[-1].canary) == (at(90), 0.01)


def test_points_from_before_the_canary_and_those_still_arriving_decide_nothing(datadog, measure):
    datadog.points = lambda _, second: 100 if 0 <= second - ZERO < 240 else 3
    assert verdicts(measure(check_of("avg:ok{*}", {"min": 99}, window="4m"), 120, 300)) == [
        "Pending",
        "Passing",
    ]
    assert verdicts(measure(check_of("avg:ok{*}", {"min": 99}, window="4m", delay="0s"), 300)) == ["Failed"]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (check_of(bounds={"max": 0.001}), "Failed"),
        (check_of(bounds={"min": 0.5}), "Failed"),
        (check_of(HITS, {"max": 2000}), "Failed"),
        (check_of(HITS, {"min": 5000}), "Pending"),
        (check_of(HITS, {"max": 100}, aggregator="last"), "Passing"),
    ],
)
def test_half_a_window_decides_only_what_the_rest_cannot_be_expected_to_change(measure, check, expected):
    assert verdicts(measure(check, 90)) == [expected]


def test_a_rollups_buckets_are_asked_for_whole(datadog, measure):
    measure(check_of("avg:depth{*}.rollup(max, 60)", window="90s"), 170, 290)
    assert spans(datadog) == [(0, 60), (60, 180)]


def test_a_moving_rollup_that_still_holds_the_previous_canary_does_not_fail(datadog, measure):
    datadog.canned += [(200, scalars(9), {})] * 2
    check = check_of("moving_rollup(sum:errors{service:${service}}, 300, 'sum')")
    assert verdicts(measure(check, 120, 500, previous=at(-20))) == ["Pending", "Failed"]


def test_stable_is_asked_only_while_its_name_covers_new_pods(datadog, measure):
    datadog.points = lambda query, _: 5 if query.endswith(":web}") else 0
    check = check_of("avg:errors{kube_deployment:${name}}")
    assert verdicts(measure(check, 120)) == ["Passing"] and len(datadog.requests) == 1
    assert verdicts(measure(check, 120, task="ResumeWorkload")) == ["Failed"] and len(datadog.requests) == 3


@pytest.mark.parametrize(
    ("status", "body", "verdict", "message"),
    [
        (200, scalars(0, 0.05), "Passing", "0.05 is within"),
        (200, scalars(0, 0.5, None), "Failed", "0.5 is above"),
        (200, scalars(0, None), "NoData", "series is null"),
        (200, scalars(None), "NoData", "only null"),
        (200, scalars(), "NoData", "no series"),
        (200, {"data": {"attributes": {"columns": None}}, "errors": None}, "NoData", "no series"),
        (200, scalars(0) | {"errors": "query timed out"}, "SourceUnavailable", "query: query timed out"),
        (200, {"data": scalars(0)["data"] | {"errors": "too wide"}}, "SourceUnavailable", "too wide"),
        (200, scalars("0"), "SourceUnavailable", "other than Datadog's numbers"),
        (200, {}, "SourceUnavailable", "other than Datadog's numbers"),
        (400, {"errors": ["Error parsing\nquery"]}, "SourceUnavailable", "Error parsing\\nquery"),
        (400, {"errors": [{"title": "Bad", "detail": "no such function"}]}, "SourceUnavailable", "no such"),
        (400, {"errors": [f"key={API_KEY}&{APP_KEY}"]}, "SourceUnavailable", "key=(hidden)&(hidden)"),
        (403, {"errors": [API_KEY]}, "SourceUnavailable", "(HTTP 403); its keys must be of that site"),
        (500, scalars(0), "SourceUnavailable", "500"),
        (502, "<html>", "SourceUnavailable", "HTTP 502"),
    ],
)
def test_only_numbers_for_every_group_pass(datadog, measure, status, body, verdict, message):
    datadog.canned.append((status, body, {}))
    [state] = measure(check_of(), 120)
    assert state.verdict == verdict and message in state.message
    assert API_KEY not in str(state) and not state.lacks


@pytest.mark.parametrize(
    ("reply", "first"),
    [
        ((429, {"errors": ["Too many requests"]}, {"X-RateLimit-Reset": "45"}), "SourceUnavailable"),
        ((429, "", {"Retry-After": "45"}), "SourceUnavailable"),
        ((200, scalars(0), {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "45"}), "Passing"),
    ],
)
def test_a_spent_rate_limit_is_waited_out_and_is_no_failure(datadog, measure, monkeypatch, reply, first):
    def counted():
        labels = {"source": "datadog", "outcome": "rate_limited"}
        return REGISTRY.get_sample_value("tidegate_source_queries_total", labels) or 0

    def set_clock(seconds):
        monkeypatch.setattr(module, "monotonic", lambda: seconds)

    datadog.canned.append(reply)
    before, states = counted(), measure(check_of(), 120, 150, 180, before_each=set_clock)
    assert verdicts(states) == [first, "SourceUnavailable", "Passing"] and len(datadog.requests) == 2
    assert "at its rate limit for 15s more" in states[1].message and states[2].failures == 0
    assert counted() - before == verdicts(states).count("SourceUnavailable")


def test_keys_have_either_peers_names_and_go_with_nothing_but_a_datadog_query(datadog, measure, tmp_path):
    (tmp_path / "datadog/app-key").unlink()
    assert "source datadog has no app-key" in measure(check_of(), 120)[0].message and not datadog.requests
    put_keys(tmp_path, ("datadog_api_key", "datadog_application_key"))
    assert verdicts(measure(check_of(), 120)) == ["Passing"]
    with Service() as elsewhere:
        datadog.canned.append((307, "", {"Location": elsewhere.url}))
        assert "HTTP 307" in measure(check_of(), 120)[0].message and not elsewhere.requests
    measure({"name": "gate", "web": {"source": "datadog", "path": "/api/v2/api_keys"}}, 120)
    measure({"name": "up", "source": "datadog", "query": "up", "min": 1}, 120)
    assert [headers["DD-API-KEY"] for _, headers, _ in datadog.requests] == [API_KEY, API_KEY, None, None]


@pytest.mark.parametrize("is_hosted", [True, False])
def test_only_a_vendors_address_is_reached_by_the_proxy(datadog, measure, monkeypatch, is_hosted):
    monkeypatch.setattr(module, "is_hosted", lambda _: is_hosted)
    with Service() as proxy:
        proxy.canned.append((200, scalars(0), {}))
        for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert verdicts(measure(check_of(), 120)) == ["Passing"]
    assert (len(proxy.requests), len(datadog.requests)) == (is_hosted, not is_hosted)


def test_a_trial_shows_the_query_and_needs_no_first_window(datadog, tmp_path):
    async def tried():
        async with Sources({"datadog": datadog.url}, tmp_path) as sources:
            check = msgspec.convert(check_of(), Check)
            return await Measurement(None, sources, subject(checked(check_of())), check).on_request("1", None)

    result = asyncio.run(tried())
    assert result.verdict == "Passing" and [one.value for one in result.answers] == ["0.01"]


def test_an_expression_is_taken_apart_and_each_metric_reduced_as_its_type_needs():
    text = """100 - (default_zero(sum:a.b{
        x:y, !z:5* } by {host}.as_count())
        / p99.9:c{*}.rollup(60)) * load.1{*}"""
    asked = request_of(Query.of(text), "", Span(at(0), at(60)))["data"]["attributes"]
    assert asked["formulas"] == [{"formula": "100 - (default_zero(query1) / query2) * query3"}]
    assert [(one["query"], one["aggregator"]) for one in asked["queries"]] == [
        ("sum:a.b{x:y, !z:5*} by {host}.as_count()", "sum"),
        ("p99.9:c{*}.rollup(60)", "percentile"),
        ("load.1{*}", "avg"),
    ]


def test_names_stay_names_and_no_pods_select_nothing():
    odd = pod("a) OR *} / b{*", canary=True)
    odd["metadata"]["labels"]["pod-template-hash"] = "x,env:*"
    now = subject(pods=[odd, pod("b.c", canary=True)])
    assert rendered("(${pods}) ${revision}", now.canary, "shop") == "(a__OR______b__, b.c) x_env__"
    assert rendered("(${pods}) ${revision}", now.stable, "shop") == "(no_such_name) no_such_name"


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (check_of(), ""),
        (check_of(f"default_zero({ERRORS}) / {HITS}"), ""),
        (check_of("avg:a{env:prod AND zone NOT IN (a, b)} by {zone,host}"), ""),
        (check_of("avg:a{region:in, !state:or}"), ""),
        (check_of(""), "names no metric"),
        (check_of("sum(rate(up[1m]))"), "names no metric"),
        (check_of("avg:a{*} > 5"), "give bounds as min or max"),
        (check_of("(avg:a{*}"), "is not metrics joined"),
        (check_of("avg:a.${name}.b{*}"), "is not metrics joined"),
        (check_of("avg:a{pod_name:${pods}}"), "write pod_name IN"),
        (check_of("avg:a{env:prod, pod_name IN (${pods})}"), "write AND and NOT"),
        (check_of("avg:a{x:${target}}"), "is not a placeholder"),
        (check_of("avg:a{*}.rollup(sum, 300)"), "rollup of 300s"),
        (check_of("a" * 4001), "over 4000 characters"),
        (check_of(f"default_zero({ERRORS})"), NO_DATA_NEEDED),
        (check_of(f"100 * default_zero({RATIO})"), NO_DATA_NEEDED),
        (check_of(f"default_zero (abs(({ERRORS}))) + default({HITS}, 1)"), NO_DATA_NEEDED),
        (check_of(f"abs((default_zero({ERRORS})) / (1 + {HITS}))"), ""),
        (check_of(window="0s"), "is not from 1s to 24h"),
        (check_of(delay="soon"), "is not from 0s to 24h"),
        (check_of(aggregator="median"), "is not an aggregator"),
        (check_of(bounds={}), "can never fail"),
    ],
)
def test_what_could_give_no_sound_verdict_is_found_at_apply_time(check, expected):
    findings = [str(one) for one in check_analysis(spec_of(checked(check)))]
    assert len(findings) == bool(expected) and all(expected in one for one in findings)


def test_a_query_that_would_pass_with_no_data_is_refused():
    [finding] = check_analysis(spec_of(checked(check_of(f"default_zero({RATIO})"))))
    assert finding.severity == "error"


def test_a_check_of_the_wrong_source_is_warned_of():
    spec = spec_of(checked(check_of(), {"name": "up", "source": "dd", "query": "up", "min": 1}))
    missing, wrong = map(str, check_references(spec, ["dd"], {}, ["dd"]))
    assert "is not a source here" in missing and "is Datadog, which has no PromQL" in wrong


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("datadog=datadoghq.eu", "https://api.datadoghq.eu"),
        ("datadog=us5.datadoghq.com", "https://api.us5.datadoghq.com"),
        ("datadog=app.ddog-gov.com", "https://api.ddog-gov.com"),
        ("datadog=https://api.ap1.datadoghq.com/", "https://api.ap1.datadoghq.com"),
        ("datadog=datadoghq.com.example.com", "needs a URL"),
        ("datadog=http://api.datadoghq.com", "write https://"),
        ("default=datadoghq.com", "call Datadog datadog"),
    ],
)
def test_a_site_is_named_as_datadog_names_it(source, expected):
    try:
        assert read_settings(AnalysisSettings, {"metric_sources": [source]}).metric_sources[0][1] == expected
    except Failure as error:
        assert not expected.startswith("https") and expected in str(error)
