"""The check that needs no metrics: new pods that crash, are evicted or lose readiness, unlike stable's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Final

from msgspec.structs import replace

from rules.analysis.subject import Subject
from rules.analysis.troubles import (
    REPEATEDLY,
    Trouble,
    failures_to_start,
    lasting_statuses,
    time_at,
    troubles_of,
)
from rules.api.analysis import CheckStatus, PodReadiness, PodSignals, TroubleRate, Verdict
from rules.kube.objects import Json, condition_of, dig, is_ready, name_of
from rules.kube.pods import has_ended
from rules.release.status.verdicts import with_sample, with_verdict
from rules.text import counted

# Stable's trouble is remembered for longer, so that what it excused never counts later.
_CANARY_MEMORY, _STABLE_MEMORY = 600, 900
# Stable's rate of a trouble excuses up to this many times as much, and one more.
_LIKE: Final = 3
# A cause that both sides share gets this long to show in the stable pods too.
CONFIRMATION_SECONDS: Final = 5.0
_MOST_PODS, _MOST_LOSSES, _MOST_KINDS = 100, 12, 20
_UNREADY: Final = "lost readiness"


def judged(state: CheckStatus, subject: Subject) -> CheckStatus:
    known, new = state.pods or PodSignals(), subject.canary.pods
    # At the end of a promotion no stable pod is left, and what was last seen of them stands.
    if subject.stable.pods:
        known = _with_stable(known, subject)
    known = replace(known, readiness=list(_readiness(known.readiness, new, subject)))
    each_pod = [_new_troubles(pod, known, subject) for pod in (*new, *subject.canary.ended)]
    weighed = [_weighed(alike, known, len(new)) for alike in _by_kind(each_pod).values()]
    faults = [(kind, message) for kind, message, is_own in weighed if is_own]
    known = replace(known, suspect_time=(known.suspect_time or subject.now) if faults else None)
    state = replace(state, pods=known)
    if new:
        state = with_sample(state, subject.now, *_shares(each_pod, known, subject))
    if faults:
        kind, message = faults[0]
        # A StatefulSet or DaemonSet deletes an evicted pod, so there is no second look at it.
        wait = 0 if kind.startswith("evicted ") else min(CONFIRMATION_SECONDS, subject.interval)
        is_sure = subject.since(known.suspect_time) >= wait
        return with_verdict(state, Verdict.FAILED if is_sure else Verdict.PENDING, message)
    if not new:
        return with_verdict(state, Verdict.PENDING, "waiting for a new pod")
    healthy = f"{counted(len(new), 'new pod')}, none crashing or losing readiness"
    if unready := sum(not is_ready(pod) for pod in new):
        healthy += f"; {unready} not ready"
    return with_verdict(state, Verdict.PASSING, weighed[0][1] if weighed else healthy)


def signals_of(pod: Json) -> object:
    """What must be looked at again as soon as it changes."""
    restarts = [(each.get("restartCount"), each.get("ready")) for each in lasting_statuses(pod)]
    return condition_of(pod, "Ready").get("lastTransitionTime"), dig(pod, "status", "phase"), restarts


def _shares(each_pod: list[list[Trouble]], known: PodSignals, subject: Subject) -> tuple[float, float | None]:
    """Of each side's pods, those that are troubled or not ready. That includes one that never was."""
    new, stable = (*subject.canary.pods, *subject.canary.ended), subject.stable.pods
    ailing = [
        bool(troubles) or not (is_ready(pod) or has_ended(pod))
        for pod, troubles in zip(new, each_pod, strict=True)
    ]
    unready = sum(not is_ready(pod) for pod in stable) / max(len(stable), 1)
    return sum(ailing) / len(new), max(
        known.stable_crashing, known.stable_unready, unready
    ) if stable else None


def _weighed(alike: list[Trouble], known: PodSignals, pods: int) -> tuple[str, str, bool]:
    """One kind of trouble, what to say of it, and whether the new revision is to blame."""
    worst, times = max(alike, key=lambda one: one.times), sum(one.times for one in alike)
    if known.stable_troubles is None:
        # An earlier Tidegate saw the last stable pod, and kept only shares.
        rate = known.stable_unready if worst.kind == _UNREADY else known.stable_crashing
    else:
        rate = next((one.per_pod for one in known.stable_troubles if one.kind == worst.kind), 0)
    is_own = times >= max(worst.least, _LIKE * rate * max(pods, 1) + 2 if rate else 0)
    count = f" ({counted(times, 'time')} in {counted(len(alike), 'pod')})" * (times > 1)
    beside = f"against {rate:.2g} for each stable pod" if rate else "unlike any stable pod"
    return worst.kind, f"{worst.text}{count}, {beside}", is_own


def _by_kind(each_pod: list[list[Trouble]]) -> dict[str, list[Trouble]]:
    kinds = defaultdict(list)
    for troubles in each_pod:
        for trouble in troubles:
            kinds[trouble.kind].append(trouble)
    return kinds


def _start(subject: Subject) -> datetime:
    """Both sides' troubles are counted from here."""
    earliest = subject.now - timedelta(seconds=_CANARY_MEMORY)
    return max(earliest, (subject.release and subject.release.start_time) or earliest)


def _new_troubles(pod: Json, known: PodSignals, subject: Subject) -> list[Trouble]:
    start = _start(subject)
    # Kubernetes' times are whole seconds.
    troubles = [
        one for one in troubles_of(pod, start, subject.now) if one.last >= start.replace(microsecond=0)
    ]
    if subject.spec.policy:
        # A Deployment's deadline is by default twice as long as Helm waits, and the app may be down.
        troubles += failures_to_start(pod, subject.now)
    # A crash costs readiness too, and is weighed as a crash.
    losses = _losses(known.readiness, pod) - sum(one.times for one in troubles)
    if losses >= REPEATEDLY:
        troubles.append(Trouble(_UNREADY, f"pod {name_of(pod)} {_UNREADY}", subject.now, losses))
    return troubles


def _with_stable(known: PodSignals, subject: Subject) -> PodSignals:
    pods, start, now = subject.stable.pods, _start(subject), subject.now
    crashes = [
        [one for one in troubles_of(pod, start, now) if subject.since(one.last) < _STABLE_MEMORY]
        for pod in (*pods, *subject.stable.ended)
    ]
    shaken = [pod for pod in pods if _lost_readiness(pod, subject)]
    readiness, unready = list(_readiness(known.stable_readiness, shaken, subject)), []
    for pod in shaken:
        changed = _changed(pod, subject)
        # A pod that stays unready is no better than one that flaps: each minute counts as a loss.
        minutes = 0 if is_ready(pod) else int(subject.since(max(changed, start)) / 60)
        times = 1 + _losses(readiness, pod) + minutes
        unready.append([Trouble(_UNREADY, "", changed if is_ready(pod) else now, times)])
    rates = [
        TroubleRate(
            kind=kind, per_pod=sum(t.times for t in alike) / len(pods), time=max(t.last for t in alike)
        )
        for kind, alike in _by_kind(crashes + unready).items()
    ]
    # The troubled pods may be the first that a promotion replaces, so the highest recent rate stands.
    rates += [one for one in known.stable_troubles or () if subject.since(one.time) < _STABLE_MEMORY]
    highest = {one.kind: one for one in sorted(rates, key=lambda one: (one.per_pod, one.time or now))}
    return replace(
        known,
        stable_crashing=sum(map(bool, crashes)) / len(crashes),
        stable_unready=len(shaken) / len(pods),
        stable_readiness=readiness,
        stable_troubles=list(highest.values())[-_MOST_KINDS:],
    )


def _changed(pod: Json, subject: Subject) -> datetime:
    return time_at(condition_of(pod, "Ready"), "lastTransitionTime", subject.now)


def _lost_readiness(pod: Json, subject: Subject) -> bool:
    """Whether its readiness changed lately, other than by its start."""
    age = subject.since(time_at(pod["metadata"], "creationTimestamp", subject.now))
    releasing = subject.since(subject.release.start_time if subject.release else None)
    is_recent = subject.since(_changed(pod, subject)) < min(releasing, _STABLE_MEMORY)
    return age > releasing and dig(pod, "status", "phase") != "Pending" and (is_recent or not is_ready(pod))


def _losses(readiness: list[PodReadiness], pod: Json) -> int:
    return next((len(each.losses) for each in readiness if each.name == name_of(pod)), 0)


def _readiness(known: list[PodReadiness], pods: Sequence[Json], subject: Subject) -> Iterator[PodReadiness]:
    earlier = {each.name: each for each in known}
    for pod in pods[:_MOST_PODS]:
        before = earlier.get(name_of(pod), PodReadiness(name=name_of(pod)))
        since = str(condition_of(pod, "Ready").get("lastTransitionTime")) if is_ready(pod) else ""
        # Ready since another time means that it was lost and regained between two looks.
        is_lost = before.ready_since not in ("", since)
        losses = [time for time in before.losses if subject.since(time) < _CANARY_MEMORY]
        losses = [*losses, *[subject.now] * is_lost][-_MOST_LOSSES:]
        if since or losses:
            yield replace(before, ready_since=since, losses=losses)
