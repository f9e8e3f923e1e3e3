"""What libraries' warnings bring into the log."""

import asyncio
import contextlib
import logging
import select
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta

import uvloop
from botocore.parsers import ResponseParserError
from structlog.testing import capture_logs

from certs.issue import new_authority, new_serving
from certs.serving import server_context
from tidegate.server.logs import _Forward


def forwarded(logger, error):
    record = logging.LogRecord(logger, logging.WARNING, "", 0, "it failed", (), (type(error), error, None))
    with capture_logs() as lines:
        _Forward().emit(record)
    return str(lines)


def test_a_reply_that_the_aws_sdk_quotes_stays_out():
    line = forwarded("botocore.credentials", ResponseParserError("<SecretAccessKey>made-up-key</Secr"))
    assert "ResponseParserError" in line and "made-up-key" not in line


def test_another_librarys_error_is_kept():
    assert "no route" in forwarded("aiohttp.server", OSError("no route"))


async def cancel_in_the_handshake():
    now, day = datetime.now(UTC), timedelta(days=1)
    tls = server_context(new_serving(new_authority(now, day), ["a.test"], now, day))
    unchecking = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecking.check_hostname, unchecking.verify_mode = False, ssl.CERT_NONE
    with socket.create_server(("127.0.0.1", 0)) as listening:

        def answer():
            with contextlib.suppress(OSError):
                tls.wrap_socket(listening.accept()[0], server_side=True).close()

        (server := threading.Thread(target=answer)).start()
        client = socket.create_connection(listening.getsockname())
        loop = asyncio.get_running_loop()
        connecting = loop.create_task(
            loop.create_connection(asyncio.Protocol, sock=client, ssl=unchecking, server_hostname="a.test")
        )
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        # A busy loop: the server's answer is there before the task wakes.
        select.select([client], [], [], 30)
        connecting.cancel()
        await asyncio.wait([connecting])
        await asyncio.to_thread(server.join)


def test_a_request_cancelled_as_it_connects_leaves_no_traceback(caplog):
    uvloop.run(cancel_in_the_handshake())
    assert caplog.records, "uvloop is quiet now, so the filter can go"
    with capture_logs() as lines:
        for record in caplog.records:
            _Forward().emit(record)
    assert lines == []
