"""A `probe` check: Tidegate's own requests to the new and the stable pods."""

import re
from itertools import cycle, islice
from typing import Final

from msgspec.structs import replace

from rules.analysis import comparison, lacks
from rules.analysis.endpoints import tcp_ports_of, url_of
from rules.analysis.subject import Side, Subject
from rules.analysis.web import is_plain_path
from rules.api.analysis import PROBE_ANNOTATION, CheckStatus, Comparison, Counts, Probe, Verdict
from rules.kube.containers import main_containers
from rules.kube.objects import Json, annotations_of, dig, is_ready
from rules.release.status.verdicts import with_sample, with_verdict

# For each side, in one measurement.
REQUESTS: Final = 10
# Before the release, since no stable pod may be left to ask later. Fewer would bound its rate too loosely.
BASELINE_ROUNDS: Final = 5
NO_PATH: Final = f"no path is named; annotate the workload with {PROBE_ANNOTATION}: /PATH"
_BLOCKED: Final = "no probe of either side succeeded; check the path and port, and what policies let in"


def asked_of(probe: Probe, workload: Json) -> Probe:
    """With what the workload names. Raises ValueError with the cure."""
    places = workload, dig(workload, "spec", "template")
    if not (text := next(filter(None, (annotations_of(one).get(PROBE_ANNOTATION) for one in places)), "")):
        return probe
    parts = re.fullmatch(r"(?::([0-9]{1,5}))?(/.*)", str(text).strip())
    if not (parts and is_plain_path(parts[2]) and 0 < int(parts[1] or 1) < 2**16):
        raise ValueError(
            f"{PROBE_ANNOTATION} is not a plain path; write one such as /healthz or :8080/healthz"
        )
    return Probe(path=parts[2], port=int(parts[1] or probe.port))


def urls_of(probe: Probe, side: Side, turn: int) -> list[str]:
    """One for each request. Where there are more pods than requests, they take turns."""
    ready = filter(is_ready, side.pods)
    urls = sorted(filter(None, (url_of(pod, probe.port or _port_of(pod), probe.path) for pod in ready)))
    start = turn * REQUESTS % max(len(urls), 1)
    return list(islice(cycle(urls), start, start + REQUESTS))


def _port_of(pod: Json) -> int:
    """Pod by pod, since the release may be what changes it."""
    ports = {port.get("name") or port["containerPort"]: port["containerPort"] for port in tcp_ports_of(pod)}
    checked = [dig(one, "readinessProbe", "httpGet", "port") for one in main_containers(pod)]
    found = (ports.get(each, each) for each in ("http", "web", *checked, *ports))
    return next((each for each in found if isinstance(each, int)), 0)


def is_bad(status: int | None) -> bool:
    """None stands for no answer. A mesh refuses with 403, and a path that has gone is a 404."""
    return status is None or status >= 400


def judged(state: CheckStatus, subject: Subject, canary: Counts, stable: Counts) -> CheckStatus:
    known = state.comparison or Comparison()
    reference = stable if stable.total else known.stable + (known.earlier or Counts())
    if not canary.total:
        return _unread(state, subject, "no new pod has an address and a port of its own to probe")
    if canary.bad == canary.total and reference.bad == reference.total:
        return _unread(state, subject, _BLOCKED)
    if (added := comparison.with_interval(known, canary, stable if stable.total else None)) is None:
        return _unread(state, subject, comparison.NO_REFERENCE)
    state = with_sample(state, subject.now, canary.share, stable.share if stable.total else None)
    return lacks.settled(
        with_verdict(replace(state, comparison=added), *comparison.verdict_of(added)), subject
    )


def judged_once(canary: Counts, stable: Counts) -> tuple[Verdict, str]:
    if canary.bad + stable.bad == canary.total + stable.total:
        return Verdict.UNAVAILABLE, _BLOCKED
    if not canary.total:
        return Verdict.PASSING, f"stable {comparison.figures(stable)}; there is no canary"
    verdict = Verdict.FAILED if canary.share > stable.share + 0.5 else Verdict.PASSING
    return verdict, f"canary {comparison.figures(canary)}, stable {comparison.figures(stable)}"


def _unread(state: CheckStatus, subject: Subject, why: str) -> CheckStatus:
    return lacks.unread(with_verdict(state, Verdict.UNAVAILABLE, why), subject.now)
