"""What reload does about a workload whose Rollout has aborted its revision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rules.config.hashing import HashKey, fingerprint
from rules.config.references import references
from rules.config.revision import Comparison, kept_for
from rules.config.sources import Sources
from rules.config.state import ReloadState
from rules.config.workload import Workload
from rules.kube.objects import Json, mapping_at
from rules.marks import is_held, reload_hash_of, revision_of, template_digest_of, template_of
from rules.release.model.records import stable_record
from rules.reload.keeping import Stable, after_config_abort, after_template_abort


@dataclass(frozen=True)
class Abort:
    """With `of_template`, more than config was changed."""

    stable: Stable
    of_template: bool


class Sequel(NamedTuple):
    """`state` is to be stored before `found` is acted on. `rotated` Secrets go to the stable pods."""

    state: ReloadState
    found: Comparison
    rotated: Sequence[str] = ()


def abort_of(workload: Json, rollout: Json | None, records: list[Json]) -> Abort | None:
    status, stable = mapping_at(rollout, "status"), stable_record(workload, records)
    if not (stable and status.get("abortedRevision") and is_held(workload)):
        return None
    of_template = template_digest_of(workload) != template_digest_of(stable)
    is_aborted = status["abortedRevision"] == revision_of(workload) or (
        of_template and status.get("abortedTemplate") == template_digest_of(workload)
    )
    if not is_aborted:
        return None
    template = template_of(stable)
    referenced = references(mapping_at(template, "spec"))
    return Abort(Stable(reload_hash_of(stable), fingerprint(template), referenced), of_template)


def sequel(
    abort: Abort, workload: Workload, state: ReloadState, found: Comparison, sources: Sources, key: HashKey
) -> Sequel:
    kept = kept_for(state, abort.stable.stamp)
    if kept is None or not kept.key == state.key == key.id or (abort.of_template and found.changed):
        return Sequel(state, found)
    if not abort.of_template:
        return Sequel(*after_config_abort(workload, state, found, kept))
    state, rotated = after_template_abort(workload, state, abort.stable, sources, key)
    return Sequel(state, found, rotated)
