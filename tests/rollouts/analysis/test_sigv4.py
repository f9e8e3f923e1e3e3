"""Queries of Amazon's managed Prometheus, with credentials as a pod gets them."""

import asyncio
import os
import subprocess
import sys
from datetime import timedelta

import pytest

from controller.rollouts.analysis import sources as module
from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.sources import Sources
from rules.analysis.hosted import Signing
from tests.rollouts.analysis.hosted import Amazon, Service, signature_of
from tests.rollouts.analysis.subjects import START
from tidegate.errors import Failure
from tidegate.features.analysis import AnalysisSettings
from tidegate.settings import read_settings

pytest.importorskip("botocore")
QUERY = 'sum(rate(a{b=~"c|d e", f!="ü+%20&g=~*"}[1m])) / 2'
OWN, OTHER = "arn:aws:iam::111111111111:role/own", "arn:aws:iam::222222222222:role/other"
WORKSPACE = "https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/ws-1"
IRELAND = Signing("eu-west-1")


@pytest.fixture
def amazon(monkeypatch, tmp_path):
    with Amazon() as amazon:
        for name in [
            name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
        ]:
            monkeypatch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", amazon.url)
        (tmp_path / "token").write_text("first-token")
        yield amazon
        amazon.agent_answers.set()


@pytest.fixture
def identity(amazon, monkeypatch, tmp_path):
    def give(kind):
        token = str(tmp_path / "token")
        variables = {
            "keys": {"AWS_ACCESS_KEY_ID": "AKIDSTATIC", "AWS_SECRET_ACCESS_KEY": "static-secret"},
            "irsa": {"AWS_ROLE_ARN": OWN, "AWS_WEB_IDENTITY_TOKEN_FILE": token},
            "pod": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{amazon.url}/v1/credentials",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token,
            },
        }
        for name, value in variables[kind].items():
            monkeypatch.setenv(name, value)

    return give


@pytest.fixture
def run(amazon, tmp_path):
    def run(scenario=ask, signing=IRELAND):
        async def running():
            urls = {"default": f"{amazon.url}/workspaces/ws-1"}
            async with Sources(urls, tmp_path, {"default": signing}) as sources:
                return await scenario(sources)

        return asyncio.run(running())

    return run


async def ask(sources):
    try:
        return await sources.query("default", QUERY, START)
    except SourceUnavailable as error:
        return str(error)


def test_the_mock_computes_the_signature_of_awss_own_test_vector():
    headers = {"host": "example.amazonaws.com", "x-amz-date": "20150830T123600Z"}
    secret, scope = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "20150830/us-east-1/service/aws4_request"
    signature = signature_of(secret, scope, "20150830T123600Z", "GET", "/", headers, b"")
    assert signature == "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"


@pytest.mark.parametrize(("kind", "caller"), [("keys", "user"), ("irsa", OWN), ("pod", "pod")])
def test_each_identity_signs_and_is_looked_up_once_for_many_queries(
    amazon, identity, run, tmp_path, kind, caller
):
    identity(kind)
    (tmp_path / "default").mkdir()
    (tmp_path / "default/headers").write_text("X-Team:  a   b\nAuthorization: Basic old")

    async def many(sources):
        return [*await asyncio.gather(*(ask(sources) for _ in range(5))), await ask(sources)]

    assert run(many) == [[len(QUERY)]] * 6
    assert amazon.callers == [caller] * 6 and len(amazon.tokens) == (kind != "keys")


@pytest.mark.parametrize("kind", ["irsa", "pod"])
def test_keys_near_their_end_are_renewed_with_the_pods_new_token(amazon, identity, run, tmp_path, kind):
    identity(kind)
    amazon.lifetime = timedelta(minutes=2)

    async def twice(sources):
        first = await ask(sources)
        amazon.keys = dict.fromkeys(amazon.keys, ("expired", None, ""))
        (tmp_path / "token").write_text("second-token")
        return first, await ask(sources)

    assert run(twice) == ([len(QUERY)], [len(QUERY)])
    assert (amazon.tokens[0], amazon.tokens[-1]) == ("first-token", "second-token")


def test_a_file_of_keys_is_read_again_after_a_denial(run, tmp_path):
    def write(secret):
        lines = f"[default]\naws_access_key_id=AKIDSTATIC\naws_secret_access_key={secret}"
        (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text(lines)

    async def rotated(sources):
        write("old-secret")
        first = await ask(sources)
        write("static-secret")
        return first, await ask(sources)

    denied, answer = run(rotated)
    assert "denied the query" in denied and answer == [len(QUERY)]


def test_another_accounts_role_is_assumed_and_another_service_signed_for(amazon, identity, run):
    identity("irsa")
    amazon.scope = ("us-east-2", "monitoring")
    assert run(signing=Signing("us-east-2", "monitoring", OTHER)) == [len(QUERY)]
    assert amazon.callers == [OWN, OTHER]


def test_a_denial_is_named_without_its_text_which_quotes_the_token(identity, run):
    identity("pod")
    assert run(signing=Signing("us-east-1")) == (
        "source default denied the query (HTTP 403, InvalidSignatureException); "
        "see its region, and that the role has aps:QueryMetrics"
    )


def test_no_token_is_shown_follows_a_redirect_or_goes_with_a_web_check(amazon, identity, run):
    identity("pod")

    async def scenario(sources):
        await ask(sources)
        token = amazon.requests[-1][1]["X-Amz-Security-Token"]
        amazon.canned += [(400, {"status": "error", "error": f"bad '{token}'"}, {})]
        amazon.canned += [(307, "", {"Location": elsewhere.url})]
        return await ask(sources), await ask(sources), await sources.status_of("default", "/gate", {})

    with Service() as elsewhere:
        quoted, redirected, _ = run(scenario)
    assert quoted.endswith("bad '(hidden)'") and redirected.endswith("HTTP 307") and not elsewhere.requests
    assert not {"Authorization", "X-Amz-Security-Token"} & set(amazon.requests[-1][1])


def test_what_keeps_a_query_from_being_signed_is_said(amazon, identity, run, monkeypatch):
    assert "cannot be signed: no AWS credentials were found" in run()
    identity("irsa")
    error = "<Error><Code>AccessDenied</Code><Message>first-token</Message></Error>"
    amazon.canned.append((403, f"<ErrorResponse>{error}</ErrorResponse>", {}))
    assert run().endswith("AWS gave no credentials (AccessDenied); see the controller's role")
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    assert "install tidegate[aws]" in run()
    assert not amazon.callers


def test_an_agent_that_hangs_stops_neither_the_loop_nor_a_later_query(amazon, identity, run, monkeypatch):
    identity("pod")
    amazon.agent_answers.clear()

    async def scenario(sources):
        with monkeypatch.context() as patch:
            patch.setattr(module, "TIMEOUT_SECONDS", 0.2)
            late = [await ask(sources), await ask(sources)]
        amazon.agent_answers.set()
        return late, await ask(sources)

    late, answer = run(scenario)
    assert all("no credentials within" in one for one in late) and answer == [len(QUERY)]


def test_the_sdk_is_not_loaded_until_a_query_is_signed():
    program = "import sys, tidegate.features.analysis; sys.exit('botocore' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def settings_of(*sources, **more):
    return read_settings(AnalysisSettings, {"metric_sources": sources} | {k: [v] for k, v in more.items()})


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("aps-workspaces.eu-west-1.amazonaws.com", "eu-west-1"),
        ("aps-workspaces-fips.us-gov-west-1.api.aws", "us-gov-west-1"),
        ("vpce-0a-b1.aps-workspaces.us-east-1.vpce.amazonaws.com", "us-east-1"),
        ("aps-workspaces.eu-west-1.amazonaws.com.example.com", None),
        ("example.com/aps-workspaces.eu-west-1.amazonaws.com", None),
    ],
)
def test_a_workspaces_url_is_all_that_signing_needs(host, region):
    assert settings_of(f"a=https://{host}/workspaces/ws-1").signing == (
        {"a": Signing(region)} if region else {}
    )


def test_settings_take_the_consoles_url_a_region_a_service_and_a_role():
    sources = (f"a={WORKSPACE}/api/v1/query", "b=https://metrics.example.com")
    settings = settings_of(*sources, sigv4_sources="b=us-east-1/monitoring", sigv4_roles=f"a={OTHER}")
    assert settings.metric_sources[0] == ("a", WORKSPACE)
    assert settings.signing == {
        "a": Signing("eu-west-1", "aps", OTHER),
        "b": Signing("us-east-1", "monitoring"),
    }


@pytest.mark.parametrize(
    ("source", "more", "expected"),
    [
        (f"a={WORKSPACE.replace('https', 'http')}", {}, "write https://"),
        ("a=https://b", {"sigv4_sources": "a=Ireland"}, "write NAME=REGION"),
        ("a=https://b", {"sigv4_sources": "c=eu-west-1"}, "'c' is not a source"),
        ("a=https://b", {"sigv4_roles": f"a={OTHER}"}, "'a' is not a signed source"),
        (f"a={WORKSPACE}", {"sigv4_roles": "a=reader"}, "write NAME=ARN"),
    ],
)
def test_wrong_settings_are_refused_with_the_cure(source, more, expected):
    with pytest.raises(Failure, match=expected):
        settings_of(source, **more)
