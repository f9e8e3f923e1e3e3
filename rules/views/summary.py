"""A release at a glance, for `tidegate rollout status`."""

import msgspec

from rules.api.shared_routing import shared_by
from rules.api.spec import Step, spec_of
from rules.api.status import Phase, RolloutStatus, status_of
from rules.bypass import is_bypassed
from rules.gate import recreates
from rules.kube.objects import Json, count, name_of, namespace_of
from rules.marks import hold_of, revision_of
from rules.release.model.context import CANCEL_TASKS, STEP_TASKS
from rules.release.model.observed import target_of
from rules.release.pods import style_of
from rules.release.status.progress import new_pod_counts, step_state
from rules.release.status.traffic_text import live_traffic, traffic_text
from rules.views.checks import CheckRow, check_rows
from rules.views.listing import listing_of
from rules.workloads import kind_of


class StepRow(msgspec.Struct):
    pods: int
    traffic: str
    pause: str
    state: str


class Summary(msgspec.Struct, rename="camel"):
    """Also the JSON output, so a field is never renamed."""

    namespace: str
    name: str
    # The workload's name, whatever its kind.
    deployment: str
    kind: str
    # Kruise's, which is Healthy after an abort too. People are shown `state`.
    phase: str
    state: str
    message: str
    blocked: str
    revision: str
    canary_traffic: str
    stable_pods: int
    stable_ready_pods: int
    canary_pods: int
    canary_ready_pods: int
    steps: list[StepRow]
    # More is to come without anybody changing the template or the Rollout.
    running: bool
    # Why the Deployment's template is not the one that serves, once nothing is running.
    failure: str
    # How the last release ended, until the next one opens.
    last_release: str
    checks: list[CheckRow]

    def lines(self) -> list[str]:
        surge = self.stable_ready_pods - self.stable_pods
        stable = f"{min(self.stable_ready_pods, self.stable_pods)} of {self.stable_pods} pods ready"
        stable += f", and {surge} more while it rolls" if surge > 0 else ""
        lines = [
            f"Rollout {self.namespace}/{self.name}: {self.state}, {self.message}",
            *([f"Blocked: {self.blocked}"] if self.blocked else []),
            *([f"Last:    {self.last_release}"] if self.last_release else []),
            f"Stable:  {stable} ({self.kind} {self.deployment})",
        ]
        if self.revision:
            pods = f"{self.canary_ready_pods} of {self.canary_pods} pods ready"
            lines.append(f"Canary:  {pods} (revision {self.revision}), traffic: {self.canary_traffic}")
        lines += map(str, self.checks)
        rows = [("STEP", "PODS", "TRAFFIC", "PAUSE", "STATE")]
        rows += [
            (str(number), str(row.pods), row.traffic, row.pause, row.state)
            for number, row in enumerate(self.steps, 1)
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [*lines, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]


def summarise(rollout: Json, workload: Json | None) -> Summary:
    counts = kind_of(workload).counts(workload)
    spec, status, replicas = spec_of(rollout), status_of(rollout), counts.desired
    release, blocker = status.release, status.blocker
    (pods, ready), style = (
        new_pod_counts(status),
        style_of(release, spec.workload_ref.kind, workload, replace=spec.replace),
    )
    # Between releases the style may depend on claims, which are not read here.
    splits = style.splits_traffic or not (release or spec.replace or recreates(workload or {}))
    held = hold_of(workload) is not None
    aborted = held and status.aborted_revision == revision_of(workload or {})
    stuck = (
        aborted
        or status.template_restored
        or blocker is not None
        or (held and status.phase == Phase.DISABLED)
    )
    unseen = status.observed_generation < count(rollout, "metadata", "generation")
    unseen = unseen and not is_bypassed(rollout, workload)
    reconciling = status.condition("Reconciling")
    is_coming = reconciling is not None and (
        status.pending or reconciling.reason in ("ConfigPending", "Rolling")
    )
    running = bool(release or status.restart or is_coming) or unseen or (held and not stuck)
    ended = None if release else status.condition("Succeeded")
    return Summary(
        namespace=namespace_of(rollout),
        name=name_of(rollout),
        deployment=target_of(rollout).workload,
        kind=target_of(rollout).kind,
        phase=status.phase or Phase.INITIAL,
        state=listing_of(rollout).state,
        message=status.message or "Tidegate has not seen it yet",
        blocked=blocker.reason if blocker else "",
        revision=release.revision if release else "",
        canary_traffic=live_traffic(release),
        stable_pods=style.stable_among(replicas, pods),
        stable_ready_pods=style.stable_among(counts.ready, ready),
        canary_pods=pods,
        canary_ready_pods=ready,
        steps=[
            StepRow(
                step.pods(replicas) if splits else replicas,
                _traffic(rollout, step) if splits else "100%",
                _pause(step),
                _state(status, number),
            )
            for number, step in enumerate(spec.steps, 1)
        ],
        running=running,
        failure=_failure(status) if stuck and not running else "",
        checks=check_rows(spec, status),
        last_release=ended.message if ended else "",
    )


def _failure(status: RolloutStatus) -> str:
    stalled = status.condition("Stalled")
    return (
        status.message
        if not stalled or stalled.message == status.message
        else f"{status.message} ({stalled.message})"
    )


def _traffic(rollout: Json, step: Step) -> str:
    return "shared" if shared_by(rollout) and not step.routes_traffic else traffic_text(step)


def _pause(step: Step) -> str:
    return "approval" if step.pause.duration is None else f"{step.pause.duration}s"


def _state(status: RolloutStatus, number: int) -> str:
    if (release := status.release) is None or number > release.step_index:
        return ""
    if release.task in CANCEL_TASKS:
        return "withdrawn"
    return step_state(release) if number == release.step_index and release.task in STEP_TASKS else "done"
