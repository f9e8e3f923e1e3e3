"""Asking a source."""

import asyncio
import math
import ssl
import subprocess

import pytest

from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.sources import Sources
from tests.rollouts.analysis.endpoint import Endpoint, vector
from tests.rollouts.analysis.subjects import START


def ask(url, folder, path=None):
    async def asked():
        async with Sources({"default": url}, folder) as sources:
            if path:
                return await sources.status_of("default", path, {"step": "1"})
            return await sources.query("default", "up", START)

    return asyncio.run(asked())


def test_credentials_are_read_from_files_as_people_save_them(tmp_path):
    (tmp_path / "default").mkdir()
    (tmp_path / "default/token").write_text("hunter2\n")
    (tmp_path / "default/headers").write_bytes(b"\xef\xbb\xbfX-Scope-OrgID: shop\r\n\r\n")
    with Endpoint(lambda *_: vector(1.5, "+Inf")) as endpoint:
        assert ask(f"{endpoint.url}/mimir", tmp_path) == [1.5, math.inf]
        (tmp_path / "default/headers").write_text("hunter2")
        with pytest.raises(SourceUnavailable, match="Name: value") as error:
            ask(endpoint.url, tmp_path)
    [(path, headers, _)] = endpoint.requests
    assert path == "/mimir/api/v1/query" and "hunter2" not in str(error.value)
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == ("Bearer hunter2", "shop")


def test_a_private_ca_and_a_client_certificate_are_used(tmp_path):
    (folder := tmp_path / "default").mkdir()
    key, certificate = folder / "tls.key", tmp_path / "certificate"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=source -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run(
        ["openssl", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    endpoint = Endpoint(lambda *_: vector(1))
    endpoint.socket = tls.wrap_socket(endpoint.socket, server_side=True)
    with endpoint:
        url = endpoint.url.replace("http", "https")
        for needed in ("ca.crt", "tls.crt"):
            with pytest.raises(SourceUnavailable, match="cannot be reached"):
                ask(url, tmp_path)
            (folder / needed).write_text(certificate.read_text())
        assert ask(url, tmp_path) == [1]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ((302, ""), "answered HTTP 302"),
        ((503, "<html>"), "answered HTTP 503"),
        ((200, "<html>"), "something other than Prometheus's numbers"),
        ((200, '{"status":"success","data":{"resultType":"vector","result":[{}]}}'), "something other"),
        ((422, '{"status":"error","error":"many-to-many"}'), "refused the query: many-to-many"),
        ((200, " " * 2**21), "over 1 MiB"),
        (vector(warnings=["PromQL info: x", "receive series from 10.0.0.1: EOF"]), "a partial answer; see"),
        (vector(1, isPartial=True), "a partial answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reply_that_is_no_result_makes_the_source_unavailable(reply, expected, tmp_path):
    with Endpoint(lambda *_: reply) as endpoint, pytest.raises(SourceUnavailable, match=expected):
        ask(endpoint.url, tmp_path)
    assert len(endpoint.requests) == 1


def test_whole_answers_are_asked_for_and_remarks_on_the_query_do_not_block(tmp_path):
    notices = ["PromQL info: might not be a counter", "PromQL warning: x", "2 more info annotations omitted"]
    with Endpoint(lambda *_: vector(1, warnings=notices, infos=["any"], isPartial=False)) as endpoint:
        assert ask(endpoint.url, tmp_path) == [1]
    [(*_, form)] = endpoint.requests
    assert (form["partial_response"], form["deny_partial_response"]) == (["false"], ["1"])


def test_a_web_answer_of_any_size_counts_by_its_status(tmp_path):
    with Endpoint(lambda *_: (200, " " * 2**21)) as endpoint:
        assert ask(endpoint.url, tmp_path, "/") == 200


def test_a_path_stays_below_its_source(tmp_path):
    with Endpoint(lambda *_: (409, "")) as endpoint:
        assert ask(f"{endpoint.url}/gates", tmp_path, "/shop") == 409
        with pytest.raises(SourceUnavailable, match="may lead out"):
            ask(f"{endpoint.url}/gates", tmp_path, "/../admin")
    assert [path for path, *_ in endpoint.requests] == ["/gates/shop?step=1"]
