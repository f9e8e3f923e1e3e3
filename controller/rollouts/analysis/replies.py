"""The numbers in a metric source's reply."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from controller.rollouts.analysis.errors import SourceUnavailable
from rules.analysis import datadog

# What Prometheus's engine remarks on a query. Any other warning is the storage's.
_NOTICE = re.compile(r"PromQL (info|warning)|\d+ more (\w+ )?annotations omitted")


@dataclass
class Answer:
    source: str
    status: int
    body: bytearray
    # Those of the request.
    headers: Mapping[str, str]

    def refusal(self, error: str) -> SourceUnavailable:
        """A server may quote the request in its error."""
        for word in re.findall(r"\S{8,}", " ".join(self.headers.values())):
            error = error.replace(word, "(hidden)")
        return SourceUnavailable(f"source {self.source} refused the query: {error or self.status}")

    @contextlib.contextmanager
    def read_as(self, vendor: str) -> Iterator[None]:
        try:
            yield
        except (msgspec.DecodeError, LookupError, TypeError, ValueError):
            what = f"something other than {vendor}'s numbers" if self.status == 200 else f"HTTP {self.status}"
            raise SourceUnavailable(f"source {self.source} answered {what}") from None


class _Data(msgspec.Struct, rename="camel"):
    result_type: str = ""
    result: list[Any] = []


class _Reply(msgspec.Struct, rename="camel"):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    # VictoriaMetrics says it so; Thanos and Prometheus's remote read, by a warning.
    is_partial: bool = False

    @property
    def is_whole(self) -> bool:
        return not self.is_partial and all(map(_NOTICE.match, self.warnings or ()))


def prometheus_values(answer: Answer) -> list[float]:
    with answer.read_as("Prometheus"):
        reply = msgspec.json.decode(answer.body, type=_Reply)
        if reply.status != "success" or reply.data is None:
            raise answer.refusal(reply.error)
        if not reply.is_whole:
            # The warnings name the source's stores by their addresses.
            cure = "see which of its stores is down"
            raise SourceUnavailable(f"source {answer.source} gave a partial answer; {cure}")
        if reply.data.result_type == "scalar":
            return [float(reply.data.result[1])]
        return [float(series["value"][1]) for series in reply.data.result]


def datadog_values(answer: Answer) -> list[float]:
    with answer.read_as("Datadog"):
        reply = msgspec.json.decode(answer.body, type=datadog.Reply)
        if reply.error or answer.status != 200:
            raise answer.refusal(reply.error)
        return reply.values()
