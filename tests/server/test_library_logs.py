"""What libraries' warnings bring into the log."""

import logging

from botocore.parsers import ResponseParserError
from structlog.testing import capture_logs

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
