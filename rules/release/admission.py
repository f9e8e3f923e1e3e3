"""What the webhooks make of a user's write to a workload or budget that a Rollout looks after."""

from dataclasses import dataclass

from rules.api.policy import is_made
from rules.api.spec import spec_of
from rules.api.status import status_of
from rules.bypass import is_bypassed
from rules.config.hashing import unstamped
from rules.gate import gated, is_gated
from rules.kube.objects import (
    Json,
    annotations_of,
    count,
    dig,
    is_deleted,
    labels_of,
    mappings_at,
    name_of,
    namespace_of,
    with_value,
)
from rules.kube.templates import may_be_rewritten_to
from rules.marks import (
    FIELD_MANAGER,
    ROLLOUT_LABEL,
    Hold,
    hold_of,
    is_held,
    is_paused,
    label_value,
    left_paused,
    revision_of,
    template_digest_of,
    template_of,
    with_hold,
)
from rules.release.model.observed import target_of
from rules.release.pods import budgets
from rules.release.status import losses
from rules.workloads import WORKLOAD_KINDS, kind_of, subject_of
from rules.workloads.base import LEFT_PAUSED_ANNOTATION

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


@dataclass(frozen=True)
class Admission:
    """The object to store. `decision` is one word for the audit log."""

    decision: str
    obj: Json
    warning: str = ""


def rollouts_of(kind: str, name: str, rollouts: list[Json]) -> list[Json]:
    """The Rollouts that name a workload. The first releases it: the oldest that a person wrote."""
    naming = [
        rollout
        for rollout in rollouts
        if (target := target_of(rollout)).workload == name and target.kind == kind
    ]
    return sorted(naming, key=_precedence)


def _precedence(rollout: Json) -> tuple[int, str, str]:
    # One that Tidegate made gives way once it has ended its release.
    rank = (-1 if dig(rollout, "status", "release") else 1) if is_made(rollout) else 0
    return rank, dig(rollout, "metadata", "creationTimestamp") or "", name_of(rollout)


def decides_alone(marked: Json, stored: Json) -> bool:
    """Whether the Rollout that an object's label names is the only one that bears on a write to it."""
    if stored["kind"] in WORKLOAD_KINDS:
        return bool(rollouts_of(stored["kind"], name_of(stored), [marked])) and _is_in_charge(marked)
    return True


def admit_workload(stored: Json, incoming: Json, rollouts: list[Json]) -> Admission:
    """The hold is read from the stored object alone, so a write can neither drop nor forge it."""
    naming, incoming = (
        rollouts_of(kind_of(stored).name, name_of(stored), rollouts),
        kind_of(stored).as_rewritten(stored, incoming),
    )
    rollout = next((item for item in naming if _is_in_charge(item)), None)
    if rollout is None:
        return Admission("no-rollout", _while_letting_go(stored, incoming, is_lost=not naming))
    mark, changed = label_value(name_of(rollout)), template_of(stored) != template_of(incoming)
    follow = f"follow it with: {_command('status', rollout)}"
    if hold_of(stored) == Hold.PROMOTING and not changed:
        return Admission("promoting", with_hold(incoming, mark, Hold.PROMOTING, paused=is_paused(stored)))
    if not is_held(stored):
        # Edits under the owner's own pause roll nothing out until the Deployment is resumed.
        starts_roll = not is_paused(incoming) and (changed or is_paused(stored))
        if not starts_roll and not is_held(incoming):
            return Admission("passed", with_hold(incoming, mark, None, paused=is_paused(incoming)))
    warning = ""
    if changed and _may_come_to_nothing(stored, incoming):
        # The hold can be taken back on a second call, but a warning cannot.
        pass
    elif changed and _is_restart(stored, incoming):
        warning = (
            f"Rollout {name_of(rollout)} holds this restart, and releases it in steps like any change; "
            f"to replace pods with no release, use: {_command('restart', rollout)}"
        )
    elif changed and status_of(rollout).aborted_revision == revision_of(incoming):
        cure = f"to release it, run: {_command('retry', rollout)}"
        warning = f"Rollout {name_of(rollout)} holds this template, which was aborted; {cure}"
    elif changed or not is_held(stored):
        warning = f"Rollout {name_of(rollout)} holds this change; {follow}"
    elif not is_paused(incoming):
        warning = (
            f"Rollout {name_of(rollout)} keeps {subject_of(stored)} paused; to go on, use tidegate rollout "
            "approve or retry; to go back, apply the earlier template"
        )
    if changed and warning:
        # Those that this very write makes good are left out.
        size = count(incoming, "spec", "replicas")
        earlier = [each for each in status_of(rollout).losses if not 0 < each.replicas <= size]
        warning += losses.told([*earlier, *losses.of_replicas(stored, incoming)])
    return Admission("held", with_hold(incoming, mark, Hold.HELD, paused=True), warning)


def _while_letting_go(stored: Json, incoming: Json, *, is_lost: bool) -> Json:
    """Only the engine lifts a hold: it knows whether the template ships or gives way to the stable one."""
    if not is_held(stored):
        return with_hold(incoming, None, None, paused=is_paused(incoming))
    is_new = template_digest_of(stored) != template_digest_of(incoming)
    hold = Hold.PROMOTING if is_lost and is_new else hold_of(stored)
    return with_hold(incoming, labels_of(stored).get(ROLLOUT_LABEL), hold, paused=True)


def held_ahead(stored: Json, incoming: Json, rollouts: list[Json], *, for_config: bool) -> Json:
    """The object for `admit_workload` to find. With nothing left to change, it causes no second review.

    `for_config` holds it a moment before reload changes its template. Helm leaves a Deployment out of its
    wait only if its own write returns it paused. Otherwise a failed release would keep it until its timeout.
    """
    mark = labels_of(stored).get(ROLLOUT_LABEL)
    if template_of(stored) != template_of(incoming):
        return admit_workload(stored, incoming, rollouts).obj
    if not for_config:
        return (
            with_hold(incoming, mark, None, paused=False)
            if is_held_for_nothing(stored, incoming)
            else incoming
        )
    naming = rollouts_of(kind_of(stored).name, name_of(stored), rollouts)
    if hold_of(incoming) or is_paused(incoming) or not any(map(_is_in_charge, naming)):
        return incoming
    return with_hold(incoming, mark, Hold.HELD, paused=True)


def is_held_for_nothing(stored: Json, incoming: Json) -> bool:
    """As on a second call, when a later webhook has turned the template into the stored one."""
    is_new_hold = is_held(incoming) and not (is_paused(stored) or hold_of(stored))
    return is_new_hold and template_of(stored) == template_of(incoming)


def for_helm(incoming: Json) -> Json:
    """With no pods it stays paused: the gate would keep it from being scaled up."""
    is_skipped = incoming["kind"] == "Deployment" and is_held(incoming) and not is_gated(incoming)
    return gated(incoming) if is_skipped and count(incoming, "spec", "replicas") else incoming


def _command(verb: str, rollout: Json) -> str:
    return f"tidegate rollout {verb} {name_of(rollout)} -n {namespace_of(rollout)}"


def _may_come_to_nothing(stored: Json, incoming: Json) -> bool:
    old, new = unstamped(template_of(stored)), unstamped(template_of(incoming))
    return old != new and old["metadata"] == new["metadata"] and may_be_rewritten_to(old["spec"], new["spec"])


def _is_restart(stored: Json, incoming: Json) -> bool:
    """As `kubectl rollout restart` makes one. The reload hash may change with it."""
    path = ("spec", "template", "metadata", "annotations", _RESTARTED_AT)
    before, at = dig(stored, *path), dig(incoming, *path)
    return at not in (None, before) and template_digest_of(
        with_value(stored, path, at)
    ) == template_digest_of(incoming)


def admit_left_paused(stored: Json, incoming: Json) -> Admission:
    """For what an earlier version left paused: that template stays held, and a later one deploys."""
    held, kind = annotations_of(stored).get(LEFT_PAUSED_ANNOTATION), kind_of(stored)
    is_resumed, would_roll = kind.is_resumed_by(incoming), not is_paused(incoming)
    incoming = kind.as_rewritten(stored, incoming)
    released = with_hold(
        left_paused(incoming, None), None, None, paused=is_paused(incoming) and not is_resumed
    )
    if is_resumed or not is_paused(stored):
        return Admission("passed", released)
    resume = kind.resume_command(stored)
    if template_digest_of(incoming) == held:
        kept = with_hold(left_paused(incoming, held), None, hold_of(stored), paused=True)
        warning = (
            f"{subject_of(stored)} stays paused, as its Rollout left it; to roll it out anyway, run: {resume}"
        )
        return Admission(
            "held",
            kept,
            warning if template_of(stored) != template_of(incoming) or would_roll else "",
        )
    if is_paused(incoming) and _is_paused_by_owner(incoming):
        return Admission("passed", released, f"{subject_of(stored)} is paused; to roll it out, run: {resume}")
    return Admission("resumed", with_hold(released, None, None, paused=False))


def _is_paused_by_owner(workload: Json) -> bool:
    """A pause that the webhook set has no field manager, and one that the engine set has Tidegate's."""
    entries = mappings_at(workload, "metadata", "managedFields")
    others = [entry for entry in entries if entry.get("manager") != FIELD_MANAGER]
    return any(dig(entry, "fieldsV1", "f:spec", "f:paused") is not None for entry in others)


def admit_budget(stored: Json, incoming: Json, rollouts: list[Json]) -> Admission:
    releasing = {label_value(name_of(rollout)) for rollout in rollouts if status_of(rollout).release}
    marks = [mark for mark in budgets.excluded_by(stored) if mark in releasing]
    return Admission("budget-kept" if marks else "passed", budgets.excluding(incoming, marks))


def _is_in_charge(rollout: Json) -> bool:
    """A Rollout that is on its way out keeps the hold until the pin is gone."""
    is_leaving = is_deleted(rollout) or is_bypassed(rollout) or spec_of(rollout).disabled
    return status_of(rollout).release is not None or not is_leaving
