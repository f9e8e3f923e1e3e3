"""What a Rollout does next.

A decision is at most one write. The status records an intention before any object shows it, and every
task compares the cluster with the status afresh, so the engine can be stopped after any write.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Final

from rules.api.spec import spec_of
from rules.api.status import FORMAT_VERSION, RolloutStatus, status_of
from rules.kube.objects import uid_of
from rules.marks import Hold, hold_of, template_digest_of
from rules.release.engine import (
    aftermath,
    arrival,
    canary,
    cancellation,
    checks,
    draining,
    first_status,
    freeze,
    group,
    halting,
    haste,
    helm,
    idle,
    lasting,
    leaving,
    policy,
    promotion,
    rescue,
    restart,
    steps,
    together,
)
from rules.release.model import data, rejection
from rules.release.model.actions import Decision, NextAction, Notice, Relabel, SetStatus, Wait, Write
from rules.release.model.backup import recalled
from rules.release.model.context import (
    CANCEL_TASKS,
    ROLL_TASKS,
    STEP_TASKS,
    SWITCH_TASKS,
    Ending,
    ReleaseContext,
    Task,
)
from rules.release.model.observed import Observed
from rules.release.pods import STYLES, pods_of
from rules.release.status.report import report
from rules.release.traffic import refusals, routes, service
from rules.release.traffic import shared as shared_routing

_PENDING_POLL_SECONDS: Final = 2.0
_TASKS: Final[dict[str, Callable[[ReleaseContext], NextAction]]] = {
    Task.PIN: steps.pin,
    Task.GROW: steps.grow,
    Task.ROUTE: steps.route,
    Task.SHRINK: steps.shrink,
    Task.SHARE: steps.share,
    Task.PAUSE: steps.pause,
    Task.LOCK: promotion.lock,
    Task.GROW_FULLY: promotion.grow_fully,
    Task.ROUTE_ALL: promotion.route_all,
    Task.UNPIN: promotion.unpin,
    Task.RESUME: promotion.resume,
    Task.ROLL: promotion.roll,
    Task.ROUTE_BACK: promotion.route_back,
    Task.RETIRE: promotion.retire,
    Task.WITHDRAW: cancellation.withdraw,
    Task.DISCARD: cancellation.discard,
    Task.RESTORE: cancellation.restore,
}


def decide(seen: Observed, now: datetime) -> Decision[RolloutStatus]:
    stored = status_of(seen.rollout)
    if news := _unknown_in(stored):
        message = f"the status has {news}, of a newer Tidegate; upgrade this one"
        return Decision(Wait(message), (Notice("NewerStatus", message, warning=True),))
    spec = spec_of(seen.rollout, seen.policy.spec if seen.policy else None)
    context = ReleaseContext(seen, spec, recalled(seen.rollout), now)
    policy.take_up(context)
    lasting.take_up(context)
    rejection.follow_edit(context)
    helm.take_up(context)
    data.watch(context)
    freeze.take_up(context)
    group.take_up(context, idle.is_direct)
    halting.take_requests(context)
    if stored.release and stored.release.task in STEP_TASKS and context.spec.steps and not seen.freeze:
        steps.take_requests(context)
    leaving.note_departure(context)
    action = lasting.missed_creation(context) or helm.changes_reverted(context) or _next_action(context)
    if isinstance(action, Wait) and action.seconds != 0:
        action = _with_restart(context, aftermath.in_time(context, rescue.in_time(context, action)))
    if isinstance(action, Wait) and action.seconds != 0:
        action = freeze.shown(context, group.shown(context, action))
    if context.status.release and isinstance(action, Write) and not isinstance(action, Relabel):
        context.await_propagation()
        context.release.wait_start_time = None
    report(context, action if isinstance(action, Wait) else None)
    if context.status.pending and isinstance(action, Wait) and action.seconds != 0:
        action = replace(action, seconds=min(action.seconds or _PENDING_POLL_SECONDS, _PENDING_POLL_SECONDS))
    if context.status != stored:
        if ahead := first_status.ahead_of_status(context, stored, action):
            return Decision(ahead)
        rests = isinstance(action, Wait) and action.seconds != 0 and not lasting.notes_kept(context)
        then = action if isinstance(action, Wait) and rests else None
        return Decision(
            SetStatus(context.status, then), tuple(n for n in context.notices if not n.about_write)
        )
    if isinstance(action, Wait) and (note := lasting.notes_kept(context)):
        return Decision(note)
    return Decision(action, tuple(context.notices))


def _unknown_in(status: RolloutStatus) -> str:
    if status.format_version > FORMAT_VERSION:
        return f"format {status.format_version}"
    style = status.release.pods if status.release else ""
    return f"the style {style}" if style and style not in STYLES else ""


def _next_action(context: ReleaseContext) -> Write | Wait:
    # Bounded, because a cycle here would stop every other Rollout, and in one process the webhooks too.
    for _ in range(len(_TASKS) * (len(context.spec.steps) + 2)):
        if context.status.release:
            action = _advance(context)
        else:
            action = aftermath.reconcile(context) or idle.reconcile(context)
        if action is not None:
            return action
    raise RuntimeError("the release goes from task to task and never comes to rest")


def _with_restart(context: ReleaseContext, wait: Wait) -> Write | Wait:
    """A restart goes on only while the release has nothing to write, so it never holds one up."""
    release = context.status.release
    if release and release.task != Task.PAUSE:
        return pods_of(context).stop_restart() or wait
    if (action := restart.advance(context)) is None:
        return wait
    if not isinstance(action, Wait):
        return action
    seconds = min(each for each in (wait.seconds, action.seconds) if each is not None)
    return Wait(f"{wait.message}; {action.message}", seconds, wait.blocked or action.blocked)


def _advance(context: ReleaseContext) -> NextAction:
    """None means that the status moved on, and there is more to work out."""
    release, pods = context.release, pods_of(context)
    if promotion.has_resumed(context):
        context.begin(Task.ROLL)
    if rolled := arrival.overtaken_by(context):
        release.stable_revision = rolled.hash
        cancellation.begin(context, Ending.OVERTAKEN)
    if stable := pods.stable:
        release.stable_revision = stable.hash
    if not release.template and context.seen.revision == release.revision:
        release.template = template_digest_of(context.seen.workload or {})
    if release.task not in CANCEL_TASKS:
        pods.follow_size()
        canary.watch(context)
        refusals.watch_split(context)
        if ending := halting.unless_halted(context, cancellation.cause(context)):
            cancellation.begin(context, ending)
        rescue.watch(context)
    if haste.is_called_for(context):
        return haste.end(context)
    return _reassert(context) or draining.before(context, _work(context))


def _work(context: ReleaseContext) -> NextAction:
    release = context.release
    if action := halting.wait(context) or canary.put_away(context):
        return action
    if context.spec.strategy.paused and release.task in STEP_TASKS:
        return Wait("paused by spec.strategy.paused")
    if action := freeze.before_step(context):
        return action
    wait = shared_routing.followed(context) or checks.before_pods(context) or together.awaited(context)
    return wait or _TASKS[release.task](context)


def _reassert(context: ReleaseContext) -> NextAction:
    """Puts back whatever differs from the status, be it a new intention or somebody's edit."""
    seen, release, pods = context.seen, context.release, pods_of(context)
    has_workload = seen.workload is not None and uid_of(seen.workload) == release.workload_uid
    if action := routes.fields_handed_back(seen, seen.workload) or (_hold(context) if has_workload else None):
        return action
    if release.task in CANCEL_TASKS:
        cancellation.decide_pin(context)
    if release.pinned and not pods.can_be_pinned:
        release.pinned = False
    if release.routed is None:
        action = routes.routes_kept(context) or service.pin_kept(context)
    else:
        action = service.pin_kept(context) or routes.routes_kept(context)
    return action or (pods.keep() if has_workload else None)


def _hold(context: ReleaseContext) -> NextAction:
    task = context.release.task
    # The last task of a cancellation may have lifted the hold for good.
    if task in ROLL_TASKS or (task == Task.RESTORE and not hold_of(context.seen.workload)):
        return None
    return pods_of(context).hold(Hold.PROMOTING if task in SWITCH_TASKS else Hold.HELD)
