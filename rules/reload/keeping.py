"""How the state keeps track of each revision's config, and what an abort or an undo makes of it."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Final

from msgspec.structs import replace

from rules.config.hashing import HashKey, scope_of
from rules.config.references import WHOLE, Use
from rules.config.revision import Comparison, kept_for
from rules.config.sharing import is_foreign
from rules.config.snapshots.marker import Copy
from rules.config.sources import Sources, is_secret
from rules.config.state import MISSING, PENDING, Alias, Kept, ReloadState, Rotated
from rules.config.workload import Workload

# The follow-up that has a Rollout replace its pods.
RESTART: Final = "restart"
# A revision that is being promoted has no record yet, and newer ones may wait behind it.
_UNRECORDED: Final = 3
_MOST_KEPT: Final = 32
_MOST_GUESSES: Final = 1024


@dataclass(frozen=True)
class Stable:
    """The stable pod template: its stamp, its fingerprint, and what it refers to."""

    stamp: str
    template: str
    references: Mapping[str, Use]


def remembering(workload: Workload, found: Comparison, stamp: str, state: ReloadState) -> ReloadState:
    """The state with a note of what `stamp` stands for."""
    if not workload.keeps:
        return replace(state, kept=())
    sources = {source: entry for source, entry in state.sources.items() if source not in found.tokens}
    others = [each for each in state.kept if each.stamp != stamp]
    same = kept_for(state, stamp)
    present = Kept(stamp, state.key, sources, amended=bool(same and same.amended))
    return replace(state, kept=(*others, present)[-_MOST_KEPT:])


def tidied(state: ReloadState, recorded: Collection[str]) -> ReloadState:
    """With no blame, which an abort that still holds will renew, and no stamp to which no undo can return.

    `recorded` are the stamps in the Rollout's records.
    """
    latest = state.kept[-_UNRECORDED:] if recorded else state.kept
    kept = tuple(each for each in state.kept if each.stamp in recorded or each in latest)
    return replace(state, kept=kept, blamed={})


def recovered(
    state: ReloadState, stamps: Iterable[str], copies: Collection[str], key: HashKey
) -> ReloadState:
    """With what these stamps stand for, if the workload was made again and its copies are still there.

    `copies` are ids. A stamp is a hash of its content, so a match is proof.
    """
    if not (state.kept and (lost := {stamp for stamp in stamps if not kept_for(state, stamp)})):
        return state
    digests = {copy_id.rpartition("-")[2] for copy_id in copies}
    choices = []
    for source, entry in state.sources.items():
        others = (f"{entry.partition(':')[0]}:{digest}" for digest in sorted(digests))
        choices.append(
            [
                entry,
                *(
                    each
                    for each in others
                    if each != entry and Copy(source, each, key.id, WHOLE).id in copies
                ),
            ]
        )
    guesses = (
        dict(zip(state.sources, each, strict=True)) for each in islice(product(*choices), _MOST_GUESSES)
    )
    found = [Kept(stamp, key.id, each) for each in guesses if (stamp := key.content(each)) in lost]
    return replace(state, kept=(*found, *state.kept)[-_MOST_KEPT:])


def rotations(workload: Workload, sources: Mapping[str, str], alone: Collection[str]) -> dict[str, Rotated]:
    """For a template that is to have `sources`. Those in `alone` changed with no change of template."""
    if not (workload.state and (workload.keeps or workload.intent.snapshot)):
        return {}
    result = {}
    is_rotation = all(map(is_secret, alone))
    for source, entry in sources.items():
        if source in alone and is_rotation:
            result[source] = Rotated((entry,), workload.template)
        elif before := workload.state.rotated.get(source):
            first, *later = before.entries if entry in before.entries else (*before.entries, entry)
            template = before.template if before.template == workload.template else ""
            result[source] = Rotated((first, *later[-_MOST_KEPT:]), template)
    return result


def not_before_rotation(state: ReloadState, found: Comparison, source: str, entry: str) -> str:
    """The content to which an undo may take a source, when the earlier revision had `entry`."""
    rotated = state.rotated.get(source)
    if rotated is None or entry in rotated.entries:
        return entry
    first, now = rotated.entries[0], found.current[source]
    is_usable = first.partition(":")[0] == now.partition(":")[0] and first != found.rejected.get(source)
    return first if is_usable else now


def blameless(state: ReloadState, template: str, differing: Collection[str], *, is_new: bool) -> set[str]:
    """Of the sources in which an aborted revision differs, the rotations that are to ship all the same.

    With `is_new`, its template differs too. An abort always has something to blame.
    """
    rotated = {source for source in differing if _has_rotated_under(state, template, source)}
    if is_new or rotated != set(differing):
        return rotated
    latest = rotated.intersection(state.last.sources if state.last else ())
    return latest if latest != rotated else set()


def blaming(state: ReloadState, blamed: Mapping[str, str]) -> ReloadState:
    """A rotation that was aborted no longer counts as one. `blamed` has each source's stable content."""
    rotated = {
        source: Rotated((blamed[source], *(entry for entry in each.entries if entry != blamed[source])))
        for source, each in state.rotated.items()
        if source in blamed
    }
    return replace(state, rotated=state.rotated | rotated)


def after_config_abort(
    workload: Workload, state: ReloadState, found: Comparison, stable: Kept
) -> tuple[ReloadState, Comparison]:
    """For an aborted revision that changed only config. Whatever ships next has none of the content to blame.

    Until something does, the template stays as it is, so that `retry` can release it.
    """
    differing = [
        source
        for source in found.copyable
        if stable.sources.get(source, PENDING) not in (PENDING, MISSING, found.known[source])
    ]
    spared = blameless(state, workload.template, differing, is_new=False)
    blamed = {source: stable.sources[source] for source in differing if source not in spared}
    state = replace(blaming(state, blamed), blamed=blamed)
    if not (found.changed or spared):
        return state, found
    return state, dataclasses.replace(without(blamed, found), changed=sorted(spared.union(found.changed)))


def without(blamed: Mapping[str, str], found: Comparison) -> Comparison:
    """With the stable content in place of what an abort has blamed, if its source still holds that."""
    if not (held_back := (blamed.keys() & found.copyable) - {*found.changed, *found.rejected}):
        return found
    return dataclasses.replace(
        found,
        current=found.current | {source: blamed[source] for source in held_back},
        rejected=found.rejected | {source: found.known[source] for source in held_back},
    )


def after_template_abort(
    workload: Workload, state: ReloadState, stable: Stable, sources: Sources, key: HashKey
) -> tuple[ReloadState, list[str]]:
    """Gives the stable revision the Secrets that have rotated under an aborted template, and names them.

    No template changes, so a GitOps tool that applies the aborted one again cannot stop the rotation.
    """
    kept = kept_for(state, stable.stamp)
    if kept is None or kept.key != key.id or stable.stamp == workload.stamp:
        return state, []
    news: dict[str, str] = {}
    for source, before in kept.sources.items():
        is_own = source not in state.sources or _has_rotated_under(state, workload.template, source)
        use = WHOLE if before.startswith("*:") else stable.references.get(source, WHOLE)
        content = sources.get(source)
        if is_secret(source) and is_own and content and before.startswith(f"{scope_of(use)}:"):
            entry = key.entry(workload.namespace, source, use, content)
            news |= {source: entry} if entry != before and use.is_met_by(content) else {}
    if not news:
        return state, []
    amended = replace(kept, sources=kept.sources | news, amended=True)
    return replace(
        state,
        kept=tuple(amended if each is kept else each for each in state.kept),
        # So that applying the stable template again is a rollback, which restarts nothing.
        alias=Alias(stable.template, key.content(amended.sources), stable.stamp),
        follow_up=RESTART,
    ), sorted(news)


def kept_secrets(kept: Iterable[Kept]) -> set[str]:
    """They may rotate while only the stable template names them."""
    return {
        source for each in kept for source in each.sources if is_secret(source) and not is_foreign(source)
    }


def _has_rotated_under(state: ReloadState, template: str, source: str) -> bool:
    rotated = state.rotated.get(source)
    return bool(rotated and (rotated.template, rotated.entries[0]) == (template, state.sources.get(source)))
