"""What the controller does about one workload, given how its sources compare with what its pods have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rules.config.hashing import HashKey
from rules.config.revision import Comparison, comparable
from rules.config.sources import is_class
from rules.config.windows import Opening, opening_at
from rules.config.workload import Workload
from rules.reload import pacing
from rules.reload.announcement import not_followed_across, undone
from rules.reload.helm import LONGEST_WAIT_SECONDS


@dataclass(frozen=True)
class Later:
    """With `seconds` None, only a change can help. `closed` is the window that it waits for."""

    seconds: float | None
    closed: Opening | None = None


# An Event lasts an hour, and a timer does not follow a clock that is set.
_CLOSED_WINDOW_SECONDS = 3000


def delay_of(
    workload: Workload, found: Comparison, wait: pacing.Wait, pace: pacing.Pace, now: float
) -> Later | None:
    """For a workload whose sources have changed. None if it is to roll now."""
    if found.missing:
        return Later(None)
    if not workload.held:
        pace = replace(pace, settle=max(pace.settle, workload.intent.least_settle))
    if (remaining := pacing.due_at(wait, pace, workload.intent.settle) - now) > 0:
        return Later(remaining)
    opening = opening_at(now, workload.intent.windows)
    # Taking back a held change ends its release and restarts no stable pod, so it needs no window.
    if opening.is_open or (workload.paused and wait.to_stable):
        return None
    until_open = _CLOSED_WINDOW_SECONDS if opening.opens is None else opening.opens - now
    return Later(min(until_open, _CLOSED_WINDOW_SECONDS), opening)


def may_await_helm(workload: Workload, wait: pacing.Wait, now: float) -> bool:
    """For a change that is otherwise due. Helm may be slower than `least_settle` allows for."""
    has_helms_pace = workload.intent.least_settle and workload.intent.settle is None and not workload.held
    return bool(has_helms_pace) and now - wait.since < LONGEST_WAIT_SECONDS


def to_confirm(
    workload: Workload, found: Comparison, wanted: set[str], key: HashKey, *, is_due: bool
) -> set[str]:
    """The sources to read live. The webhook does, so a difference may only mean that a cache is behind."""
    if (state := comparable(workload.state, key)) is None:
        return set()
    doubtful = {each for each in wanted if found.known.get(each) != state.sources.get(each)}
    doubtful |= set(found.missing) | (state.rejected.keys() & wanted) - found.rejected.keys()
    return {each for each in doubtful.union(found.changed if is_due else ()) if not is_class(each)}


def can_change_key(workload: Workload, found: Comparison) -> bool:
    """Whether nothing rests on the earlier key: no change waits, and no revert could return to older pods."""
    return not (found.changed or found.missing or found.rejected or workload.rolling or workload.caveat)


def warnings_about(workload: Workload, found: Comparison) -> Iterator[tuple[str, str]]:
    """Reasons and messages."""
    if found.missing and (found.changed or found.current.keys() & found.missing):
        yield (
            "SourceMissing",
            (
                f"{', '.join(found.missing)} is required, but it or a required key is missing. New pods "
                "could not start, so nothing is rolled until it is back."
            ),
        )
    for each in found.not_allowed:
        yield "SourceNotAllowed", not_followed_across(each, workload.namespace)
    if found.rejected:
        yield "ConfigUndone", undone(found.rejected)
