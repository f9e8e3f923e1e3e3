"""One JSON object a line, on standard output."""

import logging
import sys

import msgspec
import structlog

_encoder = msgspec.json.Encoder(enc_hook=str)


def _is_of_a_dropped_connection(record: logging.LogRecord) -> bool:
    """uvloop goes on with a TLS handshake after its request was cancelled, and finds the socket closed."""
    error = record.exc_info and record.exc_info[1]
    return record.getMessage().startswith("Fatal error on SSL protocol") and "handler is closed" in str(error)


class _Forward(logging.Handler):
    """Libraries' warnings, in the same form as ours."""

    def emit(self, record: logging.LogRecord) -> None:
        if _is_of_a_dropped_connection(record):
            return
        details: dict[str, object] = {"exc_info": record.exc_info}
        # AWS's SDK quotes a reply that it cannot parse, and a reply of STS holds keys.
        if record.name.startswith("botocore") and record.exc_info:
            details = {"error": type(record.exc_info[1]).__name__}
        structlog.get_logger().warning(record.getMessage(), logger=record.name, **details)


def configure_logs(level: str, *, to_stderr: bool = False) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            # A plain traceback: one with local variables could show a Secret.
            structlog.processors.format_exc_info,
            lambda _logger, _method, line: _encoder.encode(line),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory((sys.stderr if to_stderr else sys.stdout).buffer),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], force=True)
