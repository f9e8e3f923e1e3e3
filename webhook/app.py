"""HTTP in front of the handlers: who may call, limits, errors, the log line and the metrics."""

import asyncio
import time
from collections.abc import Sequence
from functools import cache, partial

import msgspec
import structlog
from prometheus_client import Counter, Histogram
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from cluster.errors import ClusterError
from webhook.callers import CLIENT_CERTIFICATE, STRANGER, Callers
from webhook.hooks import Hook
from webhook.review import Review, Verdict, decode_review, encode_answer

# A request of 3 MiB, the API server's limit, can grow sixfold when escaped as JSON, and a review holds
# the old object too.
LARGEST_BODY = 40 * 2**20
_BODY_SECONDS = 10
# Our own answer, with its reason, is worth more than the API server's timeout.
_ANSWER_MARGIN = 0.5

_ADMISSIONS = Counter("tidegate_admissions_total", "Admission reviews by decision.", ["webhook", "decision"])
_STRANGERS = Counter(
    "tidegate_callers_refused_total",
    "Requests refused as not the API server's, by what they lacked: token or certificate.",
    ["webhook", "lacked"],
)
_LATENCY = Histogram(
    "tidegate_admission_duration_seconds",
    "Time to answer an admission review.",
    ["webhook"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 5, 10),
)
log = structlog.get_logger()


def admission_routes(hooks: Sequence[Hook], callers: Callers) -> list[Route]:
    """A bare path is answered only while it is registered, as it is during an upgrade."""
    return [
        Route(f"/{hook.name}{rest}", _Endpoint(hook, callers), methods=["POST"])
        for rest in ("/{token}", "")
        for hook in hooks
    ]


class _Endpoint:
    """An ASGI app, which spares each review Starlette's layers for exceptions."""

    def __init__(self, hook: Hook, callers: Callers) -> None:
        self._hook, self._callers = hook, callers
        self._latency = _LATENCY.labels(hook.name)
        self._admissions = cache(partial(_ADMISSIONS.labels, hook.name))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = Response(await self._admit(Request(scope, receive)), media_type="application/json")
        except HTTPException as refusal:
            response = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
        await response(scope, receive, send)

    async def _admit(self, request: Request) -> bytes:
        hook = self._hook
        await _refuse_strangers(request, hook, self._callers)
        began = time.perf_counter()
        try:
            review = await _read_review(request, hook)
        except HTTPException as refusal:
            self._admissions("malformed").inc()
            log.warning(
                "malformed review", webhook=hook.name, status=refusal.status_code, error=refusal.detail
            )
            raise
        verdict = await _judge(hook, review)
        answer = encode_answer(review, verdict)
        seconds = time.perf_counter() - began
        self._latency.observe(seconds)
        self._admissions(verdict.decision).inc()
        _log_admission(hook, review, verdict, seconds)
        return answer


async def _refuse_strangers(request: Request, hook: Hook, callers: Callers) -> None:
    token, certificate = request.path_params.get("token", ""), request.scope["state"][CLIENT_CERTIFICATE]
    if lacked := await callers.lack(hook.name, token, certificate):
        _STRANGERS.labels(hook.name, lacked).inc()
        address = request.client.host if request.client else ""
        log.warning("caller refused", webhook=hook.name, lacked=lacked, address=address)
        raise HTTPException(403, f"{STRANGER} {lacked}", {"Connection": "close"})


async def _read_review(request: Request, hook: Hook) -> Review:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send Content-Type: application/json")
    _refuse_beyond_limit(int(request.headers.get("content-length", 0)))
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            body = await _body(request.receive)
        return decode_review(body, slim=hook.slim)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the body did not arrive", {"Connection": "close"}) from None
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"not an admission.k8s.io/v1 AdmissionReview: {str(error)[:200]}") from None


async def _body(receive: Receive) -> bytes:
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        _refuse_beyond_limit(size := size + len(chunks[-1]))
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect


def _refuse_beyond_limit(size: int) -> None:
    if size > LARGEST_BODY:
        raise HTTPException(413, f"the body is larger than {LARGEST_BODY // 2**20} MiB")


async def _judge(hook: Hook, review: Review) -> Verdict:
    try:
        async with asyncio.timeout(hook.timeout - _ANSWER_MARGIN):
            return await hook.handle(review)
    except TimeoutError:
        cause = "it ran out of time"
    except ClusterError as error:
        cause = str(error)
    except Exception as error:
        log.exception("handler failed", webhook=hook.name, uid=review.uid)
        cause = f"internal error {type(error).__name__}"
    subject = f"{review.kind.kind} {review.object_name}"
    if hook.fail_closed:
        return Verdict(
            "error", cause, denial=f"Tidegate could not check {subject}: {cause}. Try again.", code=500
        )
    return Verdict("error", cause, warnings=[f"Tidegate admitted {subject} unchanged: {cause}. See its log."])


def _log_admission(hook: Hook, review: Review, verdict: Verdict, seconds: float) -> None:
    fields = {
        **verdict.audit,
        "webhook": hook.name,
        "uid": review.uid,
        "user": review.user_info.username,
        "operation": review.operation,
        "kind": review.kind.kind,
        "namespace": review.namespace,
        "name": review.object_name,
        "dry_run": bool(review.dry_run),
        "decision": verdict.decision,
        "reason": verdict.reason,
        "warnings": verdict.warnings,
        "ms": round(seconds * 1000, 2),
    }
    log.info("admission", **fields)
