"""The lean client, against a server on loopback that answers as it is told to."""

import asyncio
import contextlib
import ssl
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import uvloop

from certs.issue import new_authority, new_serving
from cluster.credentials import Access
from cluster.direct import Direct

CLOSE, HANG = object(), object()


def ok(text, head=""):
    return f"HTTP/1.1 200 OK\r\n{head}Content-Length: {len(text)}\r\n\r\n{text}".encode()


class Scripted:
    """Each request gets the next of `replies`: bytes, CLOSE or HANG, or a list of those."""

    def __init__(self, replies):
        self.replies, self.requests, self.connections = list(replies), [], 0
        self.direct = Direct({"User-Agent": "test"})

    async def serve(self, reader, writer):
        self.connections += 1
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
                reply = self.replies.pop(0)
                for part in reply if isinstance(reply, list) else [reply]:
                    if part is CLOSE:
                        return
                    await reader.read() if part is HANG else writer.write(part)

    async def ask(self, method="GET"):
        return (await self.direct.request(method, {}, None, self.access, "/api")).body.decode()


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def against(request, tmp_path):
    now, lifetime = datetime.now(UTC), timedelta(days=1)
    authority = new_authority(now, lifetime)
    serving = new_serving(authority, ["127.0.0.1"], now, lifetime)
    (tmp_path / "pair").write_bytes(serving.certificate_pem + serving.key_pem)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair")

    async def run(replies, scenario):
        server = Scripted(replies)
        server.trust = lambda: ssl.create_default_context(cadata=authority.certificate_pem.decode())
        listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls)
        host = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}/prefix"
        server.access = Access(host, server.trust(), None, None, "", [("Authorization", "Bearer a")])
        with contextlib.closing(listener), contextlib.closing(server.direct):
            await scenario(server)

    return lambda *replies: lambda scenario: request.param(run(replies, scenario))


def test_every_framing_is_read_whole_and_the_connection_is_kept(against):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
    hinted = [b"HTTP/1.1 103 Early Hints\r\n\r\n", ok("c")]
    to_the_end = [b"HTTP/1.0 200 OK\r\nServer: old\r\n\r\nd", CLOSE]

    @against(ok("x" * 2**21), chunked, hinted, to_the_end, ok("e", "Connection: close\r\n"), ok("f"))
    async def _(server):
        assert [await server.ask() for _ in range(6)] == ["x" * 2**21, "ab", "c", "d", "e", "f"]
        assert server.connections == 3
        assert server.requests[0].startswith("GET /prefix/api HTTP/1.1\r\nHost: 127.0.0.1:")


@pytest.mark.parametrize("reply", [[ok("whole")[:-1], CLOSE], b"SSH-2.0\r\n", CLOSE, HANG])
def test_a_broken_reply_is_an_error_and_spoils_no_other(against, reply, monkeypatch):
    @against(reply, ok("next"))
    async def _(server):
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr("cluster.direct.REPLY_SECONDS", 0.2 if reply is HANG else 65)
            await server.ask()
        assert await server.ask() == "next"


def test_the_reply_to_a_cancelled_request_reaches_no_other(against):
    @against([HANG, ok("late")], ok("own"))
    async def _(server):
        asking = asyncio.create_task(server.ask())
        while not server.requests:
            await asyncio.sleep(0.01)
        asking.cancel()
        await asyncio.wait([asking])
        assert await server.ask() == "own"


def test_on_a_kept_connection_that_closes_a_read_is_repeated_and_a_creation_is_not(against):
    @against(ok("a"), CLOSE, ok("b"), CLOSE)
    async def _(server):
        assert [await server.ask(), await server.ask()] == ["a", "b"]
        with pytest.raises(ConnectionError):
            await server.ask("POST")
        assert len(server.requests) == 4


def test_new_credentials_apply_to_the_next_request(against):
    @against(ok(""), ok(""), ok(""))
    async def _(server):
        await server.ask()
        server.access = replace(server.access, headers=[("Authorization", "Bearer b")])
        await server.ask()
        assert (server.connections, "Bearer b" in server.requests[1]) == (1, True)
        server.access = replace(server.access, tls=server.trust())
        await server.ask()
        assert server.connections == 2
        server.access = replace(server.access, headers=[("Impersonate-User", "a\r\nb: c")])
        with pytest.raises(OSError, match="control character"):
            await server.ask()


@pytest.mark.parametrize(
    ("host", "proxy", "is_direct"),
    [
        ("https://127.0.0.1:6443", None, True),
        ("https://[::1]", None, True),
        ("https://localhost", None, False),
        ("http://127.0.0.1", None, False),
        ("https://user:word@127.0.0.1", None, False),
        ("https://127.0.0.1", "socks5://127.0.0.1", False),
    ],
)
def test_names_and_proxies_are_left_to_aiohttp(host, proxy, is_direct):
    assert bool(Direct.reaching(Access(host, None, None, proxy, "", []), {})) is is_direct
